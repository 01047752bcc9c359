// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Data Map, with which a host skips the holes of a thin volume. Asking a file system
 * can block, so a thread does it, for one command at a time. Any other command is
 * told at once that there may be data everywhere. That is always true, and it keeps
 * one stuck disk from holding up the copying of the others.
 */
#include "nvme/internal.h"

static void fill_map(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, stepper);
	struct volume *volume = request->use->ns->volume;
	uint64_t first =
		request->command.io.first_block * volume->config.block_size;
	uint64_t span = (uint64_t)request->length * NBBY * NVME_MAP_GRANULE;
	uint64_t end = MIN(first + span, volume->size), at = first;

	memset(request->data, 0, request->length);
	while (at < end &&
	       (at = volume->ops->next_data(volume, at, end)) < end) {
		setbit((uint8_t *)request->data,
		       (at - first) / NVME_MAP_GRANULE);
		at = rounddown(at, NVME_MAP_GRANULE) + NVME_MAP_GRANULE;
	}
	nvme_target_of(request->queue)->is_mapping = false;
	nvme_step_resume(request);
}

static enum nvme_status finish(struct nvme_request *request)
{
	return nvme_step_obstacle(request);
}

enum nvme_status nvme_map_data(struct nvme_request *request,
			       struct nvme_namespace *ns)
{
	struct nvme_target *target = nvme_target_of(request->queue);
	uint64_t first = request->command.io.first_block;
	uint32_t length = request->command.dw12;
	struct volume *volume = ns->volume;

	if (!length || length % 4 || length > NVME_LONGEST_MAP ||
	    first % (NVME_MAP_GRANULE / volume->config.block_size))
		return NVME_INVALID_FIELD;
	if (!nvme_in_range(volume, first, 1))
		return NVME_LBA_OUT_OF_RANGE;
	if (request->length != length)
		return NVME_SGL_LENGTH_INVALID;
	if (!volume->ops->next_data ||
	    atomic_exchange(&target->is_mapping, true)) {
		memset(request->data, UINT8_MAX, length);
		return NVME_SUCCESS;
	}
	nvme_steps_begin(request, ns, finish);
	nvme_step_pause(request);
	request->stepper = (struct task){ fill_map };
	loop_post(target->mapping_thread.loop, &request->stepper);
	return NVME_PENDING;
}
