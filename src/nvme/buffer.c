// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Buffers for data that does not fit a request's slot. Only I/O commands use
 * the pool, so admin commands never wait for it.
 *
 * A buffer cannot be taken back from a volume or a host that has stalled, so
 * three things keep those from stalling others:
 *
 * - Each controller and each volume may hold only a share of the pool.
 * - Commands wait in lanes, one for each controller and namespace, and the lanes
 *   take turns.
 * - Enough stalled parties can still fill the pool. Once a lane has gone unserved
 *   for a whole tick, the pool counts as clogged, and a lane that has little of it
 *   gets a reserve of its own. This comes last because RDMA and libfabric must
 *   register a reserve's memory for each transfer.
 */
#include <stdlib.h>

#include "nvme/internal.h"

#define MAX_ADMIN_BUFFERS 4
#define RESERVE_SIZE POOL_LARGEST
#define CLOGGED_NS (5 * NS_PER_S)

struct nvme_reserve {
	struct pool pool;
	SLIST_ENTRY(nvme_reserve) link; /* while no lane has it */
};

static struct nvme_pool_share *share_of(const struct nvme_queue *queue)
{
	return &queue->controller->shares[queue->group->index];
}

/* If a controller is busy with more namespaces than it has lanes, some share one. */
static struct nvme_lane *choose_lane(const struct nvme_request *request)
{
	struct nvme_lane *lanes = share_of(request->queue)->lanes, *idle = NULL;
	uint32_t id = request->command.nsid;

	for (struct nvme_lane *lane = lanes; lane < lanes + NVME_LANES;
	     lane++) {
		if (!lane->commands)
			idle = idle ?: lane;
		else if (lane->namespace_id == id)
			return lane;
	}
	if (!idle)
		return &lanes[id % NVME_LANES];
	idle->namespace_id = id;
	TAILQ_INIT(&idle->waiting);
	return idle;
}

/*
 * A controller gets another buffer only while it holds at most half as much as
 * is free. A volume gets one only while it holds no more than is free.
 */
static bool within_shares(const struct nvme_request *request)
{
	const struct nvme_queue *queue = request->queue;
	size_t available = queue->group->pool.available;
	const struct nvme_namespace *ns = nvme_namespace_find(
		queue->controller->subsystem, request->command.nsid);

	return 2 * share_of(queue)->held <= available &&
	       (!ns || ns->uses[queue->group->index].pooled <= available);
}

static bool take_from_pool(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;
	size_t cost = pool_cost(request->length);

	if (!within_shares(request))
		return false;
	request->data = pool_get(&queue->group->pool, request->length);
	if (!request->data) {
		queue->group->last_shortage = now_ns();
		return false;
	}
	request->source = NVME_IN_POOL;
	request->lane->pooled += cost;
	share_of(queue)->held += cost;
	queue->buffers++;
	return true;
}

static struct nvme_reserve *get_reserve(struct nvme_group *group)
{
	struct nvme_reserve *reserve = SLIST_FIRST(&group->idle_reserves);

	if (reserve) {
		SLIST_REMOVE_HEAD(&group->idle_reserves, link);
		return reserve;
	}
	reserve = malloc(sizeof(*reserve));
	if (reserve &&
	    !pool_init(&reserve->pool, RESERVE_SIZE, &(struct error){}))
		return reserve;
	free(reserve);
	return NULL;
}

void nvme_free_reserves(struct nvme_group *group)
{
	struct nvme_reserve *reserve;

	while ((reserve = SLIST_FIRST(&group->idle_reserves))) {
		SLIST_REMOVE_HEAD(&group->idle_reserves, link);
		pool_destroy(&reserve->pool);
		free(reserve);
	}
}

static bool take_from_reserve(struct nvme_request *request)
{
	struct nvme_group *group = request->queue->group;
	struct nvme_lane *lane = request->lane;

	if (loop_now(group->loop) > group->clogged_until ||
	    lane->pooled >= RESERVE_SIZE)
		return false;
	lane->reserve = lane->reserve ?: get_reserve(group);
	if (lane->reserve)
		request->data = pool_get(&lane->reserve->pool, request->length);
	if (!request->data)
		return false;
	request->source = NVME_IN_RESERVE;
	request->queue->buffers++;
	return true;
}

/*
 * An admin command gets fresh pages. If its queue has too many already, it gets
 * none and fails with a status that lets the host retry.
 */
static void take_pages(struct nvme_request *request)
{
	if (request->queue->buffers == MAX_ADMIN_BUFFERS)
		return;
	request->data = pages_map(request->length);
	request->source = NVME_IN_PAGES;
	request->queue->buffers++;
}

