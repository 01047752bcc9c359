// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which volume an ID means, and which device has it. */
#include <stdio.h>

#include "agent/internal.h"
#include "control/pools.h"
#include "control/vhost.h"
#include "control/volume_list.h"

#define OWN_PREFIX "sma-"
#define LAYER_SUFFIX "-xts"

static void name_volume(char *name, const uuid_t id, const char *suffix)
{
	char text[UUID_STR_LEN];

	uuid_unparse_lower(id, text);
	snprintf(name, VOLUME_NAME_MAX + 1, OWN_PREFIX "%s%s", text, suffix);
}

void name_remote(char *name, const uuid_t id)
{
	name_volume(name, id, "");
}

void name_layer(char *name, const uuid_t id)
{
	name_volume(name, id, LAYER_SUFFIX);
}

static bool is_called(const struct volume *volume, const uuid_t id,
		      const char *suffix)
{
	char name[VOLUME_NAME_MAX + 1];

	name_volume(name, id, suffix);
	return !strcmp(volume->config.name, name);
}

bool is_own_layer(const struct volume *volume)
{
	return volume->config.kind == &crypto_kind &&
	       is_called(volume, id_of_volume(volume->config.base),
			 LAYER_SUFFIX);
}

bool is_own_volume(const struct volume *volume)
{
	return is_own_layer(volume) ||
	       (volume->config.kind == &remote_kind &&
		is_called(volume, volume->config.identity, ""));
}

const uint8_t *id_of_volume(const struct volume *volume)
{
	const struct volume_config *config = &volume->config;

	if (is_own_layer(volume))
		return id_of_volume(config->base);
	if (!uuid_is_null(config->uuid))
		return config->uuid;
	return uuid_is_null(config->identity) ? volume->uuid : config->identity;
}

struct volume *find_by_id(struct control *control, const uuid_t id)
{
	struct volume *volume, *layer;
	char name[VOLUME_NAME_MAX + 1];

	VOLUMES_FOREACH_WITH(volume, control, id) {
		if (control_is_disk(volume) &&
		    !uuid_compare(id_of_volume(volume), id))
			break;
	}
	if (!volume)
		return control_find_member(control, id);
	name_layer(name, id);
	layer = volume_list_find(control, name);
	return layer && layer->config.base == volume && is_own_layer(layer) ?
		       layer :
		       volume;
}

struct holder holder_of(struct control *control, const struct volume *volume)
{
	struct nvme_namespace *ns = nvme_namespace_of(control->target, volume);
	struct vhost_device *device = NULL;

	if (ns)
		return (struct holder){ ns->subsystem->config.nqn };
	while ((device = control_next_vhost(control, device))) {
		if (device->config.volume == volume)
			return (struct holder){ device->config.name, true };
	}
	return (struct holder){};
}

bool is_job_device(const struct job *job, struct holder holder)
{
	return holder.name && !strcmp(holder.name, job->name) &&
	       holder.is_vhost == (job->kind == &virtio_blk_kind);
}
