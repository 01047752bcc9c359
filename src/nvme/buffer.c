// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Buffers for data that does not fit a request's slot. Only I/O commands use
 * the pool, so admin commands never wait for it.
 */
#include "nvme/internal.h"

#define MAX_ADMIN_BUFFERS 4

static struct nvme_pool_share *share_of(const struct nvme_queue *queue)
{
	return &queue->controller->shares[queue->group->index];
}

/* However many stall, each leaves two thirds of what it found to others. */
static bool within_share(const struct nvme_queue *queue)
{
	return 2 * share_of(queue)->held <= queue->group->pool.available;
}

static bool take_from_pool(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;

	request->data = pool_get(&queue->group->pool, request->length);
	if (!request->data)
		return false;
	request->source = NVME_IN_POOL;
	share_of(queue)->held += pool_cost(request->length);
	queue->buffers++;
	return true;
}

/* Past the limit the command fails, with leave to retry. */
static void take_pages(struct nvme_request *request)
{
	if (request->queue->buffers == MAX_ADMIN_BUFFERS)
		return;
	request->data = pages_map(request->length);
	request->source = NVME_IN_PAGES;
	request->queue->buffers++;
}

void nvme_buffer_get(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;
	struct nvme_group *group = queue->group;

	if (request->length <= queue->transport->slot_size) {
		request->data = request->slot;
	} else if (!queue->id) {
		take_pages(request);
	} else if (!TAILQ_EMPTY(&group->starved) || !within_share(queue) ||
		   !take_from_pool(request)) {
		TAILQ_INSERT_TAIL(&group->starved, request, link);
		loop_defer(group->loop, &group->feed_starved);
		return;
	}
	nvme_request_proceed(request);
}

/* In order, so that small commands cannot keep a large one waiting. */
void nvme_feed_starved(struct task *task)
{
	struct nvme_group *group =
		container_of(task, struct nvme_group, feed_starved);
	struct nvme_request *request, *next;

	group->exhausted = false;
	TAILQ_FOREACH_SAFE(request, &group->starved, link, next) {
		if (request->queue->closing || !within_share(request->queue))
			continue;
		group->exhausted = !take_from_pool(request);
		if (group->exhausted)
			break;
		TAILQ_REMOVE(&group->starved, request, link);
		nvme_request_proceed(request);
	}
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
	pool_put(&group->pool, request->data);
	share_of(queue)->held -= pool_cost(request->length);
	queue->advanced = true;
	if (!TAILQ_EMPTY(&group->starved))
		loop_defer(group->loop, &group->feed_starved);
}

void nvme_buffer_abandon(struct nvme_queue *queue)
{
	struct nvme_group *group = queue->group;
	struct nvme_request *request, *next;

	TAILQ_FOREACH_SAFE(request, &group->starved, link, next) {
		if (request->queue != queue)
			continue;
		TAILQ_REMOVE(&group->starved, request, link);
		nvme_request_release(request);
	}
	loop_defer(group->loop, &group->feed_starved);
}
