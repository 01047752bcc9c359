// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A queue's life: it is added, connected, closed, stopped, drained and freed.
 *
 * The transport allocates the queue, and owns it until nvme_queue_add()
 * succeeds. It then belongs to one poll group. Closing only marks it, and so is
 * safe from any callback. A deferred task then stops it, which cuts the host
 * off. Requests that volumes are working on keep it alive, and when the last
 * has been released, the same task has the transport free it.
 */
#include "base/log.h"
#include "nvme/internal.h"

/* Linux opens all of its queues before it connects the first. */
#define CONNECT_PATIENCE_NS (60 * NS_PER_S)
/*
 * How long a host may sit on buffers that others need. It is well below the time
 * after which those others give up on their I/O.
 */
#define STALL_PATIENCE_NS (5 * NS_PER_S)
#define DISCOVERY_PATIENCE_MS 120000

void nvme_queue_poke_locked(struct nvme_queue *queue)
{
	loop_post(queue->loop, &queue->poke);
}

void nvme_queue_evict_locked(struct nvme_queue *queue, const char *reason)
{
	queue->must_close = queue->must_close ?: reason;
	nvme_queue_poke_locked(queue);
}

static void poked(struct task *task)
{
	struct nvme_queue *queue = container_of(task, struct nvme_queue, poke);
	const char *must_close;
	bool is_dismissed;
	uint64_t fence;

	nvme_lock(nvme_target_of(queue));
	must_close = queue->must_close;
	is_dismissed = queue->controller && queue->controller->dismissal;
	fence = queue->fence_asked;
	nvme_unlock(nvme_target_of(queue));

	/* Only the admin queue logs the reason, so a controller gets one line. */
	if (must_close)
		nvme_queue_close(queue, queue->id ? NULL : must_close);
	else if (is_dismissed)
		nvme_linger(queue, now_ns());
	nvme_fence_begin(queue, fence);
	if (!queue->id && !queue->closing)
		nvme_event_deliver(queue);
}

void nvme_queue_close(struct nvme_queue *queue, const char *reason)
{
	char peer[ADDRESS_TEXT];

	if (queue->closing)
		return;
	queue->closing = true;
	loop_defer(queue->loop, &queue->wind_down);
	if (reason)
		log_limited("closing the connection from %s: %s",
			    address_format(&queue->peer, peer), reason);
}

static void stop(struct nvme_queue *queue)
{
	queue->stopped = true;
	queue->abandoned = true;
	nvme_writes_put_first(queue);
	nvme_fused_abandon(queue);
	queue->transport->queue_stop(queue);
	nvme_buffer_abandon(queue);
	nvme_linger_abandon(queue);
	nvme_auth_abandon(queue);
	if (!queue->controller || queue->id)
		return;
	nvme_event_abandon(queue);
	nvme_lock(nvme_target_of(queue));
	nvme_controller_end_locked(queue->controller,
				   "its admin queue has gone");
	nvme_unlock(nvme_target_of(queue));
}

void nvme_queue_set_load_locked(struct nvme_queue *queue, bool is_load)
{
	queue->group->load += is_load - queue->is_load;
	queue->is_load = is_load;
}

/* Runs on closing, and again when the last request has been released. */
static void wind_down(struct task *task)
{
	struct nvme_queue *queue =
		container_of(task, struct nvme_queue, wind_down);
	struct nvme_target *target = nvme_target_of(queue);

	if (!queue->stopped)
		stop(queue);
	if (queue->active)
		return;

	nvme_lock(target);
	if (queue->controller)
		nvme_controller_detach_locked(queue);
	loop_unpost(queue->loop, &queue->poke);
	nvme_room_return_locked(queue);
	nvme_queue_set_load_locked(queue, false);
	pthread_cond_broadcast(&target->drained);
	nvme_unlock(target);

	loop_undefer(queue->loop, &queue->wind_down);
	TAILQ_REMOVE(&queue->group->queues, queue, group_link);
	nvme_auth_free(queue);
	queue->transport->queue_free(queue);
}

static void start(struct task *task)
{
	struct nvme_queue *queue = container_of(task, struct nvme_queue, start);
	const char *must_close;

	nvme_lock(nvme_target_of(queue));
	must_close = queue->must_close;
	nvme_unlock(nvme_target_of(queue));
	TAILQ_INSERT_TAIL(&queue->group->queues, queue, group_link);
	queue->waiting_since = now_ns();
	queue->transport->queue_start(queue);
	if (must_close)
		nvme_queue_close(queue, must_close);
}

