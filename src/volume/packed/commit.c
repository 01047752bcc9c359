// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A commit flushes data and journal, then names them in one superblock, then in
 * the other. Space is reused only after both, so that either is enough.
 */
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "volume/packed/internal.h"
#include "volume/threads.h"

/* These bound what recovery verifies, and how long freed space is held. */
#define COMMIT_BYTES (64 * MIB)
#define COMMIT_SECONDS 1
#define TRIMS_WHILE_BUSY 64
/* Freeing a deleted member holds hosts up for no more than this many nodes. */
#define REAPS_WHILE_BUSY 1024
#define REAPS_PER_LOCKING 16
/* Memory goes back to the system once the maps have lost this many blocks. */
#define BLOCKS_WORTH_RETURNING 2048
/* A checkpoint is made for the sake of this many blocks, even in an idle pool. */
#define BLOCKS_WORTH_A_CHECKPOINT 16
/* A file that keeps growing is kept between these many blocks longer than its data. */
#define LEAST_AHEAD (128 * MIB / BLOCK)
#define MOST_AHEAD (256 * MIB / BLOCK)

void packed_fail_locked(struct packed *packed, int result)
{
	if (!packed->failed)
		log_limited(
			"%s takes no more writes until it is opened again: %s",
			packed->volume.config.name, strerror(-result));
	packed->failed = packed->failed ?: result;
	packed->lease.writes_failed = true;
}

static bool journal_is_half_full_locked(const struct packed *packed)
{
	return packed->journal.next - packed->super.first_record >=
	       packed->super.journal_blocks / 2;
}

bool committer_has_work_locked(const struct packed *packed)
{
	if (!STAILQ_EMPTY(&packed->flushing) ||
	    !STAILQ_EMPTY(&packed->starved) || !STAILQ_EMPTY(&packed->roomless))
		return true;
	return !packed->failed &&
	       ((journal_is_half_full_locked(packed) &&
		 !packed->checkpoint_stuck) ||
		packed->uncommitted_bytes +
				packed->map.superseded.blocks * BLOCK / 4 >=
			COMMIT_BYTES);
}

static bool base_is_short_locked(const struct packed *packed)
{
	return packed->extend_at && packed->space.end >= packed->extend_at;
}

/* It drops the lock meanwhile. */
static void extend_base_locked(struct packed *packed)
{
	struct volume *stored = volume_stored(packed->base);
	uint64_t end = packed->space.end + MOST_AHEAD;

	packed->extend_at = end - LEAST_AHEAD;
	pthread_mutex_unlock(&packed->lock);
	stored->ops->extend(stored, end * BLOCK);
	pthread_mutex_lock(&packed->lock);
}

void committer_wake_locked(struct packed *packed)
{
	if (committer_has_work_locked(packed) || base_is_short_locked(packed))
		pthread_cond_signal(&packed->wake);
}

/* Nodes that were dropped have left blocks behind, and storing the rest is cheap. */
static bool checkpoint_pays_locked(const struct packed *packed)
{
	return room_from_checkpoint_locked(packed) >=
	       (int64_t)(packed->map.blocks - packed->map.clean_blocks +
			 BLOCKS_WORTH_A_CHECKPOINT);
}

/* A write that is short of space gains by the reaping, and so does not count. */
static bool hosts_await_commit_locked(const struct packed *packed)
{
	return !STAILQ_EMPTY(&packed->flushing) ||
	       (journal_is_half_full_locked(packed) && !packed->closing);
}

/* The mutex is not fair, so only yielding lets other threads have it meanwhile. */
static void reap_locked(struct packed *packed)
{
	for (unsigned int count = 1; map_reap(&packed->map); count++) {
		if (count >= REAPS_WHILE_BUSY &&
		    hosts_await_commit_locked(packed))
			break;
		if (count % REAPS_PER_LOCKING)
			continue;
		pthread_mutex_unlock(&packed->lock);
		sched_yield();
		pthread_mutex_lock(&packed->lock);
	}
}

/* If it succeeds, @next starts at a later record, and no longer needs @freed. */
static void empty_journal_locked(struct packed *packed, enum commit_kind kind,
				 struct superblock *next,
				 struct run_list *freed)
{
	struct superblock attempt = *next;
	bool by_backlog = kind != COMMIT_CHECKPOINT &&
			  backlog_is_cheaper_locked(packed);
	int result = 0;

	if (!free_space_is_known(packed)) {
		packed->rewrites_map = false;
		packed->maps_do_not_fit = packed->checkpoint_stuck = true;
		return;
	}
	if (!by_backlog) {
		result = checkpoint_locked(packed, &attempt, freed);
		packed->maps_do_not_fit = result;
		/* A full file system may still have the few blocks for this. */
		by_backlog = means_full(result) && backlog_fits_locked(packed);
	}
	if (by_backlog) {
		attempt = *next;
		result = backlog_extend_locked(packed, &attempt);
	}
	packed->checkpoint_stuck = result;
	if (result && !means_full(result))
		packed_fail_locked(packed, result);
	if (!result)
		*next = attempt;
}

