// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The controller's end of DH-HMAC-CHAP. It trusts nothing that the host sends. */
#include "proto/dhchap_internal.h"

#define OUT_OF_TURN "it sent a message out of turn"
#define MALFORMED "its message is malformed"

/*
 * The smallest group comes first, because a host pays for one on every queue.
 * With keys that are random, a larger one adds nothing.
 */
static const uint8_t preferred_groups[] = {
	DHCHAP_2048, DHCHAP_3072, DHCHAP_4096,
	DHCHAP_6144, DHCHAP_8192, DHCHAP_NO_GROUP,
};

/* TLS has no cipher suite for the first, so concatenation leaves it out. */
static const uint8_t preferred_hashes[] = { DIGEST_SHA512, DIGEST_SHA384,
					    DIGEST_SHA256 };

/* Returns -1 if the two lists have nothing in common. */
static int choose(const uint8_t *preferred, size_t count,
		  const uint8_t *offered, size_t offered_count)
{
	for (size_t i = 0; i < count; i++) {
		if (memchr(offered, preferred[i], offered_count))
			return preferred[i];
	}
	return -1;
}

static bool take_offer(struct dhchap *dhchap, const struct dhchap_offer *offer)
{
	size_t skipped = !!dhchap->concatenation;
	int hash, group;

	if (offer->hash_count > sizeof(offer->hashes) ||
	    offer->group_count > sizeof(offer->groups))
		return dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD, MALFORMED);
	hash = choose(preferred_hashes + skipped,
		      sizeof(preferred_hashes) - skipped, offer->hashes,
		      offer->hash_count);
	group = choose(preferred_groups, sizeof(preferred_groups),
		       offer->groups, offer->group_count);
	if (hash < 0)
		return dhchap_fail(dhchap, DHCHAP_HASH_UNUSABLE,
				   "it offers no hash that we can use");
	if (group < 0)
		return dhchap_fail(dhchap, DHCHAP_GROUP_UNUSABLE,
				   "it offers no group that we know");
	if (dhchap->concatenation && group == DHCHAP_NO_GROUP)
		return dhchap_fail(
			dhchap, DHCHAP_CONCATENATION_MISMATCH,
			"it asks for a TLS key, but offers no group to keep that secret");
	dhchap->hash = hash;
	dhchap->group = group;
	dhchap->next = DHCHAP_CHALLENGE;
	return true;
}

static bool take_concatenation(struct dhchap *dhchap, uint8_t wanted)
{
	/* Otherwise a further transaction could have it admitted in clear. */
	if (dhchap->concatenation == DHCHAP_NEW_TLS_KEY)
		return dhchap_fail(
			dhchap, DHCHAP_CONCATENATION_MISMATCH,
			"it has generated a TLS key, and must now connect with that");
	if (wanted && wanted != dhchap->possible)
		return dhchap_fail(
			dhchap, DHCHAP_CONCATENATION_MISMATCH,
			"it asks for a kind of secure channel concatenation that this queue cannot have");
	dhchap->concatenation = wanted;
	return true;
}

static bool take_negotiation(struct dhchap *dhchap,
			     const struct dhchap_message *message,
			     size_t length)
{
	dhchap->transaction = message->transaction;
	dhchap->passed = false;
	if (!message->offer_count ||
	    message->offer_count >
		    (length - DHCHAP_SHORT_HEADER) / sizeof(*message->offers))
		return dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD, MALFORMED);
	if (!take_concatenation(dhchap, message->concatenation))
		return false;
	for (unsigned int i = 0; i < message->offer_count; i++) {
		if (message->offers[i].protocol == DHCHAP_ID)
			return take_offer(dhchap, &message->offers[i]);
	}
	return dhchap_fail(dhchap, DHCHAP_PROTOCOL_UNUSABLE,
			   "it does not offer DH-HMAC-CHAP");
}

static bool check_response(struct dhchap *dhchap, const struct nvme_key *keys,
			   const uint8_t *session_key, const uint8_t *response)
{
	uint8_t expected[DIGEST_MAX];

	if (!keys[NVME_HOST_KEY].length)
		return dhchap_fail(dhchap, DHCHAP_FAILED,
				   "we no longer have a dhchap_key for it");
	if (!dhchap_respond(dhchap, keys, NVME_HOST_KEY, session_key,
			    dhchap->challenge, dhchap->sequence, expected))
		return false;
	return digest_equal(dhchap->hash, response, expected) ||
	       dhchap_fail(dhchap, DHCHAP_FAILED,
			   "its key is not the dhchap_key that we have for it");
}

/* Only a host that has proved itself gets a response computed with our key. */
static bool meet_challenge(struct dhchap *dhchap, const struct nvme_key *keys,
			   const uint8_t *session_key, const uint8_t *challenge,
			   uint32_t sequence)
{
	if (!keys[NVME_CONTROLLER_KEY].length)
		return dhchap_fail(
			dhchap, DHCHAP_FAILED,
			"it asks us to prove who we are, and we have no dhchap_ctrlr_key for it");
	if (digest_equal(dhchap->hash, challenge, dhchap->challenge))
		return dhchap_fail(dhchap, DHCHAP_FAILED,
				   "it sent our own challenge back");
	return dhchap_respond(dhchap, keys, NVME_CONTROLLER_KEY, session_key,
			      challenge, sequence, dhchap->proof);
}

