/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finding a namespace by its identity, since its number may pass to another disk.
 * This header, data_map.h, session.h and team.h are all that the other folders may include from here.
 */
#ifndef HOST_FIND_H
#define HOST_FIND_H

#include <stdatomic.h>
#include <uuid/uuid.h>

#include "base/address.h"
#include "proto/key.h"
#include "proto/nvme.h"

#define HOST_MAX_ENDPOINTS 8
#define HOST_MAX_PATHS 4

/* Other addresses of the same subsystem. */
struct host_failover {
	struct address addresses[HOST_MAX_PATHS - 1];
	unsigned int count;
	/* The user's promise that a target is off once it has been silent this long. */
	unsigned int takeover_s;
};

/* The absolute paths of a host's key files. One that it lacks is empty. */
struct host_keys {
	char paths[NVME_KEY_ROLES][NVME_KEY_PATH_SIZE];
};

/* Where a namespace is to be looked for, and as which host. */
struct host_path {
	struct address address;
	struct host_failover failover;
	struct address discovery[HOST_MAX_ENDPOINTS];
	unsigned int discovery_count;
	char subsystem_nqn[NVME_NQN_FIELD], host_nqn[NVME_NQN_FIELD];
	uint32_t namespace_id; /* chooses one only while there is no identity */
	bool header_digest, data_digest;
	struct host_keys keys;
};

static inline unsigned int host_path_count(const struct host_path *path)
{
	return 1 + path->failover.count;
}

/* A macro, so that the result is const if @path is. */
#define host_path_address(path, index) \
	((index) ? &(path)->failover.addresses[(index)-1] : &(path)->address)

int host_add_failover(struct host_failover *failover,
		      const struct address *address, struct error *error);

/* A search requires the fields that are not zero to match, and sets the rest. */
struct host_namespace {
	struct host_path path;
	unsigned int
		current_path; /* where it was found, or is looked for first */
	uuid_t identity; /* its UUID or its NGUID */
	uuid_t first_identity; /* of the two, the one that libslingstone gives */
	uint64_t size; /* a larger namespace matches too */
	uint32_t block_size;
	bool read_only;
	bool has_no_identity; /* so that only its number and sizes can match */
};

/* Takes tcp://HOST[:PORT]/NQN[?OPTION&...], as slingstone_open() does. */
int host_parse_path(const char *uri, struct host_path *path,
		    struct error *error);
/* Checks the addresses and names, without reaching the network. */
int host_check_wanted(const struct host_namespace *wanted, struct error *error);

/*
 * Looks over NVMe/TCP at the path's addresses if it has any, and then wherever
 * path.discovery leads. Any thread may call it. It returns within @timeout_ms if
 * the addresses are numeric, and soon after @cancel, which may be NULL, is set.
 *
 * -ENOENT means that every target answered and none has the namespace. -EINVAL
 * means that a parameter is bad, or that the namespace is in another subsystem.
 */
int host_find(struct host_namespace *wanted, unsigned int timeout_ms,
	      const atomic_bool *cancel, struct error *error);

/*
 * Lists the namespaces of the subsystem at path->address. Returns their number,
 * and in @found an array that the caller frees.
 */
int host_list(const struct host_path *path, unsigned int timeout_ms,
	      struct host_namespace **found, struct error *error);

#endif
