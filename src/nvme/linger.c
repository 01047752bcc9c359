// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A host whose connection closes sends its unanswered writes through another gateway
 * at once, and then newer ones. That gateway knows nothing of our running writes. So
 * when we dismiss a controller on storage that others can reach, all its queues stay
 * open until none of them has a write running. Meanwhile they finish what they have
 * begun, and withhold new commands. Those get no answer, since a host with one path
 * would take a failure for the disk's, whereas it retries after a lost connection.
 *
 * If a write is slow, its volume is told to give it up, which ends a remote volume's
 * connection. Storage that cannot give a write up has until the end of our patience.
 */
#include "nvme/internal.h"

#define ABANDON_AFTER_NS NS_PER_S
/* This is less than nvme_await_locked() waits. */
#define PATIENCE_NS (4 * NS_PER_S)

bool nvme_has_shared_storage(struct nvme_subsystem *subsystem)
{
	nvme_for_each_namespace(ns, subsystem) {
		if (ns->volume->has_other_paths)
			return true;
	}
	return false;
}

void nvme_controller_dismiss_locked(struct nvme_controller *controller,
				    const char *reason)
{
	struct nvme_queue *queue;

	if (controller->ended)
		return;
	if (!nvme_has_shared_storage(controller->subsystem)) {
		nvme_controller_end_locked(controller, reason);
		return;
	}
	controller->ended = true;
	controller->dismissal = reason;
	nvme_room_update_locked(controller);
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		nvme_queue_poke_locked(queue);
}

static bool all_are_ready_locked(struct nvme_controller *controller)
{
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link) {
		if (!queue->is_ready_to_close)
			break;
	}
	return !queue;
}

void nvme_linger(struct nvme_queue *queue, uint64_t now)
{
	struct nvme_controller *controller = queue->controller;

	queue->lingering_since = queue->lingering_since ?: now;
	if (now >= queue->lingering_since + ABANDON_AFTER_NS)
		queue->abandoned = true;
	nvme_lock(nvme_target_of(queue));
	queue->is_ready_to_close = !queue->running_writes;
	if (all_are_ready_locked(controller) ||
	    now >= queue->lingering_since + PATIENCE_NS)
		nvme_controller_end_locked(controller, controller->dismissal);
	nvme_unlock(nvme_target_of(queue));
}

bool nvme_linger_withhold(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;
	uint8_t opcode = request->command.opcode;

	/*
	 * Without Keep Alive a host could give up before we are ready, and a PCI
	 * function needs its Fabrics commands answered at once.
	 */
	if (opcode == NVME_FABRICS || (!queue->id && opcode == NVME_KEEP_ALIVE))
		return false;
	TAILQ_INSERT_TAIL(&queue->withheld, request, link);
	return true;
}

void nvme_linger_abandon(struct nvme_queue *queue)
{
	struct nvme_request *request;

	while ((request = TAILQ_FIRST(&queue->withheld))) {
		TAILQ_REMOVE(&queue->withheld, request, link);
		nvme_request_release(request);
	}
}
