// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Cutting I/O into slices. A slice waits for every earlier one that touches one
 * of its chunks, unless both only read. That keeps partial writes from losing
 * each other, and an extent from being reused while it is read.
 */
#include <errno.h>

#include "volume/packed/internal.h"

static void run_step(struct task *task)
{
	struct slice *slice = container_of(task, struct slice, task);

	slice->step(slice);
}

void slice_resume(struct slice *slice, int result)
{
	slice->result = result;
	slice->task.run = run_step;
	loop_post(slice->io->loop, &slice->task);
}

void slices_resume(struct slice_list *list, int result)
{
	struct slice *slice;

	while ((slice = STAILQ_FIRST(list))) {
		STAILQ_REMOVE_HEAD(list, wait_link);
		slice_resume(slice, result);
	}
}

void slice_expect(struct slice *slice, void (*step)(struct slice *slice))
{
	slice->step = step;
	slice->pending = 1;
	slice->transfer_count = 0;
}

void slice_settle(struct slice *slice, int result)
{
	slice->result = slice->result ?: result;
	if (!--slice->pending)
		slice->step(slice);
}

static bool conflict(const struct slice *a, const struct slice *b)
{
	return a->member == b->member && a->first_chunk < b->end_chunk &&
	       b->first_chunk < a->end_chunk &&
	       (a->io->action != VOLUME_READ || b->io->action != VOLUME_READ);
}

static uint64_t slice_length(const struct volume_io *io)
{
	uint64_t offset = io->offset + io->progress,
		 left = io->length - io->progress;

	if (io->action == VOLUME_READ || io->action == VOLUME_WRITE)
		return MIN(left, GROUP * CHUNK - offset % (GROUP * CHUNK));
	/* Many whole chunks are cleared by one change. */
	if (offset % CHUNK || left < CHUNK)
		return MIN(left, CHUNK - offset % CHUNK);
	return MIN(rounddown(left, CHUNK), MAX_CHANGE_CHUNKS * CHUNK);
}

static void cut_locked(struct slice *slice, struct volume_io *io,
		       struct member *member, uint64_t length)
{
	struct slice *earlier;

	slice->io = io;
	slice->member = member;
	slice->offset = io->offset + io->progress;
	slice->length = length;
	slice->first_chunk = slice->offset / CHUNK;
	slice->end_chunk = howmany(slice->offset + length, CHUNK);
	slice->step = slice_begin;
	slice->attempts = 0;
	slice->avoids_reading = false;
	io->parts++;
	io->progress += length;
	slice->blockers = 0;
	TAILQ_FOREACH(earlier, &slice->packed->active, link)
		slice->blockers += conflict(earlier, slice);
}

static void activate_locked(struct slice *slice)
{
	TAILQ_INSERT_TAIL(&slice->packed->active, slice, link);
	if (!slice->blockers)
		slice_resume(slice, 0);
}

struct member *member_of(struct packed *packed, struct volume *volume)
{
	if (volume == &packed->chores)
		return NULL;
	return volume == &packed->volume ? packed->members[MAIN_MEMBER] :
					   to_lvol(volume)->member;
}

static void divide_locked(struct packed *packed)
{
	struct volume_io *io;
	struct slice *slice;

	while ((io = STAILQ_FIRST(&packed->undivided)) &&
	       (slice = TAILQ_FIRST(&packed->idle))) {
		TAILQ_REMOVE(&packed->idle, slice, link);
		cut_locked(slice, io, member_of(packed, io->volume),
			   slice_length(io));
		if (io->progress == io->length)
			STAILQ_REMOVE_HEAD(&packed->undivided, link);
		activate_locked(slice);
	}
}

/*
 * Chores run one at a time, so no member is deleted under another chore. They never
 * wait for a host's slice, which may itself be waiting for compaction.
 */
static void start_chore_locked(struct packed *packed)
{
	struct slice *slice = &packed->slices[SLICES];
	struct volume_io *io;

	while (!slice->chore && (io = STAILQ_FIRST(&packed->waiting_chores))) {
		const struct chore *chore = (const void *)io->data;
		bool on_member = io->length && !chore->layout;

		STAILQ_REMOVE_HEAD(&packed->waiting_chores, link);
		cut_locked(slice, io,
			   on_member ? packed->members[chore->change.member] :
				       NULL,
			   io->length);
		if (slice->blockers || (on_member && !slice->member)) {
			volume_finish_later(io,
					    slice->blockers ? -EBUSY : -ENODEV);
			continue;
		}
		slice->chore = chore;
		activate_locked(slice);
	}
}

