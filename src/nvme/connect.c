// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The Connect command, which makes a controller or adds a queue to one. */
#include <string.h>

#include "base/log.h"
#include "nvme/internal.h"

#define IN_COMMAND(field) offsetof(struct nvme_command, connect.field)
#define IN_DATA(field) \
	(NVME_CONNECT_IN_DATA | offsetof(struct nvme_connect_data, field))

static enum nvme_status bad(struct nvme_request *request, uint32_t where)
{
	request->completion.result = where;
	return NVME_CONNECT_BAD_PARAMETER;
}

static void settle_queue_locked(struct nvme_request *request,
				struct nvme_controller *controller)
{
	const struct nvme_command *command = &request->command;
	struct nvme_queue *queue = request->queue;

	queue->id = command->connect.queue_id;
	queue->depth = command->connect.last_entry + 1;
	queue->head = 1;
	queue->flow_control =
		!(command->connect.attributes & NVME_CONNECT_NO_FLOW_CONTROL);
	queue->challenged = nvme_host_must_authenticate(
		nvme_host_find(controller->subsystem, controller->host_nqn),
		queue->transport);
	/* Asked to authenticate again, Linux would drop the key that it has just got. */
	queue->unproven = queue->challenged && !nvme_has_generated_key(queue);
	nvme_controller_attach_locked(controller, queue);
	nvme_queue_set_load_locked(queue, queue->id);
	/* The caller has found room, unless this is discovery, which can do without. */
	if (!queue->unproven)
		nvme_room_admit_locked(queue);
	request->completion.result =
		controller->id |
		(queue->unproven ? NVME_CONNECT_AUTHENTICATE : 0);
	queue->group->totals.admin_queues += !queue->id;
	queue->group->totals.io_queues += !!queue->id;
}

static enum nvme_status connect_admin_locked(struct nvme_request *request,
					     struct nvme_subsystem *subsystem)
{
	const struct nvme_connect_data *data = request->data;
	struct nvme_controller *controller;

	if (data->controller_id != NVME_ANY_CONTROLLER)
		return bad(request, IN_DATA(controller_id));
	controller =
		nvme_controller_create_locked(subsystem, request->queue, data);
	if (!controller)
		return NVME_CONNECT_BUSY;
	controller->keep_alive_ms = request->command.connect.keep_alive_ms;
	controller->is_concatenated = nvme_has_generated_key(request->queue);
	settle_queue_locked(request, controller);
	return NVME_SUCCESS;
}

bool nvme_queue_id_taken_locked(struct nvme_controller *controller, uint16_t id)
{
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link) {
		if (queue->id == id && !queue->unproven)
			return true;
	}
	return false;
}

static enum nvme_status connect_io_locked(struct nvme_request *request,
					  struct nvme_subsystem *subsystem,
					  const char **complaint)
{
	const struct nvme_connect_data *data = request->data;
	uint16_t id = request->command.connect.queue_id;
	struct nvme_controller *controller =
		nvme_controller_find_locked(subsystem, data->controller_id);

	/*
	 * The controller may just have expired. The host should then connect
	 * afresh, and not give up.
	 */
	request->may_retry = !controller || controller->ended;
	if (!controller)
		return bad(request, IN_DATA(controller_id));
	if (strcmp(controller->host_nqn, data->host_nqn))
		return bad(request, IN_DATA(host_nqn));
	if (!uuid_is_null(data->host_id) &&
	    uuid_compare(controller->host_id, data->host_id))
		return bad(request, IN_DATA(host_id));
	if (nvme_is_discovery(subsystem) || id > controller->granted_queues)
		return bad(request, IN_COMMAND(queue_id));
	/*
	 * This comes after the check of the queue's ID. Hosts ask for an
	 * impossible queue to learn whether a controller can still write, and
	 * take this answer to mean that it cannot.
	 */
	if (controller->ended || controller->port_id != request->queue->port_id)
		return bad(request, IN_DATA(controller_id));
	if (controller->is_concatenated && !request->queue->tls_proof) {
		*complaint =
			"its admin queue uses TLS, so its I/O queues must too";
		return NVME_CONNECT_BAD_HOST;
	}
	if (!nvme_controller_ready_locked(controller) ||
	    nvme_queue_id_taken_locked(controller, id))
		return NVME_SEQUENCE_ERROR;
	if (!nvme_room_for_io_locked(request->queue, controller)) {
		*complaint = NVME_NO_ROOM;
		return NVME_CONNECT_BUSY;
	}
	settle_queue_locked(request, controller);
	return NVME_SUCCESS;
}

