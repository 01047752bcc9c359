// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "control/postponed.h"
#include "control/vhost.h"
#include "jsonrpc/methods/methods.h"

void record_device(struct json_object *calls, const struct vhost_device *device)
{
	const struct vhost_config *config = &device->config;
	struct json_object *params =
		add_call(calls, "vhost_create_blk_controller");

	put_text(params, "ctrlr", config->name);
	put_text(params, "dev_name", config->volume->config.name);
	put_text(params, "socket", config->path);
	put_flag(params, "readonly", config->read_only);
	if (strncmp(config->serial, config->volume->config.name,
		    VHOST_SERIAL_MAX))
		put_text(params, "serial", config->serial);
}

static int create_device(struct call *call)
{
	char volume[CONTROL_ALIAS_SIZE], transport[32] = "vhost_user_blk";
	struct vhost_config config = {};

	if (READ_PARAMS(call->params, call->error,
			NEEDED("ctrlr", TEXT, config.name),
			NEEDED("dev_name", TEXT, volume),
			OPTIONAL("socket", TEXT, config.path),
			OPTIONAL("serial", TEXT, config.serial),
			OPTIONAL("readonly", FLAG, config.read_only),
			OPTIONAL("transport", TEXT, transport),
			IGNORED("cpumask")))
		return call->error->code;
	if (strcmp(transport, "vhost_user_blk"))
		return fail(call->error, EINVAL,
			    "the only transport is vhost_user_blk");
	if (!*config.path)
		memcpy(config.path, config.name, sizeof(config.name));
	config.volume = control_get_volume(call->control, volume, call->error);
	/* A rehearsal must not take the socket of a target that is running. */
	if (config.volume && call->control->is_rehearsal)
		return volume_check_claim(config.volume, false, call->error);
	if (!config.volume ||
	    !control_create_vhost(call->control, &config, call->error))
		return call->error->code;
	return 0;
}

static struct vhost_device *get_device(struct call *call, const char *name)
{
	struct vhost_device *device = control_find_vhost(call->control, name);

	if (!device)
		fail(call->error, ENODEV, "there is no device %s", name);
	return device;
}

static int delete_device(struct call *call)
{
	char name[VHOST_NAME_MAX + 1];
	struct vhost_device *device;
	struct postponed *waiting;
	bool force = false;

	if (READ_PARAMS(call->params, call->error, NEEDED("ctrlr", TEXT, name),
			OPTIONAL("force", FLAG, force)))
		return call->error->code;
	waiting = postponed_find_device(call->control, name);
	if (waiting)
		return postponed_cancel(call->control, waiting, call->error);
	device = get_device(call, name);
	if (!device)
		return call->error->code;
	return control_delete_vhost(call->control, device, force, call->error);
}

static void describe_device(struct json_object *entry,
			    struct vhost_device *device)
{
	const struct vhost_config *config = &device->config;
	struct vhost_report report = vhost_report(device);
	struct json_object *block;

	put_text(entry, "ctrlr", config->name);
	put_text(entry, "socket", config->path);
	put_text(entry, "serial", config->serial);
	put_flag(entry, "connected", report.connected);
	put_number(entry, "running_queues", report.running_queues);
	block = put_object(put_object(entry, "backend_specific"), "block");
	put_flag(block, "readonly", vhost_is_read_only(config));
	put_text(block, "bdev", config->volume->config.name);
	put_text(block, "transport", "vhost_user_blk");
}

static int list_devices(struct call *call)
{
	struct vhost_device *device = NULL;
	char name[VHOST_NAME_MAX + 1] = "";

	if (READ_PARAMS(call->params, call->error,
			OPTIONAL("name", TEXT, name)) ||
	    (*name && !get_device(call, name)))
		return call->error->code;
	call->result = json_object_new_array();
	while ((device = control_next_vhost(call->control, device))) {
		if (!*name || !strcmp(device->config.name, name))
			describe_device(append_object(call->result), device);
	}
	return 0;
}

const struct method vhost_methods[] = {
	{ "vhost_create_blk_controller", create_device },
	{ "vhost_delete_controller", delete_device },
	{ "vhost_get_controllers", list_devices },
	{},
};
