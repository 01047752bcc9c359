// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "control/vhost.h"

int control_start(struct control *control,
		  const struct nvme_target_config *config, struct error *error)
{
	*control =
		(struct control){ .target = nvme_target_create(config, error) };
	TAILQ_INIT(&control->volumes);
	return control->target ? 0 : error->code;
}

static int drop_volume(struct control *control, struct volume *volume)
{
	struct error error;

	TAILQ_REMOVE(&control->volumes, volume, link);
	if (!volume_close(volume, &error))
		return 0;
	log_line("%s", error.text);
	return error.code;
}

int control_stop(struct control *control)
{
	int result = 0;

	control_stop_vhost(control);
	nvme_target_destroy(control->target);
	/* Layers were made after their bases. */
	while (!TAILQ_EMPTY(&control->volumes))
		result =
			drop_volume(control, TAILQ_LAST(&control->volumes, volume_list)) ?:
				result;
	return result;
}

static struct volume *find_volume(struct control *control, const char *name)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (!strcmp(volume->config.name, name))
			break;
	}
	return volume;
}

struct volume *control_get_volume(struct control *control, const char *name,
				  struct error *error)
{
	struct volume *volume = find_volume(control, name);

	if (!volume)
		fail(error, ENODEV, "there is no volume %s", name);
	return volume;
}

static int check_new(struct control *control,
		     const struct volume_config *config, struct error *error)
{
	unsigned int count = 0;
	struct volume *other;

	TAILQ_FOREACH(other, &control->volumes, link) {
		const struct volume_config *taken = &other->config;

		if (!strcmp(taken->name, config->name))
			return fail(error, EEXIST,
				    "the volume %s exists already",
				    taken->name);
		if (*config->path && !strcmp(taken->path, config->path))
			return fail(error, EBUSY,
				    "%s is in use as the volume %s",
				    taken->path, taken->name);
		if (!uuid_is_null(config->uuid) &&
		    !uuid_compare(taken->uuid, config->uuid))
			return fail(error, EEXIST,
				    "the volume %s has that UUID already",
				    taken->name);
		count++;
	}
	if (count == CONTROL_MAX_VOLUMES)
		return fail(error, ENOSPC, "a target has at most %d volumes",
			    CONTROL_MAX_VOLUMES);
	return 0;
}

struct volume *control_create_volume(struct control *control,
				     const struct volume_config *config,
				     struct error *error)
{
	struct volume_config named = *config;
	struct volume *volume;

	for (unsigned int i = 0; !*config->name; i++) {
		snprintf(named.name, sizeof(named.name), "%s%u",
			 volume_kind_name(named.kind), i);
		if (!find_volume(control, named.name))
			break;
	}
	if (check_new(control, &named, error))
		return NULL;
	volume = volume_open(&named, error);
	if (!volume)
		return NULL;
	TAILQ_INSERT_TAIL(&control->volumes, volume, link);
	if (!control_save(control, NULL, error))
		return volume;
	drop_volume(control, volume);
	return NULL;
}

int control_delete_volume(struct control *control, struct volume *volume,
			  struct error *error)
{
	if (volume->claimed)
		return fail(
			error, EBUSY,
			"the volume %s is in use: remove the namespace or volume on it, and let its I/O finish",
			volume->config.name);
	if (control_save(control, volume, error))
		return error->code;
	/* A dead disk must be removable, so a failed flush is only logged. */
	drop_volume(control, volume);
	return 0;
}

static bool carries_layer(struct control *control, const struct volume *base)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (volume->config.base == base)
			return true;
	}
	return false;
}

int control_resize_volume(struct control *control, struct volume *volume,
			  uint64_t size, struct error *error)
{
	uint64_t old = volume->config.size;

	/* Setting its length could cut off what the layer has just written. */
	if (volume->elastic && carries_layer(control, volume))
		return fail(error, EINVAL,
			    "the volume on %s extends it as needed",
			    volume->config.name);
	if (volume_reserve(volume, size, error))
		return error->code;
	volume->config.size = size;
	/* A file remembers its size itself. */
	if (volume->config.kind != VOLUME_FILE &&
	    control_save(control, NULL, error)) {
		volume->config.size = old;
		return error->code;
	}
	nvme_volume_grew(control->target, volume, size);
	return 0;
}

int control_rescan_volume(struct control *control, struct volume *volume,
			  struct error *error)
{
	uint64_t size;

	if (volume_measure(volume, &size, error))
		return error->code;
	if (size < volume->size)
		return fail(error, EINVAL, "%s has shrunk, and a volume cannot",
			    volume->config.path);
	if (size > volume->size)
		nvme_volume_grew(control->target, volume, size);
	return 0;
}