/* Returns false if the request must wait. */
static bool take_or_wait(struct nvme_request *request)
{
	struct nvme_group *group = request->queue->group;
	struct nvme_lane *lane = choose_lane(request);

	request->lane = lane;
	lane->commands++;
	if (TAILQ_EMPTY(&group->starved) && take_from_pool(request))
		return true;
	if (TAILQ_EMPTY(&lane->waiting)) {
		lane->served = true;
		TAILQ_INSERT_TAIL(&group->starved, lane, link);
	}
	TAILQ_INSERT_TAIL(&lane->waiting, request, link);
	loop_defer(group->loop, &group->feed_starved);
	return false;
}

/*
 * The host cannot have its pages back until the volume is done with them. So a
 * volume with a gate, which may hold I/O back for long, gets a buffer.
 */
static bool works_in_place(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct nvme_queue *queue = request->queue;
	const struct nvme_namespace *ns;

	if (!queue->transport->gather || !queue->id ||
	    command->flags & NVME_FLAGS_FUSED ||
	    (command->opcode != NVME_READ && command->opcode != NVME_WRITE))
		return false;
	ns = nvme_namespace_find(queue->controller->subsystem, command->nsid);
	return ns && volume_may_use_guest_pages(ns->volume) &&
	       !ns->volume->gate &&
	       queue->transport->gather(request, ns->volume->config.block_size);
}

void nvme_buffer_get(struct nvme_request *request)
{
	if (works_in_place(request)) {
		nvme_request_execute(request, NVME_SUCCESS);
		return;
	}
	if (request->length <= request->queue->transport->slot_size)
		request->data = request->slot;
	else if (!request->queue->id)
		take_pages(request);
	else if (!take_or_wait(request))
		return;
	nvme_request_proceed(request);
}

/*
 * Hands free buffers to waiting commands. A lane that gets one goes to the back
 * of the line, and a lane that gets none keeps its place.
 */
void nvme_feed_starved(struct task *task)
{
	struct nvme_group *group =
		container_of(task, struct nvme_group, feed_starved);
	struct nvme_lane *passed = NULL, *lane;

	while ((lane = passed ? TAILQ_NEXT(passed, link) :
				TAILQ_FIRST(&group->starved))) {
		struct nvme_request *request = TAILQ_FIRST(&lane->waiting);

		if (request->queue->closing ||
		    (!take_from_pool(request) && !take_from_reserve(request))) {
			passed = lane;
			continue;
		}
		lane->served = true;
		TAILQ_REMOVE(&lane->waiting, request, link);
		TAILQ_REMOVE(&group->starved, lane, link);
		if (!TAILQ_EMPTY(&lane->waiting))
			TAILQ_INSERT_TAIL(&group->starved, lane, link);
		nvme_request_proceed(request);
	}
}

void nvme_buffers_tick(struct nvme_group *group, uint64_t now)
{
	struct nvme_lane *lane;

	nvme_free_reserves(group);
	TAILQ_FOREACH(lane, &group->starved, link) {
		if (!lane->served)
			group->clogged_until = now + CLOGGED_NS;
		lane->served = false;
	}
	if (!TAILQ_EMPTY(&group->starved))
		loop_defer(group->loop, &group->feed_starved);
}

static void return_to_reserve(struct nvme_request *request)
{
	struct nvme_reserve *reserve = request->lane->reserve;

	pool_put(&reserve->pool, request->data);
	if (reserve->pool.available < RESERVE_SIZE)
		return;
	request->lane->reserve = NULL;
	SLIST_INSERT_HEAD(&request->queue->group->idle_reserves, reserve, link);
}

static void return_to_pool(struct nvme_request *request)
{
	size_t cost = pool_cost(request->length);

	pool_put(&request->queue->group->pool, request->data);
	request->lane->pooled -= cost;
	share_of(request->queue)->held -= cost;
}

void nvme_buffer_put(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;
	struct nvme_group *group = queue->group;

	queue->buffers--;
	if (request->source == NVME_IN_PAGES) {
		pages_unmap(request->data, request->length);
		return;
	}
	if (request->source == NVME_IN_RESERVE)
		return_to_reserve(request);
	else
		return_to_pool(request);
	request->lane->commands--;
	queue->advanced = true;
	if (!TAILQ_EMPTY(&group->starved))
		loop_defer(group->loop, &group->feed_starved);
}

static void abandon_in(struct nvme_lane *lane, struct nvme_queue *queue)
{
	struct nvme_request *request, *next;

	TAILQ_FOREACH_SAFE(request, &lane->waiting, link, next) {
		if (request->queue != queue)
			continue;
		TAILQ_REMOVE(&lane->waiting, request, link);
		if (TAILQ_EMPTY(&lane->waiting))
			TAILQ_REMOVE(&queue->group->starved, lane, link);
		lane->commands--;
		nvme_request_release(request);
	}
}

void nvme_buffer_abandon(struct nvme_queue *queue)
{
	if (!queue->controller)
		return;
	for (int i = 0; i < NVME_LANES; i++)
		abandon_in(&share_of(queue)->lanes[i], queue);
	loop_defer(queue->loop, &queue->group->feed_starved);
}
