// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* I/O on a file or block device, as a chain of io_uring operations. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdalign.h>
#include <string.h>

#include "base/log.h"
#include "volume/file.h"

/* A file is locked while a hole is punched, so other I/O runs in between. */
#define PUNCH_STEP (1024ull * MIB)

static struct volume_io *to_io(struct ring_op *op)
{
	return container_of(op, struct volume_io, op);
}

static void start(struct volume_io *io,
		  void (*prepare)(struct ring_op *, struct io_uring_sqe *),
		  void (*done)(struct ring_op *, int))
{
	io->op.prepare = prepare;
	io->op.done = done;
	loop_submit(io->loop, &io->op);
}

static void finish(struct volume_io *io, int result)
{
	struct file_volume *file = to_file(io->volume);
	const char *path = file->volume.config.path;

	if (result)
		log_limited("%s: I/O failed: %s", path, strerror(-result));
	if (!io->durable) {
		io->done(io, result);
		return;
	}
	if (result && !file->direct &&
	    !atomic_exchange(&file->lost_writes, true))
		log_line(
			"%s: cached writes may be lost; flushes fail until the volume is opened again",
			path);
	io->done(io, file->lost_writes && !result ? -EIO : result);
}

static void prepare_sync(struct ring_op *op, struct io_uring_sqe *sqe)
{
	io_uring_prep_fsync(sqe, to_file(to_io(op)->volume)->fd,
			    IORING_FSYNC_DATASYNC);
}

static void synced(struct ring_op *op, int result)
{
	finish(to_io(op), result);
}

static void prepare_transfer(struct ring_op *op, struct io_uring_sqe *sqe)
{
	/* Never written; not const, which would put it in the binary. */
	alignas(4096) static char zeroes[MIB];
	struct volume_io *io = to_io(op);
	uint64_t at = io->offset + io->progress;
	uint64_t left = io->length - io->progress;
	int fd = to_file(io->volume)->fd;

	if (io->action == VOLUME_READ) {
		io_uring_prep_read(sqe, fd, io->data + io->progress, left, at);
		return;
	}
	if (io->action == VOLUME_WRITE)
		io_uring_prep_write(sqe, fd, io->data + io->progress, left, at);
	else
		io_uring_prep_write(sqe, fd, zeroes, MIN(left, sizeof(zeroes)),
				    at);
	if (io->durable)
		sqe->rw_flags = RWF_DSYNC;
}

static void transferred(struct ring_op *op, int result)
{
	struct volume_io *io = to_io(op);

	/* Zero is the end of a file that was cut short behind our back. */
	if (result <= 0 && result != -EINTR) {
		finish(io, result ?: -EIO);
		return;
	}
	io->progress += MAX(result, 0);
	if (io->progress < io->length)
		loop_submit(io->loop, op);
	else
		finish(io, 0);
}

static uint64_t punch_length(const struct volume_io *io)
{
	return MIN(io->length - io->progress, PUNCH_STEP);
}

/* Either way the range reads as zeroes, but only a discard frees it. */
static void prepare_punch(struct ring_op *op, struct io_uring_sqe *sqe)
{
	struct volume_io *io = to_io(op);
	int mode = io->action == VOLUME_DISCARD ? FALLOC_FL_PUNCH_HOLE :
						  FALLOC_FL_ZERO_RANGE;

	io_uring_prep_fallocate(sqe, to_file(io->volume)->fd,
				mode | FALLOC_FL_KEEP_SIZE,
				io->offset + io->progress, punch_length(io));
}

static void punched(struct ring_op *op, int result)
{
	struct volume_io *io = to_io(op);
	/* A device says EINVAL to a range that splits one of its sectors. */
	bool unable = result == -EOPNOTSUPP || result == -EINVAL;

	if (unable && io->action == VOLUME_ZERO) {
		start(io, prepare_transfer, transferred);
		return;
	}
	if (result < 0) {
		finish(io, unable ? 0 : result);
		return;
	}
	io->progress += punch_length(io);
	if (io->progress < io->length)
		loop_submit(io->loop, op);
	else if (io->durable)
		start(io, prepare_sync, synced);
	else
		finish(io, 0);
}

void file_submit(struct volume_io *io)
{
	switch (io->action) {
	case VOLUME_READ:
	case VOLUME_WRITE:
		start(io, prepare_transfer, transferred);
		break;
	case VOLUME_FLUSH:
		io->durable = true;
		start(io, prepare_sync, synced);
		break;
	case VOLUME_ZERO:
	case VOLUME_DISCARD:
		start(io, prepare_punch, punched);
		break;
	}
}
