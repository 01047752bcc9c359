// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* I/O on a file or block device, as a chain of io_uring operations. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/fs.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "volume/file/internal.h"

static void start(struct volume_io *io,
		  void (*prepare)(struct ring_op *, struct io_uring_sqe *),
		  void (*done)(struct ring_op *, int))
{
	io->op.prepare = prepare;
	io->op.done = done;
	io_workers_submit(to_file(io->volume)->workers, io);
}

/*
 * A disk that has been pulled has a size of zero, and Linux answers a write past
 * the end of a device with ENOSPC. Only a thin device is ever really full.
 */
static bool disk_is_gone(const struct volume_io *io)
{
	const struct file_volume *file = to_file(io->volume);
	uint64_t size;

	return file->device && (ioctl(file->fd, BLKGETSIZE64, &size) || !size ||
				io->offset + io->length > size);
}

static int noted(const struct volume_io *io, int result)
{
	if (result && disk_is_gone(io))
		result = -ENXIO;
	if (result)
		log_limited("%s: I/O failed: %s", io->volume->config.path,
			    strerror(-result));
	return result;
}

static void finish(struct volume_io *io, int result)
{
	io->done(io, noted(io, result));
}

void file_finish_later(struct volume_io *io, int result)
{
	volume_finish_later(io, noted(io, result));
}

/* With the page cache, RWF_DSYNC would consume an error that file_sync() needs. */
static bool writes_through(const struct volume_io *io)
{
	return io->durable && io->action == VOLUME_WRITE &&
	       to_file(io->volume)->direct;
}

static void succeed(struct volume_io *io)
{
	struct file_volume *file = to_file(io->volume);

	/* Looking first keeps the poll groups from fighting over a cache line. */
	if (volume_io_changes(io) && !io->durable && !file->unflushed)
		file->unflushed = true;
	if (io->durable && !writes_through(io))
		file_sync(io);
	else
		finish(io, 0);
}

static bool has_vector(const struct volume_io *io)
{
	return !io->data && io->action != VOLUME_ZERO;
}

/* This follows a short transfer, so some part of the vector is left. */
static void use_up_vector(struct volume_io *io, size_t length)
{
	for (; length >= io->vector->iov_len; io->vector++, io->vector_count--)
		length -= io->vector->iov_len;
	io->vector->iov_base = (char *)io->vector->iov_base + length;
	io->vector->iov_len -= length;
}

static bool may_block_submitter(const struct volume_io *io)
{
	return io->action != VOLUME_READ &&
	       to_file(io->volume)->writes_may_block;
}

static void prepare_transfer(struct ring_op *op, struct io_uring_sqe *sqe)
{
	/* This is never written, but const would put it in the binary. */
	alignas(4096) static char zeroes[MIB];
	struct volume_io *io = io_of_op(op);
	uint64_t at = io->offset + io->progress;
	uint64_t left = io->length - io->progress;
	int fd = to_file(io->volume)->fd;

	if (has_vector(io))
		io_uring_prep_rw(io->action == VOLUME_READ ? IORING_OP_READV :
							     IORING_OP_WRITEV,
				 sqe, fd, io->vector, io->vector_count, at);
	else if (io->action == VOLUME_READ)
		io_uring_prep_read(sqe, fd, io->data + io->progress, left, at);
	else if (io->action == VOLUME_WRITE)
		io_uring_prep_write(sqe, fd, io->data + io->progress, left, at);
	else
		io_uring_prep_write(sqe, fd, zeroes, MIN(left, sizeof(zeroes)),
				    at);
	if (writes_through(io))
		sqe->rw_flags = RWF_DSYNC;
	if (may_block_submitter(io))
		sqe->flags |= IOSQE_ASYNC;
}

static void transferred(struct ring_op *op, int result)
{
	struct volume_io *io = io_of_op(op);

	/* Zero is the end of a file that was cut short behind our back. */
	if (result <= 0 && result != -EINTR) {
		finish(io, result ?: -EIO);
		return;
	}
	io->progress += MAX(result, 0);
	if (io->progress >= io->length) {
		succeed(io);
		return;
	}
	if (has_vector(io))
		use_up_vector(io, MAX(result, 0));
	start(io, prepare_transfer, transferred);
}

