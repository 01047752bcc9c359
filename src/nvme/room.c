// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * How many connections there may be. Two totals must each stay within the limits.
 *
 * What is committed is the admitted queues and the promised ones. A host that is
 * granted I/O queues and then refused one gives up its whole controller. So room is
 * kept for each queue from the moment it is granted, and hosts get fewer as room runs
 * short.
 *
 * What is occupied is the admitted queues and the strangers, which are the ones that
 * have yet to finish their handshake, Connect and authentication. A stranger only
 * borrows its room, and is evicted when a newer connection needs it; strangers.c
 * chooses which. So strangers can neither keep a host out nor lower what it is granted.
 */
#include "nvme/internal.h"

/*
 * Once half of the room is taken, a host gets only this many I/O queues, so
 * that many more hosts still fit.
 */
#define FRUGAL_QUEUES 4
/*
 * An evicted queue keeps its descriptors until its own thread has closed it, and
 * meanwhile exceeds the limits. This many may do so.
 */
#define MOST_LEAVING 32

static int64_t descriptors_of(const struct nvme_transport *transport)
{
	return transport->descriptors ?: 1;
}

static struct nvme_room room_for(const struct nvme_transport *transport,
				 int64_t queues)
{
	return (struct nvme_room){ queues, queues * descriptors_of(transport) };
}

static struct nvme_room room_of(const struct nvme_queue *queue)
{
	struct nvme_room room = room_for(queue->transport, 1);

	room.descriptors += queue->claimed_descriptors;
	return room;
}

static void add(struct nvme_room *total, struct nvme_room room, int64_t times)
{
	total->queues += times * room.queues;
	total->descriptors += times * room.descriptors;
}

static bool fits(const struct nvme_target *target, struct nvme_room total,
		 struct nvme_room more)
{
	int64_t most_descriptors = target->config.max_descriptors;

	add(&total, more, 1);
	return total.queues <= target->config.max_queues &&
	       (!most_descriptors || total.descriptors <= most_descriptors);
}

/* How many more queues of this transport can be committed within @percent of the limits. */
static int64_t spare_locked(const struct nvme_target *target,
			    const struct nvme_transport *transport,
			    int64_t percent)
{
	const struct nvme_target_config *config = &target->config;
	int64_t queues =
		config->max_queues * percent / 100 - target->committed.queues;
	int64_t descriptors = (int64_t)config->max_descriptors * percent / 100 -
			      target->committed.descriptors;

	if (!config->max_descriptors)
		return queues;
	return MIN(queues, descriptors / descriptors_of(transport));
}

static void evict_locked(struct nvme_queue *stranger)
{
	struct nvme_target *target = nvme_target_of(stranger);

	nvme_stranger_remove_locked(stranger);
	add(&target->occupied, room_of(stranger), -1);
	stranger->standing = NVME_LEAVING;
	target->leaving_queues++;
	nvme_queue_evict_locked(
		stranger, "it has not been admitted, and others need its room");
}

/* During start-up no queue has had its chance yet, so none is evicted. */
static bool occupy_locked(struct nvme_queue *queue, struct nvme_room room)
{
	struct nvme_target *target = nvme_target_of(queue);

	while (!fits(target, target->occupied, room)) {
		struct nvme_queue *stranger =
			nvme_stranger_choose_locked(queue);

		if (!stranger || !target->admitting ||
		    target->leaving_queues >= MOST_LEAVING)
			return false;
		evict_locked(stranger);
	}
	add(&target->occupied, room, 1);
	return true;
}

bool nvme_port_must_wait(const struct nvme_port *port)
{
	struct nvme_target *target = port->target;
	bool is_full;

	/* The other half is for ports that cannot wait, and for larger claims. */
	if (target->leaving_queues < MOST_LEAVING / 2)
		return false;
	/* Those may linger for long, which matters only if another must be evicted. */
	nvme_lock(target);
	is_full = !fits(target, target->occupied, room_for(port->transport, 1));
	nvme_unlock(target);
	return is_full;
}

bool nvme_room_take_locked(struct nvme_queue *queue)
{
	if (!nvme_origin_get_locked(queue))
		return false;
	if (!occupy_locked(queue, room_of(queue))) {
		nvme_origin_put_locked(queue);
		return false;
	}
	queue->standing = NVME_STRANGER;
	nvme_stranger_add_locked(queue);
	nvme_target_of(queue)->queue_count++;
	return true;
}

