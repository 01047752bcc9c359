// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The keyring: keys for authentication and TLS, each with a name and a file. */
#include <errno.h>
#include <stdlib.h>

#include "base/scrub.h"
#include "base/secret.h"
#include "control/access.h"

static struct nvme_key_file *find(struct control *control, const char *name)
{
	struct nvme_key_file *file;

	LOOKUP_FOREACH(file, &control->key_file_lookup, lookup_text(name)) {
		if (!strcmp(file->name, name))
			break;
	}
	return file;
}

struct nvme_key_file *control_get_key_file(struct control *control,
					   const char *name,
					   struct error *error)
{
	struct nvme_key_file *file = find(control, name);

	if (!file && !nvme_key_check_not_in(name, error))
		fail(error, ENOKEY,
		     "there is no key %s; keyring_file_add_key adds one", name);
	return file;
}

static void discard(struct nvme_key_file *file)
{
	explicit_bzero(&file->key, sizeof(file->key));
	free(file);
}

static void forget(struct control *control, struct nvme_key_file *file)
{
	TAILQ_REMOVE(&control->key_files, file, link);
	lookup_remove(&file->by_name, 1);
	control->key_file_count--;
	discard(file);
}

static void drop_key_file(struct control *control, const struct change *change)
{
	forget(control, change->object);
}

static int check_name(struct control *control, const char *name,
		      struct error *error)
{
	struct nvme_key_file *other = find(control, name);

	if (other)
		return fail(error, EEXIST, "the key %s exists already", name);
	if (control->key_file_count == CONTROL_MAX_KEY_FILES)
		return fail(error, ENOSPC, "a target has at most %d keys",
			    CONTROL_MAX_KEY_FILES);
	if (strlen(name) >= sizeof(other->name))
		return fail(error, ENAMETOOLONG,
			    "a key's name has at most %zu bytes",
			    sizeof(other->name) - 1);
	return nvme_key_check_not_in(name, error);
}

struct nvme_key_file *control_add_key_file(struct control *control,
					   const char *name, const char *path,
					   struct error *error)
{
	struct nvme_key_file *file = calloc(1, sizeof(*file));
	const struct change change = { file, .subject = CHANGED_KEY_FILE,
				       .undo = drop_key_file };
	bool failed;

	if (!file) {
		fail_memory(error);
		return NULL;
	}
	failed = check_name(control, name, error) ||
		 nvme_key_set_path(file->path, path, error) ||
		 secret_lock(&file->key, sizeof(file->key), error) ||
		 nvme_key_read(&file->key, file->path, error);
	scrub_thread();
	if (failed) {
		discard(file);
		return NULL;
	}
	memcpy(file->name, name, strlen(name));
	file->serial = ++control->last_key_serial;
	TAILQ_INSERT_TAIL(&control->key_files, file, link);
	lookup_add(&control->key_file_lookup, &file->by_name, lookup_text(name),
		   file);
	control->key_file_count++;
	return control_record(control, &change, error) ? NULL : file;
}

static bool has_file(const struct nvme_host *host,
		     const struct nvme_key_file *file)
{
	for (int role = 0; role < NVME_KEY_ROLES; role++) {
		if (host->keys.of[role] == file)
			return true;
	}
	return false;
}

int control_remove_key_file(struct control *control, struct nvme_key_file *file,
			    struct error *error)
{
	const struct change change = { file, .subject = CHANGED_KEY_FILE,
				       .removes = true,
				       .apply = drop_key_file };
	struct nvme_subsystem *subsystem;
	struct nvme_host *host;

	TAILQ_FOREACH(subsystem, &control->target->subsystems, link) {
		TAILQ_FOREACH(host, &subsystem->hosts, link) {
			if (has_file(host, file))
				return fail(
					error, EBUSY,
					"the host %s of %s has the key %s; remove the host, or give it another key",
					host->nqn, subsystem->config.nqn,
					file->name);
		}
	}
	return control_record(control, &change, error);
}

void control_forget_key_files(struct control *control)
{
	while (!TAILQ_EMPTY(&control->key_files))
		forget(control, TAILQ_FIRST(&control->key_files));
}
