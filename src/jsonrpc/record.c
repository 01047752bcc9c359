// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "control/pools.h"
#include "control/postponed.h"
#include "jsonrpc/methods/access.h"
#include "jsonrpc/record.h"
#include "jsonrpc/saved_identity.h"
#include "nvme/transport.h"

struct json_object *add_call(struct json_object *calls, const char *method)
{
	struct json_object *call = append_object(calls);

	put_text(call, "method", method);
	return put_object(call, "params");
}

static struct json_object *add_call_on(struct json_object *calls,
				       const char *method,
				       struct nvme_subsystem *subsystem)
{
	struct json_object *params = add_call(calls, method);

	put_text(params, "nqn", subsystem->config.nqn);
	return params;
}

void record_namespace(struct json_object *calls, const struct control *control,
		      struct nvme_namespace *ns)
{
	struct json_object *params =
		add_call_on(calls, "nvmf_subsystem_add_ns", ns->subsystem);

	params = put_object(params, "namespace");
	describe_namespace(params, ns);
	identity_omit_derived(params, ns);
	record_viewers(calls, control, ns->subsystem, ns);
}

void record_host(struct json_object *calls, struct nvme_subsystem *subsystem,
		 const struct nvme_host *host)
{
	struct json_object *params =
		add_call_on(calls, "nvmf_subsystem_add_host", subsystem);

	put_text(params, "host", host->nqn);
	describe_keys(params, &host->keys);
}

void record_listener(struct json_object *calls,
		     struct nvme_subsystem *subsystem,
		     const struct nvme_listener *listener)
{
	struct json_object *params =
		add_call_on(calls, "nvmf_subsystem_add_listener", subsystem);

	describe_address(put_object(params, "listen_address"),
			 listener->port->transport->name,
			 &listener->port->address);
	record_ana_states(calls, subsystem, listener);
}

void record_empty_subsystem(struct json_object *calls,
			    const struct control *control,
			    struct nvme_subsystem *subsystem)
{
	struct nvme_subsystem_config config = subsystem->config;

	if (control_is_removed(control, &subsystem->config.allow_any_host))
		config.allow_any_host = false;
	describe_subsystem(add_call(calls, "nvmf_create_subsystem"), &config);
}

void record_subsystem(struct json_object *calls, const struct control *control,
		      struct nvme_subsystem *subsystem)
{
	struct nvme_listener *listener;
	struct nvme_host *host;

	/* It always exists, and has only listeners. */
	if (!nvme_is_discovery(subsystem))
		record_empty_subsystem(calls, control, subsystem);
	TAILQ_FOREACH(host, &subsystem->hosts, link) {
		if (!control_is_removed(control, host))
			record_host(calls, subsystem, host);
	}
	nvme_for_each_namespace(ns, subsystem) {
		if (!control_is_removed(control, ns))
			record_namespace(calls, control, ns);
	}
	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		if (!control_is_removed(control, listener))
			record_listener(calls, subsystem, listener);
	}
}

static void record_subsystems(struct json_object *calls,
			      struct control *control)
{
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &control->target->subsystems, link) {
		if (!control_is_removed(control, subsystem))
			record_subsystem(calls, control, subsystem);
	}
}

static void record_postponed(struct json_object *calls, struct control *control)
{
	struct postponed *each;

	TAILQ_FOREACH(each, &control->postponed, link) {
		if (!each->running && !control_is_removed(control, each) &&
		    !(each->subsystem &&
		      control_is_removed(control, each->subsystem)))
			json_object_array_add(calls,
					      json_object_get(each->call));
	}
}

static void record_keyring(struct json_object *calls, struct control *control)
{
	struct nvme_key_file *file;

	TAILQ_FOREACH(file, &control->key_files, link) {
		if (!control_is_removed(control, file))
			record_key_file(calls, file);
	}
}

static void record_volumes(struct json_object *calls, struct control *control)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (control_saves_volume(control, volume))
			record_volume(calls, volume);
	}
}

static void record_vhost(struct json_object *calls, struct control *control)
{
	struct vhost_device *device = NULL;

	while ((device = control_next_vhost(control, device))) {
		if (!control_is_removed(control, device))
			record_device(calls, device);
	}
}

const struct config_part config_parts[] = {
	{ "keyring", record_keyring },	   { "bdev", record_volumes },
	{ "vhost_blk", record_vhost },	   { "nvmf", record_subsystems },
	{ "postponed", record_postponed }, {},
};

void record_digest(struct json_object *value, char digest[UUID_STR_LEN])
{
	const char *text =
		json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN) ?:
			"";
	uuid_t hash;

	uuid_generate_sha1(hash, *uuid_get_template("url"), text, strlen(text));
	uuid_unparse_lower(hash, digest);
}
