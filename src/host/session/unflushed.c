// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keeping the records of unflushed writes, and keeping them few. */
#include <errno.h>
#include <isa-l/crc.h>
#include <stdlib.h>

#include "host/session/unflushed.h"

/* These bound the memory, and the time that reading back takes. */
#define MOST_CHANGES (256 * 1024)
#define MOST_BYTES (1024ull * MIB)
/* Linux writes its own cache back at this age, so such a flush costs little. */
#define OLDEST_NS (30 * NS_PER_S)
#define LEAST_ROOM 1024
/* A longer write gets several records. */
#define MOST_CHECKSUMS 2048

struct flush {
	struct unflushed *unflushed;
	struct slingstone_device *device;
	uint64_t covers; /* the number of changes that came before it */
	slingstone_callback *done; /* NULL for one of our own */
	void *context;
};

static void lock(const struct unflushed *unflushed)
{
	if (unflushed->lock)
		pthread_mutex_lock(unflushed->lock);
}

static void unlock(const struct unflushed *unflushed)
{
	if (unflushed->lock)
		pthread_mutex_unlock(unflushed->lock);
}

uint32_t unflushed_checksum(const char *block, uint32_t size)
{
	return crc32_iscsi((unsigned char *)block, size, UINT32_MAX);
}

/* Returns the array, perhaps moved, or NULL if it stays as it was. */
static void *with_room(void *array, size_t *room, size_t needed, size_t size)
{
	size_t larger = MAX(needed + needed / 2, LEAST_ROOM);

	if (array && needed <= *room)
		return array;
	array = reallocarray(array, larger, size);
	if (array)
		*room = larger;
	return array;
}

static bool make_room(struct unflushed *unflushed, size_t more_checksums)
{
	struct change_record *changes =
		with_room(unflushed->changes, &unflushed->change_room,
			  unflushed->change_count + 1, sizeof(*changes));
	uint32_t *checksums = with_room(
		unflushed->checksums, &unflushed->checksum_room,
		unflushed->checksum_count + more_checksums, sizeof(*checksums));

	unflushed->changes = changes ?: unflushed->changes;
	unflushed->checksums = checksums ?: unflushed->checksums;
	return changes && checksums;
}

static uint64_t blocks_to_check(const struct unflushed *unflushed,
				const struct change_record *change)
{
	return change->kind == CHANGE_UNCHECKED ?
		       0 :
		       change->length / unflushed->block_size;
}

static void add_locked(struct unflushed *unflushed,
		       const struct change_record *change,
		       const uint32_t *checksums, size_t count)
{
	uint64_t blocks = blocks_to_check(unflushed, change);

	/* An unchecked change only matters for the older ones that it hides. */
	if (!blocks && !unflushed->change_count)
		return;
	if (!make_room(unflushed, count)) {
		unflushed->incomplete = true;
		return;
	}
	if (!unflushed->change_count)
		unflushed->since = now_ns();
	unflushed->changes[unflushed->change_count++] = *change;
	unflushed->blocks += blocks;
	memcpy(unflushed->checksums + unflushed->checksum_count, checksums,
	       count * sizeof(*checksums));
	unflushed->checksum_count += count;
}

/* The checksums are the costly part, and are made outside the lock. */
void unflushed_note(struct unflushed *unflushed, struct change_record change,
		    const char *data)
{
	uint64_t end = change.offset + change.length;
	uint32_t checksums[MOST_CHECKSUMS], size = unflushed->block_size;

	if (!unflushed->has_cache || unflushed->lost)
		return;
	for (; change.offset < end; change.offset += change.length) {
		size_t count = 0;

		if (change.kind == CHANGE_DATA) {
			count = MIN((end - change.offset) / size,
				    MOST_CHECKSUMS);
			change.length = count * size;
		}
		for (size_t i = 0; i < count; i++, data += size)
			checksums[i] = unflushed_checksum(data, size);
		lock(unflushed);
		add_locked(unflushed, &change, checksums, count);
		unlock(unflushed);
	}
}

