// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * An image's I/O thread. Data goes through a transfer's own buffer, so that
 * an overdue operation can be failed while librbd still has it. Nothing new
 * starts until those have ended, or an old write could land on a newer one.
 *
 * Ceph shuts a gateway out only if that holds the image's exclusive lock. Without the
 * lock, librbd keeps a change until it gets it, which may be long after the host has
 * written newer data through another gateway. So a change first takes the lock with
 * an empty write, and goes on only if its host still wants it. While we hold the lock,
 * that write never leaves this process. (rbd_is_exclusive_lock_owner() asks an OSD, and
 * after rbd_lock_acquire() no other client could have the lock from us.)
 */
#include <poll.h>
#include <stdlib.h>

#include "base/log.h"
#include "volume/rbd/internal.h"

#define MOST_TRANSFERS 128
/* librbd returns the length as an int, so longer ranges are split. */
#define LARGEST_CLEARING (1024 * MIB)
/*
 * A steady flow of changes needs no empty writes. The lock can have gone this soon
 * after a change only if another client is writing at the same moment.
 */
#define LOCK_TRUSTED_NS (10 * NS_PER_MS)

/* This runs on one of librbd's threads. */
static void transfer_ended(rbd_completion_t completion, void *context)
{
	struct transfer *transfer = context;
	struct rbd *rbd = transfer->rbd;

	transfer->result = ceph.rbd_aio_get_return_value(completion);
	ceph.rbd_aio_release(completion);
	pthread_mutex_lock(&rbd->lock);
	if (STAILQ_EMPTY(&rbd->ended))
		network_wake(&rbd->network);
	STAILQ_INSERT_TAIL(&rbd->ended, transfer, ended_link);
	if (!--rbd->in_librbd && rbd->stopping)
		pthread_cond_broadcast(&rbd->changed);
	pthread_mutex_unlock(&rbd->lock);
}

static int call_librbd(struct transfer *transfer, rbd_completion_t completion)
{
	const struct volume_io *io = transfer->io;
	rbd_image_t image = transfer->rbd->image;
	uint64_t offset = io->offset + io->progress, length = transfer->length;

	if (transfer->is_taking_lock)
		return ceph.rbd_aio_write(image, offset, 0, "", completion);
	switch (io->action) {
	case VOLUME_READ:
		return ceph.rbd_aio_read(image, offset, length,
					 transfer->buffer, completion);
	case VOLUME_WRITE:
		memcpy(transfer->buffer, io->data, length);
		return ceph.rbd_aio_write(image, offset, length,
					  transfer->buffer, completion);
	case VOLUME_ZERO:
		return ceph.rbd_aio_write_zeroes(image, offset, length,
						 completion, 0, 0);
	case VOLUME_DISCARD:
		return ceph.rbd_aio_discard(image, offset, length, completion);
	default:
		return ceph.rbd_aio_flush(image, completion);
	}
}

static bool has_data(const struct volume_io *io)
{
	return io->action == VOLUME_READ || io->action == VOLUME_WRITE;
}

static bool make_room(struct transfer *transfer, size_t length)
{
	if (length > transfer->room) {
		free(transfer->buffer);
		transfer->buffer = malloc(length);
		transfer->room = transfer->buffer ? length : 0;
	}
	return length <= transfer->room;
}

static void count_in_librbd(struct rbd *rbd, int change)
{
	pthread_mutex_lock(&rbd->lock);
	rbd->in_librbd += change;
	pthread_mutex_unlock(&rbd->lock);
}

static int launch(struct transfer *transfer)
{
	const struct volume_io *io = transfer->io;
	rbd_completion_t completion;
	int result;

	transfer->length =
		has_data(io) ? io->length :
			       MIN(io->length - io->progress, LARGEST_CLEARING);
	if (has_data(io) && !make_room(transfer, io->length))
		return -ENOMEM;
	result = ceph.rbd_aio_create_completion(transfer, transfer_ended,
						&completion);
	if (result < 0)
		return result;
	count_in_librbd(transfer->rbd, 1);
	result = call_librbd(transfer, completion);
	if (result >= 0)
		return 0;
	count_in_librbd(transfer->rbd, -1);
	ceph.rbd_aio_release(completion);
	return result;
}

static void finish(struct transfer *transfer, int result)
{
	struct rbd *rbd = transfer->rbd;

	TAILQ_REMOVE(&rbd->running, transfer, link);
	TAILQ_INSERT_HEAD(&rbd->idle, transfer, link);
	network_finish(&rbd->network, transfer->io, result);
}

static void proceed(struct transfer *transfer)
{
	int result = volume_io_is_abandoned(transfer->io) ? -ECANCELED :
							    launch(transfer);

	if (result)
		finish(transfer, result);
}

