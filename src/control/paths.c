// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Changing the paths of a remote volume that is running. */
#include <stdlib.h>

#include "control/paths.h"

static void put_into_effect(struct control *control,
			    const struct change *change)
{
	remote_apply_paths(change->object);
	free(change->old.path);
}

static void restore(struct control *control, const struct change *change)
{
	struct volume *volume = change->object;

	remote_config(&volume->config)->path = *change->old.path;
	free(change->old.path);
}

/* The caller then edits the volume's configuration, which is what gets saved. */
static int begin_change(struct control *control, struct volume *volume,
			struct error *error)
{
	const struct change change = {
		volume,
		.subject = CHANGED_VOLUME,
		.old.path = malloc(sizeof(*change.old.path)),
		.apply = put_into_effect,
		.undo = restore,
	};

	if (!change.old.path)
		return fail_memory(error);
	*change.old.path = remote_config(&volume->config)->path;
	return control_record(control, &change, error);
}

int control_add_path(struct control *control, struct volume *volume,
		     const struct address *address, struct error *error)
{
	struct host_path *path = &remote_config(&volume->config)->path;

	if (path->discovery_count)
		return fail(error, EINVAL,
			    "the volume %s finds its paths by discovery",
			    volume->config.name);
	if (begin_change(control, volume, error))
		return error->code;
	return host_add_failover(&path->failover, address, error);
}

int control_remove_path(struct control *control, struct volume *volume,
			unsigned int index, struct error *error)
{
	struct host_path *path = &remote_config(&volume->config)->path;

	if (begin_change(control, volume, error))
		return error->code;
	for (; index + 1 < host_path_count(path); index++)
		*host_path_address(path, index) =
			*host_path_address(path, index + 1);
	path->failover.count--;
	return 0;
}
