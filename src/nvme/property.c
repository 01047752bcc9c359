// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The controller's registers: enabling, resetting and shutting down. */
#include "nvme/internal.h"

#define READY_HALF_SECONDS 60ull
#define CAPABILITIES                                                 \
	((NVME_MAX_DEPTH - 1) | NVME_CAP_CONTIGUOUS | NVME_CAP_NVM | \
	 READY_HALF_SECONDS << NVME_CAP_TIMEOUT_SHIFT)

/*
 * Hosts poll for readiness, so it is worked out when they ask, and nothing need
 * announce it.
 */
bool nvme_controller_ready_locked(struct nvme_controller *controller)
{
	if (!(controller->cc & NVME_CC_ENABLE) || controller->failed)
		return false;
	if (!controller->ready)
		controller->ready = nvme_fence_passed_locked(controller);
	return controller->ready;
}

/*
 * A shutdown whose flush has failed never completes. Linux does not look at the
 * fatal bit while it waits for one, and would take completion for success.
 */
static uint32_t shutdown_status_locked(const struct nvme_controller *controller)
{
	if (controller->shutdown_failed)
		return NVME_CSTS_SHUTTING_DOWN | NVME_CSTS_FATAL;
	return controller->shutdown_flushes ? NVME_CSTS_SHUTTING_DOWN :
					      NVME_CSTS_SHUT_DOWN;
}

static uint32_t status_locked(struct nvme_controller *controller)
{
	uint32_t status = controller->failed ? NVME_CSTS_FATAL : 0;

	/* A reset is over only when no command can run any more. */
	if (nvme_controller_ready_locked(controller) ||
	    (!(controller->cc & NVME_CC_ENABLE) &&
	     nvme_io_queue_count_locked(controller)))
		status |= NVME_CSTS_READY;
	if (controller->cc & NVME_CC_SHUTDOWN)
		status |= shutdown_status_locked(controller);
	return status;
}

enum nvme_status nvme_property_get(struct nvme_request *request)
{
	struct nvme_controller *controller = request->queue->controller;
	uint32_t offset = request->command.property.offset;
	uint64_t *value = &request->completion.result;
	enum nvme_status status = NVME_SUCCESS;

	if (request->command.property.size != (offset == NVME_CAP))
		return NVME_INVALID_FIELD;
	nvme_lock(nvme_target_of(request->queue));
	if (offset == NVME_CAP)
		*value = CAPABILITIES;
	else if (offset == NVME_VS)
		*value = NVME_VERSION;
	else if (offset == NVME_CC)
		*value = controller->cc;
	else if (offset == NVME_CSTS)
		*value = status_locked(controller);
	else
		status = NVME_INVALID_FIELD;
	nvme_unlock(nvme_target_of(request->queue));
	return status;
}

static void finish_shutdown(struct nvme_request *request)
{
	struct nvme_controller *controller = request->queue->controller;

	nvme_lock(nvme_target_of(request->queue));
	controller->shutdown_flushes--;
	if (request->first_failure)
		controller->shutdown_failed = true;
	nvme_unlock(nvme_target_of(request->queue));
}

enum nvme_status nvme_property_set(struct nvme_request *request)
{
	struct nvme_controller *controller = request->queue->controller;
	uint32_t cc = request->command.property.value, old;
	bool reset;

	if (request->command.property.size ||
	    request->command.property.offset != NVME_CC)
		return NVME_INVALID_FIELD;

	nvme_lock(nvme_target_of(request->queue));
	old = controller->cc;
	controller->cc = cc;
	reset = old & ~cc & NVME_CC_ENABLE;
	if ((old ^ cc) & NVME_CC_ENABLE) {
		controller->ready = false;
		controller->failed = !reset && cc & NVME_CC_CHOICES;
		if (reset)
			nvme_controller_reset_locked(controller);
		else
			nvme_fence_raise_locked(controller);
	}
	/* A new shutdown does not inherit the failure of one that has ended. */
	if (!(old & NVME_CC_SHUTDOWN))
		controller->shutdown_failed = false;
	if (cc & NVME_CC_SHUTDOWN)
		controller->shutdown_flushes++;
	nvme_unlock(nvme_target_of(request->queue));

	if (reset)
		nvme_event_abandon(request->queue);
	if (cc & NVME_CC_SHUTDOWN)
		return nvme_flush_all(request, finish_shutdown);
	return NVME_SUCCESS;
}
