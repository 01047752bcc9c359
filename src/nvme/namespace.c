// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A namespace belongs to its subsystem until it is removed, and then to the
 * poll groups until the last of them has finished its I/O. That group frees it,
 * and releases the volume.
 *
 * A poll group finds a namespace, and counts its I/O on it, without a lock or
 * an atomic operation. So removal first takes the namespace off the list, and
 * then posts a task to each group that retires it there. Admin commands are not
 * counted. They hold the target's lock, or use the namespace within one
 * callback.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"
#include "volume/packed/packed.h"

struct nvme_namespace *nvme_namespace_after(struct nvme_subsystem *subsystem,
					    uint32_t id)
{
	struct nvme_namespace *ns = NULL;

	while (!ns && id < subsystem->config.max_namespaces)
		ns = nvme_namespace_find(subsystem, ++id);
	return ns;
}

static void destroy(struct nvme_namespace *ns)
{
	nvme_reservations_close(ns);
	free(ns->uses);
	free(ns);
}

static void finish_retiring(struct nvme_namespace_use *use)
{
	struct nvme_namespace *ns = use->ns;
	struct nvme_target *target = use->target;

	nvme_lock(target);
	if (!--ns->draining_groups) {
		nvme_reservations_keep(ns);
		volume_release(ns->volume);
		destroy(ns);
		pthread_cond_broadcast(&target->drained);
	}
	nvme_unlock(target);
}

static void retire(struct task *task)
{
	struct nvme_namespace_use *use =
		container_of(task, struct nvme_namespace_use, retire);

	use->retired = true;
	if (!use->running)
		finish_retiring(use);
}

void nvme_namespace_enter(struct nvme_namespace_use *use)
{
	use->running++;
}

void nvme_namespace_leave(struct nvme_namespace_use *use)
{
	if (!--use->running && use->retired)
		finish_retiring(use);
}

void nvme_announce_to_locked(struct nvme_controller *controller, uint32_t id)
{
	setbit(controller->changed_namespaces, id);
	nvme_event_raise_locked(controller, NVME_EVENTS_NAMESPACE);
}

/* Only the hosts that see the namespace are told, so it must still be listed. */
void nvme_namespace_announce_locked(struct nvme_subsystem *subsystem,
				    uint32_t id)
{
	struct nvme_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (nvme_namespace_seen(controller, id))
			nvme_announce_to_locked(controller, id);
	}
}

static void derive_identifiers(struct nvme_namespace_config *config,
			       const char *nqn, const struct volume *volume)
{
	if (uuid_is_null(config->uuid))
		volume_derive_uuid(volume, nqn, config->uuid);
	if (uuid_is_null(config->nguid))
		uuid_copy(config->nguid, config->uuid);
}

static bool share_identifier(const struct nvme_namespace_config *a,
			     const struct nvme_namespace_config *b)
{
	return !uuid_compare(a->uuid, b->uuid) ||
	       !uuid_compare(a->nguid, b->nguid) ||
	       (a->eui64 && a->eui64 == b->eui64);
}

static uint32_t hash_of_volume(const struct volume *volume)
{
	return lookup_hash(&volume, sizeof(volume));
}

static uint32_t hash_of_eui64(const struct nvme_namespace_config *config)
{
	return lookup_hash(&config->eui64, sizeof(config->eui64));
}

static void add_to_lookup(struct nvme_target *target, struct nvme_namespace *ns)
{
	const struct nvme_namespace_config *config = &ns->config;
	struct lookup_entry *entry = ns->lookup_entries;
	struct lookup *table = &target->namespaces;

	lookup_add(table, entry++, hash_of_volume(ns->volume), ns);
	lookup_add(table, entry++, lookup_uuid(config->uuid), ns);
	lookup_add(table, entry++, lookup_uuid(config->nguid), ns);
	if (config->eui64)
		lookup_add(table, entry++, hash_of_eui64(config), ns);
	if (*config->ptpl_file)
		lookup_add(table, entry,
			   nvme_hash_of_ptpl_file(config->ptpl_file), ns);
}

struct nvme_namespace *nvme_namespace_of(struct nvme_target *target,
					 const struct volume *volume)
{
	struct nvme_namespace *ns;

	LOOKUP_FOREACH(ns, &target->namespaces, hash_of_volume(volume)) {
		if (ns->volume == volume)
			break;
	}
	return ns;
}

static struct nvme_namespace *
find_namesake(struct nvme_target *target,
	      const struct nvme_namespace_config *config)
{
	const uint32_t hashes[] = { lookup_uuid(config->uuid),
				    lookup_uuid(config->nguid),
				    hash_of_eui64(config) };
	struct nvme_namespace *other;

	for (size_t i = 0; i < ARRAY_SIZE(hashes); i++) {
		LOOKUP_FOREACH(other, &target->namespaces, hashes[i]) {
			if (share_identifier(config, &other->config))
				return other;
		}
	}
	return NULL;
}

static int check_unique(struct nvme_target *target, const struct volume *volume,
			const struct nvme_namespace_config *config,
			struct error *error)
{
	struct nvme_namespace *other = nvme_namespace_of(target, volume);
	const char *advice = "";

	if (volume->config.kind == &packed_kind)
		advice =
			"; if this is a copy, run slingstone volume reidentify on it";
	if (other)
		return fail(error, EBUSY,
			    "the volume %s is namespace %u of %s already",
			    volume->config.name, other->config.id,
			    other->subsystem->config.nqn);
	other = find_namesake(target, config);
	if (other)
		return fail(
			error, EEXIST,
			"namespace %u of %s has that UUID, NGUID or EUI-64 already%s",
			other->config.id, other->subsystem->config.nqn, advice);
	if (volume->claims)
		return fail(
			error, EBUSY,
			"the volume %s lies under another, or is still finishing a removed namespace's I/O",
			volume->config.name);
	return 0;
}