/* Returns false if there is nothing to wait for; io->result is then set. */
static bool await_commit_locked(struct packed *packed, struct volume_io *io)
{
	struct member *member = member_of(packed, io->volume);

	io->result = packed->failed;
	if (!io->result && member && member->lost_writes)
		io->result = -EIO;
	if (io->result && member && volume_io_reaches_host(io))
		member->loss_reported = true;
	if (io->result ||
	    (packed->journal.next == packed->super.first_uncommitted &&
	     (member || !packed->rewrites_map)))
		return false;
	STAILQ_INSERT_TAIL(&packed->flushing, io, link);
	committer_wake_locked(packed);
	return true;
}

static int result_for_host(const struct slice *slice)
{
	/* Discarding part of a chunk takes space, and may as well not happen. */
	if (slice->io->action == VOLUME_DISCARD && slice->length < CHUNK &&
	    means_full(slice->result))
		return 0;
	return slice->result == -EBADMSG ? -EIO : slice->result;
}

void slice_finish(struct slice *slice)
{
	struct packed *packed = slice->packed;
	struct volume_io *io = slice->io;
	bool over;

	pthread_mutex_lock(&packed->lock);
	io->result = io->result		  ?:
			     slice->chore ? slice->result :
					    result_for_host(slice);
	for (struct slice *later = slice; (later = TAILQ_NEXT(later, link));) {
		if (conflict(slice, later) && !--later->blockers)
			slice_resume(later, 0);
	}
	TAILQ_REMOVE(&packed->active, slice, link);
	if (!slice->chore)
		TAILQ_INSERT_HEAD(&packed->idle, slice, link);
	slice->chore = NULL;
	over = !--io->parts && io->progress == io->length;
	if (over && io->durable && !io->result)
		over = !await_commit_locked(packed, io);
	divide_locked(packed);
	start_chore_locked(packed);
	pthread_mutex_unlock(&packed->lock);
	if (over)
		io->done(io, io->result);
}

static void enqueue(struct packed *packed, struct volume_io *io)
{
	bool waits = true;

	io->parts = 0;
	io->result = 0;
	/* Our maps are out of date, so even a read would be wrong. */
	if (packed->lease.lost) {
		io->done(io, -EIO);
		return;
	}
	pthread_mutex_lock(&packed->lock);
	if (io->action == VOLUME_FLUSH) {
		waits = await_commit_locked(packed, io);
	} else if (io->volume == &packed->chores) {
		STAILQ_INSERT_TAIL(&packed->waiting_chores, io, link);
		start_chore_locked(packed);
	} else {
		packed->compactor.host_operations++;
		STAILQ_INSERT_TAIL(&packed->undivided, io, link);
		divide_locked(packed);
	}
	pthread_mutex_unlock(&packed->lock);
	if (!waits)
		io->done(io, io->result);
}

void packed_submit(struct packed *packed, struct volume_io *io)
{
	const struct member *member;

	/* The gate lets only flushes by, and any earlier writes are in the base. */
	if (!packed->loaded) {
		if (io->volume->inherited_loss)
			io->done(io, -EIO);
		else
			volume_submit(packed->base, io);
		return;
	}
	member = member_of(packed, io->volume);
	if (!member)
		io->done(io, -EIO);
	else if (io->action != VOLUME_READ &&
		 (!packed->writable ||
		  (volume_io_changes(io) && member_is_snapshot(member))))
		io->done(io, packed->lease.lost ? -EIO : -EROFS);
	else
		enqueue(packed, io);
}

/* Whatever reads would fail on counts as data. */
uint64_t packed_next_data(struct packed *packed, struct volume *volume,
			  uint64_t offset)
{
	const struct member *member =
		packed->loaded ? member_of(packed, volume) : NULL;
	uint64_t chunk = offset / CHUNK;

	if (!member || packed->lease.lost)
		return offset;
	pthread_mutex_lock(&packed->lock);
	if (!packed->failed)
		chunk = map_next(member->root, chunk, false);
	pthread_mutex_unlock(&packed->lock);
	return chunk == NO_CHUNK ? UINT64_MAX : MAX(chunk * CHUNK, offset);
}

void chore_submit(struct volume_io *io)
{
	enqueue(container_of(io->volume, struct packed, chores), io);
}

struct volume_io chore_io(const struct chore *chore)
{
	bool on_chunk = chore->kind != CHORE_CHANGE_MEMBERS;

	return (struct volume_io){
		chore->kind == CHORE_VERIFY ? VOLUME_READ : VOLUME_WRITE,
		.durable = !on_chunk,
		.offset = on_chunk ? chore->change.chunk * CHUNK : 0,
		.length = on_chunk ? CHUNK : 0,
		.data = (char *)chore,
	};
}

int chore_run(struct packed *packed, struct loop *loop,
	      const struct chore *chore)
{
	struct volume_io io = chore_io(chore);

	io.loop = loop;
	return volume_run(&packed->chores, &io);
}