static void answer_all(struct packed *packed, struct io_list *list, int result)
{
	struct volume_io *io;

	while ((io = STAILQ_FIRST(list))) {
		struct member *member = result ? member_of(packed, io->volume) :
						 NULL;

		STAILQ_REMOVE_HEAD(list, link);
		if (member && volume_io_reaches_host(io))
			member->loss_reported = true;
		volume_finish_later(io, result);
	}
}

/* The fields are set singly, as the constant ones are read unlocked. */
static void adopt_locked(struct packed *packed, const struct superblock *next)
{
	struct superblock *super = &packed->super;

	super->revision = next->revision;
	super->size = next->size;
	super->first_record = next->first_record;
	super->first_uncommitted = next->first_uncommitted;
	super->first_link = next->first_link;
	super->root = next->root;
	memcpy(super->catalog, next->catalog, sizeof(super->catalog));
	memcpy(super->backlog, next->backlog, sizeof(super->backlog));
}

int packed_commit(struct packed *packed, enum commit_kind kind)
{
	struct io_list flushed = STAILQ_HEAD_INITIALIZER(flushed);
	struct run_list freed = {};
	struct superblock next;
	int result;

	pthread_mutex_lock(&packed->lock);
	packed->reclaiming = true;
	reap_locked(packed);
	next = packed->super;
	next.revision++;
	if (packed->rewrites_map)
		kind = COMMIT_CHECKPOINT;
	packed->checkpointing = kind != COMMIT_ONLY && !packed->failed;
	if (packed->checkpointing)
		empty_journal_locked(packed, kind, &next, &freed);
	reap_locked(packed);
	if (packed->checkpointing && packed->compactor.busy)
		pthread_cond_signal(&packed->compactor.wake);
	packed->checkpointing = false;
	next.first_uncommitted = packed->journal.next;
	STAILQ_CONCAT(&flushed, &packed->flushing);
	run_list_move(&freed, &packed->map.superseded);
	packed->uncommitted_bytes = 0;
	packed->reclaiming = freed.count;
	result = packed->failed;
	pthread_mutex_unlock(&packed->lock);

	result = result ?: base_run(packed, VOLUME_FLUSH, 0, 0, NULL);
	result = result ?: superblock_store(packed, &next, packed->older_copy);
	answer_all(packed, &flushed, result);
	result = result ?: superblock_store(packed, &next, !packed->older_copy);

	pthread_mutex_lock(&packed->lock);
	if (result) {
		packed_fail_locked(packed, result);
		run_list_clear(&freed);
	} else {
		adopt_locked(packed, &next);
		packed->untrimmed |= packed->reclaiming;
		space_free_all(&packed->space, &freed);
	}
	packed->reclaiming = false;
	journal_continue_locked(packed);
	pthread_mutex_unlock(&packed->lock);
	return result;
}

/* A run is taken while it is discarded, so that no write lands in it. */
void packed_trim(struct packed *packed, unsigned int most)
{
	struct run run;

	pthread_mutex_lock(&packed->lock);
	packed->untrimmed &= free_space_is_known(packed);
	while (most-- && !packed->failed) {
		if (!packed->trim_from && !packed->untrimmed)
			break;
		if (!packed->trim_from)
			packed->untrimmed = false;
		if (!space_take_untrimmed(&packed->space, &packed->trim_from,
					  &run)) {
			packed->trim_from = 0;
			continue;
		}
		packed->reclaiming = true;
		pthread_mutex_unlock(&packed->lock);
		base_run(packed, VOLUME_DISCARD, run.first * BLOCK,
			 (run.end - run.first) * BLOCK, NULL);
		pthread_mutex_lock(&packed->lock);
		space_free(&packed->space, run, true);
		packed->reclaiming = false;
	}
	pthread_mutex_unlock(&packed->lock);
}

/* These slices waited through a whole attempt to make room for a checkpoint. */
static void settle_roomless(struct packed *packed, struct slice_list *roomless)
{
	pthread_mutex_lock(&packed->lock);
	if (packed->checkpoint_stuck)
		slices_resume(roomless, -ENOSPC);
	STAILQ_CONCAT(&packed->journal.waiting, roomless);
	journal_continue_locked(packed);
	pthread_mutex_unlock(&packed->lock);
}

static bool has_uncommitted_locked(const struct packed *packed)
{
	return packed->journal.next != packed->super.first_uncommitted ||
	       packed->map.dropped || packed->map.superseded.count ||
	       packed->rewrites_map ||
	       (checkpoint_pays_locked(packed) && !packed->maps_do_not_fit);
}

static enum commit_kind choose_commit_locked(const struct packed *packed,
					     bool writes_are_starved)
{
	if (checkpoint_pays_locked(packed) ||
	    (writes_are_starved && room_from_checkpoint_locked(packed) > 0))
		return COMMIT_CHECKPOINT;
	return journal_is_half_full_locked(packed) ? COMMIT_EMPTYING_JOURNAL :
						     COMMIT_ONLY;
}

