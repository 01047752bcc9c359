// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "control/access.h"
#include "control/history.h"
#include "control/pools.h"
#include "control/postponed.h"
#include "control/rehearsal.h"
#include "control/vhost.h"
#include "control/volume_list.h"
#include "volume/file/file.h"
#include "volume/peek.h"
#include "volume/status.h"

/* For storage on the network to finish its I/O, and flush. */
#define DELETE_GRACE_MS 2000
#define STOP_GRACE_MS 5000

int control_start(struct control *control,
		  const struct nvme_target_config *config, struct error *error)
{
	*control =
		(struct control){ .target = nvme_target_create(config, error) };
	TAILQ_INIT(&control->volumes);
	TAILQ_INIT(&control->pools);
	TAILQ_INIT(&control->history);
	TAILQ_INIT(&control->unsaved_history);
	TAILQ_INIT(&control->key_files);
	TAILQ_INIT(&control->postponed);
	return control->target ? 0 : error->code;
}

static int close_volume(struct volume *volume)
{
	struct error error;

	if (!volume_close(volume, &error))
		return 0;
	log_line("%s", error.text);
	return error.code;
}

static int close_all(struct control *control)
{
	struct volume *volume;
	int result = 0;

	/* Layers were made after their bases. */
	while ((volume = TAILQ_LAST(&control->volumes, volume_list))) {
		volume_list_remove(control, volume);
		result = close_volume(volume) ?: result;
	}
	return result;
}

int control_stop(struct control *control)
{
	struct volume *volume;

	postponed_forget_all(control);
	control_close_vhost(control);
	TAILQ_FOREACH(volume, &control->volumes, link)
		volume_begin_last_drain(volume, STOP_GRACE_MS);
	control_stop_vhost(control);
	nvme_target_destroy(control->target);
	control_forget_keys(control);
	control_forget_key_files(control);
	history_clear(control);
	return close_all(control);
}

struct volume *control_get_volume(struct control *control, const char *name,
				  struct error *error)
{
	struct volume *volume = volume_list_find(control, name);

	if (volume && control_is_disk(volume))
		return volume;
	if (!postponed_find_volume(control, name))
		return control_get_member(control, name, error);
	fail(error, ENODEV, "the volume %s waits for a missing disk", name);
	return NULL;
}

static int check_new(struct control *control,
		     const struct volume_config *config, struct error *error)
{
	struct postponed *waiting =
		postponed_find_volume(control, config->name) ?:
			postponed_find_path(control, config->path);
	struct volume *other = volume_list_find_path(control, config->path);

	if (waiting)
		return fail(
			error, EEXIST,
			"the volume %s has that name or path, and waits for its disk; delete it first",
			waiting->volume);
	if (volume_list_find(control, config->name))
		return fail(error, EEXIST, "the volume %s exists already",
			    config->name);
	if (other)
		return fail(error, EBUSY, "%s is in use as the volume %s",
			    config->path, other->config.name);
	VOLUMES_FOREACH_WITH(other, control, config->uuid) {
		if (!uuid_is_null(config->uuid) &&
		    !uuid_compare(other->config.uuid, config->uuid))
			return fail(error, EEXIST,
				    "the volume %s has that UUID already",
				    other->config.name);
	}
	if (control->volume_count - control->member_count ==
	    CONTROL_MAX_VOLUMES)
		return fail(error, ENOSPC, "a target has at most %d volumes",
			    CONTROL_MAX_VOLUMES);
	return 0;
}

/* Two volumes on one disk would each think that it is theirs alone. */
static int check_identity(struct control *control, const struct volume *volume,
			  struct error *error)
{
	const uint8_t *identity = volume_storage_id(&volume->config);
	struct volume *other;

	VOLUMES_FOREACH_WITH(other, control, identity) {
		if (!uuid_is_null(identity) &&
		    !uuid_compare(volume_storage_id(&other->config), identity))
			return fail(error, EEXIST,
				    "that storage is in use as the volume %s",
				    other->config.name);
	}
	return 0;
}

/* A dead disk must be removable, so a failed flush is only logged. */
static void drop_volume(struct control *control, const struct change *change)
{
	struct transaction *transaction = control->transaction;
	struct volume *volume = change->object;

	/* An abort can find the I/O of an undone namespace still running. */
	if (volume->claims)
		return;
	control_close_members(control, volume);
	volume_list_remove(control, volume);
	if (transaction->close_volume)
		transaction->close_volume(transaction, volume);
	else
		close_volume(volume);
}

static void undo_creation(struct control *control, const struct change *change)
{
	struct volume *volume = change->object;

	if (!volume->claims)
		history_retract(control, volume);
	drop_volume(control, change);
}

struct volume *control_create_volume(struct control *control,
				     const struct volume_config *config,
				     struct error *error)
{
	struct change addition = { .subject = CHANGED_VOLUME,
				   .undo = undo_creation };
	struct volume_config named = *config;
	struct volume *volume;

	if (!*named.name)
		control_name_volume(control, named.kind->name, named.name);
	if (check_new(control, &named, error))
		return NULL;
	history_advise(control, &named);
	volume = control->is_rehearsal ? rehearsal_open(&named, error) :
					 volume_open(&named, error);
	if (!volume)
		return NULL;
	if (check_identity(control, volume, error) ||
	    volume_start_meters(volume, control->target->group_count, error) ||
	    history_recall(control, volume, error)) {
		volume_close(volume, &(struct error){});
		return NULL;
	}
	volume_list_add(control, volume);
	addition.object = volume;
	return control_record(control, &addition, error) ? NULL : volume;
}