bool nvme_queue_claim_descriptors(struct nvme_queue *queue, unsigned int count)
{
	struct nvme_target *target = nvme_target_of(queue);
	struct nvme_room room = { .descriptors = count };
	bool has_room;

	nvme_lock(target);
	has_room = queue->standing != NVME_LEAVING &&
		   fits(target, target->committed, room) &&
		   occupy_locked(queue, room);
	if (has_room) {
		queue->claimed_descriptors += count;
		add(&target->committed, room, queue->standing == NVME_ADMITTED);
	}
	nvme_unlock(target);
	return has_room;
}

void nvme_room_return_locked(struct nvme_queue *queue)
{
	struct nvme_target *target = nvme_target_of(queue);

	if (queue->standing == NVME_STRANGER)
		nvme_stranger_remove_locked(queue);
	if (queue->standing == NVME_ADMITTED)
		add(&target->committed, room_of(queue), -1);
	if (queue->standing == NVME_LEAVING)
		target->leaving_queues--;
	else
		add(&target->occupied, room_of(queue), -1);
	nvme_origin_put_locked(queue);
	target->queue_count--;
}

/* Whether the queue can be committed, while the promised ones change by @promised. */
static bool can_commit_locked(struct nvme_queue *queue, int promised)
{
	struct nvme_target *target = nvme_target_of(queue);
	struct nvme_room more = room_of(queue);

	add(&more, room_for(queue->transport, promised), 1);
	return queue->standing == NVME_STRANGER &&
	       (!more.descriptors || fits(target, target->committed, more));
}

bool nvme_room_for_controller_locked(struct nvme_queue *admin)
{
	return can_commit_locked(admin, 1);
}

bool nvme_room_for_io_locked(struct nvme_queue *queue,
			     const struct nvme_controller *controller)
{
	return can_commit_locked(queue, controller->awaited_queues ? -1 : 0);
}

static bool may_admit_locked(struct nvme_queue *queue)
{
	if (queue->id)
		return nvme_room_for_io_locked(queue, queue->controller);
	if (!nvme_is_discovery(queue->controller->subsystem))
		return nvme_room_for_controller_locked(queue);
	return can_commit_locked(queue, 0) &&
	       nvme_origin_keep_discovery_locked(queue);
}

bool nvme_room_admit_locked(struct nvme_queue *queue)
{
	if (!may_admit_locked(queue))
		return false;
	nvme_stranger_remove_locked(queue);
	queue->standing = NVME_ADMITTED;
	add(&nvme_target_of(queue)->committed, room_of(queue), 1);
	nvme_room_update_locked(queue->controller);
	return true;
}

static int count_awaited_locked(struct nvme_controller *controller)
{
	int awaited = controller->has_asked ? controller->granted_queues : 1;
	struct nvme_queue *queue;

	if (controller->ended || !controller->admin ||
	    controller->admin->standing != NVME_ADMITTED ||
	    nvme_is_discovery(controller->subsystem))
		return 0;
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		awaited -= queue->id && queue->standing == NVME_ADMITTED;
	return MAX(awaited, 0);
}

void nvme_room_update_locked(struct nvme_controller *controller)
{
	int more = count_awaited_locked(controller) -
		   (int)controller->awaited_queues;

	/* A controller ends, and so loses its promises, before its admin queue goes. */
	if (!more)
		return;
	add(&controller->subsystem->target->committed,
	    room_for(controller->transport, more), 1);
	nvme_origin_promise_locked(controller->admin, more);
	controller->awaited_queues += more;
}

void nvme_room_grant_locked(struct nvme_controller *controller,
			    unsigned int wanted)
{
	struct nvme_target *target = controller->subsystem->target;
	int64_t kept = controller->awaited_queues;
	int64_t all = kept + spare_locked(target, controller->transport, 100);
	int64_t plenty = kept + spare_locked(target, controller->transport, 50);
	int64_t affordable = MAX(MIN(all, MAX(plenty, FRUGAL_QUEUES)), 1);

	controller->granted_queues =
		MIN(MIN(wanted, NVME_MAX_IO_QUEUES), affordable);
	controller->has_asked = true;
	nvme_room_update_locked(controller);
}