static void prepare_attempt(struct ring_op *op, struct io_uring_sqe *sqe)
{
	prepare_transfer(op, sqe);
	sqe->rw_flags |= RWF_NOWAIT;
}

/* Storage that cannot promise not to wait refuses the flag in one of two ways. */
static void attempted(struct ring_op *op, int result)
{
	if (result == -EAGAIN || result == -EOPNOTSUPP || result == -EINVAL)
		start(io_of_op(op), prepare_transfer, transferred);
	else
		transferred(op, result);
}

/* Returns false if the relay could not take it all. */
static bool relay_whole(struct volume_io *io)
{
	if (io->action != VOLUME_READ || !io->may_lend || !io->relay)
		return false;
	relay_take_file(io->relay, to_file(io->volume)->fd, io->offset,
			io->length);
	io->relayed = io->relay->held == io->length;
	return io->relayed;
}

/*
 * io_uring gives every transfer on tmpfs to a worker, which takes longer than the
 * transfer itself. Nothing can freeze that file system, so we do it ourselves.
 */
static void transfer_at_once(struct volume_io *io)
{
	int fd = to_file(io->volume)->fd;
	ssize_t moved;

	if (relay_whole(io))
		moved = io->length;
	else if (has_vector(io))
		moved = (io->action == VOLUME_READ ? preadv : pwritev)(
			fd, io->vector, io->vector_count, io->offset);
	else if (io->action == VOLUME_READ)
		moved = pread(fd, io->data, io->length, io->offset);
	else
		moved = pwrite(fd, io->data, io->length, io->offset);
	transferred(&io->op, moved < 0 ? -errno : moved);
}

/* Most transfers need no worker, and so are spared the trip to another thread. */
static void start_transfer(struct volume_io *io)
{
	if (!io_workers_have_thread(to_file(io->volume)->workers) ||
	    may_block_submitter(io)) {
		start(io, prepare_transfer, transferred);
		return;
	}
	io->op.prepare = prepare_attempt;
	io->op.done = attempted;
	loop_submit(io->loop, &io->op);
}

/* A device says EINVAL to a range that splits one of its sectors. */
static bool means_unable(int result)
{
	return result == -EOPNOTSUPP || result == -EINVAL;
}

/* Either way the range reads as zeroes, but only a hole frees it. */
static void prepare_punch(struct ring_op *op, struct io_uring_sqe *sqe)
{
	struct volume_io *io = io_of_op(op);
	bool frees = io->action == VOLUME_DISCARD ||
		     (io->may_free && !to_file(io->volume)->device);
	int mode = frees ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE;

	io_uring_prep_fallocate(sqe, to_file(io->volume)->fd,
				mode | FALLOC_FL_KEEP_SIZE, io->offset,
				io->length);
}

static void punched(struct ring_op *op, int result)
{
	struct volume_io *io = io_of_op(op);

	if (means_unable(result) && io->action == VOLUME_ZERO)
		start(io, prepare_transfer, transferred);
	else if (result && !means_unable(result))
		finish(io, result);
	else
		succeed(io);
}

/* On the discarder's thread. A punched hole would write zeroes instead. */
static void discard_on_device(struct task *task)
{
	struct volume_io *io = container_of(task, struct volume_io, task);
	uint64_t range[] = { io->offset, io->length };
	int result =
		ioctl(to_file(io->volume)->fd, BLKDISCARD, range) ? -errno : 0;

	file_finish_later(io, means_unable(result) ? 0 : result);
}

void file_submit(struct volume_io *io)
{
	struct file_volume *file = to_file(io->volume);

	if (io->action == VOLUME_READ || io->action == VOLUME_WRITE) {
		(file->in_memory ? transfer_at_once : start_transfer)(io);
	} else if (io->action == VOLUME_FLUSH) {
		file_sync(io);
	} else if (io->action == VOLUME_DISCARD && file->device) {
		io->task.run = discard_on_device;
		loop_post(file->discarder.loop, &io->task);
	} else {
		start(io, prepare_punch, punched);
	}
}
