// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/postponed.h"
#include "control/volume_list.h"
#include "volume/kind.h"
#include "volume/packed/packed.h"

void volume_list_add(struct control *control, struct volume *volume)
{
	const struct volume_config *config = &volume->config;
	const uint8_t *ids[] = { volume->uuid, config->uuid,
				 volume_storage_id(config),
				 volume->origin.storage };
	struct lookup_entry *entry = volume->lookup_entries;
	struct lookup *table = &control->volume_lookup;

	static_assert(ARRAY_SIZE(volume->lookup_entries) == ARRAY_SIZE(ids) + 2,
		      "a volume needs an entry for each key");
	lookup_add(table, entry++, lookup_text(config->name), volume);
	if (*config->path)
		lookup_add(table, entry++, lookup_text(config->path), volume);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		if (!uuid_is_null(ids[i]))
			lookup_add(table, entry++, lookup_uuid(ids[i]), volume);
	}
	TAILQ_INSERT_TAIL(&control->volumes, volume, link);
	if (volume_is_pool(volume))
		TAILQ_INSERT_TAIL(&control->pools, volume, pool_link);
	if (volume->pool)
		volume->pool->has_had_members = true;
	control->volume_count++;
	control->member_count += config->kind == &lvol_kind;
}

static void free_name(struct control *control, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(control->name_hints); i++) {
		struct name_hint *hint = &control->name_hints[i];
		size_t length = strlen(hint->kind);

		if (length && !strncmp(name, hint->kind, length) &&
		    isdigit((unsigned char)name[length]))
			hint->number = MIN(hint->number,
					   strtoul(name + length, NULL, 10));
	}
}

void volume_list_remove(struct control *control, struct volume *volume)
{
	lookup_remove(volume->lookup_entries,
		      ARRAY_SIZE(volume->lookup_entries));
	TAILQ_REMOVE(&control->volumes, volume, link);
	if (volume_is_pool(volume))
		TAILQ_REMOVE(&control->pools, volume, pool_link);
	control->volume_count--;
	control->member_count -= volume->config.kind == &lvol_kind;
	free_name(control, volume->config.name);
}

struct volume *volume_list_find(struct control *control, const char *name)
{
	struct volume *volume;

	LOOKUP_FOREACH(volume, &control->volume_lookup, lookup_text(name)) {
		if (!strcmp(volume->config.name, name))
			break;
	}
	return volume;
}

struct volume *volume_list_find_path(struct control *control, const char *path)
{
	struct volume *volume;

	LOOKUP_FOREACH(volume, &control->volume_lookup, lookup_text(path)) {
		if (*path && !strcmp(volume->config.path, path))
			break;
	}
	return volume;
}

/* If there are more kinds than hints, the last hint serves the rest in turn. */
static struct name_hint *get_hint(struct control *control, const char *kind)
{
	struct name_hint *hint = control->name_hints;
	struct name_hint *last = hint + ARRAY_SIZE(control->name_hints) - 1;

	while (hint < last && *hint->kind && strcmp(hint->kind, kind))
		hint++;
	if (strcmp(hint->kind, kind)) {
		snprintf(hint->kind, sizeof(hint->kind), "%s", kind);
		hint->number = 0;
	}
	return hint;
}

/* The hint stops at a name that waits for its disk, since that may be cancelled. */
void control_name_volume(struct control *control, const char *kind,
			 char name[VOLUME_NAME_MAX + 1])
{
	struct name_hint *hint = get_hint(control, kind);

	for (unsigned int number = hint->number;; number++) {
		snprintf(name, VOLUME_NAME_MAX + 1, "%s%u", kind, number);
		if (volume_list_find(control, name))
			hint->number += hint->number == number;
		else if (!postponed_find_volume(control, name))
			return;
	}
}
