/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What both ends of DH-HMAC-CHAP compute in the same way. */
#ifndef PROTO_DHCHAP_INTERNAL_H
#define PROTO_DHCHAP_INTERNAL_H

#include "proto/dhchap.h"

/* Of the chosen group's numbers, in bytes. It is 0 if there is no group. */
size_t dhchap_dh_size(const struct dhchap *dhchap);
/* Zeroes the message, and fills in what all kinds have. */
void dhchap_start_message(const struct dhchap *dhchap,
			  struct dhchap_message *message,
			  enum dhchap_kind kind);
size_t dhchap_write_failure(const struct dhchap *dhchap,
			    struct dhchap_message *message,
			    enum dhchap_kind kind);
/* Both keep the first cause of a failure, and return false. */
bool dhchap_fail(struct dhchap *dhchap, enum dhchap_reason reason,
		 const char *why);
bool dhchap_fail_as_told(struct dhchap *dhchap,
			 const struct dhchap_message *failure);

/* These fail the transaction if they return false. */
bool dhchap_make_challenge(struct dhchap *dhchap, uint8_t *challenge,
			   uint32_t *sequence);
/* Both do nothing if there is no group. */
bool dhchap_make_dh_value(struct dhchap *dhchap, uint8_t *value);
/* @session_key is the hash of the shared secret, and the caller wipes it. */
bool dhchap_agree(struct dhchap *dhchap, const uint8_t *peer_value,
		  uint8_t *session_key);
bool dhchap_generate_key(struct dhchap *dhchap, const uint8_t *session_key,
			 const uint8_t *hosts_challenge);
/* The response of the end that has the key keys[@role]. */
bool dhchap_respond(struct dhchap *dhchap, const struct nvme_key *keys,
		    enum nvme_key_role role, const uint8_t *session_key,
		    const uint8_t *challenge, uint32_t sequence,
		    uint8_t *response);

#endif
