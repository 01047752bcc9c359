// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"

struct nvme_controller *
nvme_controller_find_locked(struct nvme_subsystem *subsystem, uint16_t id)
{
	struct nvme_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (controller->id == id && !controller->has_lost_id)
			break;
	}
	return controller;
}

/* It has never been able to run a command, so no write can be waiting behind its ID. */
static bool is_stranger_locked(struct nvme_controller *controller)
{
	return controller->admin && controller->admin->unproven &&
	       !controller->has_lost_id &&
	       !nvme_io_queue_count_locked(controller);
}

/*
 * Connect gives out an ID before its host has authenticated, so strangers could hold
 * them all. The oldest gives its ID up, unless one has the newcomer's own address.
 * A flood of them from one machine then pushes out only its own.
 */
static uint16_t take_strangers_id_locked(struct nvme_subsystem *subsystem,
					 const struct nvme_queue *newcomer)
{
	struct nvme_controller *other, *oldest = NULL;

	TAILQ_FOREACH(other, &subsystem->controllers, link) {
		if (!is_stranger_locked(other))
			continue;
		if (!strcmp(other->admin->peer.host, newcomer->peer.host))
			break;
		oldest = oldest ?: other;
	}
	other = other ?: oldest;
	if (!other)
		return 0;
	other->has_lost_id = true;
	nvme_controller_end_locked(
		other,
		"it has not authenticated, and another host needs its controller ID");
	return other->id;
}

/*
 * IDs are handed out in rotation, since a host may still remember the
 * controller that had the last one. Strangers may hold nearly all of them, so the
 * controllers are walked only once.
 */
static uint16_t choose_id_locked(struct nvme_subsystem *subsystem)
{
	uint32_t first = subsystem->config.first_controller_id;
	uint32_t count = subsystem->config.last_controller_id - first + 1;
	uint8_t taken[howmany(NVME_MAX_CONTROLLER_ID + 1, NBBY)] = {};
	struct nvme_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (!controller->has_lost_id)
			setbit(taken, controller->id);
	}
	for (uint32_t tries = 0; tries < count; tries++) {
		uint16_t id = first + subsystem->next_controller_id++ % count;

		if (isclr(taken, id))
			return id;
	}
	return 0;
}

static void restore_defaults(struct nvme_controller *controller)
{
	controller->granted_queues = NVME_MAX_IO_QUEUES;
	controller->has_asked = false;
	controller->enabled_events = 0;
	controller->pending_events = 0;
	controller->masked_events = 0;
	controller->write_through = false;
	controller->notices = (struct nvme_notices){};
	memset(controller->inert_features, 0,
	       sizeof(controller->inert_features));
}

/* NULL if the subsystem has no ID left, or we have no memory. */
static void note_host_locked(const struct nvme_controller *controller)
{
	struct nvme_subsystem *subsystem = controller->subsystem;
	const struct nvme_controller *first =
		TAILQ_FIRST(&subsystem->controllers);

	if (!first)
		subsystem->has_several_hosts = false;
	else if (strcmp(first->host_nqn, controller->host_nqn) ||
		 uuid_compare(first->registrant, controller->registrant))
		subsystem->has_several_hosts = true;
}

struct nvme_controller *
nvme_controller_create_locked(struct nvme_subsystem *subsystem,
			      struct nvme_queue *admin,
			      const struct nvme_connect_data *host)
{
	struct nvme_controller *controller;
	size_t size = sizeof(*controller) + subsystem->target->group_count *
						    sizeof(*controller->shares);
	uint16_t id = choose_id_locked(subsystem) ?:
			      take_strangers_id_locked(subsystem, admin);

	controller = id ? aligned_alloc(CACHE_LINE, size) : NULL;
	if (!controller)
		return NULL;
	memset(controller, 0, size);
	controller->subsystem = subsystem;
	controller->transport = admin->transport;
	controller->port_id = admin->port_id;
	controller->id = id;
	memcpy(controller->host_nqn, host->host_nqn, NVME_NQN_MAX);
	uuid_copy(controller->host_id, host->host_id);
	uuid_copy(controller->registrant, host->host_id);
	if (uuid_is_null(host->host_id))
		uuid_generate_sha1(controller->registrant,
				   *uuid_get_template("url"),
				   controller->host_nqn,
				   strlen(controller->host_nqn));
	controller->last_heard = now_ns();
	controller->admin = admin;
	TAILQ_INIT(&controller->queues);
	TAILQ_INIT(&controller->event_requests);
	nvme_bars_update_all_locked(controller);
	restore_defaults(controller);
	note_host_locked(controller);
	TAILQ_INSERT_TAIL(&subsystem->controllers, controller, link);
	nvme_unmask_for_locked(controller);
	subsystem->references++;
	return controller;
}

void nvme_controller_attach_locked(struct nvme_controller *controller,
				   struct nvme_queue *queue)
{
	queue->controller = controller;
	TAILQ_INSERT_TAIL(&controller->queues, queue, controller_link);
}

void nvme_controller_detach_locked(struct nvme_queue *queue)
{
	struct nvme_controller *controller = queue->controller;
	struct nvme_subsystem *subsystem = controller->subsystem;

	TAILQ_REMOVE(&controller->queues, queue, controller_link);
	if (controller->admin == queue)
		controller->admin = NULL;
	nvme_room_update_locked(controller);
	if (!TAILQ_EMPTY(&controller->queues))
		return;
	TAILQ_REMOVE(&subsystem->controllers, controller, link);
	free(controller);
	nvme_subsystem_put_locked(subsystem);
}

void nvme_controller_reset_locked(struct nvme_controller *controller)
{
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link) {
		if (queue->id)
			nvme_queue_evict_locked(queue,
						"its controller was reset");
	}
	restore_defaults(controller);
	nvme_room_update_locked(controller);
}

void nvme_controller_end_locked(struct nvme_controller *controller,
				const char *reason)
{
	struct nvme_queue *queue;

	controller->ended = true;
	nvme_room_update_locked(controller);
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		nvme_queue_evict_locked(queue, reason);
}

unsigned int nvme_io_queue_count_locked(struct nvme_controller *controller)
{
	struct nvme_queue *queue;
	unsigned int count = 0;

	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		count += queue->id != 0;
	return count;
}

void nvme_report_queues(struct nvme_subsystem *subsystem,
			void (*report)(const struct nvme_queue_report *queue,
				       void *context),
			void *context)
{
	struct nvme_controller *controller;
	struct nvme_queue *queue;

	nvme_lock(subsystem->target);
	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		struct nvme_queue_report facts = {
			.controller_id = controller->id,
			.io_queues = nvme_io_queue_count_locked(controller),
			.last_scan = controller->last_scan,
			.host_nqn = controller->host_nqn,
			.host_id = controller->host_id,
			.transport = controller->transport->name,
		};

		TAILQ_FOREACH(queue, &controller->queues, controller_link) {
			facts.queue_id = queue->id;
			facts.group = queue->group->index;
			facts.local = &queue->local;
			facts.peer = &queue->peer;
			report(&facts, context);
		}
	}
	nvme_unlock(subsystem->target);
}