/* Concatenation needs a challenge, and only then may one have no sequence number. */
static bool has_due_challenge(const struct dhchap *dhchap,
			      const struct dhchap_message *reply)
{
	if (dhchap->concatenation)
		return reply->mutual == 1;
	return !reply->mutual || (reply->mutual == 1 && reply->sequence);
}

static void take_reply(struct dhchap *dhchap, const struct nvme_key *keys,
		       const struct dhchap_message *message, size_t length)
{
	size_t size = digest_size(dhchap->hash);
	size_t dh_size = dhchap_dh_size(dhchap);
	uint8_t session_key[DIGEST_MAX];

	if (length < DHCHAP_HEADER + 2 * size + dh_size ||
	    message->hash_size != size || message->dh_size != dh_size ||
	    !has_due_challenge(dhchap, message)) {
		dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD, MALFORMED);
		return;
	}
	dhchap->mutual = message->mutual && message->sequence;
	if (dhchap_agree(dhchap, message->values + 2 * size, session_key) &&
	    check_response(dhchap, keys, session_key, message->values) &&
	    (!dhchap->mutual ||
	     meet_challenge(dhchap, keys, session_key, message->values + size,
			    message->sequence)) &&
	    (!dhchap->concatenation ||
	     dhchap_generate_key(dhchap, session_key, message->values + size)))
		dhchap->next = DHCHAP_SUCCESS1;
	explicit_bzero(session_key, sizeof(session_key));
}

static void pass(struct dhchap *dhchap)
{
	dhchap->passed = true;
	dhchap->next = DHCHAP_NEGOTIATE;
}

void dhchap_controller_take(struct dhchap *dhchap, const struct nvme_key *keys,
			    const struct dhchap_message *message, size_t length)
{
	enum dhchap_kind kind = dhchap_kind_of(message);

	if (dhchap->failure)
		return;
	if (length < DHCHAP_SHORT_HEADER)
		dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD, MALFORMED);
	else if (kind == DHCHAP_FAILURE2)
		dhchap_fail_as_told(dhchap, message);
	else if (kind != dhchap->next || kind == DHCHAP_CHALLENGE ||
		 kind == DHCHAP_SUCCESS1)
		dhchap_fail(dhchap, DHCHAP_BAD_MESSAGE, OUT_OF_TURN);
	else if (kind == DHCHAP_NEGOTIATE)
		take_negotiation(dhchap, message, length);
	else if (message->transaction != dhchap->transaction)
		dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD,
			    "its message belongs to another transaction");
	else if (kind == DHCHAP_REPLY)
		take_reply(dhchap, keys, message, length);
	else if (length < DHCHAP_HEADER)
		dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD, MALFORMED);
	else
		pass(dhchap);
}

static size_t give_challenge(struct dhchap *dhchap,
			     struct dhchap_message *message)
{
	size_t size = digest_size(dhchap->hash);

	dhchap_start_message(dhchap, message, DHCHAP_CHALLENGE);
	if (!dhchap_make_challenge(dhchap, dhchap->challenge,
				   &dhchap->sequence) ||
	    !dhchap_make_dh_value(dhchap, message->values + size))
		return 0;
	message->hash_size = size;
	message->hash = dhchap->hash;
	message->group = dhchap->group;
	message->dh_size = dhchap_dh_size(dhchap);
	message->sequence = dhchap->sequence;
	memcpy(message->values, dhchap->challenge, size);
	dhchap->next = DHCHAP_REPLY;
	return DHCHAP_HEADER + size + message->dh_size;
}

static size_t give_success(struct dhchap *dhchap,
			   struct dhchap_message *message)
{
	dhchap_start_message(dhchap, message, DHCHAP_SUCCESS1);
	message->hash_size = digest_size(dhchap->hash);
	message->mutual = dhchap->mutual;
	if (!dhchap->mutual) {
		pass(dhchap);
		return DHCHAP_HEADER;
	}
	memcpy(message->values, dhchap->proof, message->hash_size);
	dhchap->next = DHCHAP_SUCCESS2;
	return DHCHAP_HEADER + message->hash_size;
}

size_t dhchap_controller_give(struct dhchap *dhchap,
			      struct dhchap_message *message, size_t room)
{
	size_t length = 0;

	if (!dhchap->failure && dhchap->next == DHCHAP_CHALLENGE)
		length = give_challenge(dhchap, message);
	else if (!dhchap->failure && dhchap->next == DHCHAP_SUCCESS1)
		length = give_success(dhchap, message);
	else
		dhchap_fail(dhchap, DHCHAP_BAD_MESSAGE,
			    "it asked for a message out of turn");
	if (length > room)
		dhchap_fail(dhchap, DHCHAP_BAD_PAYLOAD,
			    "it left too little room for our message");
	if (dhchap->failure)
		return dhchap_write_failure(dhchap, message, DHCHAP_FAILURE1);
	return length;
}
