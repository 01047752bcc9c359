// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/loop.h"

#define RING_ENTRIES 256
/*
 * A finished operation does not interrupt this thread. The kernel raises a flag
 * instead, and liburing fetches the completion when we next look for one.
 */
#define RING_FLAGS (IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG)
/* Submitting this many at a time lets a disk start while we prepare the rest. */
#define RING_BATCH 4
#define EVENTS_PER_ROUND 64
/* An SSD answers within this time, and waking from sleep would add to it. */
#define DISK_SPIN_NS NS_PER_MS
/* After a yield that takes this long, we stop polling for CROWDED_NS. */
#define CROWDED_YIELD_NS NS_PER_MS
#define CROWDED_NS (100 * NS_PER_MS)
#define LONGEST_HURRY_NS (20 * NS_PER_US)
/* loop_clock() reads the time again after this many bytes, or 32 calls. */
#define CLOCK_CREDIT (128 * KIB)
#define LEAST_CLOCK_CHARGE (4 * KIB)

TAILQ_HEAD(task_list, task);

struct loop {
	int epoll;
	bool stopped, hurried;
	uint64_t now;
	uint64_t last_busy, crowded_until;
	uint64_t clock; /* see loop_clock() */
	int64_t clock_credit;
	unsigned int index;
	struct loop_local *local;
	struct epoll_event events[EVENTS_PER_ROUND];
	int event_count;
	struct task_list deferred;
	struct task round_end;

	struct io_uring ring;
	struct watch ring_watch;
	unsigned int ring_ops; /* given to io_uring, and not yet done */
	STAILQ_HEAD(, ring_op) unsubmitted;

	struct watch doorbell;
	pthread_mutex_t posted_lock; /* nothing is locked inside it */
	struct task_list posted;
	atomic_uint posted_count; /* also read without the lock */
	bool needs_doorbell; /* the loop may be asleep */
};

static bool enqueue(struct task_list *list, struct task *task)
{
	if (task->queued)
		return false;
	task->queued = true;
	TAILQ_INSERT_TAIL(list, task, link);
	return true;
}

static void dequeue(struct task_list *list, struct task *task)
{
	if (!task->queued)
		return;
	task->queued = false;
	TAILQ_REMOVE(list, task, link);
}

void loop_defer(struct loop *loop, struct task *task)
{
	enqueue(&loop->deferred, task);
}

void loop_hurry(struct loop *loop)
{
	loop->hurried = true;
}

bool loop_has_one_event(const struct loop *loop)
{
	return loop->event_count <= 1;
}

uint64_t loop_now(const struct loop *loop)
{
	return loop->now;
}

static uint64_t read_clock(struct loop *loop)
{
	loop->clock_credit = CLOCK_CREDIT;
	return loop->clock = now_ns();
}

uint64_t loop_clock(struct loop *loop, uint64_t bytes)
{
	uint64_t time = loop->clock_credit > 0 ? loop->clock : read_clock(loop);

	loop->clock_credit -= MAX(MIN(bytes, CLOCK_CREDIT), LEAST_CLOCK_CHARGE);
	return time;
}

void loop_set_index(struct loop *loop, unsigned int index)
{
	loop->index = index;
}

unsigned int loop_index(const struct loop *loop)
{
	return loop->index;
}

void loop_undefer(struct loop *loop, struct task *task)
{
	dequeue(&loop->deferred, task);
}

static void run_deferred(struct loop *loop)
{
	struct task *end = &loop->round_end, *task;

	/* What is deferred behind the marker waits for the next round. */
	enqueue(&loop->deferred, end);
	while (end->queued) {
		task = TAILQ_FIRST(&loop->deferred);
		dequeue(&loop->deferred, task);
		if (task != end)
			task->run(task);
	}
}

void loop_post(struct loop *loop, struct task *task)
{
	pthread_mutex_lock(&loop->posted_lock);
	if (enqueue(&loop->posted, task))
		loop->posted_count++;
	if (loop->needs_doorbell) {
		loop->needs_doorbell = false;
		eventfd_write(loop->doorbell.fd, 1);
	}
	pthread_mutex_unlock(&loop->posted_lock);
}

static void unpost_locked(struct loop *loop, struct task *task)
{
	if (task && task->queued) {
		dequeue(&loop->posted, task);
		loop->posted_count--;
	}
}

bool loop_unpost(struct loop *loop, struct task *task)
{
	bool was_waiting;

	pthread_mutex_lock(&loop->posted_lock);
	was_waiting = task->queued;
	unpost_locked(loop, task);
	pthread_mutex_unlock(&loop->posted_lock);
	return was_waiting;
}

static struct task *take_posted(struct loop *loop)
{
	struct task *task;

	pthread_mutex_lock(&loop->posted_lock);
	task = TAILQ_FIRST(&loop->posted);
	unpost_locked(loop, task);
	pthread_mutex_unlock(&loop->posted_lock);
	return task;
}