void nvme_queue_admit_early(struct nvme_target *target, const char *must_close)
{
	struct nvme_queue *queue;

	nvme_lock(target);
	target->admitting = true;
	while ((queue = TAILQ_FIRST(&target->early_queues))) {
		TAILQ_REMOVE(&target->early_queues, queue, group_link);
		queue->must_close = must_close;
		loop_post(queue->loop, &queue->start);
	}
	nvme_unlock(target);
}

static void assign(struct nvme_queue *queue,
		   const struct nvme_transport *transport, uint32_t port_id,
		   struct nvme_group *group)
{
	int index = 0;

	while (group->target->config.transports[index] != transport)
		index++;
	queue->transport = transport;
	queue->group = group;
	queue->loop = group->loop;
	queue->group_context = group->contexts[index];
	queue->port_id = port_id;
	queue->depth = NVME_ADMIN_DEPTH;
	queue->flow_control = true;
	TAILQ_INIT(&queue->withheld);
	queue->start.run = start;
	queue->poke.run = poked;
	queue->wind_down.run = wind_down;
}

/* Its start is posted under the lock, so that an eviction can only come after it. */
static bool add(struct nvme_queue *queue)
{
	struct nvme_target *target = nvme_target_of(queue);
	char peer[ADDRESS_TEXT];
	unsigned int open;
	bool has_room;

	nvme_lock(target);
	open = target->queue_count;
	has_room = nvme_room_take_locked(queue);
	nvme_queue_set_load_locked(queue, has_room);
	if (has_room && target->admitting)
		loop_post(queue->loop, &queue->start);
	else if (has_room)
		TAILQ_INSERT_TAIL(&target->early_queues, queue, group_link);
	nvme_unlock(target);
	if (!has_room)
		log_limited(
			"refusing %s: there are %u connections already (see --max-connections and ulimit -n)",
			address_format(&queue->peer, peer), open);
	return has_room;
}

/*
 * Taking turns would not do. Many hosts open an admin queue and one I/O queue, and
 * all the work would go to every second thread.
 */
static struct nvme_group *least_loaded_group(struct nvme_target *target)
{
	unsigned int count = target->group_count, first = target->next_group++;
	struct nvme_group *best = &target->groups[first % count];

	for (unsigned int i = 1; i < count; i++) {
		struct nvme_group *other = &target->groups[(first + i) % count];

		if (other->load < best->load)
			best = other;
	}
	return best;
}

bool nvme_queue_add(struct nvme_port *port, struct nvme_queue *queue)
{
	assign(queue, port->transport, port->id,
	       least_loaded_group(port->target));
	return add(queue);
}

bool nvme_queue_add_near(struct nvme_queue *sibling, struct nvme_queue *queue,
			 unsigned int distance)
{
	struct nvme_target *target = nvme_target_of(sibling);
	unsigned int index = sibling->group->index + distance;

	queue->local = sibling->local;
	queue->peer = sibling->peer;
	assign(queue, sibling->transport, sibling->port_id,
	       &target->groups[index % target->group_count]);
	return add(queue);
}

static void check_keep_alive(struct nvme_queue *admin, uint64_t now)
{
	struct nvme_controller *controller = admin->controller;
	uint64_t patience_ms = controller->keep_alive_ms;

	if (!patience_ms && nvme_is_discovery(controller->subsystem))
		patience_ms = DISCOVERY_PATIENCE_MS;
	/*
	 * The timer gets one more tick, because I/O queues report their traffic
	 * only once a tick.
	 */
	if (patience_ms &&
	    now > controller->last_heard +
			    (patience_ms + NVME_TICK_MS) * NS_PER_MS)
		nvme_queue_close(admin, "its keep-alive timer expired");
}

void nvme_queue_tick(struct nvme_queue *queue, uint64_t now)
{
	/* A stranger's queue, waiting for a worker, must not hold a fence up either. */
	nvme_fence_tick(queue, now);
	if (queue->lingering_since && !queue->closing) {
		nvme_linger(queue, now);
		return;
	}
	if (!queue->controller || queue->unproven) {
		if (nvme_auth_is_lost(queue, now))
			nvme_queue_close(queue, NULL);
		else if (now > queue->waiting_since + CONNECT_PATIENCE_NS)
			nvme_queue_close(
				queue,
				queue->unproven ?
					"it did not authenticate in time" :
					"it did not connect in time");
		return;
	}
	if (queue->heard)
		queue->controller->last_heard = now;
	if (!queue->id)
		check_keep_alive(queue, now);

	if (queue->advanced || queue->executing || !queue->buffers)
		queue->waiting_since = now;
	else if (queue->id &&
		 queue->group->last_shortage > queue->waiting_since &&
		 now > queue->waiting_since + STALL_PATIENCE_NS)
		nvme_queue_close(
			queue,
			"it holds buffers that others need, and moves no data");
	queue->heard = false;
	queue->advanced = false;
}
