/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Notes of lost writes that no host has been told of, as when the last flush at a
 * stop fails, or a host has gone by the time that its flush fails. Hosts reconnect
 * to the next target and flush there, and that flush must not succeed. So a volume
 * that finds a note fails its flushes, and removes the note when it closes,
 * provided that a host has seen one fail by then.
 *
 * A packed volume must flush its base in order to open, and knows better what its
 * hosts have lost. So it makes a note that the base found (inherited_loss) its own,
 * and a base that it was the last to use (loss_noted_above) leaves none.
 *
 * These functions block, except for the first two. @key names the storage.
 */
#ifndef VOLUME_LOSS_H
#define VOLUME_LOSS_H

#include <pthread.h>
#include <uuid/uuid.h>

#include "volume/volume.h"

/* What a volume that is not packed has done about a loss. It starts out zeroed. */
struct loss {
	bool reported; /* to a host */
	bool has_writer; /* a thread that makes the note, and is yet to be joined */
	pthread_t writer;
	uuid_t key;
};

/* Starts a note, in case the target is killed. One thread at a time may use @loss. */
void loss_note_soon(struct loss *loss, const uuid_t key);
/* Call this before failing @io for lost writes. It starts a note if no host will see that. */
void loss_report(struct loss *loss, const uuid_t key,
		 const struct volume_io *io);
/*
 * For a volume that is closing, and whose I/O has ended. Leaves a note if it
 * @has_lost writes and nobody else knows, and removes one that is no longer needed.
 */
void loss_settle(struct loss *loss, const uuid_t key,
		 const struct volume *volume, bool has_lost);

/* @position is the volume's own number, such as how far its journal had come. */
void loss_record(const uuid_t key, uint64_t position);
/* Returns whether there is a note. @position may be NULL. */
bool loss_recall(const uuid_t key, uint64_t *position);
void loss_forget(const uuid_t key);
/* Tells the administrator why the volume's flushes fail. */
void loss_log(const char *label);

#endif
