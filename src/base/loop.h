/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One thread's event loop: descriptors through epoll, disks through io_uring.
 * Only the thread that runs a loop may call it, except where a comment says
 * otherwise.
 *
 * Users embed the structures below, so nothing here allocates. The loop keeps a
 * pointer to a watch or a ticker until it is unwatched or stopped, to a task
 * until it begins to run or is withdrawn, and to a ring_op until its done() is
 * called. The owner must keep each alive for that long.
 */
#ifndef BASE_LOOP_H
#define BASE_LOOP_H

#include <sys/epoll.h>

#include "base/error.h"

/* How long a thread goes on polling after its last work. */
#define LOOP_SPIN_NS (200 * NS_PER_US)

struct io_uring_sqe;
struct loop;

struct watch {
	void (*ready)(struct watch *watch, uint32_t events);
	int fd;
};

/* Queueing a task that is already queued does nothing. */
struct task {
	void (*run)(struct task *task);
	bool queued;
	TAILQ_ENTRY(task) link;
};

struct ticker {
	void (*tick)(struct ticker *ticker);
	struct watch watch;
};

struct ring_op {
	void (*prepare)(struct ring_op *op, struct io_uring_sqe *sqe);
	void (*done)(struct ring_op *op, int result);
	STAILQ_ENTRY(ring_op) link;
};

/* What one module keeps for each loop, and frees with it. */
struct loop_local {
	void (*destroy)(struct loop_local *local);
};

struct loop *loop_create(struct error *error);
void loop_destroy(struct loop *loop);
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* One round, for a thread that waits for its own work; it may sleep first. */
void loop_turn(struct loop *loop, bool may_sleep);
struct loop_local **loop_local(struct loop *loop);
/* The loops of poll groups are numbered, so that each can have its own counters. */
#define LOOP_NO_INDEX (~0u)
void loop_set_index(struct loop *loop, unsigned int index);
unsigned int loop_index(const struct loop *loop);

/* Returns -1 and sets errno on failure. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
void loop_rewatch(struct loop *loop, struct watch *watch, uint32_t events);
/* No event is delivered afterwards, not even one already collected. */
void loop_unwatch(struct loop *loop, struct watch *watch);

/* Runs after this round's events. A task that defers itself is a poller. */
void loop_defer(struct loop *loop, struct task *task);
/*
 * A poller that needs no system call uses this to have the next round skip
 * epoll. Descriptors are still checked every few microseconds.
 */
void loop_hurry(struct loop *loop);
/* Whether at most one descriptor was ready in this round. */
bool loop_has_one_event(const struct loop *loop);
/* When this round of loop_run() began, give or take a round. */
uint64_t loop_now(const struct loop *loop);
/*
 * The time, usually to within a few microseconds, for timing operations that cost
 * little more than reading the clock would. It is read once for each event and
 * each round, and again after some work. @bytes is what the caller is about to
 * work on.
 */
uint64_t loop_clock(struct loop *loop, uint64_t bytes);
void loop_undefer(struct loop *loop, struct task *task);

/*
 * Any thread may post, and tasks run in the order of posting. A task must not
 * be both posted and deferred.
 */
void loop_post(struct loop *loop, struct task *task);
/* Returns false if the task was not waiting, and so may be running. */
bool loop_unpost(struct loop *loop, struct task *task);
/*
 * Runs @function on the loop's thread and waits for it to return. Only another
 * thread may call this.
 */
void loop_call(struct loop *loop, void (*function)(void *), void *argument);
void loop_call_stop(struct loop *loop);

int loop_start_ticker(struct loop *loop, struct ticker *ticker,
		      unsigned int period_ms, struct error *error);
/* Ticks once, at this time of now_ns(). For a ticker whose period is 0. */
void loop_set_ticker(struct ticker *ticker, uint64_t when);
void loop_stop_ticker(struct loop *loop, struct ticker *ticker);

void loop_submit(struct loop *loop, struct ring_op *op);

#endif
