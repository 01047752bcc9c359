/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Describing a running target as the calls that would build it again. Whatever the
 * open transaction removes is left out.
 */
#ifndef JSONRPC_RECORD_H
#define JSONRPC_RECORD_H

#include <json-c/json.h>

#include "control/control.h"

/* SPDK calls these its subsystems, and has the same names for them. */
struct config_part {
	const char *name;
	void (*record)(struct json_object *calls, struct control *control);
};

/* In the order to build them, with what is postponed last. It ends with an empty entry. */
extern const struct config_part config_parts[];

/* Each appends the calls for one object, even if that is itself being removed. */
void record_subsystem(struct json_object *calls, const struct control *control,
		      struct nvme_subsystem *subsystem);
void record_empty_subsystem(struct json_object *calls,
			    const struct control *control,
			    struct nvme_subsystem *subsystem);
void record_host(struct json_object *calls, struct nvme_subsystem *subsystem,
		 const struct nvme_host *host);
void record_namespace(struct json_object *calls, const struct control *control,
		      struct nvme_namespace *ns);
void record_listener(struct json_object *calls,
		     struct nvme_subsystem *subsystem,
		     const struct nvme_listener *listener);

/* It covers the content of @value, and not its layout in a file. */
void record_digest(struct json_object *value, char digest[UUID_STR_LEN]);

#endif