static enum nvme_status connect_locked(struct nvme_request *request,
				       const char **complaint)
{
	const struct nvme_connect_data *data = request->data;
	struct nvme_subsystem *subsystem = nvme_subsystem_find(
		nvme_target_of(request->queue), data->subsystem_nqn);
	struct nvme_listener *listener;

	if (!subsystem ||
	    !nvme_reachable_locked(subsystem, request->queue->port_id)) {
		*complaint = "no such subsystem listens there";
		return bad(request, IN_DATA(subsystem_nqn));
	}
	if (!request->queue->transport->is_pcie &&
	    !nvme_host_allowed_locked(subsystem, data->host_nqn,
				      request->queue->port_id)) {
		*complaint =
			"the host is not allowed; name it with --allow-host or nvmf_subsystem_add_host, or admit all with --allow-any-host or nvmf_subsystem_allow_any_host";
		return NVME_CONNECT_BAD_HOST;
	}
	*complaint = nvme_check_channel_locked(subsystem, data->host_nqn,
					       request->queue);
	if (*complaint)
		return NVME_CONNECT_BAD_HOST;
	if (request->command.connect.queue_id)
		return connect_io_locked(request, subsystem, complaint);
	listener = nvme_listener_at_locked(subsystem, request->queue->port_id);
	if (listener && listener->is_leaving)
		return NVME_CONNECT_BUSY;
	/* A host that got in would find its disk gone, and fail its waiting I/O. */
	if (subsystem->missing_namespaces &&
	    !nvme_namespace_after(subsystem, 0)) {
		*complaint = "its disks are missing";
		return NVME_CONNECT_BUSY;
	}
	if (!nvme_is_discovery(subsystem) &&
	    !nvme_room_for_controller_locked(request->queue)) {
		*complaint = NVME_NO_ROOM;
		return NVME_CONNECT_BUSY;
	}
	return connect_admin_locked(request, subsystem);
}

enum nvme_status nvme_connect(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct nvme_connect_data *data = request->data;
	struct nvme_queue *queue = request->queue;
	const char *complaint = NULL;
	char peer[ADDRESS_TEXT];
	enum nvme_status status;

	if (queue->controller)
		return NVME_SEQUENCE_ERROR;
	if (request->length != sizeof(*data))
		return NVME_SGL_LENGTH_INVALID;
	if (command->connect.format)
		return NVME_CONNECT_BAD_FORMAT;
	if (!command->connect.last_entry ||
	    command->connect.last_entry >= NVME_MAX_DEPTH)
		return bad(request, IN_COMMAND(last_entry));
	if (!nvme_nqn_is_text(data->subsystem_nqn))
		return bad(request, IN_DATA(subsystem_nqn));
	/*
	 * SPDK's tools send an empty host NQN. It is accepted here, but can
	 * match no list of allowed hosts.
	 */
	if (*data->host_nqn && !nvme_nqn_is_text(data->host_nqn))
		return bad(request, IN_DATA(host_nqn));

	nvme_lock(nvme_target_of(queue));
	status = connect_locked(request, &complaint);
	nvme_unlock(nvme_target_of(queue));
	if (complaint)
		log_limited("refusing %s, at %s, access to %s: %s",
			    data->host_nqn, address_format(&queue->peer, peer),
			    data->subsystem_nqn, complaint);
	return status;
}