static int choose_id(struct nvme_subsystem *subsystem, uint32_t *id,
		     struct error *error)
{
	if (!*id) {
		while (nvme_namespace_find(subsystem, ++*id))
			;
	}
	if (*id > subsystem->config.max_namespaces)
		return fail(error, ENOSPC, "namespace IDs of %s end at %u",
			    subsystem->config.nqn,
			    subsystem->config.max_namespaces);
	if (nvme_namespace_find(subsystem, *id))
		return fail(error, EEXIST, "%s has a namespace %u already",
			    subsystem->config.nqn, *id);
	return 0;
}

/*
 * If the ID now names another disk, connected hosts must identify it again.
 * They would otherwise write to the wrong disk.
 */
static void note_replacement_locked(struct nvme_subsystem *subsystem,
				    const struct nvme_namespace_config *config)
{
	uint8_t *latest = subsystem->latest_uuids[config->id - 1];
	struct nvme_controller *controller;

	if (!uuid_is_null(latest) && uuid_compare(latest, config->uuid)) {
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			controller->replaced[config->id] = true;
	}
	uuid_copy(latest, config->uuid);
}

static struct nvme_namespace *allocate(struct nvme_target *target)
{
	struct nvme_namespace *ns = calloc(1, sizeof(*ns));
	struct nvme_namespace_use *uses =
		aligned_alloc(CACHE_LINE, target->group_count * sizeof(*uses));

	if (!ns || !uses) {
		free(ns);
		free(uses);
		return NULL;
	}
	for (unsigned int i = 0; i < target->group_count; i++)
		uses[i] = (struct nvme_namespace_use){
			.ns = ns,
			.target = target,
			.retire.run = retire,
		};
	ns->uses = uses;
	TAILQ_INIT(&ns->viewers);
	TAILQ_INIT(&ns->held);
	uuid_generate_random(ns->run);
	return ns;
}

struct nvme_namespace *
nvme_namespace_add(struct nvme_subsystem *subsystem, struct volume *volume,
		   const struct nvme_namespace_config *config,
		   struct error *error)
{
	struct nvme_namespace_config settled = *config;
	struct nvme_target *target = subsystem->target;
	struct nvme_namespace *ns;
	struct nvme_controller *controller;
	struct nvme_listener *listener;

	derive_identifiers(&settled, subsystem->config.nqn, volume);
	if (check_unique(target, volume, &settled, error) ||
	    nvme_check_ana_group(subsystem, settled.ana_group, error) ||
	    choose_id(subsystem, &settled.id, error))
		return NULL;
	ns = allocate(target);
	if (!ns) {
		fail_memory(error);
		return NULL;
	}
	ns->config = settled;
	ns->uuid_is_derived = uuid_is_null(config->uuid);
	ns->volume = volume;
	ns->subsystem = subsystem;
	if (nvme_reservations_open(subsystem, ns, error)) {
		destroy(ns);
		return NULL;
	}
	volume_claim(volume, false);
	add_to_lookup(target, ns);

	nvme_lock(target);
	note_replacement_locked(subsystem, &settled);
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		nvme_bars_update_locked(controller, ns);
	subsystem->ana_changes++;
	subsystem->namespaces[settled.id - 1] = ns;
	nvme_namespace_announce_locked(subsystem, settled.id);
	nvme_unlock(target);
	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		struct nvme_port *port = listener->port;

		if (port->transport->subsystem_add_ns)
			port->transport->subsystem_add_ns(port, subsystem,
							  settled.id);
	}
	return ns;
}

static bool is_unclaimed_locked(void *volume)
{
	return !((struct volume *)volume)->claims;
}

static void await_release(struct nvme_target *target, struct volume *volume)
{
	volume_begin_drain(volume, VOLUME_DRAIN_MS);
	nvme_lock(target);
	nvme_await_locked(target, is_unclaimed_locked, volume);
	nvme_unlock(target);
	volume_end_drain(volume);
}

void nvme_namespace_remove(struct nvme_subsystem *subsystem,
			   struct nvme_namespace *ns, enum nvme_wait wait)
{
	struct nvme_target *target = subsystem->target;
	struct volume *volume = ns->volume;
	uint32_t id = ns->config.id;
	struct nvme_listener *listener;

	lookup_remove(ns->lookup_entries, ARRAY_SIZE(ns->lookup_entries));
	nvme_lock(target);
	nvme_remove_viewers_locked(subsystem, ns);
	nvme_namespace_announce_locked(subsystem, id);
	subsystem->namespaces[id - 1] = NULL;
	subsystem->ana_changes++;
	ns->draining_groups = target->group_count;
	for (unsigned int i = 0; i < target->group_count; i++)
		loop_post(target->groups[i].loop, &ns->uses[i].retire);
	nvme_unlock(target);
	if (wait == NVME_WAIT)
		await_release(target, volume);
	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		struct nvme_port *port = listener->port;

		if (port->transport->subsystem_remove_ns)
			port->transport->subsystem_remove_ns(port, subsystem,
							     id);
	}
}

void nvme_volume_grew(struct nvme_target *target, struct volume *volume,
		      uint64_t size)
{
	struct nvme_namespace *ns = nvme_namespace_of(target, volume);

	nvme_lock(target);
	volume->size = size;
	if (ns)
		nvme_namespace_announce_locked(ns->subsystem, ns->config.id);
	nvme_unlock(target);
}
