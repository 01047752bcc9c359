// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The steps of a command: it is submitted, gets a buffer, has its data fetched,
 * is executed, is completed and is released. transport.h says who holds it at
 * each step.
 */
#include <string.h>

#include "nvme/internal.h"

void nvme_request_respond(struct nvme_request *request, enum nvme_status status)
{
	struct nvme_completion *completion = &request->completion;
	struct nvme_queue *queue = request->queue;
	bool may_retry = request->may_retry || status == NVME_TRANSIENT_ERROR ||
			 status == NVME_CONNECT_BUSY ||
			 status == NVME_INTERNAL_ERROR ||
			 nvme_is_path_error(status);

	if (queue->closing) {
		nvme_request_release(request);
		return;
	}
	if (queue->abandoned && nvme_linger_withhold(request))
		return;
	completion->id = request->command.id;
	completion->queue_id = queue->id;
	completion->queue_head =
		queue->flow_control ? queue->head : NVME_NO_FLOW_CONTROL_HEAD;
	completion->status = status << NVME_STATUS_SHIFT;
	queue->group->totals.io_commands += !!queue->id;
	if (status) {
		queue->group->totals.failed_commands++;
		completion->status |= may_retry ? 0 : NVME_DO_NOT_RETRY;
		if (!queue->unproven)
			nvme_log_error(request);
	} else if (nvme_direction(&request->command) == NVME_TO_HOST) {
		request->reply_length = request->length;
	}
	queue->transport->respond(request);
}

static enum nvme_status screen(const struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct nvme_queue *queue = request->queue;
	bool fabrics = command->opcode == NVME_FABRICS;

	if (!queue->controller &&
	    !(fabrics && command->fabrics_type == NVME_CONNECT))
		return NVME_SEQUENCE_ERROR;
	if (queue->unproven)
		return nvme_screen_unproven(request);
	if (nvme_direction(command) == NVME_BOTH_WAYS)
		return fabrics ? NVME_INVALID_FIELD : NVME_INVALID_OPCODE;
	if (request->length > NVME_MAX_TRANSFER)
		return NVME_INVALID_FIELD;
	/*
	 * No admin command takes more data than a slot holds. Refusing it here
	 * saves fetching it into a buffer first.
	 */
	if (!queue->id && nvme_direction(command) == NVME_TO_CONTROLLER &&
	    request->length > queue->transport->slot_size)
		return NVME_SGL_LENGTH_INVALID;
	return NVME_SUCCESS;
}

uint32_t nvme_implied_length(const struct nvme_request *request)
{
	uint64_t length = request->queue->id ?
				  nvme_io_length(request) :
				  nvme_admin_length(&request->command);

	return MIN(length, UINT32_MAX);
}

void nvme_request_submit(struct nvme_request *request, enum nvme_status status)
{
	struct nvme_queue *queue = request->queue;

	queue->active++;
	queue->heard = true;
	if (++queue->head >= queue->depth)
		queue->head = 0;
	request->source = NVME_IN_SLOT;
	request->reply_length = 0;
	request->lent = NULL;
	request->relayed = false;
	request->may_retry = false;
	request->completion.result = 0;
	request->aborts = queue->controller ? queue->controller->aborts : 0;
	if (nvme_direction(&request->command) == NVME_NO_DATA)
		request->length = 0;

	status = status ?: screen(request);
	if (request->command.flags & NVME_FLAGS_FUSED || queue->awaits_second)
		status = nvme_fused_pair(request, status);
	if (status || queue->closing)
		nvme_request_respond(request, status);
	else if (request->data || !request->length)
		nvme_request_execute(request, NVME_SUCCESS);
	else
		nvme_buffer_get(request);
}

void nvme_request_proceed(struct nvme_request *request)
{
	if (!request->data)
		nvme_request_respond(request, NVME_INTERNAL_ERROR);
	else if (nvme_direction(&request->command) == NVME_TO_CONTROLLER)
		request->queue->transport->fetch(request);
	else
		nvme_request_execute(request, NVME_SUCCESS);
}

static enum nvme_status run_fabrics(struct nvme_request *request)
{
	switch (request->command.fabrics_type) {
	case NVME_CONNECT:
		return nvme_connect(request);
	case NVME_AUTH_SEND:
	case NVME_AUTH_RECEIVE:
		return nvme_authenticate(request);
	case NVME_PROPERTY_GET:
		return request->queue->id ? NVME_INVALID_FIELD :
					    nvme_property_get(request);
	case NVME_PROPERTY_SET:
		return request->queue->id ? NVME_INVALID_FIELD :
					    nvme_property_set(request);
	default:
		return NVME_INVALID_FIELD;
	}
}

static enum nvme_status run(struct nvme_request *request)
{
	if (request->command.opcode == NVME_FABRICS)
		return run_fabrics(request);
	if (request->queue->id)
		return nvme_run_io(request);
	/*
	 * The reply starts out zeroed. Fresh pages are zero already, and
	 * touching them would cost memory.
	 */
	if (nvme_direction(&request->command) == NVME_TO_HOST &&
	    request->length && request->source != NVME_IN_PAGES)
		memset(request->data, 0, request->length);
	return nvme_run_admin(request);
}

void nvme_request_execute(struct nvme_request *request, enum nvme_status status)
{
	struct nvme_queue *queue = request->queue;

	if (status || queue->closing) {
		nvme_request_respond(request, status);
		return;
	}
	if (queue->lingering_since && nvme_linger_withhold(request))
		return;
	if (request->command.flags & NVME_FLAGS_FUSED) {
		request = nvme_fused_arrive(request);
		if (!request)
			return;
	}
	queue->executing++;
	request->fence = queue->fence_begun;
	status = run(request);
	if (status != NVME_PENDING)
		nvme_request_complete(request, status);
}

void nvme_request_complete(struct nvme_request *request,
			   enum nvme_status status)
{
	struct nvme_queue *queue = request->queue;

	queue->executing--;
	/*
	 * A completion counts as traffic, because a host that sees one skips
	 * its next Keep Alive.
	 */
	queue->heard = true;
	if (request->fence != queue->fence_begun)
		nvme_fence_note_end(request);
	nvme_request_respond(request, status);
}

void nvme_request_release(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;

	if (request->command.flags & NVME_FLAGS_FUSED)
		nvme_fused_release(request);
	if (request->source != NVME_IN_SLOT)
		nvme_buffer_put(request);
	if (!--queue->active && queue->closing)
		loop_defer(queue->loop, &queue->wind_down);
	queue->transport->recycle(request);
}
