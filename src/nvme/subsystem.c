// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"

struct nvme_subsystem *nvme_subsystem_find(struct nvme_target *target,
					   const char *nqn)
{
	struct nvme_subsystem *subsystem;

	LOOKUP_FOREACH(subsystem, &target->subsystems_by_nqn,
		       lookup_text(nqn)) {
		if (!strcmp(subsystem->config.nqn, nqn))
			break;
	}
	return subsystem;
}

static bool is_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static void fill_defaults(struct nvme_subsystem_config *config)
{
	uint64_t serial;
	uuid_t digest;

	uuid_generate_sha1(digest, *uuid_get_template("url"), config->nqn,
			   strlen(config->nqn));
	memcpy(&serial, digest, sizeof(serial));
	if (!*config->serial)
		snprintf(config->serial, sizeof(config->serial), "%016" PRIx64,
			 serial);
	if (!*config->model)
		snprintf(config->model, sizeof(config->model), "Slingstone");
	config->max_namespaces = config->max_namespaces ?: NVME_MAX_NAMESPACES;
	config->first_controller_id = config->first_controller_id ?: 1;
	config->last_controller_id = config->last_controller_id ?:
					     NVME_MAX_CONTROLLER_ID;
}

static int check(struct nvme_target *target,
		 const struct nvme_subsystem_config *config,
		 struct error *error)
{
	if (nvme_check_nqn(config->nqn, error))
		return error->code;
	if (nvme_subsystem_find(target, config->nqn))
		return fail(error, EEXIST, "the subsystem %s exists already",
			    config->nqn);
	if (!is_ascii(config->serial) || !is_ascii(config->model))
		return fail(error, EINVAL,
			    "serial and model numbers must be printable ASCII");
	if (config->max_namespaces > NVME_MAX_NAMESPACES)
		return fail(error, EINVAL,
			    "a subsystem has at most %d namespaces",
			    NVME_MAX_NAMESPACES);
	if (config->first_controller_id > config->last_controller_id ||
	    config->last_controller_id > NVME_MAX_CONTROLLER_ID)
		return fail(error, EINVAL,
			    "controller IDs must be a range within 1 to %d",
			    NVME_MAX_CONTROLLER_ID);
	if (target->subsystem_count > NVME_MAX_SUBSYSTEMS)
		return fail(error, ENOSPC, "a target has at most %d subsystems",
			    NVME_MAX_SUBSYSTEMS);
	return 0;
}

/*
 * Targets that offer paths to one subsystem must not give a host the same
 * controller ID, or Linux refuses the second path. They know nothing of each
 * other, so unless it was given a range, each starts at a random place.
 */
static uint32_t first_turn(const struct nvme_subsystem_config *config)
{
	uuid_t noise;

	if (config->first_controller_id != 1 ||
	    config->last_controller_id != NVME_MAX_CONTROLLER_ID)
		return 0;
	uuid_generate_random(noise);
	return noise[0] << 8 | noise[1];
}

struct nvme_subsystem *
nvme_subsystem_create(struct nvme_target *target,
		      const struct nvme_subsystem_config *config,
		      struct error *error)
{
	struct nvme_subsystem_config settled = *config;
	struct nvme_subsystem *subsystem;

	fill_defaults(&settled);
	if (check(target, &settled, error))
		return NULL;
	subsystem = calloc(1, sizeof(*subsystem));
	if (!subsystem) {
		fail_memory(error);
		return NULL;
	}
	subsystem->target = target;
	subsystem->config = settled;
	subsystem->references = 1;
	subsystem->next_controller_id = first_turn(&settled);
	TAILQ_INIT(&subsystem->hosts);
	TAILQ_INIT(&subsystem->listeners);
	TAILQ_INIT(&subsystem->controllers);
	nvme_lock(target);
	TAILQ_INSERT_TAIL(&target->subsystems, subsystem, link);
	lookup_add(&target->subsystems_by_nqn, &subsystem->by_nqn,
		   lookup_text(settled.nqn), subsystem);
	target->subsystem_count++;
	nvme_unlock(target);
	return subsystem;
}

void nvme_subsystem_put_locked(struct nvme_subsystem *subsystem)
{
	if (!--subsystem->references)
		free(subsystem);
}

void nvme_subsystem_delete(struct nvme_subsystem *subsystem,
			   enum nvme_wait wait)
{
	struct nvme_target *target = subsystem->target;
	struct nvme_namespace *ns;

	/*
	 * The listeners go first, so that hosts see a lost connection and not
	 * failed I/O.
	 */
	while (!TAILQ_EMPTY(&subsystem->listeners))
		nvme_listener_remove(subsystem,
				     TAILQ_FIRST(&subsystem->listeners), wait);
	while (!TAILQ_EMPTY(&subsystem->hosts))
		nvme_host_remove(subsystem, TAILQ_FIRST(&subsystem->hosts),
				 wait);
	while ((ns = nvme_namespace_after(subsystem, 0)))
		nvme_namespace_remove(subsystem, ns, wait);
	nvme_lock(target);
	TAILQ_REMOVE(&target->subsystems, subsystem, link);
	lookup_remove(&subsystem->by_nqn, 1);
	target->subsystem_count--;
	nvme_subsystem_put_locked(subsystem);
	nvme_unlock(target);
}
