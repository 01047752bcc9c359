// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A volume that the agent made lives only while a device has it. Nothing else
 * removes one, so detaching, failing and being killed all end the same way.
 */
#include <stdlib.h>

#include "base/log.h"
#include "control/sma/internal.h"

#define FLUSH_GRACE_MS 5000

/* Closing flushes, and so waits for the back end. */
struct closer {
	uuid_t id;
	pthread_t thread;
	LIST_ENTRY(closer) link;
};

static void *close_volume(void *volume)
{
	struct error error;

	volume_begin_drain(volume, FLUSH_GRACE_MS);
	if (volume_close(volume, &error))
		log_line("%s", error.text);
	return NULL;
}

static void start_closing(struct agent *agent, struct volume *volume)
{
	struct closer *closer = malloc(sizeof(*closer));

	if (closer) {
		uuid_copy(closer->id, id_of_volume(volume));
		if (!pthread_create(&closer->thread, NULL, close_volume,
				    volume)) {
			LIST_INSERT_HEAD(&agent->closers, closer, link);
			return;
		}
	}
	free(closer);
	close_volume(volume);
}

static void reap_closers(struct agent *agent, int (*join)(pthread_t, void **))
{
	struct closer *closer, *next;

	for (closer = LIST_FIRST(&agent->closers); closer; closer = next) {
		next = LIST_NEXT(closer, link);
		if (join(closer->thread, NULL))
			continue;
		LIST_REMOVE(closer, link);
		free(closer);
	}
}

void await_closers(struct agent *agent)
{
	reap_closers(agent, pthread_join);
}

/* With saving off, neither way can fail. */
static bool remove_unused(struct agent *agent)
{
	struct control *control = agent->control;
	struct volume *volume, *previous;
	bool removed = false;
	struct error error;

	for (volume = TAILQ_LAST(&control->volumes, volume_list); volume;
	     volume = previous) {
		previous = TAILQ_PREV(volume, volume_list, link);
		if (volume->claimed || !is_own_volume(volume))
			continue;
		if (is_own_layer(volume))
			control_delete_volume(control, volume, &error);
		else if (!control_release_stack(control, volume, &error))
			start_closing(agent, volume);
		removed = true;
	}
	return removed;
}

void sweep(struct agent *agent)
{
	struct control *control = agent->control;
	typeof(control->save) save = control->save;
	struct error error;
	bool removed;

	reap_closers(agent, pthread_tryjoin_np);
	control->save = NULL;
	removed = remove_unused(agent);
	control->save = save;
	/* If the state keeps them, they are swept again after a restart. */
	if (removed && control_save(control, NULL, &error))
		log_line("%s", error.text);
}

void let_go(struct volume *volume)
{
	/* Another's volume lives on, and nobody would end its draining. */
	if (is_own_volume(volume->config.base ?: volume) &&
	    is_own_volume(volume))
		volume_begin_drain(volume, VOLUME_DRAIN_MS);
}

static bool carries_layer(struct control *control, const struct volume *base)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (volume->config.base == base)
			break;
	}
	return volume;
}

bool is_leaving(struct agent *agent, const uuid_t id)
{
	struct control *control = agent->control;
	struct closer *closer;
	struct volume *volume;

	sweep(agent);
	LIST_FOREACH(closer, &agent->closers, link) {
		if (!uuid_compare(closer->id, id))
			return true;
	}
	volume = find_by_id(control, id);
	return volume && (volume->claimed || is_own_volume(volume)) &&
	       !holder_of(control, volume).name &&
	       !carries_layer(control, volume);
}