int control_create_volumes(struct control *control,
			   const struct volume_config *configs,
			   unsigned int count, struct error *error)
{
	for (unsigned int i = 0; i < count; i++) {
		if (!control_create_volume(control, &configs[i], error))
			return error->code;
	}
	return 0;
}

int control_check_export(struct control *control, struct volume *volume,
			 struct error *error)
{
	const struct volume *bottom = volume_bottom(volume);

	/* The caller refuses it, and its user may be reading and writing it. */
	if (volume->claims)
		return 0;
	if (bottom->origin.kind == ORIGIN_NAMELESS_DISK &&
	    uuid_is_null(volume->uuid) && uuid_is_null(volume->config.uuid))
		log_line(
			"%s has no serial number or WWID, so after a reboot hosts will take it for a new disk, unless it is given a uuid",
			bottom->config.path);
	if (history_check_keyless(control, volume, error))
		return error->code;
	/* Hosts had it before, and what they stored must not stop a restart. */
	if (control->restoring &&
	    (volume->may_be_away || history_was_saved(control, volume)))
		return 0;
	return volume_refuse_container(volume, error);
}

int control_check_unused(const struct volume *volume, struct error *error)
{
	if (!volume->claims)
		return 0;
	return fail(
		error, EBUSY,
		"the volume %s%s%s is in use: remove the namespace, device or volume on it, and let its I/O finish",
		volume->pool ? packed_pool_name(volume->pool) : "",
		volume->pool ? "/" : "",
		volume->pool ? packed_member_name(volume) :
			       volume->config.name);
}

static void begin_last_drain(struct control *control,
			     const struct change *change)
{
	struct volume *volume = change->object;

	/* Draining a layer would drain its base, which lives on. */
	if (!volume->config.base && !control->transaction->close_volume)
		volume_begin_last_drain(volume, DELETE_GRACE_MS);
}

int control_delete_volumes(struct control *control, struct volume **volumes,
			   unsigned int count, struct error *error)
{
	struct change drain = { .subject = CHANGED_VOLUME,
				.apply = begin_last_drain };
	struct change removal = { .subject = CHANGED_VOLUME,
				  .removes = true,
				  .apply = drop_volume };

	/* All drains begin before any volume closes, so their waits overlap. */
	for (unsigned int i = 0; i < count; i++) {
		drain.object = volumes[i];
		if (control_check_unused(volumes[i], error) ||
		    control_check_members(control, volumes[i], error) ||
		    postponed_check_unused(control, volumes[i]->config.name,
					   error) ||
		    control_record(control, &drain, error))
			return error->code;
	}
	for (unsigned int i = 0; i < count; i++) {
		removal.object = volumes[i];
		if (control_record(control, &removal, error))
			return error->code;
	}
	return 0;
}

int control_delete_volume(struct control *control, struct volume *volume,
			  struct error *error)
{
	return control_delete_volumes(control, &volume, 1, error);
}

static void apply_limits(struct control *control, const struct change *change)
{
	volume_apply_limits(change->object);
}

static void restore_limits(struct control *control, const struct change *change)
{
	struct volume *volume = change->object;

	volume->config.limits = change->old.limits;
}

int control_limit_volume(struct control *control, struct volume *volume,
			 const struct volume_limits *limits,
			 struct error *error)
{
	const struct change change = {
		.object = volume,
		.subject = CHANGED_VOLUME,
		.old.limits = volume->config.limits,
		.apply = apply_limits,
		.undo = restore_limits,
	};

	if (volume_prepare_limits(volume, limits, error))
		return error->code;
	volume->config.limits = *limits;
	return control_record(control, &change, error);
}

static bool carries_packed(struct control *control, struct volume *base)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->pools, pool_link) {
		if (volume_stored(volume->config.base) == volume_stored(base))
			return true;
	}
	return false;
}

static void publish_size(struct control *control, const struct change *change)
{
	struct volume *volume = change->object;

	nvme_volume_grew(control->target, volume, volume->config.size);
}

static void restore_size(struct control *control, const struct change *change)
{
	struct volume *volume = change->object;

	volume->config.size = change->old.size;
}

int control_resize_volume(struct control *control, struct volume *volume,
			  uint64_t size, struct error *error)
{
	const struct change change = {
		.object = volume,
		.subject = CHANGED_VOLUME,
		.old.size = volume->config.size,
		.apply = publish_size,
		.undo = restore_size,
	};

	/* Setting its length could cut off what the layer has just written. */
	if (volume->elastic && carries_packed(control, volume))
		return fail(error, EINVAL,
			    "the volume on %s extends it as needed",
			    volume->config.name);
	if (volume_reserve(volume, size, error))
		return error->code;
	volume->config.size = size;
	if (volume->config.kind != &file_kind)
		return control_record(control, &change, error);
	/* A file has grown for good, and its size is not part of saved state. */
	publish_size(control, &change);
	return 0;
}

static int measure(struct volume *volume, uint64_t *size, struct error *error)
{
	if (volume_measure(volume, size, error))
		return error->code;
	if (*size < volume->size)
		return fail(error, EINVAL, "%s has shrunk, and a volume cannot",
			    volume_label(&volume->config));
	return 0;
}

int control_rescan_volume(struct control *control, struct volume *volume,
			  struct error *error)
{
	uint64_t size;
	int result = measure(volume, &size, error);

	if (result && !volume->gone)
		log_line("the volume %s has failed: %s", volume->config.name,
			 error->text);
	volume->gone = result;
	if (result)
		return result;
	if (size == volume->size)
		return 0;
	/* After a restart, its size is the saved one until the storage answers. */
	if (!uuid_is_null(volume->config.identity))
		return control_resize_volume(control, volume, size, error);
	nvme_volume_grew(control->target, volume, size);
	return 0;
}
