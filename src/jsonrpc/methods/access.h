/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What other methods, and saved state, need to know of keys and masking. */
#ifndef JSONRPC_METHODS_ACCESS_H
#define JSONRPC_METHODS_ACCESS_H

#include "control/access.h"
#include "jsonrpc/methods/methods.h"

extern const struct method access_methods[];

#define KEY_PARAMS \
	IGNORED("dhchap_key"), IGNORED("dhchap_ctrlr_key"), IGNORED("psk")

/*
 * Looks up the keys that the call names in KEY_PARAMS. An empty name clears a
 * role's key, and a role that is not named is left as it is.
 */
int read_keys(struct call *call, struct nvme_host_keys *keys);
/* Gives their names. */
void describe_keys(struct json_object *params,
		   const struct nvme_host_keys *keys);
/* Lists the hosts that see a masked namespace. */
void describe_viewers(struct json_object *entry,
		      const struct nvme_namespace *ns);

/* Each appends the calls that would make its objects again. */
void record_key_file(struct json_object *calls,
		     const struct nvme_key_file *file);
void record_viewers(struct json_object *calls, const struct control *control,
		    const struct nvme_subsystem *subsystem,
		    const struct nvme_namespace *ns);

#endif
