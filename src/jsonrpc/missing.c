// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "control/history.h"
#include "control/volume_list.h"
#include "jsonrpc/methods/methods.h"
#include "jsonrpc/missing.h"
#include "volume/file/file.h"

/* Opening a disk that is busy or failing can hold up the control thread. */
#define RETRY_PAUSE_NS (10 * NS_PER_S)

static struct json_object *params_of(const struct postponed *postponed)
{
	return json_object_object_get(postponed->call, "params");
}

static struct json_object *copy_of(struct json_object *call)
{
	struct json_object *copy = NULL;

	return json_object_deep_copy(call, &copy, NULL) ? NULL : copy;
}

static bool is_call(const struct postponed *postponed, const char *pattern)
{
	return !fnmatch(pattern, text_of(postponed->call, "method"), 0);
}

/*
 * Sets postponed->path to the file or device that the call opens, if any. Fails
 * if its folder is not there.
 */
static int find_path(struct postponed *postponed, struct error *error)
{
	struct json_object *params = params_of(postponed);
	const char *filename = text_of(params, "filename");
	struct volume_stack stack = {};
	int result = 0;

	if (is_call(postponed, ADD_VOLUME_METHOD))
		result = volume_parse(text_of(params, "volume"), &stack, error);
	else if (*filename)
		result = file_set_path(stack.layers, filename, error);
	snprintf(postponed->path, sizeof(postponed->path), "%s",
		 result ? filename : stack.layers[0].path);
	return result;
}

/* It takes no claim, since the disk that is there now may be someone else's. */
static int examine(const char *path, struct origin *origin, struct error *error)
{
	int fd = open(path, O_PATH | O_CLOEXEC), result;

	if (fd < 0)
		return fail_errno(error, "cannot open %s", path);
	result = origin_find(origin, fd, path, error);
	close(fd);
	return result;
}

/* Fails unless the path leads somewhere, and to the disk that the call names. */
static int find_disk(struct postponed *postponed, struct origin *origin,
		     struct error *error)
{
	struct json_object *given = json_object_new_object();
	uuid_t wanted = {};
	int result;

	put_text_if_any(given, "disk_id",
			text_of(params_of(postponed), "disk_id"));
	result = READ_PARAMS(given, error, OPTIONAL("disk_id", HEX, wanted)) ?:
			 find_path(postponed, error)			     ?:
			 examine(postponed->path, origin, error);
	json_object_put(given);
	return result ?:
			file_check_disk(postponed->path, wanted, origin, error);
}

/* Leaves the cause in @error. */
static bool lacks_its_disk(struct postponed *postponed, struct error *error)
{
	struct origin origin;
	struct error cause;

	if (error->code == -EINVAL || error->code == -EEXIST ||
	    (!find_path(postponed, &cause) && !*postponed->path))
		return false;
	if (find_disk(postponed, &origin, &cause) == -ESTALE)
		*error = cause;
	else if (error->code == -ENOENT)
		return access(postponed->path, F_OK);
	return error->code == -ESTALE || error->code == -ENXIO ||
	       error->code == -EIO || error->code == -ENOMEDIUM ||
	       error->code == -ENODEV;
}

static struct nvme_subsystem *subsystem_of(struct control *control,
					   const struct postponed *postponed)
{
	return nvme_subsystem_find(control->target,
				   text_of(params_of(postponed), "nqn"));
}

/* Returns the postponed volume or namespace that the call needs, if any. */
static struct postponed *find_obstacle(struct control *control,
				       const struct postponed *postponed)
{
	struct json_object *params = params_of(postponed);
	struct postponed *volume = postponed_find_named(control, params);
	int id = json_object_get_int(json_object_object_get(params, "nsid"));

	if (volume)
		return volume;
	return postponed_find_namespace(control,
					subsystem_of(control, postponed), id);
}

/* A name that is left open is settled now, or later volumes would take it. */
static void reserve_name(struct control *control, struct postponed *postponed)
{
	struct json_object *params = params_of(postponed);
	char kind[16] = "file";

	snprintf(postponed->volume, sizeof(postponed->volume), "%s",
		 text_of(params, "name"));
	if (*postponed->volume)
		return;
	if (!postponed->opens_disk)
		sscanf(text_of(postponed->call, "method"), "bdev_%15[a-z]",
		       kind);
	control_name_volume(control, kind, postponed->volume);
	put_text(params, "name", postponed->volume);
}

static int reserve_namespace(struct control *control,
			     struct postponed *postponed, struct error *error)
{
	struct json_object *params = params_of(postponed);
	struct json_object *details =
		json_object_object_get(params, "namespace") ?: params;
	uint32_t *id = &postponed->namespace_id;

	postponed->subsystem = subsystem_of(control, postponed);
	*id = json_object_get_int(json_object_object_get(details, "nsid"));
	postponed->adds_namespace = details != params ||
				    is_call(postponed, ADD_VOLUME_METHOD);
	if (!postponed->adds_namespace)
		return 0;
	if (!postponed->subsystem)
		return fail(error, ENODEV, "there is no subsystem %s",
			    text_of(params, "nqn"));
	if (postponed_choose_id(control, postponed->subsystem, id, error))
		return error->code;
	put_number(details, "nsid", *id);
	return 0;
}

