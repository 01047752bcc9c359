// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"

#define DRAIN_PATIENCE_S 5

const struct nvme_transport *
nvme_transport_among(const struct nvme_transport *const *transports,
		     const char *name, struct error *error)
{
	const struct nvme_transport *const *transport;
	char known[128] = "";

	for (transport = transports; *transport; transport++) {
		size_t used = strlen(known);

		if (!strcasecmp((*transport)->name, name))
			return *transport;
		snprintf(known + used, sizeof(known) - used, "%s%s",
			 used ? ", " : "", (*transport)->name);
	}
	fail(error, EINVAL, "there is no transport '%s'; this build has %s",
	     name, known);
	return NULL;
}

const struct nvme_transport *nvme_transport_find(struct nvme_target *target,
						 const char *name,
						 struct error *error)
{
	return nvme_transport_among(target->config.transports, name, error);
}

struct loop *nvme_target_loop(struct nvme_target *target, unsigned int group)
{
	return target->groups[group].loop;
}

void nvme_await_locked(struct nvme_target *target, bool (*done)(void *),
		       void *argument)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += DRAIN_PATIENCE_S;
	while (!done(argument) &&
	       !pthread_cond_timedwait(&target->drained, &target->lock,
				       &deadline))
		;
}

static int start_groups(struct nvme_target *target, struct error *error)
{
	const cpu_set_t *cpus = &target->config.cpus;
	unsigned int count = MAX(CPU_COUNT(cpus), 1);
	int cpu = -1;

	if (count > NVME_MAX_GROUPS)
		return fail(error, EINVAL, "at most %d CPUs can be used",
			    NVME_MAX_GROUPS);
	target->groups =
		aligned_alloc(CACHE_LINE, count * sizeof(*target->groups));
	if (!target->groups)
		return fail_memory(error);
	while (target->group_count < count) {
		struct nvme_group *group = &target->groups[target->group_count];

		*group = (struct nvme_group){ .target = target,
					      .index = target->group_count++ };
		while (CPU_COUNT(cpus) && (cpu++, !CPU_ISSET(cpu, cpus)))
			;
		if (nvme_group_start(group, cpu, error))
			return error->code;
	}
	return 0;
}

struct nvme_target *nvme_target_create(const struct nvme_target_config *config,
				       struct error *error)
{
	const struct nvme_subsystem_config discovery = {
		.nqn = NVME_DISCOVERY_NQN,
		.allow_any_host = true,
	};
	struct nvme_target *target = calloc(1, sizeof(*target));
	pthread_condattr_t monotonic;

	if (!target) {
		fail_memory(error);
		return NULL;
	}
	target->config = *config;
	pthread_mutex_init(&target->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&target->drained, &monotonic);
	TAILQ_INIT(&target->subsystems);
	TAILQ_INIT(&target->ports);
	TAILQ_INIT(&target->early_queues);
	for (size_t i = 0; i < ARRAY_SIZE(target->ranks); i++)
		TAILQ_INIT(&target->ranks[i]);
	/*
	 * The generation starts from the clock, so that a host never meets an
	 * earlier value after a restart.
	 */
	target->discovery_generation = (uint64_t)time(NULL) << 20;

	target->discovery = nvme_subsystem_create(target, &discovery, error);
	if (!target->discovery || start_groups(target, error) ||
	    worker_start(&target->reservation_thread, error) ||
	    worker_start(&target->mapping_thread, error)) {
		nvme_target_destroy(target);
		return NULL;
	}
	return target;
}

void nvme_target_admit(struct nvme_target *target)
{
	nvme_queue_admit_early(target, NULL);
}

static bool is_gateway(struct nvme_target *target)
{
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		if (nvme_has_shared_storage(subsystem))
			break;
	}
	return subsystem;
}

static bool has_no_controller_locked(void *argument)
{
	struct nvme_target *target = argument;
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		if (!nvme_is_discovery(subsystem) &&
		    !TAILQ_EMPTY(&subsystem->controllers))
			break;
	}
	return !subsystem;
}

/*
 * The hosts of subsystems that share no storage go too, because their volumes have
 * begun to drain, and would fail their I/O during the wait.
 */
static void vacate_listeners(struct nvme_target *target)
{
	struct nvme_subsystem *subsystem;
	struct nvme_listener *listener;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		TAILQ_FOREACH(listener, &subsystem->listeners, link)
			nvme_listener_vacate(subsystem, listener,
					     "the target is stopping");
	}
	nvme_lock(target);
	nvme_await_locked(target, has_no_controller_locked, target);
	nvme_unlock(target);
}

static void disconnect_everyone(struct nvme_target *target)
{
	struct nvme_subsystem *subsystem;
	struct nvme_port *port;

	if (is_gateway(target))
		vacate_listeners(target);
	/*
	 * The ports close before anything is removed, so that no host is told
	 * that its subsystem is gone.
	 */
	TAILQ_FOREACH(port, &target->ports, link)
		nvme_port_close(port);
	nvme_queue_admit_early(target, "the target did not start");
	for (unsigned int i = 0; i < target->group_count; i++)
		nvme_group_close_queues(&target->groups[i]);
	nvme_lock(target);
	while (target->queue_count)
		pthread_cond_wait(&target->drained, &target->lock);
	nvme_unlock(target);
	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		while (!TAILQ_EMPTY(&subsystem->listeners))
			nvme_listener_remove(subsystem,
					     TAILQ_FIRST(&subsystem->listeners),
					     NVME_WAIT);
	}
}

void nvme_target_destroy(struct nvme_target *target)
{
	disconnect_everyone(target);
	nvme_auth_stop_workers(target);
	if (target->discovery) {
		while (TAILQ_NEXT(target->discovery, link))
			nvme_subsystem_delete(
				TAILQ_NEXT(target->discovery, link), NVME_WAIT);
		free(target->discovery);
	}
	for (unsigned int i = 0; i < target->group_count; i++)
		nvme_group_stop(&target->groups[i]);
	worker_stop(&target->reservation_thread);
	worker_stop(&target->mapping_thread);
	pthread_cond_destroy(&target->drained);
	pthread_mutex_destroy(&target->lock);
	free(target->groups);
	free(target);
}
