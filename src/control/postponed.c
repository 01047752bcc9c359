// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "control/postponed.h"

int postponed_add(struct control *control, const struct postponed *postponed,
		  struct error *error)
{
	struct postponed *copy = malloc(sizeof(*copy));

	if (!copy)
		return fail_memory(error);
	*copy = *postponed;
	json_object_get(copy->call);
	if (copy->adds_namespace)
		copy->subsystem->missing_namespaces++;
	TAILQ_INSERT_TAIL(&control->postponed, copy, link);
	control->postponed_count++;
	return 0;
}

void postponed_forget(struct control *control, struct postponed *postponed)
{
	if (postponed->adds_namespace)
		postponed->subsystem->missing_namespaces--;
	TAILQ_REMOVE(&control->postponed, postponed, link);
	control->postponed_count--;
	json_object_put(postponed->call);
	free(postponed);
}

void postponed_forget_subsystem(struct control *control,
				struct nvme_subsystem *subsystem)
{
	struct postponed *postponed, *next;

	TAILQ_FOREACH_SAFE(postponed, &control->postponed, link, next) {
		if (postponed->subsystem == subsystem)
			postponed_forget(control, postponed);
	}
}

void postponed_forget_all(struct control *control)
{
	while (!TAILQ_EMPTY(&control->postponed))
		postponed_forget(control, TAILQ_FIRST(&control->postponed));
}

struct postponed *postponed_find_volume(struct control *control,
					const char *name)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && *name && !strcmp(each->volume, name))
			break;
	}
	return each;
}

struct postponed *postponed_find_path(struct control *control, const char *path)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && *path && !strcmp(each->path, path))
			break;
	}
	return each;
}

struct postponed *postponed_find_device(struct control *control,
					const char *name)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && *name && !strcmp(each->device, name))
			break;
	}
	return each;
}

struct postponed *postponed_find_namespace(struct control *control,
					   struct nvme_subsystem *subsystem,
					   uint32_t id)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && each->adds_namespace &&
		    each->subsystem == subsystem && each->namespace_id == id)
			break;
	}
	return each;
}

/* A pool is also named by POOL/NAME. */
static bool is_name(const char *text, const char *name)
{
	size_t length = strlen(name);

	return length && !strncmp(text, name, length) &&
	       (!text[length] || text[length] == '/');
}

static bool names(struct json_object *value, const char *name)
{
	struct json_object_iter member;
	bool found = false;

	if (json_object_is_type(value, json_type_string))
		return is_name(json_object_get_string(value), name);
	if (json_object_is_type(value, json_type_array)) {
		for (size_t i = 0; i < json_object_array_length(value); i++)
			found |= names(json_object_array_get_idx(value, i),
				       name);
	} else if (json_object_is_type(value, json_type_object)) {
		json_object_object_foreachC(value, member)
			found |= names(member.val, name);
	}
	return found;
}

static bool refers_to(const struct postponed *postponed, const char *volume)
{
	return names(json_object_object_get(postponed->call, "params"), volume);
}

struct postponed *postponed_find_named(struct control *control,
				       struct json_object *params)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && names(params, each->volume))
			break;
	}
	return each;
}

int postponed_choose_id(struct control *control,
			struct nvme_subsystem *subsystem, uint32_t *id,
			struct error *error)
{
	if (postponed_find_namespace(control, subsystem, *id))
		return fail(
			error, EEXIST,
			"namespace %u of %s waits for its disk; remove it first",
			*id, subsystem->config.nqn);
	if (*id)
		return 0;
	do
		++*id;
	while (nvme_namespace_find(subsystem, *id) ||
	       postponed_find_namespace(control, subsystem, *id));
	return 0;
}

/* Otherwise it only adjusts something, as a limit does. */
static bool makes_something(const struct postponed *postponed)
{
	return *postponed->volume || *postponed->device ||
	       postponed->adds_namespace;
}

int postponed_check_unused(struct control *control, const char *volume,
			   struct error *error)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (makes_something(each) && strcmp(each->volume, volume) &&
		    refers_to(each, volume))
			return fail(
				error, EBUSY,
				"the volume %s is in use: remove the namespace, device or volume that waits on it",
				volume);
	}
	return 0;
}

static void drop(struct control *control, const struct change *change)
{
	postponed_forget(control, change->object);
}

static int record_removal(struct control *control, struct postponed *postponed,
			  struct error *error)
{
	const struct change change = { postponed, .removes = true,
				       .apply = drop };

	return control_record(control, &change, error);
}

static bool adjusts(const struct postponed *other, const struct postponed *made)
{
	return !makes_something(other) &&
	       (refers_to(other, made->volume) ||
		(made->adds_namespace && other->subsystem == made->subsystem &&
		 other->namespace_id == made->namespace_id));
}

int postponed_cancel(struct control *control, struct postponed *postponed,
		     struct error *error)
{
	struct postponed *other;

	if (postponed_check_unused(control, postponed->volume, error))
		return error->code;
	TAILQ_FOREACH(other, &control->postponed, link) {
		if ((other == postponed || adjusts(other, postponed)) &&
		    record_removal(control, other, error))
			return error->code;
	}
	return 0;
}
