// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <unistd.h>

#include "control/pools.h"
#include "jsonrpc/methods/volumes.h"

int create_volume(struct call *call, const struct volume_config *config)
{
	struct volume *volume =
		control_create_volume(call->control, config, call->error);

	if (!volume)
		return call->error->code;
	call->result = json_object_new_string(volume->config.name);
	return 0;
}

int read_creation(struct call *call, const struct volume_kind *kind,
		  struct volume_request *request)
{
	struct volume **bases = request->config.bases;

	*request = (struct volume_request){ call->params, { kind } };
	if (kind->read(request, call->error))
		return call->error->code;
	for (int i = 0; i < VOLUME_MAX_BASES && *request->base_names[i]; i++) {
		bases[i] = control_get_volume(
			call->control, request->base_names[i], call->error);
		if (!bases[i])
			return call->error->code;
	}
	return 0;
}

/* The next attempt takes whatever is at its path; see jsonrpc/missing.c. */
static int vouch(struct control *control, struct postponed *volume,
		 struct error *error)
{
	if (!volume->opens_disk || !*volume->path)
		return fail(error, ENODEV, "%s", volume->reason);
	if (access(volume->path, F_OK))
		return fail_errno(error, "cannot open %s", volume->path);
	volume->vouched = true;
	return 0;
}

static int on_volume(struct call *call,
		     int (*operation)(struct control *, struct volume *,
				      struct error *),
		     int (*if_missing)(struct control *, struct postponed *,
				       struct error *))
{
	char name[CONTROL_ALIAS_SIZE];
	struct postponed *missing;
	struct volume *volume;

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name)))
		return call->error->code;
	missing = postponed_find_volume(call->control, name);
	if (missing)
		return if_missing(call->control, missing, call->error);
	volume = control_get_volume(call->control, name, call->error);
	if (!volume)
		return call->error->code;
	return operation(call->control, volume, call->error);
}

static int resize_volume(struct call *call)
{
	char name[CONTROL_ALIAS_SIZE];
	struct volume *volume;
	uint64_t mebibytes;

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name),
			NEEDED("new_size", NUMBER, mebibytes)))
		return call->error->code;
	if (mebibytes > INT64_MAX / MIB)
		return fail(call->error, EINVAL,
			    "new_size, in MiB, is too large");
	volume = control_get_volume(call->control, name, call->error);
	if (!volume)
		return call->error->code;
	return control_resize_volume(call->control, volume, mebibytes * MIB,
				     call->error);
}

int run_volume_method(struct call *call, const struct volume_kind *kind,
		      const struct volume_method *method)
{
	struct volume_request request;

	if (method->action == VOLUME_METHOD_DELETE)
		return on_volume(call, control_delete_volume, postponed_cancel);
	if (method->action == VOLUME_METHOD_RESCAN)
		return on_volume(call, control_rescan_volume, vouch);
	if (method->action == VOLUME_METHOD_RESIZE)
		return resize_volume(call);
	return read_creation(call, kind, &request) ?:
		       create_volume(call, &request.config);
}

static void report_volume(struct json_object *entry, struct volume *volume)
{
	volume_describe(volume, entry);
	put_text(entry, "product_name", volume->config.kind->name);
	put_number(entry, "num_blocks",
		   volume->size / volume->config.block_size);
	put_flag(entry, "claimed", volume->claims);
	describe_limits(put_object(entry, "assigned_rate_limits"),
			&volume->config.limits);
	describe_health(entry, volume);
	if (volume->config.kind->report)
		volume->config.kind->report(volume, entry);
}

static void report_missing(struct json_object *entry,
			   const struct postponed *volume)
{
	describe_missing(entry, volume);
	put_text_if_any(entry, "filename", volume->path);
	put_number(entry, "num_blocks", 0);
}

int list_volumes(struct call *call, struct json_object *list, const char *name,
		 const struct volume_reporter *reporter)
{
	struct control *control = call->control;
	struct postponed *missing;
	struct volume *volume;

	if (!name) {
		control_open_members(control);
		TAILQ_FOREACH(volume, &control->volumes, link) {
			if (control_is_disk(volume))
				reporter->present(append_object(list), volume);
		}
		TAILQ_FOREACH(missing, &control->postponed, link) {
			if (*missing->volume)
				reporter->missing(append_object(list), missing);
		}
		return 0;
	}
	missing = postponed_find_volume(control, name);
	volume = control_get_volume(control, name, call->error);
	if (volume)
		reporter->present(append_object(list), volume);
	else if (missing)
		reporter->missing(append_object(list), missing);
	return volume || missing ? 0 : call->error->code;
}

static int get_volumes(struct call *call)
{
	static const struct volume_reporter reporter = { report_volume,
							 report_missing };
	char name[CONTROL_ALIAS_SIZE] = "";

	if (READ_PARAMS(call->params, call->error, OPTIONAL("name", TEXT, name),
			IGNORED("timeout")))
		return call->error->code;
	call->result = json_object_new_array();
	return list_volumes(call, call->result, *name ? name : NULL, &reporter);
}

static void record_limits(struct json_object *calls,
			  const struct volume_config *config)
{
	struct json_object *call, *params;

	if (!volume_has_limits(&config->limits))
		return;
	call = append_object(calls);
	put_text(call, "method", "bdev_set_qos_limit");
	params = put_object(call, "params");
	put_text(params, "name", config->name);
	describe_limits(params, &config->limits);
}

void record_volume(struct json_object *calls, const struct volume *volume)
{
	struct json_object *call = append_object(calls);

	put_text(call, "method",
		 volume_describe(volume, put_object(call, "params")));
	record_limits(calls, &volume->config);
}

const struct method volume_methods[] = {
	{ "bdev_resize", resize_volume },
	{ "bdev_get_bdevs", get_volumes },
	{},
};
