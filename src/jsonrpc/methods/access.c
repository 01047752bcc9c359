// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The methods for keys, hosts and masked namespaces. No key passes through them. */
#include <errno.h>

#include "jsonrpc/methods/access.h"

static int add_key(struct call *call)
{
	char name[NVME_KEY_PATH_SIZE], path[NVME_KEY_PATH_SIZE];

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name),
			NEEDED("path", TEXT, path)) ||
	    !control_add_key_file(call->control, name, path, call->error))
		return call->error->code;
	return 0;
}

static int remove_key(struct call *call)
{
	char name[NVME_KEY_PATH_SIZE];
	struct nvme_key_file *file;

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name)))
		return call->error->code;
	file = control_get_key_file(call->control, name, call->error);
	if (!file)
		return call->error->code;
	return control_remove_key_file(call->control, file, call->error);
}

static void describe_key_file(struct json_object *params,
			      const struct nvme_key_file *file)
{
	put_text(params, "name", file->name);
	put_text(params, "path", file->path);
}

static int get_keys(struct call *call)
{
	struct nvme_key_file *file;

	if (READ_PARAMS(call->params, call->error, {}))
		return call->error->code;
	call->result = json_object_new_array();
	TAILQ_FOREACH(file, &call->control->key_files, link) {
		struct json_object *entry = append_object(call->result);

		describe_key_file(entry, file);
		put_text(entry, "module", "keyring_file");
		put_flag(entry, "removed", false);
	}
	return 0;
}

void record_key_file(struct json_object *calls,
		     const struct nvme_key_file *file)
{
	describe_key_file(add_call(calls, "keyring_file_add_key"), file);
}

int read_keys(struct call *call, struct nvme_host_keys *keys)
{
	for (int role = 0; role < NVME_KEY_ROLES; role++) {
		const char *parameter = nvme_key_role_names[role];
		struct json_object *value =
			json_object_object_get(call->params, parameter);
		const char *name = json_object_get_string(value);

		if (!value)
			continue;
		if (!json_object_is_type(value, json_type_string))
			return fail(call->error, EINVAL,
				    "parameter '%s': it must be a key's name",
				    parameter);
		keys->of[role] = NULL;
		if (!*name)
			continue;
		keys->of[role] =
			control_get_key_file(call->control, name, call->error);
		if (!keys->of[role])
			return fail_within(call->error, "parameter '%s'",
					   parameter);
	}
	return 0;
}

void describe_keys(struct json_object *params,
		   const struct nvme_host_keys *keys)
{
	for (int role = 0; role < NVME_KEY_ROLES; role++) {
		if (keys->of[role])
			put_text(params, nvme_key_role_names[role],
				 keys->of[role]->name);
	}
}

static struct nvme_subsystem *read_host(struct call *call,
					char (*host)[NVME_NQN_MAX + 1])
{
	char nqn[NVME_NQN_MAX + 1];

	if (READ_PARAMS(call->params, call->error, NEEDED("nqn", TEXT, nqn),
			NEEDED("host", TEXT, *host), KEY_PARAMS))
		return NULL;
	return control_get_subsystem(call->control, nqn, call->error);
}

static int add_host(struct call *call)
{
	char host[NVME_NQN_MAX + 1];
	struct nvme_subsystem *subsystem = read_host(call, &host);
	struct nvme_host_keys keys = {};

	if (!subsystem || read_keys(call, &keys))
		return call->error->code;
	return control_add_keyed_host(call->control, subsystem, host, &keys,
				      call->error);
}

/* As in SPDK, this replaces both DH-HMAC-CHAP keys. A psk stays unless named. */
static int set_keys(struct call *call)
{
	char nqn[NVME_NQN_MAX + 1];
	struct nvme_subsystem *subsystem = read_host(call, &nqn);
	struct nvme_host *host =
		subsystem ? control_get_host(subsystem, nqn, call->error) :
			    NULL;
	struct nvme_host_keys keys = {};

	if (!host)
		return call->error->code;
	keys.of[NVME_TLS_KEY] = host->keys.of[NVME_TLS_KEY];
	return read_keys(call, &keys) ?:
		       control_set_host_keys(call->control, subsystem, host,
					     &keys, call->error);
}

static int on_viewer(struct call *call,
		     int (*operation)(struct control *, struct nvme_subsystem *,
				      uint32_t, const char *, struct error *))
{
	char nqn[NVME_NQN_MAX + 1], host[NVME_NQN_MAX + 1];
	struct nvme_subsystem *subsystem;
	uint32_t id;

	if (READ_PARAMS(call->params, call->error, NEEDED("nqn", TEXT, nqn),
			NEEDED("nsid", NUMBER, id), NEEDED("host", TEXT, host)))
		return call->error->code;
	subsystem = control_get_subsystem(call->control, nqn, call->error);
	if (!subsystem)
		return call->error->code;
	return operation(call->control, subsystem, id, host, call->error);
}

static int show_namespace(struct call *call)
{
	return on_viewer(call, control_show_namespace);
}

static int hide_namespace(struct call *call)
{
	return on_viewer(call, control_hide_namespace);
}

void describe_viewers(struct json_object *entry,
		      const struct nvme_namespace *ns)
{
	struct nvme_viewer *viewer;
	struct json_object *list;

	if (!ns->config.masked)
		return;
	list = put_array(entry, "hosts");
	TAILQ_FOREACH(viewer, &ns->viewers, link)
		put_text(append_object(list), "nqn", viewer->nqn);
}

void record_viewers(struct json_object *calls, const struct control *control,
		    const struct nvme_subsystem *subsystem,
		    const struct nvme_namespace *ns)
{
	struct nvme_viewer *viewer;

	TAILQ_FOREACH(viewer, &ns->viewers, link) {
		struct json_object *params;

		if (control_is_removed(control, viewer))
			continue;
		params = add_call(calls, "nvmf_ns_add_host");
		put_text(params, "nqn", subsystem->config.nqn);
		put_number(params, "nsid", ns->config.id);
		put_text(params, "host", viewer->nqn);
	}
}

const struct method access_methods[] = {
	{ "keyring_file_add_key", add_key },
	{ "keyring_file_remove_key", remove_key },
	{ "keyring_get_keys", get_keys },
	{ "nvmf_subsystem_add_host", add_host },
	{ "nvmf_subsystem_set_keys", set_keys },
	{ "nvmf_ns_add_host", show_namespace },
	{ "nvmf_ns_remove_host", hide_namespace },
	{},
};
