// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * qemu-user has no io_uring. Preloaded over liburing, this carries out each
 * entry as it is submitted. The ring's descriptor is an eventfd that is
 * readable while a completion may be waiting.
 */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

struct indices {
	unsigned int sq_head, sq_flags, cq_head, cq_tail;
};

int io_uring_queue_init(unsigned int entries, struct io_uring *ring,
			unsigned int flags)
{
	/* These only say when completions are posted, and ours are at once. */
	unsigned int known = IORING_SETUP_COOP_TASKRUN |
			     IORING_SETUP_TASKRUN_FLAG;
	struct indices *indices;

	if (flags & ~known || entries & (entries - 1))
		return -EINVAL;
	indices = calloc(1, sizeof(*indices));
	*ring = (struct io_uring){
		.ring_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.sq.ring_ptr = indices,
		.sq.khead = &indices->sq_head,
		.sq.kflags = &indices->sq_flags,
		.sq.ring_entries = entries,
		.sq.ring_mask = entries - 1,
		.sq.sqes = calloc(entries, sizeof(struct io_uring_sqe)),
		.cq.khead = &indices->cq_head,
		.cq.ktail = &indices->cq_tail,
		.cq.ring_entries = entries,
		.cq.ring_mask = entries - 1,
		.cq.cqes = calloc(entries, sizeof(struct io_uring_cqe)),
	};
	return 0;
}

void io_uring_queue_exit(struct io_uring *ring)
{
	close(ring->ring_fd);
	free(ring->sq.ring_ptr);
	free(ring->sq.sqes);
	free(ring->cq.cqes);
}

static ssize_t execute(const struct io_uring_sqe *sqe)
{
	void *address = (void *)(uintptr_t)sqe->addr;

	switch (sqe->opcode) {
	case IORING_OP_READ:
		return pread(sqe->fd, address, sqe->len, sqe->off);
	case IORING_OP_WRITE:
		return pwrite(sqe->fd, address, sqe->len, sqe->off);
	case IORING_OP_READV:
		return preadv(sqe->fd, address, sqe->len, sqe->off);
	case IORING_OP_WRITEV:
		return pwritev(sqe->fd, address, sqe->len, sqe->off);
	case IORING_OP_FSYNC:
		return fsync(sqe->fd);
	case IORING_OP_FALLOCATE:
		return fallocate(sqe->fd, sqe->len, sqe->off, sqe->addr);
	case IORING_OP_MADVISE:
		return madvise(address, sqe->len, sqe->fadvise_advice);
	default:
		abort();
	}
}

int io_uring_submit(struct io_uring *ring)
{
	struct io_uring_sq *sq = &ring->sq;
	struct io_uring_cq *cq = &ring->cq;
	int count;

	for (count = 0; *sq->khead != sq->sqe_tail &&
			io_uring_cq_ready(ring) < cq->ring_entries;
	     count++) {
		const struct io_uring_sqe *sqe =
			&sq->sqes[(*sq->khead)++ & sq->ring_mask];
		struct io_uring_cqe *cqe =
			&cq->cqes[(*cq->ktail)++ & cq->ring_mask];
		ssize_t result = execute(sqe);

		cqe->user_data = sqe->user_data;
		cqe->res = result < 0 ? -errno : result;
	}
	eventfd_write(ring->ring_fd, count);
	return count;
}

/* io_uring_peek_cqe() comes here when it has found the ring empty. */
int __io_uring_get_cqe(struct io_uring *ring, struct io_uring_cqe **cqe,
		       unsigned int submit, unsigned int wait_nr,
		       sigset_t *sigmask)
{
	eventfd_t count;

	if (submit || wait_nr)
		abort();
	eventfd_read(ring->ring_fd, &count);
	return -EAGAIN;
}
