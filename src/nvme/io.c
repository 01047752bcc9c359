// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The commands that reach a volume. */
#include "nvme/internal.h"

/*
 * A volume may be locked while it discards, so a large range goes in steps
 * between which other I/O can run.
 */
#define DISCARD_STEP (1024 * MIB)

static enum nvme_status judge(const struct volume_io *io, int result)
{
	if (means_full(result))
		return NVME_CAPACITY_EXCEEDED;
	/*
	 * The disk has gone. Linux would report a read error or a write fault
	 * as a bad sector.
	 */
	if (result == -ENXIO)
		return NVME_INTERNAL_ERROR;
	if (result)
		return io->action == VOLUME_READ ? NVME_READ_ERROR :
						   NVME_WRITE_FAULT;
	return NVME_SUCCESS;
}

static size_t pooled_bytes(const struct nvme_request *request)
{
	return request->source == NVME_IN_POOL ? request->length : 0;
}

static void take_next_step(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, stepper);
	struct nvme_namespace_use *use = request->use;
	enum nvme_status status = request->next_step(request);

	/*
	 * The last step's hold on the namespace ends only now, because the next
	 * step may have used the namespace too.
	 */
	nvme_namespace_leave(use);
	if (status != NVME_PENDING)
		nvme_request_complete(request, status);
}

void nvme_steps_begin(struct nvme_request *request, struct nvme_namespace *ns,
		      nvme_handler *next_step)
{
	request->use = &ns->uses[request->queue->group->index];
	request->next_step = next_step;
	request->first_failure = NVME_SUCCESS;
	request->step = 0;
	request->blocks_done = 0;
	request->piece = 0;
}

void nvme_step_pause(struct nvme_request *request)
{
	nvme_namespace_enter(request->use);
}

void nvme_step_resume(struct nvme_request *request)
{
	request->stepper = (struct task){ take_next_step };
	loop_post(request->queue->loop, &request->stepper);
}

enum nvme_status nvme_step_obstacle(const struct nvme_request *request)
{
	if (request->first_failure)
		return request->first_failure;
	if (request->queue->closing)
		return NVME_PATH_ERROR;
	return request->use->retired ? NVME_INVALID_NAMESPACE :
				       nvme_barred(request, request->use->ns);
}

static void volume_done(struct volume_io *io, int result)
{
	struct nvme_request *request =
		container_of(io, struct nvme_request, io);
	struct nvme_namespace_use *use = request->use;
	enum nvme_status status = judge(io, result);

	use->pooled -= pooled_bytes(request);
	if (volume_io_changes(io))
		nvme_write_end(request);
	status = request->first_failure ?: status;
	if (!request->next_step) {
		if (io->action == VOLUME_FLUSH && means_away(result))
			request->completion.result = NVME_FLUSH_STORAGE_AWAY;
		request->lent = io->lent;
		request->relayed = io->relayed;
		nvme_request_complete(request, status);
		nvme_namespace_leave(use);
		return;
	}
	request->first_failure = status;
	/*
	 * The next step is deferred. A volume that finishes at once would
	 * otherwise recurse until the stack ran out.
	 */
	request->stepper = (struct task){ take_next_step };
	loop_defer(io->loop, &request->stepper);
}

/*
 * A socket reads the pages from a relay long after, and in pieces. If another host
 * wrote to them meanwhile, the reader could get a block that is half old.
 */
static bool may_lend(const struct nvme_request *request,
		     const struct nvme_namespace *ns)
{
	const struct nvme_queue *queue = request->queue;

	if (request->next_step || !queue->borrows_from ||
	    request->io.length < queue->borrows_from)
		return false;
	return !queue->relay || !ns->subsystem->has_several_hosts ||
	       ns->volume->config.read_only;
}

