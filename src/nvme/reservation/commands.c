// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The commands and features that read or change a namespace's state.
 *
 * A change may have to wait for a file, so every change runs on the target's
 * reservation thread, which also puts them in order. It is saved before it takes
 * effect. The request holds its namespace meanwhile.
 */
#include <stdlib.h>

#include "base/log.h"
#include "nvme/internal.h"
#include "nvme/reservation/state.h"

static bool is_feature(const struct nvme_request *request, enum nvme_feature id)
{
	return !request->queue->id && (uint8_t)request->command.dw10 == id;
}

static bool is_preempt_and_abort(const struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;

	return request->queue->id &&
	       command->opcode == NVME_RESERVATION_ACQUIRE &&
	       NVME_RESERVATION_ACTION(command->dw10) == NVME_PREEMPT_AND_ABORT;
}

static size_t keys_length(const struct nvme_command *command)
{
	return command->opcode == NVME_RESERVATION_RELEASE ?
		       sizeof(uint64_t) :
		       sizeof(struct nvme_reservation_keys);
}

uint64_t nvme_reservation_length(const struct nvme_command *command)
{
	if (command->opcode == NVME_RESERVATION_REPORT)
		return (command->dw10 + 1ull) * sizeof(uint32_t);
	return keys_length(command);
}

static enum nvme_status edit(struct nvme_reservations *draft,
			     const struct nvme_request *request)
{
	const uint8_t *host = request->queue->controller->registrant;
	struct nvme_reservation_keys keys = {};
	bool on = request->command.dw11 & 1;

	if (request->queue->id) {
		memcpy(&keys, request->data, keys_length(&request->command));
		return reservations_apply(draft, host, &request->command, keys);
	}
	/* A host that has been fenced off must not undo the others' settings. */
	if (!reservations_admit(draft, host, true))
		return NVME_RESERVATION_CONFLICT;
	if (is_feature(request, NVME_FEATURE_WRITE_PROTECT))
		draft->write_protected = on;
	else
		draft->persists = on;
	return NVME_SUCCESS;
}

static enum nvme_status save(const struct nvme_reservations *draft,
			     const struct nvme_request *request)
{
	const struct nvme_namespace *ns = request->use->ns;
	struct error error;

	if (reservations_need_file(draft) &&
	    !nvme_reservations_can_persist(ns)) {
		log_limited(
			"a host wants reservations or write protection on %s to outlast a power loss, which needs --state or a ptpl_file",
			volume_label(&ns->volume->config));
		return request->queue->id ? NVME_INVALID_FIELD :
					    NVME_FEATURE_NOT_CHANGEABLE;
	}
	if (!ns->reservation_file ||
	    !(reservations_need_file(draft) ||
	      reservations_need_file(ns->reservations)) ||
	    !reservations_save(draft, ns->reservation_file, ns->config.uuid,
			       &error))
		return NVME_SUCCESS;
	log_limited("refusing a change of reservations: %s", error.text);
	/* The failure may have come after the new file took the old one's place. */
	reservations_save(ns->reservations, ns->reservation_file,
			  ns->config.uuid, &error);
	return NVME_INTERNAL_ERROR;
}

/* Bars would not do, since they may be lifted before a command has its data. */
static void abort_if_preempted_locked(struct nvme_controller *controller,
				      const struct nvme_namespace *ns,
				      const struct nvme_reservations *before)
{
	if (!reservations_find(before, controller->registrant) ||
	    reservations_find(ns->reservations, controller->registrant))
		return;
	controller->last_abort[ns->config.id] = controller->aborts + 1;
	controller->aborts++;
}

static void tell_hosts_locked(const struct nvme_request *request,
			      const struct nvme_reservations *before)
{
	const struct nvme_controller *own = request->queue->controller;
	struct nvme_namespace *ns = request->use->ns;
	struct nvme_controller *other;

	TAILQ_FOREACH(other, &own->subsystem->controllers, link) {
		nvme_bars_update_locked(other, ns);
		if (!uuid_compare(other->registrant, own->registrant))
			continue;
		if (is_preempt_and_abort(request))
			abort_if_preempted_locked(other, ns, before);
		reservations_notify_locked(
			other, ns->config.id,
			reservations_notice(before, ns->reservations,
					    other->registrant,
					    &request->command));
	}
	if (before->write_protected != ns->reservations->write_protected)
		nvme_namespace_announce_locked(own->subsystem, ns->config.id);
}

/* Returns the state that @draft has replaced. */
static struct nvme_reservations *publish(struct nvme_reservations *draft,
					 const struct nvme_request *request)
{
	struct nvme_namespace *ns = request->use->ns;
	struct nvme_reservations *before = ns->reservations;

	nvme_lock(nvme_target_of(request->queue));
	ns->reservations = draft;
	/* If it has been removed, its ID may be another namespace's by now. */
	if (ns == nvme_namespace_find(request->queue->controller->subsystem,
				      ns->config.id))
		tell_hosts_locked(request, before);
	nvme_unlock(nvme_target_of(request->queue));
	return before;
}

static enum nvme_status change(const struct nvme_request *request)
{
	struct nvme_reservations *state;
	enum nvme_status status;

	if (request->queue->abandoned)
		return NVME_PATH_ERROR;
	if (request->queue->id && nvme_is_preempted(request))
		return NVME_ABORTED_BY_PREEMPT;
	state = reservations_copy(request->use->ns->reservations);
	if (!state)
		return NVME_INTERNAL_ERROR;
	status = edit(state, request) ?: save(state, request);
	free(status ? state : publish(state, request));
	return status;
}

