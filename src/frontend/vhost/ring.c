// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A running split ring. While it is busy we poll it, and the guest need not
 * kick. A ring that breaks the rules is left alone until it is started again.
 */
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/log.h"
#include "frontend/vhost/internal.h"

/*
 * After this many requests, the guest is told of completions and other queues
 * get their turn.
 */
#define BATCH 16
/*
 * A queue takes no more requests while a volume's limit holds back this many
 * bytes. QEMU stands still while a queue drains, so the backlog must be short.
 */
#define MOST_HELD (8 * VHOST_LEAST_WEIGHT)

static bool uses_event_indexes(const struct vhost_queue *queue)
{
	return vhost_agreed(queue->session, VIRTIO_RING_F_EVENT_IDX);
}

static void signal_fd(int fd)
{
	if (fd >= 0)
		eventfd_write(fd, 1);
}

static void break_ring(struct vhost_queue *queue, const char *reason)
{
	queue->broken = true;
	log_limited("%s: queue %td is stopped until the guest resets it: %s",
		    queue->session->config->name,
		    queue - queue->session->queues, reason);
	signal_fd(queue->error_fd);
}

/*
 * Returns whether a request stays unfinished, for the next session to run again.
 * If the guest's memory was lost, its data may have been zeroes of our own. If
 * the session is ending, its wait for a key or a back end was cut short, and
 * the guest should not see that as a disk error.
 */
static bool is_left_to_successor(const struct vhost_request *request)
{
	const struct vhost_queue *queue = request->queue;

	return vhost_memory_lost(queue->session) ||
	       (request->gave_up && queue->record && queue->session->ending);
}

void vhost_ring_complete(struct vhost_request *request, uint8_t status)
{
	struct vhost_queue *queue = request->queue;
	uint16_t head = request - queue->requests;
	struct vring_used_elem *entry =
		&queue->used->ring[queue->next_used & (queue->size - 1)];

	if (request->buffer)
		pool_put(&queue->pool, request->buffer);
	request->busy = false;
	queue->active--;
	loop_defer(queue->loop, &queue->poller);
	shared_store(*request->chain.status, status);
	if (is_left_to_successor(request))
		return;
	entry->id = head;
	entry->len = sizeof(status) + (status ? 0 : request->reply_length);
	queue->next_used++;
	vhost_journal_publish(queue, head);
}

static bool interrupt_guest(struct vhost_queue *queue)
{
	uint16_t before = queue->signalled_used;
	bool wanted;

	if (before == queue->next_used)
		return false;
	queue->signalled_used = queue->next_used;
	/* Orders the used index before our look at what the guest wants. */
	atomic_thread_fence(memory_order_seq_cst);
	if (uses_event_indexes(queue))
		wanted = vring_need_event(
			shared_load(queue->available->ring[queue->size]),
			queue->next_used, before);
	else
		wanted = !(shared_load(queue->available->flags) &
			   VRING_AVAIL_F_NO_INTERRUPT);
	if (wanted)
		signal_fd(queue->call_fd);
	return true;
}

/*
 * With event indexes, turning kicks off needs no store: the guest does not kick
 * once it has passed the old index.
 */
static void want_kicks(struct vhost_queue *queue, bool wanted)
{
	uint16_t *event = (uint16_t *)&queue->used->ring[queue->size];

	queue->wants_kicks = wanted;
	if (!uses_event_indexes(queue))
		shared_store(queue->used->flags,
			     wanted ? 0 : VRING_USED_F_NO_NOTIFY);
	else if (wanted)
		shared_store(*event, queue->next_available);
	/* Orders that store before our last look at the ring. */
	atomic_thread_fence(memory_order_seq_cst);
}

/* Returns the first descriptor of the next request, or -1. */
static int peek(struct vhost_queue *queue)
{
	uint16_t at = queue->next_available, waiting;

	if (queue->replay_count)
		return queue->replays[queue->replay_count - 1];
	waiting = shared_load(queue->available->idx) - at;
	if (waiting > queue->size)
		break_ring(queue, "its index is out of range");
	else if (waiting)
		return shared_load(
			queue->available->ring[at & (queue->size - 1)]);
	return -1;
}