static void settle(struct transfer *transfer)
{
	struct volume_io *io = transfer->io;
	int result = MIN(transfer->result, 0);
	bool clears = !has_data(io) && io->action != VOLUME_FLUSH;

	if (!result && volume_io_changes(io))
		transfer->rbd->had_lock_at = now_ns();
	if (!result && transfer->is_taking_lock) {
		transfer->is_taking_lock = false;
		proceed(transfer);
		return;
	}
	/* librbd cuts short what reaches past the end of a shrunken image. */
	if (!result && io->action == VOLUME_READ &&
	    (uint64_t)transfer->result != io->length)
		result = -EIO;
	if (!result && io->action == VOLUME_READ)
		memcpy(io->data, transfer->buffer, io->length);
	if (!result && clears)
		io->progress += transfer->length;
	if (!result && clears && io->progress < io->length)
		proceed(transfer);
	else
		finish(transfer, result);
}

static void collect_ended(struct rbd *rbd)
{
	STAILQ_HEAD(, transfer) ended = STAILQ_HEAD_INITIALIZER(ended);
	struct transfer *transfer;

	pthread_mutex_lock(&rbd->lock);
	STAILQ_CONCAT(&ended, &rbd->ended);
	pthread_mutex_unlock(&rbd->lock);
	while ((transfer = STAILQ_FIRST(&ended))) {
		STAILQ_REMOVE_HEAD(&ended, ended_link);
		if (transfer->io) {
			settle(transfer);
			continue;
		}
		TAILQ_REMOVE(&rbd->abandoned, transfer, link);
		TAILQ_INSERT_HEAD(&rbd->idle, transfer, link);
	}
}

static uint64_t running_overdue_at(const struct rbd *rbd)
{
	const struct transfer *oldest = TAILQ_FIRST(&rbd->running);

	return oldest ? network_deadline(&rbd->network, oldest->io->since) :
			UINT64_MAX;
}

static void abandon_oldest(struct rbd *rbd)
{
	struct transfer *transfer = TAILQ_FIRST(&rbd->running);
	struct network_volume *network = &rbd->network;

	if (!network->down_since) {
		network->down_since = transfer->io->since;
		log_limited("the volume %s gets no answer from Ceph",
			    rbd->wanted.name);
	}
	TAILQ_REMOVE(&rbd->running, transfer, link);
	TAILQ_INSERT_TAIL(&rbd->abandoned, transfer, link);
	network_finish(network, transfer->io, -ETIMEDOUT);
	transfer->io = NULL;
}

static struct transfer *take_idle(struct rbd *rbd)
{
	struct transfer *transfer = TAILQ_FIRST(&rbd->idle);

	if (transfer) {
		TAILQ_REMOVE(&rbd->idle, transfer, link);
	} else if (rbd->transfer_count < MOST_TRANSFERS) {
		transfer = calloc(1, sizeof(*transfer));
		rbd->transfer_count += !!transfer;
	}
	return transfer;
}

static void start_waiting(struct rbd *rbd)
{
	struct transfer *transfer;

	while (network_has_waiting(&rbd->network) &&
	       (transfer = take_idle(rbd))) {
		transfer->rbd = rbd;
		transfer->io = network_take(&rbd->network);
		TAILQ_INSERT_TAIL(&rbd->running, transfer, link);
		transfer->is_taking_lock =
			volume_io_changes(transfer->io) &&
			now_ns() > rbd->had_lock_at + LOCK_TRUSTED_NS;
		proceed(transfer);
	}
}

void *transfers_run(void *argument)
{
	struct rbd *rbd = argument;
	struct network_volume *network = &rbd->network;
	struct pollfd doorbell = { network->doorbell, POLLIN };

	pthread_setname_np(pthread_self(), "rbd");
	while (!network->closing) {
		uint64_t now;

		poll(&doorbell, 1,
		     network_sleep_ms(network, running_overdue_at(rbd)));
		now = now_ns();
		network_collect(network, now);
		collect_ended(rbd);
		while (running_overdue_at(rbd) <= now)
			abandon_oldest(rbd);
		if (!network->connected || !TAILQ_EMPTY(&rbd->abandoned))
			continue;
		network->down_since = 0;
		start_waiting(rbd);
	}
	return NULL;
}

void transfers_free(struct rbd *rbd)
{
	struct transfer *transfer;

	TAILQ_CONCAT(&rbd->idle, &rbd->abandoned, link);
	while ((transfer = TAILQ_FIRST(&rbd->idle))) {
		TAILQ_REMOVE(&rbd->idle, transfer, link);
		free(transfer->buffer);
		free(transfer);
	}
}
