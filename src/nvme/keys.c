// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What a host's keys demand of its queues. A host with a DH-HMAC-CHAP key must
 * authenticate on every fabric. A host with a TLS key must use it on TCP, and
 * gets in by another fabric only if it can authenticate there. A TLS key that
 * DH-HMAC-CHAP has generated stands for that authentication, but not for a TLS key
 * that the host was given.
 */
#include <errno.h>

#include "nvme/internal.h"

/* Each costs a handshake with discovery some hashing, at any peer's request. */
#define MOST_DISCOVERY_KEYS 8

static_assert(MOST_DISCOVERY_KEYS <= NVME_GENERATED_KEYS, "their copies fit");

static bool has_key(const struct nvme_host *host, enum nvme_key_role role)
{
	return host && host->keys.of[role];
}

bool nvme_host_must_authenticate(const struct nvme_host *host,
				 const struct nvme_transport *transport)
{
	return has_key(host, NVME_HOST_KEY) && !transport->is_pcie;
}

bool nvme_host_needs_tls(const struct nvme_host *host,
			 const struct nvme_transport *transport)
{
	return has_key(host, NVME_TLS_KEY) && !transport->is_pcie &&
	       (transport->type == NVME_OVER_TCP ||
		!has_key(host, NVME_HOST_KEY));
}

static bool has_configured_key(const struct nvme_queue *queue)
{
	return queue->tls_proof && !nvme_has_generated_key(queue);
}

static bool is_current_locked(const struct nvme_host *host,
			      const struct nvme_tls_proof *proof)
{
	if (proof->names.is_generated)
		return host && nvme_generated_key_is_usable_locked(
				       host, proof->key_serial);
	return has_key(host, NVME_TLS_KEY) &&
	       host->keys.of[NVME_TLS_KEY]->serial == proof->key_serial;
}

const char *nvme_check_channel_locked(struct nvme_subsystem *subsystem,
				      const char *host_nqn,
				      const struct nvme_queue *queue)
{
	const struct nvme_host *host = nvme_host_find(subsystem, host_nqn);
	const struct nvme_tls_proof *proof = queue->tls_proof;

	if (nvme_host_needs_tls(host, queue->transport) &&
	    !has_configured_key(queue))
		return queue->transport->type == NVME_OVER_TCP ?
			       "the host has a psk, so it must connect with TLS and that key" :
			       "the host has only a psk, and needs a dhchap_key on a transport without TLS";
	if (!proof)
		return NULL;
	if (strcmp(proof->names.host, host_nqn) ||
	    strcmp(proof->names.subsystem, subsystem->config.nqn))
		return "its TLS key is for another host or subsystem";
	if (!nvme_is_discovery(subsystem) && !is_current_locked(host, proof))
		return "its TLS key has been withdrawn";
	return NULL;
}

bool nvme_controller_lacks_proof_locked(struct nvme_controller *controller)
{
	const struct nvme_host *host =
		nvme_host_find(controller->subsystem, controller->host_nqn);
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link) {
		if ((nvme_host_must_authenticate(host, queue->transport) &&
		     !queue->challenged) ||
		    (nvme_host_needs_tls(host, queue->transport) &&
		     !has_configured_key(queue)))
			return true;
	}
	return false;
}

int nvme_host_set_keys(struct nvme_subsystem *subsystem, struct nvme_host *host,
		       const struct nvme_host_keys *keys, struct error *error)
{
	for (int role = 0; role < NVME_KEY_ROLES; role++) {
		const struct nvme_key_file *file = keys->of[role];

		if (file && nvme_key_check_role(&file->key, role, error))
			return fail_within(error, "%s", file->path);
	}
	if (nvme_key_check_pair(keys->of[NVME_HOST_KEY],
				keys->of[NVME_CONTROLLER_KEY], error) ||
	    (keys->of[NVME_HOST_KEY] &&
	     nvme_auth_start_workers(subsystem->target, error)))
		return error->code;
	nvme_lock(subsystem->target);
	host->keys = *keys;
	nvme_unlock(subsystem->target);
	return 0;
}

static void add_candidate(struct nvme_key_copies *found,
			  const struct nvme_key_file *file)
{
	for (unsigned int i = 0; i < found->count; i++) {
		if (found->serials[i] == file->serial)
			return;
	}
	if (found->count == MOST_DISCOVERY_KEYS)
		return;
	found->keys[found->count] = file->key;
	found->serials[found->count++] = file->serial;
}

/* Discovery lists no hosts, and takes the keys that they have for the others. */
static void gather_locked(struct nvme_target *target,
			  const struct psk_names *names,
			  struct nvme_key_copies *found)
{
	bool for_discovery = !strcmp(names->subsystem, NVME_DISCOVERY_NQN);
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		const struct nvme_host *host;

		if (!for_discovery &&
		    strcmp(subsystem->config.nqn, names->subsystem))
			continue;
		host = nvme_host_find(subsystem, names->host);
		if (has_key(host, NVME_TLS_KEY))
			add_candidate(found, host->keys.of[NVME_TLS_KEY]);
	}
}

static void gather_generated_locked(struct nvme_target *target,
				    const struct psk_names *names,
				    struct nvme_key_copies *found)
{
	struct nvme_subsystem *subsystem =
		nvme_subsystem_find(target, names->subsystem);
	const struct nvme_host *host =
		subsystem ? nvme_host_find(subsystem, names->host) : NULL;

	if (host)
		nvme_generated_keys_copy_locked(host, found);
}

int nvme_find_psk(struct nvme_queue *queue, const struct tls_offer *offer,
		  struct tls_psk *psk, struct nvme_tls_proof *proof,
		  struct error *error)
{
	struct psk_names *names = &proof->names;
	struct nvme_key_copies found = {};
	unsigned int i = 0, count;

	if (!psk_parse_identity(offer->identity, names))
		return fail(error, EINVAL,
			    "the identity of its key is not one of NVMe's");
	nvme_lock(nvme_target_of(queue));
	if (names->is_generated)
		gather_generated_locked(nvme_target_of(queue), names, &found);
	else
		gather_locked(nvme_target_of(queue), names, &found);
	nvme_unlock(nvme_target_of(queue));
	count = found.count;
	while (i < count && !psk_match(psk, &found.keys[i], names, offer))
		i++;
	if (i < count)
		proof->key_serial = found.serials[i];
	explicit_bzero(&found, sizeof(found));
	if (i == count && names->is_generated)
		return fail(
			error, ENOKEY,
			"its key is not one that %s has generated for %s, or it has expired",
			names->host, names->subsystem);
	if (!count)
		return fail(error, ENOKEY, "%s has no psk for %s", names->host,
			    names->subsystem);
	if (i == count)
		return fail(error, EKEYREJECTED,
			    "its key is not the psk that %s has for %s",
			    names->host, names->subsystem);
	return 0;
}
