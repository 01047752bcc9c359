// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Serving one ublk queue's requests. A tag and its buffer are the kernel's while
 * our fetch command for it is outstanding. They are the team's from the arrival
 * of a request until its callback, which commits the result and fetches again.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "frontend/ublk.h"

#define SECTOR_SHIFT 9
#define POLL_SLICE_NS (100 * NS_PER_US)
/* A completion's user data is a tag, or one of these. */
#define FIRST_WATCH UBLK_DEPTH
#define UNWATCHED (FIRST_WATCH + UBLK_WATCHES)
#define UNFINISHED 1

static unsigned int tag_of(const struct ublk_io *io)
{
	return io - io->queue->ios;
}

static const struct ublksrv_io_desc *request_of(const struct ublk_io *io)
{
	return &io->queue->descriptors[tag_of(io)];
}

static char *buffer_of(const struct ublk_io *io)
{
	return io->queue->buffers + tag_of(io) * UBLK_MAX_TRANSFER;
}

/* The ring has an entry for every tag and poll, so there is always one to be had. */
static void hand_back(struct ublk_io *io, unsigned int operation, int result)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&io->queue->ring);
	struct ublksrv_io_cmd command = {
		.q_id = io->queue->index,
		.tag = tag_of(io),
		.result = result,
		.addr = (uintptr_t)buffer_of(io),
	};

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, io->queue->device->fd, NULL,
			 0, 0);
	sqe->cmd_op =
		UBLK_ENCODED(_IOC_READ | _IOC_WRITE, operation, ublksrv_io_cmd);
	memcpy(sqe->cmd, &command, sizeof(command));
	sqe->user_data = tag_of(io);
}

static void commit(void *context, int result)
{
	struct ublk_io *io = context;
	const struct ublksrv_io_desc *request = request_of(io);
	uint8_t operation = ublksrv_get_op(request);
	struct ublk_queue *queue = io->queue;

	if (operation == UBLK_IO_OP_FLUSH && !result)
		queue->flushed_writes =
			MAX(queue->flushed_writes, io->writes_before);
	else if (operation != UBLK_IO_OP_READ && !result)
		queue->device->writes += !(request->op_flags & UBLK_IO_F_FUA);
	else if ((operation == UBLK_IO_OP_WRITE ||
		  operation == UBLK_IO_OP_WRITE_ZEROES) &&
		 result != -EOPNOTSUPP && queue->device->stopping)
		queue->device->write_failed = true;
	if (!result &&
	    (operation == UBLK_IO_OP_READ || operation == UBLK_IO_OP_WRITE))
		result = request->nr_sectors << SECTOR_SHIFT;
	else if (result && result != -ENOSPC && result != -EOPNOTSUPP)
		result = -EIO;
	hand_back(io, UBLK_IO_COMMIT_AND_FETCH_REQ, result);
}

static int action_of(const struct ublksrv_io_desc *request)
{
	switch (ublksrv_get_op(request)) {
	case UBLK_IO_OP_READ:
		return SESSION_READ;
	case UBLK_IO_OP_WRITE:
		return SESSION_WRITE;
	case UBLK_IO_OP_FLUSH:
		return SESSION_FLUSH;
	case UBLK_IO_OP_DISCARD:
		return SESSION_DISCARD;
	case UBLK_IO_OP_WRITE_ZEROES:
		return SESSION_ZERO;
	default:
		return -EOPNOTSUPP;
	}
}

static void start(struct ublk_io *io)
{
	const struct ublksrv_io_desc *asked = request_of(io);
	struct ublk_queue *queue = io->queue;
	int action = action_of(asked);
	const struct session_request request = {
		.action = action,
		.durable = asked->op_flags & UBLK_IO_F_FUA,
		.offset = asked->start_sector << SECTOR_SHIFT,
		.length = (uint64_t)asked->nr_sectors << SECTOR_SHIFT,
		.data = buffer_of(io),
		.done = commit,
		.context = io,
	};

	if (action == SESSION_FLUSH)
		io->writes_before = queue->device->writes;
	if (action < 0)
		commit(io, action);
	else
		team_submit(queue->device->team, queue->index, tag_of(io),
			    &request);
}

static void watch(struct ublk_queue *queue, enum ublk_watch which,
		  struct pollfd wanted, short event)
{
	struct io_uring_sqe *sqe;

	if (wanted.fd < 0 || !(wanted.events & event) || queue->is_armed[which])
		return;
	sqe = io_uring_get_sqe(&queue->ring);
	io_uring_prep_poll_add(sqe, wanted.fd, event);
	sqe->user_data = FIRST_WATCH + which;
	queue->is_armed[which] = true;
}

