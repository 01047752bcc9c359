// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which hosts may reach a subsystem. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"

struct nvme_host *nvme_host_find(struct nvme_subsystem *subsystem,
				 const char *nqn)
{
	struct nvme_host *host;

	TAILQ_FOREACH(host, &subsystem->hosts, link) {
		if (!strcmp(host->nqn, nqn))
			break;
	}
	return host;
}

static bool is_local_locked(struct nvme_subsystem *subsystem, uint32_t port_id)
{
	struct nvme_listener *listener =
		nvme_listener_at_locked(subsystem, port_id);

	return listener && address_is_local(&listener->port->address);
}

bool nvme_host_allowed_locked(struct nvme_subsystem *subsystem, const char *nqn,
			      uint32_t port_id)
{
	const struct nvme_subsystem_config *config = &subsystem->config;

	if (config->allow_any_host &&
	    (!config->local_only || is_local_locked(subsystem, port_id)))
		return true;
	return nvme_host_find(subsystem, nqn);
}

bool nvme_reachable_locked(struct nvme_subsystem *subsystem, uint32_t port_id)
{
	struct nvme_port *port;

	if (nvme_is_discovery(subsystem)) {
		TAILQ_FOREACH(port, &subsystem->target->ports, link) {
			if (port->id == port_id)
				return true;
		}
	}
	return nvme_listener_at_locked(subsystem, port_id);
}

static void end_strays_locked(struct nvme_subsystem *subsystem)
{
	struct nvme_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (!nvme_reachable_locked(subsystem, controller->port_id))
			nvme_controller_dismiss_locked(
				controller, "its listener has closed");
		else if (!controller->transport->is_pcie &&
			 !nvme_host_allowed_locked(subsystem,
						   controller->host_nqn,
						   controller->port_id))
			nvme_controller_dismiss_locked(
				controller, "the host is no longer allowed");
		else if (nvme_controller_lacks_proof_locked(controller))
			nvme_controller_dismiss_locked(
				controller, "the host must now use a key");
	}
}

void nvme_access_changed_locked(struct nvme_subsystem *subsystem)
{
	struct nvme_target *target = subsystem->target;
	struct nvme_controller *controller;

	end_strays_locked(subsystem);
	end_strays_locked(target->discovery);
	target->discovery_generation++;
	TAILQ_FOREACH(controller, &target->discovery->controllers, link)
		nvme_event_raise_locked(controller, NVME_EVENTS_DISCOVERY);
}

struct nvme_host *nvme_host_add(struct nvme_subsystem *subsystem,
				const char *nqn,
				const struct nvme_host_keys *keys,
				struct error *error)
{
	struct nvme_host *host;
	unsigned int count = 0;

	if (nvme_check_nqn(nqn, error))
		return NULL;
	if (nvme_host_find(subsystem, nqn)) {
		fail(error, EEXIST, "the host %s is allowed already", nqn);
		return NULL;
	}
	TAILQ_FOREACH(host, &subsystem->hosts, link)
		count++;
	if (count == NVME_MAX_HOSTS) {
		fail(error, ENOSPC, "a subsystem lists at most %d hosts",
		     NVME_MAX_HOSTS);
		return NULL;
	}
	host = calloc(1, sizeof(*host));
	if (!host) {
		fail_memory(error);
		return NULL;
	}
	snprintf(host->nqn, sizeof(host->nqn), "%s", nqn);
	if (nvme_host_set_keys(subsystem, host, keys, error)) {
		free(host);
		return NULL;
	}
	nvme_lock(subsystem->target);
	TAILQ_INSERT_TAIL(&subsystem->hosts, host, link);
	nvme_access_changed_locked(subsystem);
	nvme_unlock(subsystem->target);
	return host;
}

void nvme_host_remove(struct nvme_subsystem *subsystem, struct nvme_host *host,
		      enum nvme_wait wait)
{
	nvme_lock(subsystem->target);
	TAILQ_REMOVE(&subsystem->hosts, host, link);
	nvme_generated_keys_free_locked(host);
	nvme_access_changed_locked(subsystem);
	nvme_unlock(subsystem->target);
	free(host);
	if (wait == NVME_WAIT)
		nvme_await_evictions(subsystem);
}

void nvme_set_access(struct nvme_subsystem *subsystem, bool any_host,
		     bool local_only, enum nvme_wait wait)
{
	nvme_lock(subsystem->target);
	subsystem->config.allow_any_host = any_host;
	subsystem->config.local_only = local_only;
	nvme_access_changed_locked(subsystem);
	nvme_unlock(subsystem->target);
	if (wait == NVME_WAIT)
		nvme_await_evictions(subsystem);
}

void nvme_review_access(struct nvme_subsystem *subsystem, enum nvme_wait wait)
{
	nvme_set_access(subsystem, subsystem->config.allow_any_host,
			subsystem->config.local_only, wait);
}

static bool no_evictions_locked(void *argument)
{
	struct nvme_subsystem *subsystem = argument;
	struct nvme_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (controller->ended && !controller->awaited)
			return false;
	}
	return true;
}

void nvme_await_evictions(struct nvme_subsystem *subsystem)
{
	struct nvme_controller *controller;

	nvme_lock(subsystem->target);
	nvme_await_locked(subsystem->target, no_evictions_locked, subsystem);
	/*
	 * Each controller is waited for only once, or one stuck disk would cost
	 * every later call the full wait.
	 */
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		controller->awaited |= controller->ended;
	nvme_unlock(subsystem->target);
}
