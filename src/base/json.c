// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <ctype.h>
#include <stdio.h>
#include <uuid/uuid.h>

#include "base/json.h"

const char *text_of(struct json_object *object, const char *name)
{
	struct json_object *value = json_object_object_get(object, name);

	return json_object_get_string(value) ?: "";
}

void put_text(struct json_object *object, const char *name, const char *text)
{
	json_object_object_add(object, name, json_object_new_string(text));
}

void put_text_if_any(struct json_object *object, const char *name,
		     const char *text)
{
	if (*text)
		put_text(object, name, text);
}

void put_flag(struct json_object *object, const char *name, bool flag)
{
	json_object_object_add(object, name, json_object_new_boolean(flag));
}

void put_number(struct json_object *object, const char *name, int64_t number)
{
	json_object_object_add(object, name, json_object_new_int64(number));
}

void put_uuid(struct json_object *object, const char *name, const uint8_t *uuid)
{
	char text[UUID_STR_LEN];

	uuid_unparse_lower(uuid, text);
	put_text(object, name, text);
}

void put_hex(struct json_object *object, const char *name, const void *bytes,
	     size_t size)
{
	char text[2 * sizeof(uuid_t) + 1] = "";

	for (size_t i = 0; i < MIN(size, sizeof(uuid_t)); i++)
		snprintf(text + 2 * i, 3, "%02X", ((const uint8_t *)bytes)[i]);
	put_text(object, name, text);
}

struct json_object *put_object(struct json_object *object, const char *name)
{
	struct json_object *member = json_object_new_object();

	json_object_object_add(object, name, member);
	return member;
}

struct json_object *put_array(struct json_object *object, const char *name)
{
	struct json_object *member = json_object_new_array();

	json_object_object_add(object, name, member);
	return member;
}

struct json_object *append_object(struct json_object *array)
{
	struct json_object *element = json_object_new_object();

	json_object_array_add(array, element);
	return element;
}

void describe_transport(struct json_object *params, const char *transport)
{
	char upper[16] = "";

	for (size_t i = 0; transport[i] && i < sizeof(upper) - 1; i++)
		upper[i] = toupper(transport[i]);
	put_text(params, "trtype", upper);
}

void describe_address(struct json_object *params, const char *transport,
		      const struct address *address)
{
	describe_transport(params, transport);
	/* A window has a path alone. */
	if (*address->port)
		put_text(params, "adrfam",
			 address_is_ipv6(address) ? "IPv6" : "IPv4");
	put_text(params, "traddr", address->host);
	if (*address->port)
		put_text(params, "trsvcid", address->port);
	if (*address->options)
		put_text(params, "options", address->options);
}
