// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Asymmetric Namespace Access, by which a host learns which of its paths to use.
 * Each namespace is in a group, and each listener has a state for each group. The
 * control thread changes the states under the target's lock.
 */
#include "nvme/internal.h"

/* The seconds that a change of state may take. Ours take no time. */
#define TRANSITION_S 10

enum nvme_ana_state nvme_ana_state(const struct nvme_listener *listener,
				   uint32_t group)
{
	return listener->ana_states[group - 1] ?: NVME_ANA_OPTIMIZED;
}

/* A controller whose listener has gone is being ended. */
enum nvme_ana_state
nvme_ana_state_locked(const struct nvme_controller *controller, uint32_t group)
{
	struct nvme_listener *listener = nvme_listener_at_locked(
		controller->subsystem, controller->port_id);

	return listener ? nvme_ana_state(listener, group) :
			  NVME_ANA_INACCESSIBLE;
}

int nvme_check_ana_group(const struct nvme_subsystem *subsystem, uint32_t group,
			 struct error *error)
{
	if (group > subsystem->config.max_namespaces)
		return fail(error, EINVAL, "the ANA groups of %s end at %u",
			    subsystem->config.nqn,
			    subsystem->config.max_namespaces);
	return 0;
}

void nvme_ana_set(struct nvme_subsystem *subsystem,
		  struct nvme_listener *listener,
		  const uint8_t states[NVME_MAX_NAMESPACES])
{
	struct nvme_controller *controller;

	nvme_lock(subsystem->target);
	memcpy(listener->ana_states, states, sizeof(listener->ana_states));
	subsystem->ana_changes++;
	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (controller->port_id != listener->port->id)
			continue;
		nvme_bars_update_all_locked(controller);
		nvme_event_raise_locked(controller, NVME_EVENTS_ANA);
	}
	nvme_unlock(subsystem->target);
}

void nvme_describe_ana(const struct nvme_subsystem *subsystem,
		       struct nvme_controller_data *data)
{
	if (!subsystem->config.ana_reporting)
		return;
	data->cmic |= NVME_CMIC_ANA;
	data->anatt = TRANSITION_S;
	data->anacap = NVME_ANACAP_THREE_STATES | NVME_ANACAP_FIXED_GROUPS;
	data->anagrpmax = subsystem->config.max_namespaces;
	data->nanagrpid = subsystem->config.max_namespaces;
	data->mnan = subsystem->config.max_namespaces;
}

/*
 * The log lists the groups that have a namespace, each followed by its namespaces'
 * IDs. A host asks for as much as there could ever be, so that is the log's size.
 */
uint64_t nvme_ana_log_locked(struct nvme_request *request)
{
	struct nvme_controller *controller = request->queue->controller;
	struct nvme_subsystem *subsystem = controller->subsystem;
	bool lists_ids = !(request->command.log.flags & NVME_LOG_GROUPS_ONLY);
	struct nvme_ana_header header = { subsystem->ana_changes };
	uint32_t most = subsystem->config.max_namespaces, at = sizeof(header);
	uint32_t members[NVME_MAX_NAMESPACES + 1] = {};
	uint32_t next_id_at[NVME_MAX_NAMESPACES + 1];

	if (!subsystem->config.ana_reporting)
		return 0;
	nvme_for_each_seen(ns, controller)
		members[nvme_ana_group(ns)]++;
	for (uint32_t id = 1; id <= most; id++) {
		struct nvme_ana_descriptor group = {
			id, lists_ids ? members[id] : 0, header.changes
		};

		if (!members[id])
			continue;
		group.state = nvme_ana_state_locked(controller, id);
		nvme_log_write(request, at, &group, sizeof(group));
		next_id_at[id] = at + sizeof(group);
		at = next_id_at[id] + group.namespaces * sizeof(uint32_t);
		header.groups++;
	}
	nvme_log_write(request, 0, &header, sizeof(header));
	nvme_for_each_seen(ns, controller) {
		uint32_t *place = &next_id_at[nvme_ana_group(ns)];

		if (lists_ids)
			nvme_log_write(request, *place, &ns->config.id,
				       sizeof(uint32_t));
		*place += sizeof(uint32_t);
	}
	return sizeof(header) +
	       most * (sizeof(struct nvme_ana_descriptor) + sizeof(uint32_t));
}