enum nvme_status nvme_io_start(struct nvme_request *request,
			       struct nvme_namespace *ns,
			       enum volume_action action, uint64_t first_block,
			       uint64_t blocks, void *data)
{
	struct volume *volume = ns->volume;
	struct nvme_queue *queue = request->queue;
	struct volume_io *io = &request->io;
	bool stores = action == VOLUME_WRITE || action == VOLUME_ZERO;

	io->action = action;
	io->durable = stores && (request->command.io.control & NVME_IO_FUA ||
				 queue->controller->write_through);
	io->may_free = request->command.io.control & NVME_IO_DEALLOCATE;
	io->offset = first_block * volume->config.block_size;
	io->length = blocks * volume->config.block_size;
	io->data = data;
	io->may_lend = may_lend(request, ns);
	io->relay = queue->relay;
	io->loop = queue->loop;
	io->done = volume_done;
	io->abandoned = &queue->abandoned;
	/*
	 * An admin queue only flushes, as for a shutdown. If that fails, none
	 * of the programs or file systems that wrote the data hears of it.
	 */
	io->is_internal = !queue->id;
	request->use = &ns->uses[queue->group->index];
	request->use->pooled += pooled_bytes(request);
	nvme_namespace_enter(request->use);
	if (volume_io_changes(io))
		nvme_write_begin(request);
	else
		volume_submit(volume, io);
	return NVME_PENDING;
}

bool nvme_in_range(const struct volume *volume, uint64_t first, uint64_t blocks)
{
	uint64_t end = volume->size >> __builtin_ctz(volume->config.block_size);

	return first <= end && blocks <= end - first;
}

enum nvme_status nvme_check_blocks(const struct nvme_request *request,
				   const struct volume *volume, bool changes,
				   bool has_data)
{
	uint64_t blocks = request->command.io.more_blocks + 1;

	if (changes && volume_is_read_only(volume))
		return NVME_WRITE_PROTECTED;
	if (!nvme_in_range(volume, request->command.io.first_block, blocks))
		return NVME_LBA_OUT_OF_RANGE;
	if (has_data && request->length != blocks * volume->config.block_size)
		return NVME_SGL_LENGTH_INVALID;
	return NVME_SUCCESS;
}

static enum nvme_status access_blocks(struct nvme_request *request,
				      struct nvme_namespace *ns,
				      enum volume_action action)
{
	const struct nvme_command *command = &request->command;
	enum nvme_status status = nvme_check_blocks(request, ns->volume,
						    action != VOLUME_READ,
						    action != VOLUME_ZERO);

	if (status)
		return status;
	/* The namespace was exchanged since the host's pages were gathered. */
	if (action != VOLUME_ZERO && !request->data &&
	    !volume_may_use_guest_pages(ns->volume))
		return NVME_TRANSIENT_ERROR;
	return nvme_io_start(request, ns, action, command->io.first_block,
			     command->io.more_blocks + 1, request->data);
}

static uint32_t range_count(const struct nvme_request *request)
{
	return (request->command.dw10 & 0xff) + 1;
}

/*
 * Discards the next piece, and shortens the range in the request's buffer by
 * it.
 */
static enum nvme_status discard_next(struct nvme_request *request)
{
	struct nvme_namespace *ns = request->use->ns;
	struct nvme_range *ranges = request->data, *range;
	enum nvme_status status;
	uint32_t blocks;

	while (request->step < range_count(request) &&
	       !ranges[request->step].blocks)
		request->step++;
	if (request->step == range_count(request))
		return request->first_failure;
	status = nvme_step_obstacle(request);
	if (status)
		return status;
	range = &ranges[request->step];
	blocks = MIN(range->blocks,
		     DISCARD_STEP / ns->volume->config.block_size);
	range->blocks -= blocks;
	range->first_block += blocks;
	return nvme_io_start(request, ns, VOLUME_DISCARD,
			     range->first_block - blocks, blocks, NULL);
}

static enum nvme_status manage_dataset(struct nvme_request *request,
				       struct nvme_namespace *ns)
{
	const struct nvme_range *ranges = request->data;

	/* Some hosts always send room for every range. */
	if (request->length < range_count(request) * sizeof(*ranges))
		return NVME_SGL_LENGTH_INVALID;
	if (!(request->command.dw11 & NVME_DATASET_DEALLOCATE))
		return NVME_SUCCESS;
	if (volume_is_read_only(ns->volume))
		return NVME_WRITE_PROTECTED;
	for (uint32_t i = 0; i < range_count(request); i++) {
		if (!nvme_in_range(ns->volume, ranges[i].first_block,
				   ranges[i].blocks))
			return NVME_LBA_OUT_OF_RANGE;
	}
	nvme_steps_begin(request, ns, discard_next);
	return discard_next(request);
}

/* One bad volume fails the command, but does not keep the rest unflushed. */
static enum nvme_status flush_next(struct nvme_request *request)
{
	struct nvme_namespace *ns;

