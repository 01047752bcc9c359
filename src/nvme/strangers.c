// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which connection makes way when there is no room for another.
 *
 * A queue is a stranger until it is admitted. Strangers are grouped by their origin,
 * which is a transport and a peer's address. Linux opens all the I/O queues that it
 * was promised before it connects the first, and a connection that has not named its
 * controller can be matched only by its address. So an origin's surplus is the number
 * of its strangers less the number of queues that its hosts are still promised. The
 * oldest stranger of the origin with the largest surplus makes way, and a flood from
 * one machine therefore pushes out only its own.
 *
 * Any peer can make us choose, so choosing must not walk the origins. Each is listed
 * under the power of two of its surplus, and those in one list count as equal.
 *
 * The target's lock covers everything here.
 */
#include <search.h>
#include <stdlib.h>

#include "nvme/internal.h"

struct nvme_origin {
	const struct nvme_transport *transport;
	struct address peer; /* its port is not part of the origin */
	unsigned int queues; /* it is freed with the last */
	int surplus;
	unsigned int discoveries; /* that are admitted */
	TAILQ_HEAD(, nvme_queue) strangers; /* oldest first */
	TAILQ_ENTRY(nvme_origin) link; /* while it has a surplus */
};

static int compare_origins(const void *left, const void *right)
{
	const struct nvme_origin *a = left, *b = right;

	return strcmp(a->peer.host, b->peer.host) ?:
		       strcmp(a->transport->name, b->transport->name);
}

/* Returns -1 if there is no surplus. */
static int rank_of(int surplus)
{
	return surplus > 0 ? 31 - __builtin_clz(surplus) : -1;
}

static void add_surplus(struct nvme_target *target, struct nvme_origin *origin,
			int more)
{
	int before = rank_of(origin->surplus);
	int after = rank_of(origin->surplus + more);

	origin->surplus += more;
	if (before == after)
		return;
	if (before >= 0)
		TAILQ_REMOVE(&target->ranks[before], origin, link);
	if (after >= 0)
		TAILQ_INSERT_TAIL(&target->ranks[after], origin, link);
}

bool nvme_origin_get_locked(struct nvme_queue *queue)
{
	struct nvme_origin *fresh = calloc(1, sizeof(*fresh)), **found;

	if (!fresh)
		return false;
	fresh->transport = queue->transport;
	fresh->peer = queue->peer;
	TAILQ_INIT(&fresh->strangers);
	found = tsearch(fresh, &nvme_target_of(queue)->origins,
			compare_origins);
	if (!found || *found != fresh)
		free(fresh);
	if (!found)
		return false;
	queue->origin = *found;
	queue->origin->queues++;
	return true;
}

void nvme_origin_put_locked(struct nvme_queue *queue)
{
	struct nvme_origin *origin = queue->origin;

	origin->discoveries -= queue->is_kept_discovery;
	if (--origin->queues)
		return;
	tdelete(origin, &nvme_target_of(queue)->origins, compare_origins);
	free(origin);
}

void nvme_origin_promise_locked(struct nvme_queue *admin, int queues)
{
	add_surplus(nvme_target_of(admin), admin->origin, -queues);
}

/*
 * Anyone may connect to discovery, and stay. So only a few such connections from one
 * origin are safe, and any others go on as strangers, which are served but may have to
 * make way.
 */
bool nvme_origin_keep_discovery_locked(struct nvme_queue *queue)
{
	queue->is_kept_discovery = queue->origin->discoveries <
				   NVME_KEPT_DISCOVERIES;
	queue->origin->discoveries += queue->is_kept_discovery;
	return queue->is_kept_discovery;
}

int nvme_origin_surplus_locked(const struct nvme_queue *queue)
{
	return queue->origin->surplus;
}

void nvme_stranger_add_locked(struct nvme_queue *queue)
{
	TAILQ_INSERT_TAIL(&queue->origin->strangers, queue, origin_link);
	add_surplus(nvme_target_of(queue), queue->origin, 1);
}

void nvme_stranger_remove_locked(struct nvme_queue *queue)
{
	TAILQ_REMOVE(&queue->origin->strangers, queue, origin_link);
	add_surplus(nvme_target_of(queue), queue->origin, -1);
}

struct nvme_queue *nvme_stranger_choose_locked(const struct nvme_queue *needy)
{
	struct nvme_target *target = nvme_target_of(needy);
	struct nvme_origin *own = needy->origin, *largest = NULL;
	struct nvme_queue *oldest = TAILQ_FIRST(&own->strangers);

	for (int rank = ARRAY_SIZE(target->ranks); rank-- && !largest;)
		largest = TAILQ_FIRST(&target->ranks[rank]);
	if (largest && largest->surplus > own->surplus)
		return TAILQ_FIRST(&largest->strangers);
	/* Without a surplus, each of its strangers may be a queue that was promised. */
	if (own->surplus <= 0)
		return NULL;
	return oldest == needy ? TAILQ_NEXT(oldest, origin_link) : oldest;
}
