// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * How many connections there may be. A host that is granted I/O queues and then
 * refused one gives up its whole controller. So room is kept for each queue from
 * the moment it is granted, and hosts get fewer as room runs short.
 */
#include "base/log.h"
#include "nvme/internal.h"

/*
 * Once half of the room is taken, a host gets only this many I/O queues, so
 * that many more hosts still fit.
 */
#define FRUGAL_QUEUES 4

static int64_t descriptors_of(const struct nvme_transport *transport)
{
	return transport->descriptors ?: 1;
}

static void commit_locked(struct nvme_target *target,
			  const struct nvme_transport *transport,
			  int64_t queues)
{
	target->committed_queues += queues;
	target->committed_descriptors += queues * descriptors_of(transport);
}

/* How many more queues of this transport fit into @percent of the limits. */
static int64_t room_locked(const struct nvme_target *target,
			   const struct nvme_transport *transport,
			   int64_t percent)
{
	const struct nvme_target_config *config = &target->config;
	int64_t queues =
		config->max_queues * percent / 100 - target->committed_queues;
	int64_t descriptors = (int64_t)config->max_descriptors * percent / 100 -
			      target->committed_descriptors;

	if (!config->max_descriptors)
		return queues;
	return MIN(queues, descriptors / descriptors_of(transport));
}

/*
 * Returns whether room was promised to this peer. A new connection has not yet
 * named its controller, so it is matched by its address.
 */
static bool is_awaited_locked(struct nvme_target *target,
			      const struct nvme_transport *transport,
			      const struct address *peer)
{
	struct nvme_controller *controller;
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		TAILQ_FOREACH(controller, &subsystem->controllers, link) {
			if (controller->awaited_queues && controller->admin &&
			    controller->transport == transport &&
			    !strcmp(controller->admin->peer.host, peer->host))
				return true;
		}
	}
	return false;
}

bool nvme_room_take(struct nvme_target *target,
		    const struct nvme_transport *transport,
		    const struct nvme_queue *queue)
{
	char peer[ADDRESS_TEXT];
	unsigned int open;
	bool has_room;

	nvme_lock(target);
	open = target->queue_count;
	has_room = room_locked(target, transport, 100) > 0 ||
		   (open < target->config.max_queues &&
		    is_awaited_locked(target, transport, &queue->peer));
	target->queue_count += has_room;
	commit_locked(target, transport, has_room);
	if (!has_room)
		target->last_refusal = now_ns();
	nvme_unlock(target);
	if (!has_room)
		log_limited(
			"refusing %s: there are %u connections already, and any other room is promised (see --max-connections and ulimit -n)",
			address_format(&queue->peer, peer), open);
	return has_room;
}

/* Linux opens all the queues that it was promised before it connects the first. */
bool nvme_room_is_wanted(struct nvme_queue *queue)
{
	struct nvme_target *target = nvme_target_of(queue);
	bool is_promised;

	if (target->last_refusal < queue->waiting_since)
		return false;
	if (queue->controller)
		return true;
	nvme_lock(target);
	is_promised = is_awaited_locked(target, queue->transport, &queue->peer);
	nvme_unlock(target);
	return !is_promised;
}

bool nvme_queue_claim_descriptors(struct nvme_queue *queue, unsigned int count)
{
	struct nvme_target *target = nvme_target_of(queue);
	int64_t most = target->config.max_descriptors;
	bool fits;

	nvme_lock(target);
	fits = !most || target->committed_descriptors + count <= most;
	if (fits) {
		target->committed_descriptors += count;
		queue->claimed_descriptors += count;
	}
	nvme_unlock(target);
	return fits;
}

void nvme_room_return_locked(struct nvme_queue *queue)
{
	nvme_target_of(queue)->committed_descriptors -=
		queue->claimed_descriptors;
	nvme_target_of(queue)->queue_count--;
	commit_locked(nvme_target_of(queue), queue->transport, -1);
}

bool nvme_room_for_controller_locked(struct nvme_queue *admin)
{
	struct nvme_target *target = nvme_target_of(admin);

	if (room_locked(target, admin->transport, 100) > 0)
		return true;
	target->last_refusal = now_ns();
	return false;
}

void nvme_room_update_locked(struct nvme_controller *controller)
{
	int64_t promised = controller->has_asked ? controller->granted_queues :
						   1;
	int64_t awaited =
		MAX(promised - nvme_io_queue_count_locked(controller), 0);

	if (controller->ended || !controller->admin ||
	    nvme_is_discovery(controller->subsystem))
		awaited = 0;
	commit_locked(controller->subsystem->target, controller->transport,
		      awaited - controller->awaited_queues);
	controller->awaited_queues = awaited;
}

void nvme_room_grant_locked(struct nvme_controller *controller,
			    unsigned int wanted)
{
	struct nvme_target *target = controller->subsystem->target;
	int64_t kept = controller->awaited_queues;
	int64_t all = kept + room_locked(target, controller->transport, 100);
	int64_t plenty = kept + room_locked(target, controller->transport, 50);
	int64_t affordable = MAX(MIN(all, MAX(plenty, FRUGAL_QUEUES)), 1);

	controller->granted_queues =
		MIN(MIN(wanted, NVME_MAX_IO_QUEUES), affordable);
	controller->has_asked = true;
	nvme_room_update_locked(controller);
}
