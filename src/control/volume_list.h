/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The volumes that a target has open. control->volumes holds them all, bases before
 * their layers, and control->pools those that can have members. Finding one takes
 * the same time however many there are.
 */
#ifndef CONTROL_VOLUME_LIST_H
#define CONTROL_VOLUME_LIST_H

#include "control/control.h"

/* Its name, its path and its identifiers must not change until it is removed. */
void volume_list_add(struct control *control, struct volume *volume);
void volume_list_remove(struct control *control, struct volume *volume);

/* Each returns NULL if there is none. */
struct volume *volume_list_find(struct control *control, const char *name);
struct volume *volume_list_find_path(struct control *control, const char *path);

/*
 * Visits the volumes that may have @id as their own UUID, the one that they were
 * given, or that of their storage. The caller compares the one that it means.
 */
#define VOLUMES_FOREACH_WITH(volume, control, id) \
	LOOKUP_FOREACH(volume, &(control)->volume_lookup, lookup_uuid(id))

/* Finds the first name like mem0 or mem1 that is free. */
void control_name_volume(struct control *control, const char *kind,
			 char name[VOLUME_NAME_MAX + 1]);

#endif
