// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fnmatch.h>

#include "control/pools.h"
#include "control/postponed.h"
#include "jsonrpc/delta.h"
#include "jsonrpc/methods/access.h"
#include "jsonrpc/record.h"
#include "jsonrpc/saved_identity.h"

/* Which parameters name the group of a call. The first match counts. */
static const struct naming {
	const char *method, *kind, *by[2];
} namings[] = {
	{ "", "storage", { "id" } },
	{ "keyring_*", "key", { "name" } },
	{ "bdev_*", "volume", { "name" } },
	{ "vhost_*", "device", { "ctrlr" } },
	{ "nvmf_create_subsystem", "subsystem", { "nqn" } },
	{ "nvmf_subsystem_add_host", "host", { "nqn", "host" } },
	{ "nvmf_*listener*", "listener", { "nqn", "listen_address" } },
	{ "*", "namespace", { "nqn", "nsid" } },
};

static struct json_object *name_of(struct json_object *item)
{
	struct json_object *params = json_object_object_get(item, "params") ?:
					     item;
	struct json_object *details =
		json_object_object_get(params, "namespace");
	struct json_object *name = json_object_new_array();
	const struct naming *naming = namings;

	while (fnmatch(naming->method, text_of(item, "method"), 0))
		naming++;
	json_object_array_add(name, json_object_new_string(naming->kind));
	for (size_t i = 0; i < ARRAY_SIZE(naming->by) && naming->by[i]; i++) {
		struct json_object *part =
			json_object_object_get(params, naming->by[i]) ?:
				json_object_object_get(details, naming->by[i]);

		json_object_array_add(name, json_object_get(part));
	}
	return name;
}

/* Takes over @group. */
static void put(struct json_object *delta, struct json_object *group)
{
	json_object_object_add(append_object(delta), "put", group);
}

static void drop_each(struct json_object *delta, struct json_object *items)
{
	for (size_t i = 0; i < json_object_array_length(items); i++)
		json_object_object_add(
			append_object(delta), "drop",
			name_of(json_object_array_get_idx(items, i)));
}

/*
 * The document need not have what a volume lies on. It leaves out a member of a pool
 * until something uses it, and a volume that a failed call could not close.
 */
static void put_stack(struct json_object *delta, const struct volume *volume)
{
	struct json_object *group = json_object_new_array();

	if (volume->pool)
		put_stack(delta, volume->pool);
	for (int i = 0; i < VOLUME_MAX_BASES && volume->config.bases[i]; i++)
		put_stack(delta, volume->config.bases[i]);
	record_volume(group, volume);
	put(delta, group);
}

static bool is_awaited(struct control *control,
		       struct nvme_subsystem *subsystem)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (each->subsystem == subsystem)
			break;
	}
	return each;
}

/* Returns false if the change reaches further than the calls that it can give. */
static bool record_subject(struct json_object *calls, struct control *control,
			   const struct change *change, void *subject,
			   bool gone)
{
	switch (change->subject) {
	case CHANGED_KEY_FILE:
		record_key_file(calls, subject);
		return true;
	case CHANGED_VOLUME:
		record_volume(calls, subject);
		/* The document may still list members that have been deleted. */
		return !gone || !((struct volume *)subject)->has_had_members;
	case CHANGED_DEVICE:
		record_device(calls, subject);
		return true;
	case CHANGED_SUBSYSTEM:
		if (gone)
			record_subsystem(calls, control, subject);
		else
			record_empty_subsystem(calls, control, subject);
		return !gone || !is_awaited(control, subject);
	case CHANGED_HOST:
		record_host(calls, change->subsystem, subject);
		return true;
	case CHANGED_NAMESPACE:
		record_namespace(calls, control, subject);
		return true;
	case CHANGED_LISTENER:
		record_listener(calls, change->subsystem, subject);
		return true;
	default:
		return false;
	}
}

static bool is_gone(struct control *control, const struct change *change,
		    void *subject)
{
	if (change->subject == CHANGED_VOLUME)
		return !control_saves_volume(control, subject);
	return control_is_removed(control, subject) ||
	       (change->subsystem &&
		control_is_removed(control, change->subsystem));
}

