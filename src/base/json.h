/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Building JSON documents. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <json-c/json.h>

#include "base/address.h"

/* Returns "" if there is no such member. */
const char *text_of(struct json_object *object, const char *name);

void put_text(struct json_object *object, const char *name, const char *text);
void put_text_if_any(struct json_object *object, const char *name,
		     const char *text);
void put_flag(struct json_object *object, const char *name, bool flag);
void put_number(struct json_object *object, const char *name, int64_t number);
void put_uuid(struct json_object *object, const char *name,
	      const uint8_t *uuid);
void put_hex(struct json_object *object, const char *name, const void *bytes,
	     size_t size);
/* These two add a transport and an address under SPDK's names for them. */
void describe_transport(struct json_object *params, const char *transport);
void describe_address(struct json_object *params, const char *transport,
		      const struct address *address);
/* These return the new member, which its parent owns. */
struct json_object *put_object(struct json_object *object, const char *name);
struct json_object *put_array(struct json_object *object, const char *name);
struct json_object *append_object(struct json_object *array);

#endif
