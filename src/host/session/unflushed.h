/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A target that loses power forgets the writes that
 * it had acknowledged but not flushed, and a later Flush succeeds all the same.
 * So we keep a checksum of each such block, and read the blocks back after a
 * reconnection. If one differs, nothing more may be written or flushed.
 *
 * Sending the writes again would need a copy of their data, and could undo what
 * has since been written through another path.
 *
 * It starts out zeroed. The threads of a team share one, and give it a lock. They
 * may then call anything at once, except that unflushed_resume() runs alone.
 */
#ifndef HOST_UNFLUSHED_H
#define HOST_UNFLUSHED_H

#include <pthread.h>

#include "host/host.h"

enum change_kind {
	CHANGE_DATA,
	CHANGE_ZEROES,
	/* The blocks need no checking: they are stable, or may hold anything. */
	CHANGE_UNCHECKED,
};

struct change_record {
	uint64_t offset, length;
	enum change_kind kind;
};

struct unflushed {
	/* Optional. It covers the records and @failure. What is atomic is read without. */
	pthread_mutex_t *lock;
	/* Oldest first. Each block of a CHANGE_DATA has the next checksum. */
	struct change_record *changes;
	uint32_t *checksums;
	atomic_size_t change_count;
	size_t change_room, checksum_count, checksum_room;
	uint64_t forgotten; /* the number of changes before the first */
	_Atomic uint64_t blocks; /* that would have to be read back */
	_Atomic uint64_t
		since; /* when the oldest was made, or a little later */
	uint32_t block_size;
	bool has_cache; /* the target has, so records are needed */
	bool incomplete; /* there was no memory for one of the records */
	uuid_t run; /* of the namespace that is known to have these writes */

	atomic_bool flushing; /* a flush of our own is in flight */
	atomic_uint callers_flushing;
	int failure; /* of such a flush, for the next caller's to report */
	bool lost;
	void *lost_extents; /* a tree, as of tsearch() */
};

/*
 * For each connection, before any other I/O and after the last one's writes have
 * ended. Fails if it cannot tell yet. Otherwise it may have set @lost.
 */
int unflushed_resume(struct unflushed *unflushed,
		     struct slingstone_device *device, struct error *error);
void unflushed_destroy(struct unflushed *unflushed);

/* For each change that has ended, or was left unanswered, in that order. */
void unflushed_note(struct unflushed *unflushed, struct change_record change,
		    const char *data);
/*
 * Answers on different queues are handled in any order. If a caller's flush ran beside
 * our own, it could succeed before we heard that ours had used up the target's one
 * report of a loss. So where several queues share the records, the two take turns.
 *
 * A caller's flush waits until this returns true, and must then be passed to
 * unflushed_flush().
 */
bool unflushed_admit_flush(struct unflushed *unflushed);
/* In place of slingstone_flush(). */
int unflushed_flush(struct unflushed *unflushed,
		    struct slingstone_device *device, slingstone_callback *done,
		    void *context);
/* Starts a flush if the records are many or old, or with @hurry, if any exist. */
void unflushed_tend(struct unflushed *unflushed,
		    struct slingstone_device *device, bool hurry);
/* While this is so, changes must wait for that flush. */
bool unflushed_is_full(const struct unflushed *unflushed);
/* Whether a read would return something older than an acknowledged write. */
bool unflushed_has_lost(const struct unflushed *unflushed, uint64_t offset,
			uint64_t length);

static inline bool unflushed_is_pending(const struct unflushed *unflushed)
{
	return unflushed->change_count && !unflushed->lost;
}

/* Between unflushed.c and unflushed_check.c. */
uint32_t unflushed_checksum(const char *block, uint32_t size);
void unflushed_free_extents(struct unflushed *unflushed);

#endif