static int reserve(struct control *control, struct postponed *postponed,
		   struct error *error)
{
	struct json_object *params = params_of(postponed);

	if (is_call(postponed, "bdev_lvol_create_lvstore"))
		snprintf(postponed->volume, sizeof(postponed->volume), "%s",
			 text_of(params, "lvs_name"));
	else if (postponed->opens_disk ||
		 is_call(postponed, "bdev_lvol_open*") ||
		 (is_call(postponed, "bdev_*_create") &&
		  !is_call(postponed, "bdev_lvol_create")))
		reserve_name(control, postponed);
	if (postponed_find_volume(control, postponed->volume))
		return fail(error, EEXIST, "the volume %s exists already",
			    postponed->volume);
	snprintf(postponed->device, sizeof(postponed->device), "%s",
		 text_of(params, "ctrlr"));
	/* A restart may have another working directory. */
	if (*text_of(params, "filename")) {
		if (make_absolute(postponed->path, sizeof(postponed->path),
				  error))
			return error->code;
		put_text(params, "filename", postponed->path);
	}
	return reserve_namespace(control, postponed, error) ?:
		       postponed_add(control, postponed, error);
}

static void note_reason(struct postponed *postponed, const char *reason)
{
	snprintf(postponed->reason, sizeof(postponed->reason), "%s", reason);
}

int missing_postpone(struct control *control, struct json_object *call,
		     struct error *error)
{
	struct postponed postponed = {};
	int result = error->code;

	/* A call that holds a key must not be saved, and so cannot wait. */
	if (json_object_object_get(json_object_object_get(call, "params"),
				   "key"))
		return result;
	postponed.call = copy_of(call);
	if (!postponed.call)
		return result;
	postponed.opens_disk = lacks_its_disk(&postponed, error);
	note_reason(&postponed, error->text);
	if (postponed.opens_disk ||
	    (error->code == -ENODEV && find_obstacle(control, &postponed)))
		result = reserve(control, &postponed, error);
	json_object_put(postponed.call);
	return result;
}

bool missing_leaves_nothing(struct control *control)
{
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &control->target->subsystems, link) {
		if (nvme_namespace_after(subsystem, 0))
			return false;
	}
	return !TAILQ_EMPTY(&control->postponed) &&
	       !control_next_vhost(control, NULL);
}

void missing_log(struct control *control)
{
	struct postponed *postponed;

	TAILQ_FOREACH(postponed, &control->postponed, link) {
		if (postponed->opens_disk)
			log_line("starting without the volume %s: %s",
				 postponed->volume, postponed->reason);
	}
}

/* Names like /dev/sdb pass from disk to disk, but udev makes these from the disk. */
static bool names_one_disk(const char *path)
{
	return !fnmatch("/dev/disk/by-@(id|uuid|partuuid)/*", path,
			FNM_EXTMATCH);
}

/* Whether the disk is back. If so, the call is tied to it, so no other can slip in. */
static bool is_back(struct control *control, struct postponed *postponed,
		    struct json_object *params)
{
	struct origin origin;
	struct error error;

	if (find_disk(postponed, &origin, &error)) {
		note_reason(postponed, error.text);
		return false;
	}
	if (!postponed->vouched && !*text_of(params, "disk_id") &&
	    !names_one_disk(postponed->path) &&
	    (origin.kind != ORIGIN_OTHER ||
	     !history_is_latest(control, &origin))) {
		fail(&error, ESTALE,
		     "nothing shows that %s is the right disk; if it is, call bdev_uring_rescan",
		     postponed->path);
		note_reason(postponed, error.text);
		return false;
	}
	put_uuid(params, "disk_id", origin.storage);
	return true;
}

static bool run(struct control *control, struct postponed *postponed,
		struct json_object *call)
{
	struct error error;

	if (!method_replay(control, call, &error)) {
		if (postponed->opens_disk)
			log_line("the volume %s is back", postponed->volume);
		return true;
	}
	if (strcmp(postponed->reason, error.text))
		log_line("cannot restore what waited for a disk: %s: %s",
			 text_of(call, "method"), error.text);
	note_reason(postponed, error.text);
	postponed->retry_at = now_ns() + RETRY_PAUSE_NS;
	return false;
}

static bool retry(struct control *control, struct postponed *postponed)
{
	struct json_object *call = copy_of(postponed->call);
	bool ready, done;

	if (!call)
		return false;
	postponed->running = true;
	ready = postponed->opens_disk ?
			is_back(control, postponed,
				json_object_object_get(call, "params")) :
			!find_obstacle(control, postponed);
	done = ready && run(control, postponed, call);
	postponed->running = false;
	postponed->vouched = false;
	json_object_put(call);
	return done;
}

void missing_retry(struct control *control)
{
	struct postponed *postponed, *next;
	uint64_t now = now_ns();
	bool progress = false;

	control->restoring = true;
	TAILQ_FOREACH_SAFE(postponed, &control->postponed, link, next) {
		bool may_succeed = postponed->opens_disk || progress ||
				   postponed->retry_at;

		if (may_succeed &&
		    (now >= postponed->retry_at || postponed->vouched) &&
		    retry(control, postponed)) {
			postponed_forget(control, postponed);
			progress = true;
		}
	}
	control->restoring = false;
}
