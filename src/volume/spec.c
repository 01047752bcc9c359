// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Volumes as the command line names them. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "volume/packed/packed.h"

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

int volume_make_absolute(char *path, size_t size, struct error *error)
{
	char folder[PATH_MAX], whole[2 * PATH_MAX];

	if (*path == '/')
		return 0;
	if (!getcwd(folder, sizeof(folder)))
		return fail_errno(error, "cannot find %s", path);
	if (snprintf(whole, sizeof(whole), "%s/%s", folder, path) >= (int)size)
		return fail(error, ENAMETOOLONG, "the path is too long");
	memcpy(path, whole, strlen(whole) + 1);
	return 0;
}

static bool is_key(const char *option, const char *key)
{
	size_t length = strcspn(option, "=");

	return length == strlen(key) && !strncasecmp(option, key, length);
}

int volume_parse_block_size(const char *text, uint32_t *size,
			    struct error *error)
{
	uint64_t bytes;

	if (parse_size(text, &bytes, error))
		return error->code;
	if (bytes != 512 && bytes != 4096)
		return fail(error, EINVAL,
			    "the block size must be 512 or 4096");
	*size = bytes;
	return 0;
}

static bool takes_path(const struct volume_config *config)
{
	return config->kind == VOLUME_FILE || config->kind == VOLUME_PACKED;
}

static int parse_option(const char *option, struct volume_config *config,
			struct error *error)
{
	const char *equals = strchr(option, '=');
	const char *value = equals ? equals + 1 : NULL;
	bool direct;

	if (is_key(option, "readonly") || is_key(option, "ro"))
		return parse_switch(value, &config->read_only, error);
	if (is_key(option, "size") && takes_path(config))
		return parse_size(value ?: "", &config->size, error);
	if (is_key(option, "block") || is_key(option, "bs"))
		return volume_parse_block_size(value ?: "", &config->block_size,
					       error);
	if (is_key(option, "direct") && takes_path(config)) {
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
			if (takes_path(config) && !access(argument, F_OK))
				break;
			return fail(
				error, EINVAL,
				"'%s' is not an option; they are %s", option,
				takes_path(config) ? FILE_OPTIONS : OPTIONS);
		}
		*comma = '\0';
	}
	return 0;
}

/* Returns what follows KIND:, or NULL if the text does not begin so. */
static const char *take_kind(const char *text, enum volume_kind *kind)
{
	size_t length = strcspn(text, ":");
	const char *name;

	for (*kind = 0; text[length] && (name = volume_kind_name(*kind));
	     ++*kind) {
		if (length == strlen(name) && !strncasecmp(text, name, length))
			return text + length + 1;
	}
	return NULL;
}

/* The options are the top layer's; those below follow from them. */
static void derive_base(struct volume_config *base, struct volume_config *above)
{
	if (base->kind == VOLUME_FILE)
		*base = PACKED_BASE_FILE;
	base->read_only = above->read_only;
	base->caching = above->caching ?: base->caching;
	above->caching = VOLUME_CACHING_AUTO;
	if (base->kind == VOLUME_PACKED)
		base->size = above->size;
	else if (above->size && !above->read_only)
		base->size = PACKED_FIRST_SIZE;
	base->keep_length = base->kind == VOLUME_FILE;
}

int volume_parse(const char *text, struct volume_stack *stack,
		 struct error *error)
{
	enum volume_kind kinds[ARRAY_SIZE(stack->layers)];
	struct volume_config *bottom = stack->layers, *top;
	const char *rest = take_kind(text, kinds), *home = "";
	char argument[PATH_MAX];
	unsigned int count = 1;

	if (!rest)
		return fail(
			error, EINVAL,
			"a volume is mem:SIZE, null:SIZE, file:PATH or packed:PATH");
	for (; kinds[count - 1] == VOLUME_PACKED; count++) {
		const char *inner;

		if (count == ARRAY_SIZE(kinds))
			return fail(error, EINVAL, "it has too many layers");
		inner = take_kind(rest, &kinds[count]);
		rest = inner ?: rest;
		if (!inner)
			kinds[count] = VOLUME_FILE;
	}
	*stack = (struct volume_stack){ .count = count };
	for (unsigned int i = 0; i < count; i++)
		stack->layers[i].kind = kinds[count - 1 - i];
	top = &stack->layers[count - 1];

	/* A shell does not expand the tilde after a colon. */
	if (!strncmp(rest, "~/", 2) && getenv("HOME")) {
		home = getenv("HOME");
		rest++;
	}
	if (snprintf(argument, PATH_MAX, "%s%s", home, rest) >= PATH_MAX)
		return fail(error, ENAMETOOLONG, "the path is too long");
	if (parse_options(argument, top, error))
		return error->code;
	for (; top > bottom; top--)
		derive_base(top - 1, top);
	if (bottom->kind == VOLUME_FILE)
		return volume_set_path(bottom, argument, error);
	return parse_size(argument, &bottom->size, error);
}
