// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nvme/internal.h"

#define ABORT_NOT_DONE 1

/* Any command restarts the timer. */
static enum nvme_status keep_alive(struct nvme_request *request)
{
	return NVME_SUCCESS;
}

/* Aborting is best effort, and a disk operation cannot be called back. */
static enum nvme_status abort_command(struct nvme_request *request)
{
	request->completion.result = ABORT_NOT_DONE;
	return NVME_SUCCESS;
}

static enum nvme_status (*const handlers[])(struct nvme_request *) = {
	[NVME_GET_LOG_PAGE] = nvme_get_log_page,
	[NVME_IDENTIFY] = nvme_identify,
	[NVME_ABORT] = abort_command,
	[NVME_SET_FEATURES] = nvme_set_features,
	[NVME_GET_FEATURES] = nvme_get_features,
	[NVME_EVENT_REQUEST] = nvme_event_request,
	[NVME_KEEP_ALIVE] = keep_alive,
};

void nvme_list_admin_effects(struct nvme_effects_log *log)
{
	for (size_t opcode = 0; opcode < ARRAY_SIZE(handlers); opcode++)
		log->admin[opcode] = handlers[opcode] ? NVME_EFFECT_SUPPORTED :
							0;
}

enum nvme_status nvme_run_admin(struct nvme_request *request)
{
	struct nvme_queue *queue = request->queue;
	uint8_t opcode = request->command.opcode;
	bool ready;

	nvme_lock(nvme_target_of(queue));
	ready = nvme_controller_ready_locked(queue->controller);
	nvme_unlock(nvme_target_of(queue));
	if (!ready && opcode != NVME_KEEP_ALIVE)
		return NVME_SEQUENCE_ERROR;
	if (opcode >= ARRAY_SIZE(handlers) || !handlers[opcode])
		return NVME_INVALID_OPCODE;
	return handlers[opcode](request);
}
