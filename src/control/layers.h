/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the methods for the several kinds of volume share. */
#ifndef CONTROL_LAYERS_H
#define CONTROL_LAYERS_H

#include "control/methods.h"

#define VOLUME_PARAMS(config)                                        \
	OPTIONAL("name", TEXT, (config).name),                       \
		OPTIONAL("block_size", NUMBER, (config).block_size), \
		OPTIONAL("readonly", FLAG, (config).read_only),      \
		OPTIONAL("uuid", HEX, (config).uuid)

/* volume_methods.c */
int create_volume(struct call *call, const struct volume_config *config);
int delete_volume(struct call *call);
int resize_volume(struct call *call);
int set_blocks(struct call *call, struct volume_config *config,
	       uint64_t blocks);

/* layer_limits.c */
int set_limits(struct call *call);
void describe_limits(struct json_object *params,
		     const struct volume_limits *limits);

/* remote_images.c */
int create_rbd(struct call *call);

/* Each adds its kind's own parameters, and returns the method for them. */
const char *describe_crypto(struct json_object *params,
			    const struct volume *volume);
const char *describe_remote(struct json_object *params,
			    const struct volume *volume);
const char *describe_rbd(struct json_object *params,
			 const struct volume *volume);

static inline void put_text_if_any(struct json_object *object, const char *name,
				   const char *text)
{
	if (*text)
		put_text(object, name, text);
}

#endif
