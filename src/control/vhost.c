// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "base/files.h"
#include "control/vhost.h"

#define DRAIN_PATIENCE_S 5

struct vhost_devices {
	TAILQ_HEAD(, vhost_device) running;
	TAILQ_HEAD(, vhost_device) stuck; /* deleted, with I/O yet to finish */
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

static void free_stuck(struct vhost_devices *devices, int patience_s)
{
	struct vhost_device *device, *next;

	TAILQ_FOREACH_SAFE(device, &devices->stuck, link, next) {
		TAILQ_REMOVE(&devices->stuck, device, link);
		if (!vhost_free(device, patience_s))
			TAILQ_INSERT_HEAD(&devices->stuck, device, link);
	}
}

static void drop(struct vhost_devices *devices, struct vhost_device *device,
		 int patience_s)
{
	free_stuck(devices, 0);
	TAILQ_REMOVE(&devices->running, device, link);
	vhost_stop(device);
	if (!vhost_free(device, patience_s))
		TAILQ_INSERT_HEAD(&devices->stuck, device, link);
}

static int check_new(struct control *control, const struct vhost_config *config,
		     struct error *error)
{
	struct vhost_device *other = NULL;
	unsigned int count = 0;

	if (!*config->name || !*config->path)
		return fail(error, EINVAL, "a device needs a name and a socket");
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
	if (config->volume->claimed)
		return fail(
			error, EBUSY,
			"the volume %s is in use by a namespace, a device or another volume",
			config->volume->config.name);
	return 0;
}

static int make_lists(struct control *control, struct error *error)
{
	if (control->vhost)
		return 0;
	control->vhost = malloc(sizeof(*control->vhost));
	if (!control->vhost)
		return fail_memory(error);
	TAILQ_INIT(&control->vhost->running);
	TAILQ_INIT(&control->vhost->stuck);
	return 0;
}

struct vhost_device *control_create_vhost(struct control *control,
					  const struct vhost_config *config,
					  struct error *error)
{
	struct vhost_config settled = *config;
	struct vhost_device *device;

	if ((*settled.path &&
	     make_absolute(settled.path, sizeof(settled.path), error)) ||
	    check_new(control, &settled, error) || make_lists(control, error))
		return NULL;
	device = vhost_start(control->target, &settled, error);
	if (!device)
		return NULL;
	TAILQ_INSERT_TAIL(&control->vhost->running, device, link);
	if (!control_save(control, NULL, error))
		return device;
	drop(control->vhost, device, DRAIN_PATIENCE_S);
	return NULL;
}

int control_delete_vhost(struct control *control, struct vhost_device *device,
			 bool force, struct error *error)
{
	if (!force && vhost_report(device).connected)
		return fail(error, EBUSY,
			    "a machine is connected to the device %s",
			    device->config.name);
	if (control_save(control, device, error))
		return error->code;
	drop(control->vhost, device, DRAIN_PATIENCE_S);
	return 0;
}

void control_stop_vhost(struct control *control)
{
	struct vhost_devices *devices = control->vhost;

	if (!devices)
		return;
	while (!TAILQ_EMPTY(&devices->running))
		drop(devices, TAILQ_FIRST(&devices->running), 0);
	free_stuck(devices, -1);
	free(devices);
	control->vhost = NULL;
}