void committer_work(struct packed *packed)
{
	struct slice_list roomless = STAILQ_HEAD_INITIALIZER(roomless);
	struct slice_list starved = STAILQ_HEAD_INITIALIZER(starved);
	bool short_of_space, idle;
	enum commit_kind kind;

	pthread_mutex_lock(&packed->lock);
	STAILQ_CONCAT(&starved, &packed->starved);
	STAILQ_CONCAT(&roomless, &packed->roomless);
	short_of_space = !STAILQ_EMPTY(&starved) || packed->checkpoint_stuck;
	kind = choose_commit_locked(packed, !STAILQ_EMPTY(&starved));
	idle = !has_uncommitted_locked(packed) &&
	       !committer_has_work_locked(packed) && !short_of_space;
	pthread_mutex_unlock(&packed->lock);

	if (!idle)
		packed_commit(packed, kind);
	if (short_of_space) {
		packed_trim(packed, UINT_MAX);
		/* Only the committer writes this flag, so it needs no lock. */
		if (packed->checkpoint_stuck)
			packed_commit(packed, COMMIT_EMPTYING_JOURNAL);
	}
	if (!STAILQ_EMPTY(&roomless))
		settle_roomless(packed, &roomless);
	slices_resume(&starved, 0);
}

static bool has_timed_work_locked(const struct packed *packed)
{
	return !packed->failed &&
	       (has_uncommitted_locked(packed) || packed->untrimmed ||
		packed->trim_from || packed->checkpoint_stuck);
}

/* Returns false when the volume closes. Sets *due if the timer ran out. */
static bool await_work(struct packed *packed, struct timespec *deadline,
		       bool *due)
{
	bool open;

	pthread_mutex_lock(&packed->lock);
	*due = false;
	while (!packed->closing && !*due &&
	       !committer_has_work_locked(packed)) {
		if (base_is_short_locked(packed)) {
			extend_base_locked(packed);
			continue;
		}
		if (has_timed_work_locked(packed)) {
			*due = pthread_cond_clockwait(&packed->wake,
						      &packed->lock,
						      CLOCK_MONOTONIC,
						      deadline);
			continue;
		}
		pthread_cond_wait(&packed->wake, &packed->lock);
		clock_gettime(CLOCK_MONOTONIC, deadline);
		deadline->tv_sec += COMMIT_SECONDS;
	}
	open = !packed->closing;
	pthread_mutex_unlock(&packed->lock);
	return open;
}

static bool is_quiet(struct packed *packed)
{
	bool quiet;

	pthread_mutex_lock(&packed->lock);
	quiet = (packed->untrimmed || packed->trim_from) && !packed->failed &&
		!packed->closing &&
		packed->journal.next == packed->super.first_uncommitted &&
		!committer_has_work_locked(packed);
	pthread_mutex_unlock(&packed->lock);
	return quiet;
}

/*
 * Freed nodes lie all over the heap, where the C library would keep them. *@most is
 * the largest that the maps have been since the last time. Copies that a checkpoint
 * causes can double them, and are soon needed again.
 */
static void return_memory(struct packed *packed, uint64_t *most)
{
	uint64_t blocks;

	pthread_mutex_lock(&packed->lock);
	blocks = packed->map.blocks;
	pthread_mutex_unlock(&packed->lock);
	*most = MAX(*most, blocks);
	if (*most < 2 * blocks + BLOCKS_WORTH_RETURNING)
		return;
	malloc_trim(0);
	*most = blocks;
}

void *committer_run(void *argument)
{
	struct packed *packed = argument;
	struct timespec deadline = {};
	uint64_t most_blocks = 0;
	bool due;

	if (free_space_is_known(packed))
		compactor_start(packed);
	while (await_work(packed, &deadline, &due)) {
		return_memory(packed, &most_blocks);
		committer_work(packed);
		return_memory(packed, &most_blocks);
		if (!due && now_ns() / NS_PER_S <= (uint64_t)deadline.tv_sec)
			continue;
		/*
		 * Under load we trim only a little, since most freed blocks are
		 * soon written again.
		 */
		do
			packed_trim(packed, TRIMS_WHILE_BUSY);
		while (is_quiet(packed));
		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_sec += COMMIT_SECONDS;
	}
	return NULL;
}

int committer_start(struct packed *packed, struct error *error)
{
	int result =
		thread_start(&packed->committer, committer_run, packed, error);

	packed->has_committer = !result;
	return result;
}

void committer_stop(struct packed *packed)
{
	if (!packed->has_committer)
		return;
	compactor_stop(packed);
	pthread_mutex_lock(&packed->lock);
	packed->closing = true;
	pthread_cond_signal(&packed->wake);
	pthread_mutex_unlock(&packed->lock);
	pthread_join(packed->committer, NULL);
	packed->has_committer = false;
}