/* What is posted from here on waits for the next round. */
static bool run_posted(struct loop *loop)
{
	unsigned int count = loop->posted_count;
	struct task *task;

	if (count)
		loop->clock_credit = 0;
	for (unsigned int i = 0; i < count && (task = take_posted(loop)); i++)
		task->run(task);
	return count;
}

/*
 * A loop that polls finds posted tasks by itself, which spares each poster a system
 * call. Returns false if there is one already, so that the loop must not sleep.
 */
static bool ask_for_doorbell(struct loop *loop)
{
	bool may_sleep;

	pthread_mutex_lock(&loop->posted_lock);
	may_sleep = loop->needs_doorbell = !loop->posted_count;
	pthread_mutex_unlock(&loop->posted_lock);
	return may_sleep;
}

static void answer_doorbell(struct watch *doorbell, uint32_t events)
{
	eventfd_read(doorbell->fd, &(eventfd_t){ 0 });
}

struct call {
	struct task task;
	void (*function)(void *argument);
	void *argument;
	sem_t returned;
};

static void run_call(struct task *task)
{
	struct call *call = container_of(task, struct call, task);

	call->function(call->argument);
	sem_post(&call->returned);
}

void loop_call(struct loop *loop, void (*function)(void *), void *argument)
{
	struct call call = {
		.task.run = run_call,
		.function = function,
		.argument = argument,
	};

	sem_init(&call.returned, 0, 0);
	loop_post(loop, &call.task);
	TEMP_FAILURE_RETRY(sem_wait(&call.returned));
	sem_destroy(&call.returned);
}

static int control_watch(struct loop *loop, int action, struct watch *watch,
			 uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(loop->epoll, action, watch->fd, &event);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
	return control_watch(loop, EPOLL_CTL_ADD, watch, events);
}

void loop_rewatch(struct loop *loop, struct watch *watch, uint32_t events)
{
	control_watch(loop, EPOLL_CTL_MOD, watch, events);
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
	control_watch(loop, EPOLL_CTL_DEL, watch, 0);
	for (int i = 0; i < loop->event_count; i++) {
		if (loop->events[i].data.ptr == watch)
			loop->events[i].data.ptr = NULL;
	}
}

static void ticker_ready(struct watch *watch, uint32_t events)
{
	struct ticker *ticker = container_of(watch, struct ticker, watch);
	uint64_t periods;

	if (read(watch->fd, &periods, sizeof(periods)) > 0)
		ticker->tick(ticker);
}

int loop_start_ticker(struct loop *loop, struct ticker *ticker,
		      unsigned int period_ms, struct error *error)
{
	struct timespec period = { period_ms / 1000,
				   period_ms % 1000 * NS_PER_MS };
	struct itimerspec schedule = { period, period };
	struct watch *watch = &ticker->watch;

	watch->ready = ticker_ready;
	watch->fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (watch->fd >= 0 && !timerfd_settime(watch->fd, 0, &schedule, NULL) &&
	    !loop_watch(loop, watch, EPOLLIN))
		return 0;
	fail_errno(error, "cannot start a timer");
	close(watch->fd);
	watch->fd = -1;
	return error->code;
}

void loop_set_ticker(struct ticker *ticker, uint64_t when)
{
	struct itimerspec once = { .it_value = { when / NS_PER_S,
						 when % NS_PER_S } };

	timerfd_settime(ticker->watch.fd, TFD_TIMER_ABSTIME, &once, NULL);
}

void loop_stop_ticker(struct loop *loop, struct ticker *ticker)
{
	loop_unwatch(loop, &ticker->watch);
	close(ticker->watch.fd);
}

void loop_submit(struct loop *loop, struct ring_op *op)
{
	STAILQ_INSERT_TAIL(&loop->unsubmitted, op, link);
}

static void reap_ring(struct watch *watch, uint32_t events)
{
	struct loop *loop = container_of(watch, struct loop, ring_watch);
	struct io_uring_cqe *cqe;

	while (!io_uring_peek_cqe(&loop->ring, &cqe)) {
		struct ring_op *op = io_uring_cqe_get_data(cqe);
		int result = cqe->res;

		io_uring_cqe_seen(&loop->ring, cqe);
		loop->ring_ops--;
		op->done(op, result);
	}
}

/* What the kernel does not take stays queued, for the next round. */
static void feed_ring(struct loop *loop)
{
	struct io_uring_sqe *sqe;
	struct ring_op *op;

	if (STAILQ_EMPTY(&loop->unsubmitted) && !io_uring_sq_ready(&loop->ring))
		return;
	while ((op = STAILQ_FIRST(&loop->unsubmitted)) &&
	       (sqe = io_uring_get_sqe(&loop->ring))) {
		STAILQ_REMOVE_HEAD(&loop->unsubmitted, link);
		op->prepare(op, sqe);
		io_uring_sqe_set_data(sqe, op);
		loop->ring_ops++;
		if (io_uring_sq_ready(&loop->ring) >= RING_BATCH)
			io_uring_submit(&loop->ring);
	}
	if (io_uring_sq_ready(&loop->ring))
		io_uring_submit(&loop->ring);
	loop->clock_credit = 0;
	/* Reads from the page cache have finished already. */
	reap_ring(&loop->ring_watch, 0);
}

