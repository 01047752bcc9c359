// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Flushing a file. Linux reports a failed write-back to one caller, once, and
 * drops the data; any other flush succeeds and lies. So one flush runs at a
 * time, the next serves all who waited, and a failure is remembered.
 */
#include <errno.h>
#include <liburing.h>

#include "base/log.h"
#include "volume/file/internal.h"

static void prepare_sync(struct ring_op *op, struct io_uring_sqe *sqe)
{
	io_uring_prep_fsync(sqe, to_file(io_of_op(op)->volume)->fd,
			    IORING_FSYNC_DATASYNC);
}

static void lead(struct task *task)
{
	struct volume_io *io = container_of(task, struct volume_io, task);

	io_workers_submit(to_file(io->volume)->workers, io);
}

/* Everyone who waits now has finished writing, so one flush covers them. */
static void start_next_locked(struct file_volume *file)
{
	struct volume_io *leader = STAILQ_FIRST(&file->awaiting_sync);

	STAILQ_CONCAT(&file->syncing, &file->awaiting_sync);
	if (!leader)
		return;
	file->unflushed = false;
	leader->task.run = lead;
	loop_post(leader->loop, &leader->task);
}

static void synced(struct ring_op *op, int result)
{
	struct file_volume *file = to_file(io_of_op(op)->volume);
	struct volume_io *io;

	pthread_mutex_lock(&file->sync_lock);
	if (result && !file->direct && !file->lost_writes) {
		file->lost_writes = true;
		log_limited(
			"%s: cached writes may be lost; flushes fail until the volume is opened again",
			file->volume.config.path);
	}
	/* The leader ends on this thread, so the volume outlives the unlock. */
	while ((io = STAILQ_FIRST(&file->syncing))) {
		STAILQ_REMOVE_HEAD(&file->syncing, link);
		if (file->lost_writes)
			loss_report(&file->loss, file->volume.origin.storage,
				    io);
		file_finish_later(io, result ?: file->lost_writes ? -EIO : 0);
	}
	start_next_locked(file);
	pthread_mutex_unlock(&file->sync_lock);
}

void file_sync(struct volume_io *io)
{
	struct file_volume *file = to_file(io->volume);

	io->op.prepare = prepare_sync;
	io->op.done = synced;
	pthread_mutex_lock(&file->sync_lock);
	STAILQ_INSERT_TAIL(&file->awaiting_sync, io, link);
	if (STAILQ_EMPTY(&file->syncing))
		start_next_locked(file);
	pthread_mutex_unlock(&file->sync_lock);
}
