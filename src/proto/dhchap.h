/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * DH-HMAC-CHAP, for both ends. The host sends with Authentication Send, and
 * fetches each answer with Authentication Receive:
 *
 *   host        Negotiate   the hashes and groups that it can use
 *   controller  Challenge   its choice of those, and a challenge
 *   host        Reply       the response, and a challenge if it wants one met
 *   controller  Success1    the response to that challenge
 *   host        Success2    only if there was such a challenge
 *
 * With secure channel concatenation, both ends also derive a TLS key from the two
 * challenges. A Reply whose sequence number is 0 then has a challenge only for that.
 *
 * Either end may send a Failure instead. These functions only compute, and some
 * take milliseconds. Each reads and writes messages in the caller's buffer.
 */
#ifndef PROTO_DHCHAP_H
#define PROTO_DHCHAP_H

#include "base/dh.h"
#include "proto/key.h"
#include "proto/nvme.h"

/* Dword 10 of both commands: the security protocol, and its two fields. */
#define DHCHAP_PROTOCOL 0xe9010100u
#define DHCHAP_PROTOCOL_MASK 0xffffff00u

/* The type of a message is the upper byte here, and the first on the wire. */
enum dhchap_kind {
	DHCHAP_NEGOTIATE = 0x0000,
	DHCHAP_FAILURE2 = 0x00f0,
	DHCHAP_FAILURE1 = 0x00f1,
	DHCHAP_CHALLENGE = 0x0101,
	DHCHAP_REPLY = 0x0102,
	DHCHAP_SUCCESS1 = 0x0103,
	DHCHAP_SUCCESS2 = 0x0104,
};

enum dhchap_reason {
	DHCHAP_FAILED = 1,
	DHCHAP_PROTOCOL_UNUSABLE,
	DHCHAP_CONCATENATION_MISMATCH,
	DHCHAP_HASH_UNUSABLE,
	DHCHAP_GROUP_UNUSABLE,
	DHCHAP_BAD_PAYLOAD,
	DHCHAP_BAD_MESSAGE,
};

enum dhchap_concatenation {
	DHCHAP_NO_TLS_KEY,
	DHCHAP_NEW_TLS_KEY = 2,
	DHCHAP_REPLACE_TLS_KEY,
};

enum dhchap_group {
	DHCHAP_NO_GROUP,
	DHCHAP_2048,
	DHCHAP_3072,
	DHCHAP_4096,
	DHCHAP_6144,
	DHCHAP_8192,
};

#define DHCHAP_ID 1
#define DHCHAP_SHORT_HEADER 8 /* of Negotiate and Failure */
#define DHCHAP_HEADER 16

struct dhchap_offer {
	uint8_t protocol, reserved1, hash_count, group_count;
	uint8_t hashes[30], groups[30];
};

struct dhchap_message {
	uint8_t type, id;
	uint16_t reserved2, transaction;
	union {
		uint8_t concatenation; /* Negotiate */
		uint8_t failure_code;
		uint8_t hash_size;
	};
	union {
		uint8_t offer_count; /* Negotiate */
		uint8_t failure_reason;
	};
	union {
		struct dhchap_offer offers[63];
		struct {
			union {
				uint8_t hash; /* Challenge */
				uint8_t mutual; /* Reply and Success1 */
			};
			uint8_t group;
			uint16_t dh_size;
			uint32_t sequence;
			/* A response, a challenge and a DH value, as apply. */
			uint8_t values[NVME_PAGE - DHCHAP_HEADER];
		};
	};
};

static_assert(sizeof(struct dhchap_message) == NVME_PAGE, "layout");

static inline enum dhchap_kind
dhchap_kind_of(const struct dhchap_message *message)
{
	return message->type << 8 | message->id;
}

/* One end's part in a transaction. It starts out zeroed, but for the names. */
struct dhchap {
	const char *host_nqn, *subsystem_nqn;
	/* For a controller: the one kind of concatenation that its queue can have. */
	enum dhchap_concatenation possible;

	enum dhchap_kind next; /* the message that is due, from either end */
	bool passed; /* the latest transaction has succeeded */
	/* Once this is set, it is for good. The text is for a log. */
	enum dhchap_reason failure;
	const char *why;

	uint16_t transaction;
	enum dhchap_concatenation concatenation;
	enum digest_kind hash;
	enum dhchap_group group;
	struct dh_key *dh;
	uint32_t sequence;
	uint8_t challenge[DIGEST_MAX]; /* the controller's */
	bool mutual;
	uint8_t proof[DIGEST_MAX]; /* the controller's response */
	/* With concatenation. It may be used once the transaction has passed. */
	struct nvme_key generated;
};

/*
 * dhchap_controller.c. @keys has the host's and the controller's, by their role.
 * After a success, a new transaction may begin.
 */
void dhchap_controller_take(struct dhchap *dhchap, const struct nvme_key *keys,
			    const struct dhchap_message *message,
			    size_t length);
/* Writes the next message, which the host has @room for. Returns its length. */
size_t dhchap_controller_give(struct dhchap *dhchap,
			      struct dhchap_message *message, size_t room);

/*
 * dhchap_host.c. Both return the length of a message to send, or 0 if there is
 * none. An answer to it is due until the transaction has passed or failed.
 */
size_t dhchap_host_begin(struct dhchap *dhchap, struct dhchap_message *message);
size_t dhchap_host_answer(struct dhchap *dhchap, const struct nvme_key *keys,
			  struct dhchap_message *message);

/* dhchap.c. Frees what an unfinished transaction holds, and wipes a generated key. */
void dhchap_end(struct dhchap *dhchap);

#endif
