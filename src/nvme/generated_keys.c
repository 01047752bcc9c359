// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The TLS keys that DH-HMAC-CHAP generates for secure channel concatenation.
 *
 * A host closes the connection on which it got such a key, and comes back over TLS. So
 * the key belongs to the host's entry in its subsystem, and not to a controller. Only
 * a host that has authenticated can add one, and it pushes out only that host's own.
 *
 * The keys are in locked memory, under the target's lock. A host gets that memory with
 * its first key, and keeps it for as long as it is listed.
 */
#include <stdlib.h>

#include "base/secret.h"
#include "nvme/internal.h"

/*
 * A Linux host whose connection fails after the handshake tries again with the same
 * key. It keeps one for this long.
 */
#define LIFETIME_NS (3600 * NS_PER_S)

struct generated_key {
	struct nvme_key key;
	uint64_t serial; /* 0 while the slot is free */
	uint64_t source; /* the serial of the dhchap_key that its host proved */
	uint64_t expires;
};

struct nvme_generated_keys {
	LIST_ENTRY(nvme_generated_keys) link;
	struct generated_key slots[NVME_GENERATED_KEYS];
};

#define for_each_slot(slot, keys)                                        \
	for (struct generated_key *slot = (keys) ? (keys)->slots : NULL; \
	     slot && slot < (keys)->slots + NVME_GENERATED_KEYS; slot++)

static int make_slots_locked(struct nvme_target *target, struct nvme_host *host,
			     struct error *error)
{
	struct nvme_generated_keys *keys = calloc(1, sizeof(*keys));

	if (!keys)
		return fail_memory(error);
	if (secret_lock(keys, sizeof(*keys), error)) {
		free(keys);
		return error->code;
	}
	LIST_INSERT_HEAD(&target->generated_keys, keys, link);
	host->generated_keys = keys;
	return 0;
}

/* The slot of the key with @serial, or else a free one, or else the oldest. */
static struct generated_key *choose_slot(struct nvme_generated_keys *keys,
					 uint64_t serial)
{
	struct generated_key *oldest = keys->slots;

	for_each_slot(slot, keys) {
		if (slot->serial == serial)
			return slot;
		if (slot->serial < oldest->serial)
			oldest = slot;
	}
	return oldest;
}

int nvme_generated_key_add_locked(struct nvme_target *target,
				  struct nvme_host *host,
				  const struct nvme_key *key, uint64_t source,
				  uint64_t *serial, struct error *error)
{
	struct generated_key *slot;

	if (!host->generated_keys && make_slots_locked(target, host, error))
		return error->code;
	slot = choose_slot(host->generated_keys, *serial);
	slot->key = *key;
	slot->serial = *serial = ++target->last_generated_key;
	slot->source = source;
	slot->expires = now_ns() + LIFETIME_NS;
	if (!target->next_key_expiry)
		target->next_key_expiry = slot->expires;
	return 0;
}

/* A key is worth no more than the dhchap_key that it came from. */
static bool is_usable(const struct nvme_host *host,
		      const struct generated_key *slot)
{
	const struct nvme_key_file *current = host->keys.of[NVME_HOST_KEY];

	return slot->serial && current && slot->source == current->serial;
}

void nvme_generated_keys_copy_locked(const struct nvme_host *host,
				     struct nvme_key_copies *copies)
{
	for_each_slot(slot, host->generated_keys) {
		if (!is_usable(host, slot))
			continue;
		copies->keys[copies->count] = slot->key;
		copies->serials[copies->count++] = slot->serial;
	}
}

bool nvme_generated_key_is_usable_locked(const struct nvme_host *host,
					 uint64_t serial)
{
	for_each_slot(slot, host->generated_keys) {
		if (slot->serial == serial)
			return is_usable(host, slot);
	}
	return false;
}

void nvme_generated_keys_tick(struct nvme_target *target, uint64_t now)
{
	uint64_t next = target->next_key_expiry;
	struct nvme_generated_keys *keys;

	if (!next || now < next)
		return;
	next = 0;
	nvme_lock(target);
	LIST_FOREACH(keys, &target->generated_keys, link) {
		for_each_slot(slot, keys) {
			if (now >= slot->expires)
				explicit_bzero(slot, sizeof(*slot));
			else if (!next || slot->expires < next)
				next = slot->expires;
		}
	}
	target->next_key_expiry = next;
	nvme_unlock(target);
}

void nvme_generated_keys_free_locked(struct nvme_host *host)
{
	struct nvme_generated_keys *keys = host->generated_keys;

	if (!keys)
		return;
	LIST_REMOVE(keys, link);
	explicit_bzero(keys, sizeof(*keys));
	free(keys);
	host->generated_keys = NULL;
}