static bool has_work(struct loop *loop)
{
	return !TAILQ_EMPTY(&loop->deferred) ||
	       !STAILQ_EMPTY(&loop->unsubmitted) ||
	       io_uring_sq_ready(&loop->ring);
}

/* Returns whether there was an event that makes another one likely. */
static bool dispatch_events(struct loop *loop, bool may_sleep)
{
	int timeout_ms = may_sleep && ask_for_doorbell(loop) ? -1 : 0;
	bool busy = false;

	loop->event_count = epoll_wait(loop->epoll, loop->events,
				       EVENTS_PER_ROUND, timeout_ms);
	for (int i = 0; i < loop->event_count; i++) {
		struct watch *watch = loop->events[i].data.ptr;

		if (!watch)
			continue;
		busy |= watch->ready != ticker_ready;
		loop->clock_credit = 0;
		watch->ready(watch, loop->events[i].events);
	}
	return run_posted(loop) || busy;
}

static void run_hurried_rounds(struct loop *loop)
{
	uint64_t end = loop->now + LONGEST_HURRY_NS;

	while (loop->hurried && loop->now < end) {
		loop->hurried = false;
		reap_ring(&loop->ring_watch, 0);
		feed_ring(loop);
		run_deferred(loop);
		loop->now = read_clock(loop);
	}
	loop->hurried = false;
}

static bool expects_work(const struct loop *loop)
{
	uint64_t spin = loop->ring_ops ? DISK_SPIN_NS : LOOP_SPIN_NS;

	return loop->now < loop->last_busy + spin &&
	       loop->now >= loop->crowded_until;
}

/*
 * The thread that we wait for may need this CPU. But if some other thread keeps the
 * CPU for its whole turn, we do better to sleep for a while whenever we are idle,
 * since the scheduler favours a thread that wakes.
 */
static void give_way(struct loop *loop)
{
	sched_yield();
	if (now_ns() > loop->now + CROWDED_YIELD_NS)
		loop->crowded_until = loop->now + CROWDED_NS;
}

void loop_run(struct loop *loop)
{
	while (!loop->stopped) {
		bool has_tasks = has_work(loop);
		bool polls = has_tasks || expects_work(loop);
		bool busy = dispatch_events(loop, !polls);

		loop->now = read_clock(loop);
		feed_ring(loop);
		run_deferred(loop);
		/*
		 * Rounds are hurried only while no descriptor is busy, so that
		 * pollers do not starve sockets.
		 */
		if (busy)
			loop->last_busy = now_ns();
		else if (has_tasks || has_work(loop))
			run_hurried_rounds(loop);
		else if (polls)
			give_way(loop);
	}
}

void loop_turn(struct loop *loop, bool may_sleep)
{
	dispatch_events(loop, may_sleep && !has_work(loop));
	feed_ring(loop);
	run_deferred(loop);
}

struct loop_local **loop_local(struct loop *loop)
{
	return &loop->local;
}

void loop_stop(struct loop *loop)
{
	loop->stopped = true;
}

static void stop(void *loop)
{
	loop_stop(loop);
}

void loop_call_stop(struct loop *loop)
{
	loop_call(loop, stop, loop);
}

static int fail_ring(struct error *error, int code)
{
	if (code == EPERM || code == ENOSYS)
		return fail(
			error, code,
			"io_uring is disabled here: set the sysctl kernel.io_uring_disabled to 0, or allow io_uring in the container's seccomp profile");
	errno = code;
	return fail_errno(error, "cannot set up io_uring");
}

struct loop *loop_create(struct error *error)
{
	struct loop *loop = calloc(1, sizeof(*loop));
	int problem;

	if (!loop) {
		fail_memory(error);
		return NULL;
	}
	problem = io_uring_queue_init(RING_ENTRIES, &loop->ring, RING_FLAGS);
	if (problem) {
		fail_ring(error, -problem);
		free(loop);
		return NULL;
	}
	loop->index = LOOP_NO_INDEX;
	TAILQ_INIT(&loop->deferred);
	TAILQ_INIT(&loop->posted);
	STAILQ_INIT(&loop->unsubmitted);
	pthread_mutex_init(&loop->posted_lock, NULL);
	loop->ring_watch = (struct watch){ reap_ring, loop->ring.ring_fd };
	loop->doorbell.ready = answer_doorbell;
	loop->doorbell.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->doorbell.fd < 0 || loop->epoll < 0 ||
	    loop_watch(loop, &loop->doorbell, EPOLLIN) ||
	    loop_watch(loop, &loop->ring_watch, EPOLLIN)) {
		fail_errno(error, "cannot set up an event loop");
		loop_destroy(loop);
		return NULL;
	}
	return loop;
}

void loop_destroy(struct loop *loop)
{
	if (loop->local)
		loop->local->destroy(loop->local);
	close(loop->epoll);
	close(loop->doorbell.fd);
	io_uring_queue_exit(&loop->ring);
	pthread_mutex_destroy(&loop->posted_lock);
	free(loop);
}
