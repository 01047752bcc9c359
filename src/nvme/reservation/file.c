// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A state's stored form, which is one JSON object. A new file is written and
 * flushed beside the old one, and then renamed over it. So a power loss leaves one
 * of the two whole, and the command is answered only once it is the new one.
 */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/params.h"
#include "nvme/reservation/state.h"

#define FORMAT_VERSION 1
/* This is several times what the most registrants take. */
#define LARGEST_FILE MIB

static struct json_object *describe(const struct nvme_reservations *state,
				    const uuid_t uuid)
{
	struct json_object *document = json_object_new_object(), *list;

	put_number(document, "version", FORMAT_VERSION);
	put_uuid(document, "namespace", uuid);
	put_flag(document, "write_protected", state->write_protected);
	put_flag(document, "persists", state->persists);
	put_number(document, "generation", state->generation);
	put_number(document, "type", state->persists ? state->type : 0);
	put_uuid(document, "holder", state->holder);
	list = put_array(document, "registrants");
	for (unsigned int i = 0; state->persists && i < state->count; i++) {
		struct json_object *entry = append_object(list);
		uint64_t key = htobe64(state->registrants[i].key);

		put_uuid(entry, "host", state->registrants[i].host);
		put_hex(entry, "key", &key, sizeof(key));
	}
	return document;
}

static int replace(const char *path, struct json_object *document,
		   struct error *error)
{
	char draft[PATH_MAX + sizeof(DRAFT_SUFFIX)];
	int fd, result = 0;

	snprintf(draft, sizeof(draft), "%s" DRAFT_SUFFIX, path);
	fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
		  0600);
	if (fd < 0)
		return fail_errno(error, "cannot create %s", draft);
	if (json_object_to_fd(fd, document, JSON_C_TO_STRING_PRETTY) ||
	    fsync(fd) || rename(draft, path)) {
		result = fail_errno(error, "cannot write %s", path);
		unlink(draft);
	}
	close(fd);
	return result;
}

int reservations_save(const struct nvme_reservations *state, const char *path,
		      const uuid_t uuid, struct error *error)
{
	struct json_object *document;
	int result = 0;

	if (reservations_need_file(state)) {
		document = describe(state, uuid);
		result = replace(path, document, error);
		json_object_put(document);
	} else if (unlink(path) && errno != ENOENT) {
		result = fail_errno(error, "cannot remove %s", path);
	}
	return result ?: flush_folder_of(path, error);
}

static int read_registrant(struct nvme_reservations *state,
			   struct json_object *entry, struct error *error)
{
	struct nvme_registrant found = {};

	if (READ_PARAMS(entry, error, NEEDED("host", HEX, found.host),
			NEEDED("key", HEX, found.key)))
		return fail_within(error, "registrant %u", state->count + 1);
	if (!found.key || reservations_find(state, found.host))
		return fail(error, EINVAL,
			    "registrant %u has no key, or is listed twice",
			    state->count + 1);
	found.key = be64toh(found.key);
	state->registrants[state->count++] = found;
	return 0;
}

static bool has_holder(const struct nvme_reservations *state)
{
	for (unsigned int i = 0; i < state->count; i++) {
		if (reservations_held_by(state, state->registrants[i].host))
			return true;
	}
	return false;
}

static int read_document(struct nvme_reservations *state,
			 struct json_object *document, const uuid_t uuid,
			 struct error *error)
{
	struct json_object *list =
		json_object_object_get(document, "registrants");
	int version = json_object_get_int(
		json_object_object_get(document, "version"));
	uuid_t owner = {};

	if (version > FORMAT_VERSION)
		return fail(
			error, EINVAL,
			"it has format %d, from a later release; this one reads %d",
			version, FORMAT_VERSION);
	if (version < 1 || !json_object_is_type(list, json_type_array) ||
	    json_object_array_length(list) > NVME_MAX_REGISTRANTS)
		return fail(error, EINVAL,
			    "it is damaged, or was not written by Slingstone");
	if (READ_PARAMS(document, error, IGNORED("version"),
			IGNORED("registrants"), NEEDED("namespace", HEX, owner),
			NEEDED("write_protected", FLAG, state->write_protected),
			NEEDED("persists", FLAG, state->persists),
			NEEDED("generation", NUMBER, state->generation),
			NEEDED("type", NUMBER, state->type),
			NEEDED("holder", HEX, state->holder)))
		return error->code;
	if (uuid_compare(owner, uuid))
		return fail(error, ESTALE, "it belongs to another namespace");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		if (read_registrant(state, json_object_array_get_idx(list, i),
				    error))
			return error->code;
	}
	if (state->type > NVME_ACCESS_ALL_REGISTRANTS ||
	    (state->type && !has_holder(state)))
		return fail(error, EINVAL,
			    "its reservation has no known type or holder");
	return 0;
}

/* We never leave a file empty, so an empty one was made ready for us. */
static int read_file(struct nvme_reservations *state, int fd, const uuid_t uuid,
		     struct error *error)
{
	struct json_object *document;
	struct stat status;
	int result;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    status.st_size > LARGEST_FILE)
		return fail(error, EINVAL, "it is not a file of at most 1 MiB");
	if (!status.st_size)
		return 0;
	document = json_object_from_fd(fd);
	result = read_document(state, document, uuid, error);
	json_object_put(document);
	return result;
}

/* A folder that is missing may be on a file system that is not mounted. */
static int check_folder_of(const char *path, struct error *error)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (access(dirname(copy), F_OK))
		return fail_errno(error, "cannot find the folder of %s", path);
	return 0;
}

static int load_into(struct nvme_reservations *state, const char *path,
		     const uuid_t uuid, struct error *error)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), result;

	if (fd < 0 && errno == ENOENT)
		return check_folder_of(path, error);
	if (fd < 0)
		return fail_errno(error, "cannot read %s", path);
	result = read_file(state, fd, uuid, error);
	close(fd);
	if (result)
		fail_within(
			error,
			"cannot restore the reservations in %s (remove it to drop them)",
			path);
	return result;
}

struct nvme_reservations *reservations_load(const char *path, const uuid_t uuid,
					    struct error *error)
{
	struct nvme_reservations *roomy =
		reservations_allocate(NVME_MAX_REGISTRANTS);
	struct nvme_reservations *state = NULL;

	if (!roomy) {
		fail_memory(error);
	} else if (!load_into(roomy, path, uuid, error)) {
		state = reservations_copy(roomy);
		if (!state)
			fail_memory(error);
	}
	free(roomy);
	return state;
}