/* Each poll then completes, which ends the next wait, and is armed anew after that. */
void ublk_queue_unwatch(struct ublk_queue *queue)
{
	for (int which = UBLK_INPUT; which < UBLK_WATCHES; which++) {
		struct io_uring_sqe *sqe;

		if (!queue->is_armed[which])
			continue;
		sqe = io_uring_get_sqe(&queue->ring);
		io_uring_prep_poll_remove(sqe, FIRST_WATCH + which);
		sqe->user_data = UNWATCHED;
	}
	io_uring_submit(&queue->ring);
}

/* One system call commits the results, and sleeps until there is more to do. */
static void submit_and_wait(struct ublk_queue *queue,
			    const struct team_wait *wait)
{
	uint64_t now = wait->wake == UINT64_MAX ? 0 : now_ns();
	struct __kernel_timespec left = { (wait->wake - now) / NS_PER_S,
					  (wait->wake - now) % NS_PER_S };
	struct io_uring_cqe *cqe;

	watch(queue, UBLK_NEWS, wait->news, POLLIN);
	watch(queue, UBLK_INPUT, wait->io, POLLIN);
	watch(queue, UBLK_ROOM, wait->io, POLLOUT);
	watch(queue, UBLK_ADMIN, wait->admin, POLLIN);
	if (wait->must_spin || wait->wake <= now)
		io_uring_submit(&queue->ring);
	else if (wait->wake == UINT64_MAX)
		io_uring_submit_and_wait(&queue->ring, 1);
	else
		io_uring_submit_and_wait_timeout(&queue->ring, &cqe, 1, &left,
						 NULL);
}

static void take_completion(struct ublk_queue *queue,
			    const struct io_uring_cqe *cqe)
{
	struct ublk_device *device = queue->device;
	uint64_t what = cqe->user_data;

	if (what >= UNWATCHED)
		return;
	if (what >= FIRST_WATCH) {
		queue->is_armed[what - FIRST_WATCH] = false;
		queue->admin_is_ready |= what - FIRST_WATCH == UBLK_ADMIN;
	} else if (cqe->res == UBLK_IO_RES_OK) {
		start(&queue->ios[what]);
	} else if (++queue->aborted == UBLK_DEPTH && !--device->serving) {
		/* The device may have been stopped from outside. */
		ublk_wind_down(device);
	}
}

/* Spins for a while, and stops as soon as the kernel has something for us. */
static void spin(struct ublk_queue *queue)
{
	struct team *team = queue->device->team;
	uint64_t end = now_ns() + POLL_SLICE_NS;

	do {
		if (team_poll(team, queue->index, 0, false) ||
		    io_uring_cq_ready(&queue->ring))
			return;
	} while (now_ns() < end);
	team_poll(team, queue->index, 1, false);
}

static void turn(struct ublk_queue *queue)
{
	struct team *team = queue->device->team;
	struct io_uring_cqe *cqe;
	struct team_wait wait;

	team_awaits(team, queue->index, &wait);
	submit_and_wait(queue, &wait);
	queue->admin_is_ready = false;
	while (!io_uring_peek_cqe(&queue->ring, &cqe)) {
		take_completion(queue, cqe);
		io_uring_cqe_seen(&queue->ring, cqe);
	}
	if (wait.must_spin)
		spin(queue);
	else
		team_poll(team, queue->index, 0, queue->admin_is_ready);
}

static void store_result(void *context, int result)
{
	*(int *)context = result;
}

/* Flushes the writes that the kernel was never asked to flush. No tag is in use. */
static int flush_at_last(struct ublk_queue *queue)
{
	struct ublk_device *device = queue->device;
	int result = UNFINISHED;
	const struct session_request flush = { SESSION_FLUSH,
					       .done = store_result,
					       .context = &result };
	uint64_t flushed = 0;

	for (unsigned int i = 0; i < device->queue_count; i++)
		flushed = MAX(flushed, device->queues[i].flushed_writes);
	if (flushed == device->writes)
		return 0;
	team_submit(device->team, queue->index, 0, &flush);
	while (result == UNFINISHED)
		turn(queue);
	return result;
}

static void lead(struct ublk_queue *queue)
{
	struct ublk_device *device = queue->device;

	while (device->serving)
		turn(queue);
	if (flush_at_last(queue))
		device->write_failed = true;
	device->finished = true;
	team_wake(device->team);
	kill(getpid(), SIGTERM);
}

void *ublk_queue_run(void *argument)
{
	struct ublk_queue *queue = argument;
	char name[16];

	snprintf(name, sizeof(name), "ublk-%u", queue->index);
	pthread_setname_np(pthread_self(), name);
	/* The thread that fetches first is the only one that the driver takes. */
	for (unsigned int i = 0; i < UBLK_DEPTH; i++) {
		queue->ios[i].queue = queue;
		hand_back(&queue->ios[i], UBLK_IO_FETCH_REQ, 0);
	}
	if (!queue->index)
		lead(queue);
	while (!queue->device->finished)
		turn(queue);
	return NULL;
}