static bool add_steps(struct json_object *delta, struct control *control,
		      const struct change *change)
{
	void *subject = change->whole ?: change->object;
	bool gone = is_gone(control, change, subject);
	struct json_object *calls = json_object_new_array();
	bool is_local = record_subject(calls, control, change, subject, gone);

	if (gone)
		drop_each(delta, calls);
	else if (change->subject == CHANGED_VOLUME)
		put_stack(delta, subject);
	else if (change->subject == CHANGED_NAMESPACE)
		put_stack(delta, ((struct nvme_namespace *)subject)->volume);
	else if (change->subject == CHANGED_DEVICE)
		put_stack(delta,
			  ((struct vhost_device *)subject)->config.volume);
	if (!gone && change->subject != CHANGED_VOLUME)
		put(delta, json_object_get(calls));
	json_object_put(calls);
	return is_local;
}

struct json_object *delta_record(struct control *control)
{
	const struct transaction *transaction = control->transaction;
	struct json_object *delta = json_object_new_array();
	struct storage_record *record;

	for (size_t i = 0; i < transaction->change_count; i++) {
		if (!add_steps(delta, control, &transaction->changes[i])) {
			json_object_put(delta);
			return NULL;
		}
	}
	TAILQ_FOREACH(record, &control->unsaved_history, unsaved_link) {
		struct json_object *group = json_object_new_array();

		identity_record(group, record);
		/* It may have been known and forgotten, and must now come last. */
		if (record->is_new)
			drop_each(delta, group);
		put(delta, group);
	}
	return delta;
}

/* The groups are members of one object, since json-c keeps those in their order. */
static const char *key_of(struct json_object *name)
{
	return json_object_to_json_string_ext(name, JSON_C_TO_STRING_PLAIN) ?:
									      "";
}

static void gather(struct json_object *groups, struct json_object *items,
		   size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct json_object *item = json_object_array_get_idx(items, i);
		struct json_object *name = name_of(item);
		const char *key = key_of(name);

		json_object_array_add(json_object_object_get(groups, key) ?:
					      put_array(groups, key),
				      json_object_get(item));
		json_object_put(name);
	}
}

static bool is_list(struct json_object *value)
{
	return json_object_is_type(value, json_type_array);
}

static bool take_step(struct json_object *groups, struct json_object *step)
{
	struct json_object *group = json_object_object_get(step, "put");
	struct json_object *name = json_object_object_get(step, "drop");

	if (is_list(name)) {
		json_object_object_del(groups, key_of(name));
		return true;
	}
	if (!is_list(group) || !json_object_array_length(group))
		return false;
	name = name_of(json_object_array_get_idx(group, 0));
	json_object_object_add(groups, key_of(name), json_object_get(group));
	json_object_put(name);
	return true;
}

static bool take_steps(struct json_object *groups, struct json_object *deltas)
{
	for (size_t i = 0; i < json_object_array_length(deltas); i++) {
		struct json_object *delta =
			json_object_array_get_idx(deltas, i);

		if (!is_list(delta))
			return false;
		for (size_t j = 0; j < json_object_array_length(delta); j++) {
			if (!take_step(groups,
				       json_object_array_get_idx(delta, j)))
				return false;
		}
	}
	return true;
}

static void append_from(struct json_object *list, struct json_object *items,
			size_t first)
{
	for (size_t i = first; i < json_object_array_length(items); i++)
		json_object_array_add(
			list,
			json_object_get(json_object_array_get_idx(items, i)));
}

/* Moves the groups whose keys begin with @start to the end of @list. */
static void move_groups(struct json_object *list, struct json_object *groups,
			const char *start)
{
	json_object_object_foreach(groups, key, group) {
		if (strncmp(key, start, strlen(start)))
			continue;
		append_from(list, group, 0);
		json_object_object_del(groups, key);
	}
}

struct json_object *delta_apply(struct json_object *document, size_t postponed,
				struct json_object *deltas)
{
	struct json_object *calls = json_object_object_get(document, "config");
	struct json_object *history =
		json_object_object_get(document, HISTORY_MEMBER);
	struct json_object *groups, *result = NULL, *list;
	size_t live;

	if (!is_list(calls) || !is_list(history) ||
	    postponed > json_object_array_length(calls))
		return NULL;
	live = json_object_array_length(calls) - postponed;
	groups = json_object_new_object();
	gather(groups, history, json_object_array_length(history));
	gather(groups, calls, live);
	if (take_steps(groups, deltas)) {
		result = json_object_new_object();
		json_object_object_foreach(document, member, value)
			json_object_object_add(result, member,
					       json_object_get(value));
		move_groups(put_array(result, HISTORY_MEMBER), groups,
			    "[\"storage\"");
		list = put_array(result, "config");
		/* A host can be given a key that is newer than the host. */
		move_groups(list, groups, "[\"key\"");
		move_groups(list, groups, "");
		append_from(list, calls, live);
	}
	json_object_put(groups);
	return result;
}
