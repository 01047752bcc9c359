// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * State that has no "storage" member comes from the first release. That one
 * derived a UUID from a path and a time of birth, or from a volume's name, and
 * saved it as if it had been given. Migrating keeps each disk's UUID, but ties it
 * to the storage that is at its path now.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "jsonrpc/saved_identity.h"
#include "volume/file/file.h"
#include "volume/mem/mem.h"

static void omit_identifiers(struct json_object *params, bool uuid, bool nguid)
{
	if (uuid)
		json_object_object_del(params, "uuid");
	if (nguid)
		json_object_object_del(params, "nguid");
}

void identity_omit_derived(struct json_object *params,
			   const struct nvme_namespace *ns)
{
	/* A UUID that the storage carries must not pass to its successor. */
	bool is_carried = !uuid_compare(ns->config.uuid, ns->volume->uuid);

	omit_identifiers(params, ns->uuid_is_derived || is_carried,
			 !uuid_compare(ns->config.nguid, ns->config.uuid));
}

void identity_record(struct json_object *list,
		     const struct storage_record *record)
{
	const struct crypto_mark *mark = &record->mark;
	struct json_object *entry = append_object(list);

	put_uuid(entry, "id", record->storage);
	if (*record->label) {
		put_number(entry, "birth", record->birth);
		put_text(entry, "label", record->label);
	}
	if (mark->block_size) {
		put_hex(entry, "key_salt", mark->salt, sizeof(mark->salt));
		put_hex(entry, "key_check", mark->check, sizeof(mark->check));
		put_number(entry, "block_size", mark->block_size);
	}
}

void identity_save(struct control *control, struct json_object *document)
{
	struct json_object *list = put_array(document, HISTORY_MEMBER);
	struct storage_record *record;

	TAILQ_FOREACH(record, &control->history, link)
		identity_record(list, record);
}

static int read_record(struct control *control, struct json_object *entry,
		       struct error *error)
{
	struct crypto_mark mark = {};
	struct origin origin = {};

	if (READ_PARAMS(entry, error, NEEDED("id", HEX, origin.storage),
			OPTIONAL("birth", NUMBER, origin.birth),
			OPTIONAL("label", TEXT, origin.label),
			OPTIONAL("key_salt", HEX, mark.salt),
			OPTIONAL("key_check", HEX, mark.check),
			OPTIONAL("block_size", NUMBER, mark.block_size)) ||
	    history_add(control, &origin, error))
		return error->code;
	TAILQ_LAST(&control->history, storage_records)->mark = mark;
	return 0;
}

static int read_history(struct control *control, struct json_object *list,
			struct error *error)
{
	if (!json_object_is_type(list, json_type_array))
		return fail(error, EINVAL, "its storage must be a list");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		if (read_record(control, json_object_array_get_idx(list, i),
				error))
			return fail_within(error, "storage entry %zu", i + 1);
	}
	return 0;
}

static struct json_object *params_at(struct json_object *calls, size_t index)
{
	return json_object_object_get(json_object_array_get_idx(calls, index),
				      "params");
}

/*
 * The first release saved a UUID with every namespace. One without it was
 * written by hand, perhaps for many machines, so no host knows its disk by path.
 */
static bool is_exported_afresh(struct json_object *calls, size_t index)
{
	const char *name = text_of(params_at(calls, index), "name");

	while (++index < json_object_array_length(calls)) {
		struct json_object *params = params_at(calls, index);
		struct json_object *ns =
			json_object_object_get(params, "namespace");

		if (ns && (!*name || !strcmp(text_of(ns, "bdev_name"), name)))
			return !json_object_object_get(ns, "uuid");
		if (*name && !strcmp(text_of(params, "base_bdev_name"), name))
			name = text_of(params, "name");
	}
	return false;
}

/* A call that makes no sense is passed over here, and fails when it is replayed. */
static int keep_first_origin(struct control *control, struct json_object *calls,
			     size_t index, struct error *error)
{
	const char *path = text_of(params_at(calls, index), "filename");
	struct volume_config config = {};
	struct origin origin;
	int fd, result;

	if (!*path || is_exported_afresh(calls, index) ||
	    file_set_path(&config, path, error))
		return 0;
	fd = open(config.path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return 0;
	result = origin_find(&origin, fd, config.path, error);
	close(fd);
	memcpy(origin.label, config.path, sizeof(origin.label));
	return result ?: history_add(control, &origin, error);
}

int identity_restore(struct control *control, struct json_object *document,
		     struct error *error)
{
	struct json_object *calls = json_object_object_get(document, "config");
	struct json_object *history =
		json_object_object_get(document, HISTORY_MEMBER);

	if (history)
		return read_history(control, history, error);
	for (size_t i = 0; i < json_object_array_length(calls); i++) {
		if (keep_first_origin(control, calls, i, error))
			return error->code;
	}
	return 0;
}

static bool has_given_uuid(const struct volume *volume)
{
	while (volume && uuid_is_null(volume->config.uuid))
		volume = volume->config.base;
	return volume;
}

static bool came_from_options(struct json_object *document)
{
	struct json_object *changed =
		json_object_object_get(document, "changed");

	return json_object_object_get(document, "options") && changed &&
	       !json_object_get_boolean(changed);
}

static bool was_derived(const uuid_t saved, const struct volume *volume,
			const char *nqn, struct json_object *document)
{
	const struct volume_config *config = &volume->config;
	uuid_t derived;

	volume_derive_uuid(volume, nqn, derived);
	if (config->kind == &mem_kind && !has_given_uuid(volume))
		origin_derive_uuid(&(struct origin){}, config->name,
				   config->block_size, nqn, derived);
	if (!uuid_compare(saved, derived))
		return true;
	/*
	 * It was either given, or derived for storage that has been replaced since.
	 * The options cannot give one here, and a layer on memory is always new.
	 */
	return !has_given_uuid(volume) &&
	       uuid_type(saved) == uuid_type(derived) &&
	       (came_from_options(document) ||
		(config->base &&
		 volume_bottom(volume)->config.kind == &mem_kind));
}

void identity_migrate(struct control *control, struct json_object *document,
		      struct json_object *call)
{
	struct json_object *params = json_object_object_get(call, "params");
	struct json_object *ns = json_object_object_get(params, "namespace");
	uuid_t uuid = {}, nguid = {};
	struct volume *volume;
	struct error ignored;

	if (!ns || json_object_object_get(document, HISTORY_MEMBER) ||
	    READ_PARAMS(ns, &ignored, NEEDED("uuid", HEX, uuid),
			OPTIONAL("nguid", HEX, nguid), IGNORED("bdev_name"),
			IGNORED("nsid"), IGNORED("eui64")))
		return;
	volume =
		control_get_volume(control, text_of(ns, "bdev_name"), &ignored);
	if (volume)
		omit_identifiers(ns,
				 was_derived(uuid, volume,
					     text_of(params, "nqn"), document),
				 !uuid_compare(nguid, uuid));
}