static void forget_locked(struct unflushed *unflushed, uint64_t end)
{
	size_t changes = end - unflushed->forgotten, checksums = 0;
	uint64_t all_blocks = 0;

	if (end <= unflushed->forgotten)
		return;
	for (size_t i = 0; i < changes; i++) {
		const struct change_record *change = &unflushed->changes[i];
		uint64_t blocks = blocks_to_check(unflushed, change);

		all_blocks += blocks;
		checksums += change->kind == CHANGE_DATA ? blocks : 0;
	}
	unflushed->blocks -= all_blocks;
	unflushed->forgotten = end;
	unflushed->since = now_ns();
	unflushed->change_count -= changes;
	unflushed->checksum_count -= checksums;
	memmove(unflushed->changes, unflushed->changes + changes,
		unflushed->change_count * sizeof(*unflushed->changes));
	memmove(unflushed->checksums, unflushed->checksums + checksums,
		unflushed->checksum_count * sizeof(*unflushed->checksums));
}

/* A target may report a failure only once, so ours is kept for the caller. */
static void own_flush_done(const struct flush *flush, int result)
{
	struct unflushed *unflushed = flush->unflushed;
	struct host_queue *queue = &flush->device->io;

	if (!result || !host_failure_may_pass(queue)) {
		lock(unflushed);
		unflushed->failure = unflushed->failure ?: result;
		forget_locked(unflushed, flush->covers);
		unlock(unflushed);
	} else if (!queue->broken.code) {
		queue->broken = flush->device->error;
	}
	unflushed->flushing = false;
}

static void flush_done(void *context, int result)
{
	struct flush flush = *(struct flush *)context;
	struct unflushed *unflushed = flush.unflushed;

	free(context);
	if (!flush.done) {
		own_flush_done(&flush, result);
		return;
	}
	if (!result) {
		lock(unflushed);
		forget_locked(unflushed, flush.covers);
		result = unflushed->failure;
		unflushed->failure = 0;
		unlock(unflushed);
	}
	unflushed->callers_flushing--;
	flush.done(flush.context, result);
}

static int send_flush(struct unflushed *unflushed,
		      struct slingstone_device *device,
		      slingstone_callback *done, void *context)
{
	struct flush *flush;
	int result;

	if (unflushed->lost)
		return fail(&device->error, EIO,
			    "the target has lost writes that were not flushed");
	flush = malloc(sizeof(*flush));
	if (!flush)
		return fail_memory(&device->error);
	lock(unflushed);
	*flush = (struct flush){ unflushed, device,
				 unflushed->forgotten + unflushed->change_count,
				 done, context };
	unlock(unflushed);
	result = slingstone_flush(device, flush_done, flush);
	if (result)
		free(flush);
	return result;
}

bool unflushed_admit_flush(struct unflushed *unflushed)
{
	bool admitted;

	lock(unflushed);
	admitted = !unflushed->lock || !unflushed->flushing;
	unflushed->callers_flushing += admitted;
	unlock(unflushed);
	return admitted;
}

int unflushed_flush(struct unflushed *unflushed,
		    struct slingstone_device *device, slingstone_callback *done,
		    void *context)
{
	int result = send_flush(unflushed, device, done, context);

	if (result)
		unflushed->callers_flushing--;
	return result;
}

static bool admit_own_flush(struct unflushed *unflushed)
{
	bool admitted;

	lock(unflushed);
	admitted = !unflushed->flushing &&
		   (!unflushed->lock || !unflushed->callers_flushing);
	if (admitted)
		unflushed->flushing = true;
	unlock(unflushed);
	return admitted;
}

static bool exceeds(const struct unflushed *unflushed, unsigned int divisor)
{
	return unflushed->change_count >= MOST_CHANGES / divisor ||
	       unflushed->blocks * unflushed->block_size >=
		       MOST_BYTES / divisor;
}

bool unflushed_is_full(const struct unflushed *unflushed)
{
	return !unflushed->lost && exceeds(unflushed, 1);
}

void unflushed_tend(struct unflushed *unflushed,
		    struct slingstone_device *device, bool hurry)
{
	if (!unflushed_is_pending(unflushed) || unflushed->flushing)
		return;
	if (!hurry && !exceeds(unflushed, 2) &&
	    now_ns() < unflushed->since + OLDEST_NS)
		return;
	if (admit_own_flush(unflushed) &&
	    send_flush(unflushed, device, NULL, NULL))
		unflushed->flushing = false;
}

void unflushed_destroy(struct unflushed *unflushed)
{
	unflushed_free_extents(unflushed);
	free(unflushed->changes);
	free(unflushed->checksums);
	*unflushed = (struct unflushed){};
}
