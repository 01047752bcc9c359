// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The options of ofi:// URIs, and what a Slingshot job's environment adds. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/parse.h"
#include "ring/fabric.h"

static int set_name(char *field, size_t size, const char *value,
		    struct error *error)
{
	char *semicolon;

	if (!value || !*value || strlen(value) >= size)
		return fail(error, EINVAL, "it needs a name of 1 to %zu bytes",
			    size - 1);
	memcpy(field, value, strlen(value) + 1);
	/*
	 * A name such as verbs;ofi_rxm has %3B for its semicolon if it has been
	 * through a URL encoder.
	 */
	while ((semicolon = strcasestr(field, "%3b"))) {
		*semicolon = ';';
		memmove(semicolon + 1, semicolon + 3, strlen(semicolon + 2));
	}
	return 0;
}

int fabric_option(void *context, const char *name, const char *value,
		  struct error *error)
{
	struct fabric_options *options = context;

	if (!strcmp(name, "provider"))
		return set_name(options->provider, sizeof(options->provider),
				value, error);
	if (!strcmp(name, "domain"))
		return set_name(options->domain, sizeof(options->domain), value,
				error);
	if (!strcmp(name, "service"))
		return parse_number(value ?: "", 1, UINT32_MAX,
				    &options->service, error);
	if (!strcmp(name, "vni"))
		return parse_number(value ?: "", 1, UINT16_MAX, &options->vni,
				    error);
	if (!strcmp(name, "share"))
		return parse_number(value ?: "", 1, FABRIC_MAX_SHARE,
				    &options->share, error);
	if (!strcmp(name, "tagged"))
		return parse_switch(value, &options->tagged_only, error);
	if (!strcmp(name, "hmem"))
		return parse_switch(value, &options->device_memory, error);
	return fail(
		error, EINVAL,
		"the fabric's options are provider, domain, service, vni, share, tagged and hmem");
}

/* Copies an item of a variable's comma-separated list, if there is one. */
static bool item(const char *variable, unsigned int index, char text[64])
{
	const char *list = getenv(variable);

	for (; list && index; index--) {
		list = strchr(list, ',');
		list = list ? list + 1 : NULL;
	}
	if (list)
		snprintf(text, 64, "%.*s", (int)strcspn(list, ","), list);
	return list && *text;
}

/*
 * Reads a number from a variable's list. It sets 0 if the list has no such
 * item.
 */
static int number_at(const char *variable, unsigned int index,
		     unsigned int most, unsigned int *number,
		     struct error *error)
{
	char text[64];

	*number = 0;
	if (item(variable, index, text) &&
	    parse_number(text, 1, most, number, error))
		return fail_within(error, "%s", variable);
	return 0;
}

int fabric_adopt_vni(struct fabric_options *options, unsigned int target_vni,
		     struct error *error)
{
	unsigned int index = 0, vni;

	if (!target_vni || options->vni == target_vni)
		return 0;
	if (options->vni)
		return fail(error, EPROTO,
			    "the target is on VNI %u, and the host on VNI %u",
			    target_vni, options->vni);
	do {
		if (number_at("SLINGSHOT_VNIS", index++, UINT16_MAX, &vni,
			      error))
			return error->code;
	} while (vni && vni != target_vni);
	if (!vni && index > 1)
		return fail(
			error, EPROTO,
			"the target is on VNI %u, and the host's SLINGSHOT_VNIS is %.100s",
			target_vni, getenv("SLINGSHOT_VNIS"));
	options->vni = target_vni;
	return 0;
}

int fabric_complete_key(struct fabric_options *options, const char *device,
			struct error *error)
{
	char name[64];

	if (!options->vni &&
	    number_at("SLINGSHOT_VNIS", 0, UINT16_MAX, &options->vni, error))
		return error->code;
	if (options->service && !options->vni)
		return fail(error, EINVAL,
			    "service= needs vni=, or SLINGSHOT_VNIS");
	for (unsigned int i = 0; options->vni && !options->service &&
				 item("SLINGSHOT_DEVICES", i, name);
	     i++) {
		if (!strcmp(name, device) &&
		    number_at("SLINGSHOT_SVC_IDS", i, UINT32_MAX,
			      &options->service, error))
			return error->code;
	}
	return 0;
}
