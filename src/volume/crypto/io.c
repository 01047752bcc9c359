// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The caller's buffer may be a guest's memory, so it never holds ciphertext.
 * An operation keeps one slot to its end, and runs on its own loop. Slots are
 * made when first needed, and then kept.
 */
#include <stdlib.h>

#include "base/pool.h"
#include "volume/crypto/internal.h"

static void free_slot(struct slot *slot)
{
	cipher_destroy(&slot->cipher);
	pages_unmap(slot->buffer, CRYPTO_PIECE);
	free(slot);
}

void crypto_free_slots(struct crypto *crypto)
{
	struct slot *slot;

	while ((slot = SLIST_FIRST(&crypto->idle))) {
		SLIST_REMOVE_HEAD(&crypto->idle, link);
		free_slot(slot);
	}
}

static void finish(struct slot *slot, int result)
{
	struct volume_io *io = slot->io, *next;
	struct crypto *crypto = slot->crypto;

	pthread_mutex_lock(&crypto->lock);
	next = STAILQ_FIRST(&crypto->waiting);
	if (next)
		STAILQ_REMOVE_HEAD(&crypto->waiting, link);
	else
		SLIST_INSERT_HEAD(&crypto->idle, slot, link);
	pthread_mutex_unlock(&crypto->lock);
	if (next) {
		slot->io = next;
		loop_post(next->loop, &slot->next_piece);
	}
	io->done(io, result);
}

static bool convert(struct slot *slot, EVP_CIPHER_CTX *context, char *output,
		    const char *input)
{
	return cipher_run(context, output, input, slot->piece.offset,
			  slot->piece.length,
			  slot->crypto->volume.config.block_size);
}

static void piece_done(struct volume_io *piece, int result)
{
	struct slot *slot = container_of(piece, struct slot, piece);
	struct volume_io *io = slot->io;

	if (!result && io->action == VOLUME_READ &&
	    !convert(slot, slot->cipher.decrypt, io->data + io->progress,
		     piece->lent ?: slot->buffer))
		result = -EIO;
	io->progress += piece->length;
	if (result || io->progress == io->length)
		finish(slot, result);
	else
		loop_defer(io->loop, &slot->next_piece);
}

static void start_piece(struct task *task)
{
	struct slot *slot = container_of(task, struct slot, next_piece);
	struct volume_io *io = slot->io, *piece = &slot->piece;

	*piece = (struct volume_io){
		.action = io->action,
		.durable = io->durable,
		.offset = io->offset + io->progress,
		.length = io->length - io->progress,
		.data = slot->buffer,
		.may_lend = true,
		.abandoned = io->abandoned,
		.may_go_unseen = io->may_go_unseen,
		.is_internal = io->is_internal,
		.loop = io->loop,
		.done = piece_done,
	};
	if (io->action != VOLUME_DISCARD)
		piece->length = MIN(piece->length, CRYPTO_PIECE);
	/* Zeroes on the base would read back as noise. */
	if (io->action == VOLUME_ZERO)
		piece->action = VOLUME_WRITE;
	if (piece->action == VOLUME_WRITE &&
	    !convert(slot, slot->cipher.encrypt, slot->buffer,
		     io->action == VOLUME_ZERO ? NULL :
						 io->data + io->progress))
		finish(slot, -EIO);
	else
		volume_submit(slot->crypto->volume.config.base, piece);
}

static struct slot *new_slot_locked(struct crypto *crypto)
{
	struct slot *slot = calloc(1, sizeof(*slot));

	if (!slot)
		return NULL;
	slot->crypto = crypto;
	slot->next_piece.run = start_piece;
	slot->buffer = pages_map(CRYPTO_PIECE);
	if (!slot->buffer || !cipher_copy(&slot->cipher, &crypto->cipher)) {
		free_slot(slot);
		return NULL;
	}
	crypto->slot_count++;
	return slot;
}

static struct slot *take_slot_locked(struct crypto *crypto)
{
	struct slot *slot = SLIST_FIRST(&crypto->idle);

	if (slot)
		SLIST_REMOVE_HEAD(&crypto->idle, link);
	else if (crypto->slot_count < CRYPTO_SLOTS)
		slot = new_slot_locked(crypto);
	return slot;
}

void crypto_submit(struct volume_io *io)
{
	struct crypto *crypto = to_crypto(io->volume);
	struct slot *slot;
	bool waits;

	/* A flush needs no key, and so no slot. */
	if (io->action == VOLUME_FLUSH) {
		volume_submit(crypto->volume.config.base, io);
		return;
	}
	pthread_mutex_lock(&crypto->lock);
	crypto->was_written |= volume_io_changes(io);
	slot = take_slot_locked(crypto);
	waits = !slot && crypto->slot_count;
	if (waits)
		STAILQ_INSERT_TAIL(&crypto->waiting, io, link);
	pthread_mutex_unlock(&crypto->lock);
	if (slot) {
		slot->io = io;
		start_piece(&slot->next_piece);
	} else if (!waits) {
		io->done(io, -ENOMEM);
	}
}
