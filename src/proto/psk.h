/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a configured or generated key to the identity and the secret that TLS uses. */
#ifndef PROTO_PSK_H
#define PROTO_PSK_H

#include "base/tls.h"
#include "proto/key.h"
#include "proto/nvme.h"

/*
 * Peers derive these in four ways, listed in the order in which a host tries
 * them. An identity of version 1 ends with a digest of the key, and SPDK knows
 * only version 0. Before its release 1.16, libnvme encoded HKDF's labels in a
 * way of its own, which gives other secrets.
 */
enum psk_form {
	PSK_VERSION_1,
	PSK_VERSION_0,
	PSK_VERSION_1_OLD_LABELS,
	PSK_VERSION_0_OLD_LABELS,
	PSK_FORMS,
};

/* A TLS key serves one host and one subsystem. */
struct psk_names {
	char host[NVME_NQN_MAX + 1], subsystem[NVME_NQN_MAX + 1];
	bool is_generated; /* by DH-HMAC-CHAP; it then has only the first form */
};

/* Version 0 fails if the two names together are too long for it. */
bool psk_derive(struct tls_psk *psk, const struct nvme_key *key,
		const struct psk_names *names, enum psk_form form);
/* Returns false if @identity is not that of an NVMe key. */
bool psk_parse_identity(const char *identity, struct psk_names *names);
/* Fills in @psk if the client has derived its offer from @key, in any form. */
bool psk_match(struct tls_psk *psk, const struct nvme_key *key,
	       const struct psk_names *names, const struct tls_offer *offer);

#endif
