// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>

#include "proto/dhchap_internal.h"

#define FAILURE_CODE 1
#define NO_MEMORY "there was no memory to compute it"

size_t dhchap_dh_size(const struct dhchap *dhchap)
{
	static const uint16_t bits[] = { 0, 2048, 3072, 4096, 6144, 8192 };

	return bits[dhchap->group] / 8;
}

void dhchap_start_message(const struct dhchap *dhchap,
			  struct dhchap_message *message, enum dhchap_kind kind)
{
	memset(message, 0, sizeof(*message));
	message->type = kind >> 8;
	message->id = kind;
	message->transaction = dhchap->transaction;
}

size_t dhchap_write_failure(const struct dhchap *dhchap,
			    struct dhchap_message *message,
			    enum dhchap_kind kind)
{
	dhchap_start_message(dhchap, message, kind);
	message->failure_code = FAILURE_CODE;
	message->failure_reason = dhchap->failure;
	return DHCHAP_SHORT_HEADER;
}

void dhchap_end(struct dhchap *dhchap)
{
	dh_free(dhchap->dh);
	dhchap->dh = NULL;
	explicit_bzero(&dhchap->generated, sizeof(dhchap->generated));
}

bool dhchap_fail(struct dhchap *dhchap, enum dhchap_reason reason,
		 const char *why)
{
	dhchap->passed = false;
	if (!dhchap->failure) {
		dhchap->failure = reason;
		dhchap->why = why;
	}
	return false;
}

bool dhchap_fail_as_told(struct dhchap *dhchap,
			 const struct dhchap_message *failure)
{
	static const char *const texts[] = {
		[0] = "it refuses, for a reason that we do not know",
		[DHCHAP_FAILED] = "it does not accept our key",
		[DHCHAP_PROTOCOL_UNUSABLE] = "it cannot use DH-HMAC-CHAP",
		[DHCHAP_CONCATENATION_MISMATCH] =
			"it wants secure channel concatenation",
		[DHCHAP_HASH_UNUSABLE] = "it cannot use our hash",
		[DHCHAP_GROUP_UNUSABLE] = "it cannot use our group",
		[DHCHAP_BAD_PAYLOAD] = "it finds our message malformed",
		[DHCHAP_BAD_MESSAGE] = "it did not expect our message",
	};
	uint8_t reason = failure->failure_reason;

	return dhchap_fail(dhchap, DHCHAP_FAILED,
			   texts[reason < ARRAY_SIZE(texts) ? reason : 0]);
}

/* Sequence numbers count up from a random start, and leave out 0. */
bool dhchap_make_challenge(struct dhchap *dhchap, uint8_t *challenge,
			   uint32_t *sequence)
{
	static _Atomic uint32_t latest;
	ssize_t size = digest_size(dhchap->hash);
	uint32_t start, unset = 0;

	if (getrandom(challenge, size, 0) != size ||
	    getrandom(&start, sizeof(start), 0) != sizeof(start))
		return dhchap_fail(dhchap, DHCHAP_FAILED,
				   "the kernel gave us no random numbers");
	atomic_compare_exchange_strong(&latest, &unset, start);
	do
		*sequence = ++latest;
	while (!*sequence);
	return true;
}

bool dhchap_make_dh_value(struct dhchap *dhchap, uint8_t *value)
{
	if (!dhchap->group)
		return true;
	dhchap->dh = dh_create(dhchap_dh_size(dhchap), value);
	return dhchap->dh || dhchap_fail(dhchap, DHCHAP_FAILED, NO_MEMORY);
}

bool dhchap_agree(struct dhchap *dhchap, const uint8_t *peer_value,
		  uint8_t *session_key)
{
	uint8_t secret[DH_MAX_SIZE];
	bool agreed;

	if (!dhchap->group)
		return true;
	agreed = dh_agree(dhchap->dh, peer_value, secret) &&
		 digest_of(dhchap->hash, secret, dhchap_dh_size(dhchap),
			   session_key);
	explicit_bzero(secret, sizeof(secret));
	dhchap_end(dhchap);
	return agreed || dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD,
				     "its Diffie-Hellman value is invalid");
}

bool dhchap_generate_key(struct dhchap *dhchap, const uint8_t *session_key,
			 const uint8_t *hosts_challenge)
{
	size_t size = digest_size(dhchap->hash);
	uint8_t both[2 * DIGEST_MAX];

	memcpy(mempcpy(both, dhchap->challenge, size), hosts_challenge, size);
	dhchap->generated =
		(struct nvme_key){ .for_tls = true, .length = size };
	return digest_hmac(dhchap->hash, session_key, size, both, 2 * size,
			   dhchap->generated.bytes) ||
	       dhchap_fail(dhchap, DHCHAP_FAILED, NO_MEMORY);
}

/* A key that names a hash is first bound to the NQN of its owner. */
static bool bind_key(struct nvme_key *key, const char *nqn)
{
	char text[NVME_NQN_FIELD];
	size_t length = key->length;

	if (!key->hash)
		return true;
	key->length = digest_size(key->hash);
	snprintf(text, sizeof(text), "%.*sNVMe-over-Fabrics", NVME_NQN_MAX,
		 nqn);
	return digest_hmac(key->hash, key->bytes, length, text, strlen(text),
			   key->bytes);
}

bool dhchap_respond(struct dhchap *dhchap, const struct nvme_key *keys,
		    enum nvme_key_role role, const uint8_t *session_key,
		    const uint8_t *challenge, uint32_t sequence,
		    uint8_t *response)
{
	bool as_host = role == NVME_HOST_KEY, done = true;
	const char *own = as_host ? dhchap->host_nqn : dhchap->subsystem_nqn;
	const char *other = as_host ? dhchap->subsystem_nqn : dhchap->host_nqn;
	uint8_t text[2 * DIGEST_MAX + 2 * NVME_NQN_FIELD];
	size_t size = digest_size(dhchap->hash);
	struct nvme_key key = keys[role];
	uint8_t *end = mempcpy(text, challenge, size);

	if (dhchap->group)
		done = digest_hmac(dhchap->hash, session_key, size, challenge,
				   size, text);
	end = mempcpy(end, &sequence, sizeof(sequence));
	end = mempcpy(end, &dhchap->transaction, sizeof(dhchap->transaction));
	*end++ = dhchap->concatenation;
	end += sprintf((char *)end, "%s%.*s%c%.*s",
		       as_host ? "HostHost" : "Controller", NVME_NQN_MAX, own,
		       0, NVME_NQN_MAX, other);
	done = done && bind_key(&key, own) &&
	       digest_hmac(dhchap->hash, key.bytes, key.length, text,
			   end - text, response);
	explicit_bzero(&key, sizeof(key));
	return done || dhchap_fail(dhchap, DHCHAP_FAILED, NO_MEMORY);
}