	while ((ns = nvme_namespace_seen_after(request->queue->controller,
					       request->step))) {
		request->step = ns->config.id;
		if (!volume_is_read_only(ns->volume))
			return nvme_io_start(request, ns, VOLUME_FLUSH, 0, 0,
					     NULL);
	}
	if (request->after_flush)
		request->after_flush(request);
	return request->first_failure;
}

enum nvme_status nvme_flush_all(struct nvme_request *request,
				void (*then)(struct nvme_request *))
{
	request->step = 0;
	request->first_failure = NVME_SUCCESS;
	request->after_flush = then;
	request->next_step = flush_next;
	return flush_next(request);
}

void nvme_list_io_effects(struct nvme_subsystem *subsystem,
			  struct nvme_effects_log *log)
{
	uint32_t changes = NVME_EFFECT_SUPPORTED | NVME_EFFECT_CHANGES_DATA;
	struct nvme_controller_data offered = {};

	log->io[NVME_FLUSH] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_READ] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_WRITE] = changes;
	log->io[NVME_WRITE_ZEROES] = changes;
	log->io[NVME_DATASET] = changes;
	log->io[NVME_COMPARE] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_VERIFY] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_COPY] = changes;
	log->io[NVME_DATA_MAP] = NVME_EFFECT_SUPPORTED;
	nvme_describe_guarantees(subsystem, &offered);
	if (!(offered.oncs & NVME_ONCS_RESERVATIONS))
		return;
	log->io[NVME_RESERVATION_REGISTER] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_RESERVATION_REPORT] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_RESERVATION_ACQUIRE] = NVME_EFFECT_SUPPORTED;
	log->io[NVME_RESERVATION_RELEASE] = NVME_EFFECT_SUPPORTED;
}

uint64_t nvme_io_length(const struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	struct nvme_namespace *ns =
		nvme_namespace_seen(request->queue->controller, command->nsid);

	switch (command->opcode) {
	case NVME_READ:
	case NVME_WRITE:
	case NVME_COMPARE:
		return ns ? (command->io.more_blocks + 1ull) *
				       ns->volume->config.block_size :
			    0;
	case NVME_DATASET:
		return range_count(request) * sizeof(struct nvme_range);
	case NVME_COPY:
		return nvme_copy_length(command);
	case NVME_DATA_MAP:
		return command->dw12;
	case NVME_RESERVATION_REGISTER ... NVME_RESERVATION_REPORT:
	case NVME_RESERVATION_ACQUIRE:
	case NVME_RESERVATION_RELEASE:
		return nvme_reservation_length(command);
	default:
		return 0;
	}
}

enum nvme_status nvme_run_io(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	struct nvme_namespace *ns =
		nvme_namespace_seen(request->queue->controller, command->nsid);
	enum nvme_status status;

	if (command->opcode == NVME_FLUSH &&
	    command->nsid == NVME_ALL_NAMESPACES)
		return nvme_flush_all(request, NULL);
	if (!ns || request->queue->controller->replaced[command->nsid])
		return NVME_INVALID_NAMESPACE;
	status = nvme_barred(request, ns);
	if (status)
		return status;

	request->next_step = NULL;
	request->first_failure = NVME_SUCCESS;
	switch (command->opcode) {
	case NVME_READ:
		return access_blocks(request, ns, VOLUME_READ);
	case NVME_WRITE:
		return access_blocks(request, ns, VOLUME_WRITE);
	case NVME_WRITE_ZEROES:
		return access_blocks(request, ns, VOLUME_ZERO);
	case NVME_DATASET:
		return manage_dataset(request, ns);
	case NVME_FLUSH:
		if (volume_is_read_only(ns->volume))
			return NVME_SUCCESS;
		return nvme_io_start(request, ns, VOLUME_FLUSH, 0, 0, NULL);
	case NVME_COMPARE:
	case NVME_VERIFY:
		return nvme_compare(request, ns);
	case NVME_COPY:
		return nvme_copy(request, ns);
	case NVME_DATA_MAP:
		return nvme_map_data(request, ns);
	case NVME_RESERVATION_REGISTER ... NVME_RESERVATION_REPORT:
	case NVME_RESERVATION_ACQUIRE:
	case NVME_RESERVATION_RELEASE:
		return nvme_run_reservation(request, ns);
	default:
		return NVME_INVALID_OPCODE;
	}
}
