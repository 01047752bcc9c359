// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Changing the ANA states of a listener. */
#include <stdlib.h>

#include "control/ana.h"

static const char *const names[] = {
	[NVME_ANA_OPTIMIZED] = "optimized",
	[NVME_ANA_NON_OPTIMIZED] = "non_optimized",
	[NVME_ANA_INACCESSIBLE] = "inaccessible",
};

/* A change takes effect at once, and this is what undoing it needs. */
struct earlier_states {
	struct nvme_listener *listener;
	uint8_t states[NVME_MAX_NAMESPACES];
};

const char *control_ana_name(enum nvme_ana_state state)
{
	return names[state];
}

/* Linux and nvme-cli spell the second state with a hyphen. */
int control_parse_ana(const char *text, enum nvme_ana_state *state,
		      struct error *error)
{
	if (!strcasecmp(text, "non-optimized"))
		text = names[NVME_ANA_NON_OPTIMIZED];
	for (*state = NVME_ANA_OPTIMIZED; *state < ARRAY_SIZE(names);
	     ++*state) {
		if (!strcasecmp(text, names[*state]))
			return 0;
	}
	return fail(
		error, EINVAL,
		"'%.100s' is not an ANA state; they are optimized, non_optimized and inaccessible",
		text);
}

static void forget(struct control *control, const struct change *change)
{
	free(change->object);
}

static void restore(struct control *control, const struct change *change)
{
	struct earlier_states *earlier = change->object;

	nvme_ana_set(change->subsystem, earlier->listener, earlier->states);
	free(earlier);
}

int control_set_ana_state(struct control *control,
			  struct nvme_subsystem *subsystem,
			  struct nvme_listener *listener, uint32_t group,
			  enum nvme_ana_state state, struct error *error)
{
	struct change change = { NULL,
				 subsystem,
				 .subject = CHANGED_LISTENER,
				 .whole = listener,
				 .apply = forget,
				 .undo = restore };
	uint8_t states[NVME_MAX_NAMESPACES];
	struct earlier_states *earlier;

	if (!subsystem->config.ana_reporting)
		return fail(
			error, EINVAL,
			"%s does not report ANA states; create it with ana_reporting, or with --ana",
			subsystem->config.nqn);
	if (nvme_check_ana_group(subsystem, group, error))
		return error->code;
	earlier = change.object = malloc(sizeof(*earlier));
	if (!earlier)
		return fail_memory(error);
	earlier->listener = listener;
	memcpy(earlier->states, listener->ana_states, sizeof(states));
	memcpy(states, listener->ana_states, sizeof(states));
	if (group)
		states[group - 1] = state;
	else
		memset(states, state, sizeof(states));
	nvme_ana_set(subsystem, listener, states);
	return control_record(control, &change, error);
}
