// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What keeps a controller from using a namespace: its path's ANA state, another
 * host's reservation, or write protection. Whoever changes one of those works out
 * each controller's bars anew, under the target's lock. A command then only has to
 * look at one byte, which is nearly always zero.
 */
#include "nvme/internal.h"
#include "nvme/reservation/state.h"

void nvme_bars_update_locked(struct nvme_controller *controller,
			     const struct nvme_namespace *ns)
{
	const struct nvme_reservations *state = ns->reservations;
	uint8_t bars = 0;

	if (nvme_ana_state_locked(controller, nvme_ana_group(ns)) ==
	    NVME_ANA_INACCESSIBLE)
		bars |= NVME_BAR_PATH;
	if (state && !reservations_admit(state, controller->registrant, false))
		bars |= NVME_BAR_READING;
	if (state && !reservations_admit(state, controller->registrant, true))
		bars |= NVME_BAR_WRITING;
	if (state && state->write_protected)
		bars |= NVME_BAR_PROTECTED;
	controller->bars[ns->config.id] = bars;
}

void nvme_bars_update_all_locked(struct nvme_controller *controller)
{
	nvme_for_each_namespace(ns, controller->subsystem)
		nvme_bars_update_locked(controller, ns);
}

static uint8_t bars_that_apply(const struct nvme_command *command)
{
	uint8_t changing = NVME_BAR_WRITING | NVME_BAR_PROTECTED;

	switch (command->opcode) {
	case NVME_COMPARE:
		if (command->flags & NVME_FLAGS_FUSED)
			return changing;
		return NVME_BAR_READING;
	case NVME_READ:
	case NVME_VERIFY:
	case NVME_DATA_MAP:
		return NVME_BAR_READING;
	case NVME_FLUSH:
		return NVME_BAR_WRITING;
	case NVME_WRITE:
	case NVME_WRITE_ZEROES:
	case NVME_DATASET:
	case NVME_COPY:
		return changing;
	default:
		return 0;
	}
}

enum nvme_status nvme_bars_status(const struct nvme_command *command,
				  uint8_t bars)
{
	if (bars & NVME_BAR_PATH)
		return NVME_PATH_INACCESSIBLE;
	bars &= bars_that_apply(command);
	if (bars & (NVME_BAR_READING | NVME_BAR_WRITING))
		return NVME_RESERVATION_CONFLICT;
	return bars ? NVME_WRITE_PROTECTED : NVME_SUCCESS;
}
