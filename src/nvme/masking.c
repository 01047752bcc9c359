// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A masked namespace exists only for the hosts on its list of viewers. The list
 * is under the target's lock. Each controller has a copy of what concerns it,
 * which its queues read without the lock.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "nvme/internal.h"

struct nvme_namespace *
nvme_namespace_seen_after(const struct nvme_controller *controller, uint32_t id)
{
	struct nvme_namespace *ns;

	while ((ns = nvme_namespace_after(controller->subsystem, id)) &&
	       !nvme_controller_sees(controller, ns))
		id = ns->config.id;
	return ns;
}

struct nvme_viewer *nvme_viewer_find(struct nvme_namespace *ns, const char *nqn)
{
	struct nvme_viewer *viewer;

	TAILQ_FOREACH(viewer, &ns->viewers, link) {
		if (!strcmp(viewer->nqn, nqn))
			break;
	}
	return viewer;
}

void nvme_unmask_for_locked(struct nvme_controller *controller)
{
	nvme_for_each_namespace(ns, controller->subsystem)
		controller->unmasked[ns->config.id] =
			nvme_viewer_find(ns, controller->host_nqn);
}

static void tell_controllers_locked(struct nvme_subsystem *subsystem,
				    const struct nvme_viewer *viewer, bool sees)
{
	uint32_t id = viewer->ns->config.id;
	struct nvme_controller *controller;

	subsystem->ana_changes++;
	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (strcmp(controller->host_nqn, viewer->nqn))
			continue;
		controller->unmasked[id] = sees;
		nvme_announce_to_locked(controller, id);
	}
}

static int check_new_viewer(struct nvme_namespace *ns, const char *nqn,
			    struct error *error)
{
	struct nvme_viewer *other;
	unsigned int count = 0;

	if (!ns->config.masked)
		return fail(
			error, EINVAL,
			"every host sees namespace %u; add it with no_auto_visible to choose which",
			ns->config.id);
	if (nvme_viewer_find(ns, nqn))
		return fail(error, EEXIST, "%s sees namespace %u already", nqn,
			    ns->config.id);
	TAILQ_FOREACH(other, &ns->viewers, link)
		count++;
	if (count == NVME_MAX_HOSTS)
		return fail(error, ENOSPC, "a namespace lists at most %d hosts",
			    NVME_MAX_HOSTS);
	return nvme_check_nqn(nqn, error);
}

struct nvme_viewer *nvme_viewer_add(struct nvme_subsystem *subsystem,
				    struct nvme_namespace *ns, const char *nqn,
				    struct error *error)
{
	struct nvme_viewer *viewer;

	if (check_new_viewer(ns, nqn, error))
		return NULL;
	viewer = calloc(1, sizeof(*viewer));
	if (!viewer) {
		fail_memory(error);
		return NULL;
	}
	viewer->ns = ns;
	snprintf(viewer->nqn, sizeof(viewer->nqn), "%s", nqn);
	nvme_lock(subsystem->target);
	TAILQ_INSERT_TAIL(&ns->viewers, viewer, link);
	tell_controllers_locked(subsystem, viewer, true);
	nvme_unlock(subsystem->target);
	return viewer;
}

static void remove_locked(struct nvme_subsystem *subsystem,
			  struct nvme_viewer *viewer)
{
	TAILQ_REMOVE(&viewer->ns->viewers, viewer, link);
	tell_controllers_locked(subsystem, viewer, false);
	free(viewer);
}

struct visit {
	struct nvme_group *group;
	const struct nvme_namespace *ns;
};

static void put_hidden_writes_first(void *argument)
{
	const struct visit *visit = argument;
	const struct nvme_namespace *ns = visit->ns;
	struct nvme_queue *queue;

	if (!ns->uses[visit->group->index].running)
		return;
	TAILQ_FOREACH(queue, &visit->group->queues, group_link) {
		if (queue->controller &&
		    queue->controller->subsystem == ns->subsystem &&
		    !nvme_controller_sees(queue->controller, ns))
			nvme_writes_put_first(queue);
	}
}

/*
 * The host begins no more writes. Those that the volume has already must not land
 * on what the namespace's next host writes.
 */
void nvme_viewer_remove(struct nvme_subsystem *subsystem,
			struct nvme_viewer *viewer)
{
	struct nvme_target *target = subsystem->target;
	struct visit visit = { .ns = viewer->ns };
	bool has_controllers;

	nvme_lock(target);
	remove_locked(subsystem, viewer);
	has_controllers = !TAILQ_EMPTY(&subsystem->controllers);
	nvme_unlock(target);
	for (unsigned int i = 0; has_controllers && i < target->group_count;
	     i++) {
		visit.group = &target->groups[i];
		loop_call(visit.group->loop, put_hidden_writes_first, &visit);
	}
}

void nvme_remove_viewers_locked(struct nvme_subsystem *subsystem,
				struct nvme_namespace *ns)
{
	struct nvme_viewer *viewer, *next;

	TAILQ_FOREACH_SAFE(viewer, &ns->viewers, link, next)
		remove_locked(subsystem, viewer);
}
