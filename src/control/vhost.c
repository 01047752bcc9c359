// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "base/files.h"
#include "control/postponed.h"
#include "control/vhost.h"

#define DRAIN_PATIENCE_S 5

struct vhost_devices {
	TAILQ_HEAD(, vhost_device) running;
	TAILQ_HEAD(, vhost_device) stopping; /* with I/O yet to finish */
	struct loop *loops[NVME_MAX_GROUPS]; /* one for each poll group */
};

struct vhost_device *control_next_vhost(struct control *control,
					struct vhost_device *device)
{
	if (device)
		return TAILQ_NEXT(device, link);
	return control->vhost ? TAILQ_FIRST(&control->vhost->running) : NULL;
}

struct vhost_device *control_find_vhost(struct control *control,
					const char *name)
{
	struct vhost_device *device = NULL;

	while ((device = control_next_vhost(control, device)) &&
	       strcmp(device->config.name, name))
		;
	return device;
}

static void free_stopped(struct vhost_devices *devices, int patience_s)
{
	struct vhost_device *device, *next;

	TAILQ_FOREACH_SAFE(device, &devices->stopping, link, next) {
		if (!vhost_await_stop(device, patience_s))
			continue;
		TAILQ_REMOVE(&devices->stopping, device, link);
		vhost_free(device);
	}
}

static void stop(struct vhost_devices *devices, struct vhost_device *device)
{
	TAILQ_REMOVE(&devices->running, device, link);
	TAILQ_INSERT_HEAD(&devices->stopping, device, link);
	vhost_stop(device);
}

static void drop(struct control *control, const struct change *change)
{
	struct vhost_device *device = change->object;
	struct volume *volume = device->config.volume;

	stop(control->vhost, device);
	if (control->transaction->wait == NVME_WAIT) {
		volume_begin_drain(volume, VOLUME_DRAIN_MS);
		vhost_await_stop(device, DRAIN_PATIENCE_S);
		volume_end_drain(volume);
	}
	free_stopped(control->vhost, 0);
}

static int check_new(struct control *control, const struct vhost_config *config,
		     struct error *error)
{
	struct vhost_device *other = NULL;
	unsigned int count = 0;

	if (!*config->name || !*config->path)
		return fail(error, EINVAL,
			    "a device needs a name and a socket");
	if (postponed_find_device(control, config->name))
		return fail(error, EEXIST,
			    "the device %s waits for its disk; delete it first",
			    config->name);
	while ((other = control_next_vhost(control, other))) {
		if (!strcmp(other->config.name, config->name))
			return fail(error, EEXIST,
				    "the device %s exists already",
				    config->name);
		if (!strcmp(other->config.path, config->path))
			return fail(error, EEXIST,
				    "the device %s has that socket already",
				    other->config.name);
		count++;
	}
	if (count == CONTROL_MAX_VHOST_DEVICES)
		return fail(error, ENOSPC,
			    "a target has at most %d vhost devices",
			    CONTROL_MAX_VHOST_DEVICES);
	if (config->volume->claims)
		return fail(
			error, EBUSY,
			"the volume %s is in use by a namespace, a device or another volume",
			config->volume->config.name);
	return control_check_export(control, config->volume, error);
}

static bool is_serial_taken(struct control *control, const char *serial)
{
	struct vhost_device *other = NULL;

	while ((other = control_next_vhost(control, other)) &&
	       strcmp(other->config.serial, serial))
		;
	return other;
}

/*
 * Guests find disks by serial number. That is the start of the volume's name,
 * unless a longer name starts alike; a digest of the whole name then serves.
 */
static int settle_serial(struct control *control, struct vhost_config *config,
			 struct error *error)
{
	const char *name = config->volume->config.name;
	char text[UUID_STR_LEN];
	uuid_t digest;

	if (!*config->serial) {
		uuid_generate_sha1(digest, *uuid_get_template("oid"), name,
				   strlen(name));
		uuid_unparse_lower(digest, text);
		memcpy(config->serial, name, strnlen(name, VHOST_SERIAL_MAX));
		if (is_serial_taken(control, config->serial))
			memcpy(config->serial, text, VHOST_SERIAL_MAX);
	}
	if (is_serial_taken(control, config->serial))
		return fail(error, EEXIST,
			    "another device has the serial number %s",
			    config->serial);
	return 0;
}

static int set_up_devices(struct control *control, struct error *error)
{
	if (control->vhost)
		return 0;
	control->vhost = malloc(sizeof(*control->vhost));
	if (!control->vhost)
		return fail_memory(error);
	TAILQ_INIT(&control->vhost->running);
	TAILQ_INIT(&control->vhost->stopping);
	for (unsigned int i = 0; i < control->target->group_count; i++)
		control->vhost->loops[i] = nvme_target_loop(control->target, i);
	return 0;
}

struct vhost_device *control_create_vhost(struct control *control,
					  const struct vhost_config *config,
					  struct error *error)
{
	struct vhost_threads threads = { .count =
						 control->target->group_count };
	struct vhost_config settled = *config;
	struct change addition = { .subject = CHANGED_DEVICE, .undo = drop };
	struct vhost_device *device;

	if ((*settled.path &&
	     make_absolute(settled.path, sizeof(settled.path), error)) ||
	    check_new(control, &settled, error) ||
	    settle_serial(control, &settled, error) ||
	    set_up_devices(control, error))
		return NULL;
	threads.loops = control->vhost->loops;
	device = vhost_start(threads, &settled, error);
	if (!device)
		return NULL;
	TAILQ_INSERT_TAIL(&control->vhost->running, device, link);
	addition.object = device;
	return control_record(control, &addition, error) ? NULL : device;
}

int control_delete_vhost(struct control *control, struct vhost_device *device,
			 bool force, struct error *error)
{
	const struct change removal = { device, .subject = CHANGED_DEVICE,
					.removes = true, .apply = drop };

	if (!force && vhost_report(device).connected)
		return fail(error, EBUSY,
			    "a machine is connected to the device %s",
			    device->config.name);
	return control_record(control, &removal, error);
}

void control_close_vhost(struct control *control)
{
	struct vhost_device *device;

	while ((device = control_next_vhost(control, NULL)))
		stop(control->vhost, device);
}

void control_stop_vhost(struct control *control)
{
	control_close_vhost(control);
	if (control->vhost)
		free_stopped(control->vhost, -1);
	free(control->vhost);
	control->vhost = NULL;
}
