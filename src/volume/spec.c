// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Volumes as the command line names them. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "volume/volume.h"

#define OPTIONS "block=512|4096, readonly, uuid=UUID"
#define FILE_OPTIONS OPTIONS ", size=SIZE, direct[=no]"
#define NOT_AN_OPTION 1

int volume_set_path(struct volume_config *config, const char *path,
		    struct error *error)
{
	char for_folder[PATH_MAX], for_name[PATH_MAX], folder[PATH_MAX];

	if (!*path || strlen(path) >= PATH_MAX)
		return fail(error, EINVAL, "the path is empty or too long");
	snprintf(for_folder, PATH_MAX, "%s", path);
	snprintf(for_name, PATH_MAX, "%s", path);
	/* The last link stays: /dev/vg/lv is stable, and /dev/dm-3 is not. */
	if (!realpath(dirname(for_folder), folder))
		return fail_errno(error, "cannot open %s", path);
	if (snprintf(config->path, PATH_MAX, "%s/%s",
		     strcmp(folder, "/") ? folder : "",
		     basename(for_name)) >= PATH_MAX)
		return fail(error, ENAMETOOLONG, "the path is too long");
	return 0;
}

static bool is_key(const char *option, const char *key)
{
	size_t length = strcspn(option, "=");

	return length == strlen(key) && !strncasecmp(option, key, length);
}

static int parse_option(const char *option, struct volume_config *config,
			struct error *error)
{
	const char *equals = strchr(option, '=');
	const char *value = equals ? equals + 1 : NULL;
	uint64_t bytes;
	bool direct;

	if (is_key(option, "readonly") || is_key(option, "ro"))
		return parse_switch(value, &config->read_only, error);
	if (is_key(option, "size") && config->kind == VOLUME_FILE)
		return parse_size(value ?: "", &config->size, error);
	if (is_key(option, "block") || is_key(option, "bs")) {
		if (parse_size(value ?: "", &bytes, error))
			return error->code;
		if (bytes != 512 && bytes != 4096)
			return fail(error, EINVAL,
				    "the block size must be 512 or 4096");
		config->block_size = bytes;
	} else if (is_key(option, "direct") && config->kind == VOLUME_FILE) {
		if (parse_switch(value, &direct, error))
			return error->code;
		config->caching = direct ? VOLUME_DIRECT : VOLUME_CACHED;
	} else if (is_key(option, "uuid")) {
		if (uuid_parse(value ?: "", config->uuid))
			return fail(error, EINVAL, "'%s' is not a UUID",
				    value ?: "");
	} else {
		return NOT_AN_OPTION;
	}
	return 0;
}

/* Cuts options off from the right, so that a path may hold commas. */
static int parse_options(char *argument, struct volume_config *config,
			 struct error *error)
{
	char *comma;

	while ((comma = strrchr(argument, ','))) {
		const char *option = comma + 1 + strspn(comma + 1, " ");
		int result = parse_option(option, config, error);

		if (result < 0)
			return result;
		if (result == NOT_AN_OPTION) {
			if (config->kind == VOLUME_FILE &&
			    !access(argument, F_OK))
				break;
			return fail(error, EINVAL,
				    "'%s' is not an option; they are %s",
				    option,
				    config->kind == VOLUME_FILE ? FILE_OPTIONS :
								  OPTIONS);
		}
		*comma = '\0';
	}
	return 0;
}

int volume_parse(const char *text, struct volume_config *config,
		 struct error *error)
{
	size_t length = strcspn(text, ":");
	const char *name, *rest = text + length + 1, *home = "";
	char argument[PATH_MAX];

	*config = (struct volume_config){};
	while ((name = volume_kind_name(config->kind)) &&
	       (length != strlen(name) || strncasecmp(text, name, length)))
		config->kind++;
	if (!name || !text[length])
		return fail(error, EINVAL,
			    "a volume is mem:SIZE, null:SIZE or file:PATH");

	/* A shell does not expand the tilde after a colon. */
	if (!strncmp(rest, "~/", 2) && getenv("HOME")) {
		home = getenv("HOME");
		rest++;
	}
	if (snprintf(argument, PATH_MAX, "%s%s", home, rest) >= PATH_MAX)
		return fail(error, ENAMETOOLONG, "the path is too long");
	if (parse_options(argument, config, error))
		return error->code;
	if (config->kind == VOLUME_FILE)
		return volume_set_path(config, argument, error);
	return parse_size(argument, &config->size, error);
}