static struct vhost_request *read_request(struct vhost_queue *queue,
					  uint16_t head)
{
	const char *fault = "a request is out of range, or is running already";

	if (head < queue->size && !queue->requests[head].busy)
		fault = vhost_chain_read(&queue->requests[head].chain, queue,
					 head);
	if (fault) {
		break_ring(queue, fault);
		return NULL;
	}
	queue->requests[head].queue = queue;
	return &queue->requests[head];
}

static bool may_take(const struct vhost_queue *queue)
{
	return !queue->broken && !queue->stopping && queue->held < MOST_HELD;
}

/* A request stays in the ring until it can run. */
static bool take_request(struct vhost_queue *queue)
{
	int head = may_take(queue) ? peek(queue) : -1, status;
	struct vhost_request *request;

	request = head < 0 ? NULL : read_request(queue, head);
	status = request ? vhost_block_prepare(request) : VHOST_NO_BUFFER;
	if (status == VHOST_NO_BUFFER)
		return false;
	if (queue->replay_count)
		queue->replay_count--;
	else
		queue->next_available++;
	vhost_journal_take(queue, head);
	request->busy = true;
	queue->active++;
	if (status == VHOST_FOR_VOLUME)
		vhost_block_submit(request);
	else
		vhost_ring_complete(request, status);
	return true;
}

/*
 * Takes a batch of requests and signals completions. Returns whether there were
 * any of either.
 */
static bool do_work(struct vhost_queue *queue)
{
	unsigned int taken = 0;

	while (taken < BATCH && !vhost_memory_lost(queue->session) &&
	       take_request(queue))
		taken++;
	/* The session ends as if the monitor had left. */
	if (vhost_memory_lost(queue->session))
		shutdown(queue->session->socket.fd, SHUT_RD);
	return interrupt_guest(queue) || taken;
}

static void poll_ring(struct task *task)
{
	struct vhost_queue *queue =
		container_of(task, struct vhost_queue, poller);
	uint64_t now = loop_now(queue->loop);

	if (do_work(queue)) {
		queue->last_work = now;
		if (queue->wants_kicks)
			want_kicks(queue, false);
	} else if (queue->active) {
		/* io_uring's worker for a cached write may need this very core. */
		sched_yield();
	}
	if (queue->stopping) {
		if (queue->active)
			return;
		want_kicks(queue, true);
		loop_undefer(queue->loop, task);
		loop_post(queue->session->server->loop, &queue->stopped);
		return;
	}
	if (now - queue->last_work > LOOP_SPIN_NS) {
		want_kicks(queue, true);
		if (!do_work(queue))
			return;
	}
	loop_defer(queue->loop, task);
	loop_hurry(queue->loop);
}

static void kicked(struct watch *watch, uint32_t events)
{
	struct vhost_queue *queue =
		container_of(watch, struct vhost_queue, kick);

	loop_defer(queue->loop, &queue->poller);
}

void vhost_ring_start(struct task *task)
{
	struct vhost_queue *queue =
		container_of(task, struct vhost_queue, start);

	queue->stopping = false;
	queue->broken = false;
	queue->next_used = shared_load(queue->used->idx);
	queue->signalled_used = queue->next_used;
	vhost_journal_recover(queue);
	queue->poller.run = poll_ring;
	queue->kick.ready = kicked;
	/* Every kick is an edge, so the descriptor is never read. */
	if (loop_watch(queue->loop, &queue->kick, EPOLLIN | EPOLLET))
		break_ring(queue, "its descriptor for kicks cannot be watched");
	/*
	 * An earlier target may have died before it sent an interrupt, or
	 * before it answered a kick. So we interrupt and poll once.
	 */
	signal_fd(queue->call_fd);
	loop_defer(queue->loop, &queue->poller);
}

void vhost_ring_stop(struct task *task)
{
	struct vhost_queue *queue =
		container_of(task, struct vhost_queue, stop);

	queue->stopping = true;
	loop_unwatch(queue->loop, &queue->kick);
	loop_defer(queue->loop, &queue->poller);
}