static void run_on_reservation_thread(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, stepper);

	request->first_failure = change(request);
	nvme_step_resume(request);
}

static enum nvme_status finish(struct nvme_request *request)
{
	return request->first_failure;
}

static enum nvme_status flush_protected(struct nvme_request *request)
{
	struct nvme_namespace *ns = request->use->ns;

	request->next_step = finish;
	if (volume_is_read_only(ns->volume))
		return NVME_SUCCESS;
	return nvme_io_start(request, ns, VOLUME_FLUSH, 0, 0, NULL);
}

/*
 * No barred or aborted write can begin now. A write that a volume has been
 * given cannot be called back, so aborting it means waiting for it.
 */
static enum nvme_status await_barred_writes(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	bool aborts = is_preempt_and_abort(request);
	bool protects = is_feature(request, NVME_FEATURE_WRITE_PROTECT) &&
			command->dw11 & 1;

	if (request->first_failure || !(aborts || protects))
		return request->first_failure;
	request->next_step = protects ? flush_protected : finish;
	return nvme_writes_await(request);
}

static enum nvme_status begin_change(struct nvme_request *request,
				     struct nvme_namespace *ns)
{
	nvme_steps_begin(request, ns, await_barred_writes);
	nvme_step_pause(request);
	request->stepper = (struct task){ run_on_reservation_thread };
	loop_post(nvme_target_of(request->queue)->reservation_thread.loop,
		  &request->stepper);
	return NVME_PENDING;
}

/* A host may have any number of dynamic controllers, so none is named, as in Linux and SPDK. */
static void report_locked(struct nvme_request *request,
			  const struct nvme_reservations *state)
{
	struct nvme_reservation_report header = {
		.generation = state->generation,
		.type = state->type,
		.registrants = { state->count, state->count >> 8 },
		.persists = state->persists,
	};
	size_t at = sizeof(header);

	memset(request->data, 0, request->length);
	memcpy(request->data, &header, MIN(at, request->length));
	for (unsigned int i = 0; i < state->count && at < request->length;
	     i++) {
		const struct nvme_registrant *host = &state->registrants[i];
		struct nvme_reported_registrant entry = {
			.controller_id = NVME_ANY_CONTROLLER,
			.holds = reservations_held_by(state, host->host),
			.key = host->key,
		};

		uuid_copy(entry.host_id, host->host);
		memcpy((char *)request->data + at, &entry,
		       MIN(sizeof(entry), request->length - at));
		at += sizeof(entry);
	}
}

enum nvme_status nvme_run_reservation(struct nvme_request *request,
				      struct nvme_namespace *ns)
{
	const struct nvme_command *command = &request->command;

	if (!ns->exclusive)
		return NVME_INVALID_OPCODE;
	if (request->length < nvme_reservation_length(command))
		return NVME_SGL_LENGTH_INVALID;
	if (command->opcode != NVME_RESERVATION_REPORT)
		return begin_change(request, ns);
	if (!(command->dw11 & NVME_REPORT_EXTENDED))
		return NVME_HOST_ID_FORMAT;
	nvme_lock(nvme_target_of(request->queue));
	report_locked(request, ns->reservations);
	nvme_unlock(nvme_target_of(request->queue));
	return NVME_SUCCESS;
}

static uint32_t feature_locked(const struct nvme_request *request,
			       const struct nvme_namespace *ns)
{
	if (is_feature(request, NVME_FEATURE_NOTICE_MASK))
		return request->queue->controller->notices.masks[ns->config.id];
	if (is_feature(request, NVME_FEATURE_WRITE_PROTECT))
		return ns->reservations->write_protected;
	return ns->reservations->persists;
}

/* The mask is the only one of these features that can be set for all at once. */
static enum nvme_status set_notice_mask(struct nvme_request *request)
{
	uint8_t *masks = request->queue->controller->notices.masks;
	uint8_t mask = request->command.dw11 & NVME_ALL_RESERVATION_NOTICES;

	nvme_lock(nvme_target_of(request->queue));
	if (request->command.nsid == NVME_ALL_NAMESPACES)
		memset(masks, mask, NVME_MAX_NAMESPACES + 1);
	else
		masks[request->command.nsid] = mask;
	nvme_unlock(nvme_target_of(request->queue));
	return NVME_SUCCESS;
}

enum nvme_status nvme_reservation_feature(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	struct nvme_namespace *ns =
		nvme_namespace_seen(request->queue->controller, command->nsid);
	bool sets = command->opcode == NVME_SET_FEATURES;
	bool masks = is_feature(request, NVME_FEATURE_NOTICE_MASK);

	if (command->nsid == NVME_ALL_NAMESPACES)
		return sets && masks ? set_notice_mask(request) :
				       NVME_INVALID_FIELD;
	if (!ns || request->queue->controller->replaced[command->nsid])
		return NVME_INVALID_NAMESPACE;
	if (!ns->exclusive)
		return NVME_INVALID_FIELD;
	if (!sets) {
		nvme_lock(nvme_target_of(request->queue));
		request->completion.result = feature_locked(request, ns);
		nvme_unlock(nvme_target_of(request->queue));
		return NVME_SUCCESS;
	}
	if (masks)
		return set_notice_mask(request);
	/* The higher states last until a power cycle, or for ever. */
	if (is_feature(request, NVME_FEATURE_WRITE_PROTECT) &&
	    (command->dw11 & 7) > 1)
		return NVME_INVALID_FIELD;
	return begin_change(request, ns);
}
