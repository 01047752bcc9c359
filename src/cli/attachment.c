// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/attachment.h"
#include "control/json.h"

#define RECORD_PREFIX ATTACHMENT_FOLDER "/ublkb"

char *attachment_absolute_uri(const char *text)
{
	size_t scheme = strlen("bar://");
	char *folder, *uri = NULL;

	if (strncasecmp(text, "bar://", scheme) || text[scheme] == '/')
		return strdup(text);
	folder = getcwd(NULL, 0);
	if (folder && asprintf(&uri, "bar://%s/%s", folder, text + scheme) < 0)
		uri = NULL;
	free(folder);
	return uri;
}

int attachments_lock(struct error *error)
{
	int fd;

	mkdir(ATTACHMENT_FOLDER, 0755);
	/* Not the folder itself, which any user could lock. */
	fd = open(ATTACHMENT_FOLDER "/attach.lock",
		  O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || flock(fd, LOCK_EX))
		return fail_errno(error, "this needs root; cannot lock %s",
				  ATTACHMENT_FOLDER);
	return fd;
}

static struct json_object *field(const struct attachment *attachment,
				 const char *name)
{
	return json_object_object_get(attachment->record, name);
}

static bool load(struct attachment *attachment, const char *path)
{
	*attachment = (struct attachment){
		.number = atoi(path + strlen(RECORD_PREFIX)),
		.fd = open(path, O_RDWR | O_CLOEXEC),
	};
	if (attachment->fd < 0)
		return false;
	attachment->record = json_object_from_fd(attachment->fd);
	attachment->served = flock(attachment->fd, LOCK_SH | LOCK_NB);
	attachment->server = json_object_get_int(field(attachment, "server"));
	attachment->token = json_object_get_uint64(field(attachment, "token"));
	return true;
}

static bool matches(const struct attachment *attachment, const char *name,
		    const uuid_t uuid)
{
	const char *ours = json_object_get_string(field(attachment, "uuid"));
	char text[UUID_STR_LEN];

	snprintf(text, sizeof(text), "/dev/ublkb%u", attachment->number);
	if (!strcmp(name, text) || !strcmp(name, text + strlen("/dev/")) ||
	    json_object_object_get(field(attachment, "uris"), name))
		return true;
	if (!uuid || uuid_is_null(uuid) || !ours)
		return false;
	uuid_unparse_lower(uuid, text);
	return !strcmp(ours, text);
}

bool attachment_find(struct attachment *found, const char *name,
		     const uuid_t uuid)
{
	struct attachment candidate;
	glob_t paths = {};

	*found = (struct attachment){ .fd = -1 };
	glob(RECORD_PREFIX "*.json", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc && !found->served; i++) {
		if (!load(&candidate, paths.gl_pathv[i]))
			continue;
		if (matches(&candidate, name, uuid)) {
			attachment_close(found);
			*found = candidate;
		} else {
			attachment_close(&candidate);
		}
	}
	globfree(&paths);
	return found->fd >= 0;
}

static char *path_of(const struct attachment *attachment, char path[64])
{
	snprintf(path, 64, RECORD_PREFIX "%u.json", attachment->number);
	return path;
}

int attachment_create(struct attachment *attachment, const uuid_t uuid,
		      struct error *error)
{
	char path[64], text[UUID_STR_LEN];

	/* One that is left names a device that has gone. */
	attachment_remove(attachment);
	attachment->fd = open(path_of(attachment, path),
			      O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (attachment->fd < 0 || flock(attachment->fd, LOCK_EX))
		return fail_errno(error, "cannot create %s", path);
	attachment->record = json_object_new_object();
	uuid_unparse_lower(uuid, text);
	put_text(attachment->record, "uuid", text);
	put_number(attachment->record, "server", getpid());
	put_number(attachment->record, "token", attachment->token);
	put_object(attachment->record, "uris");
	return 0;
}

/* In place, for the lock is on this very file. A record only grows. */
int attachment_add_uri(struct attachment *attachment, const char *uri,
		       struct error *error)
{
	put_object(field(attachment, "uris"), uri);
	if (lseek(attachment->fd, 0, SEEK_SET) ||
	    json_object_to_fd(attachment->fd, attachment->record, 0))
		return fail_errno(error, "cannot write to %s",
				  ATTACHMENT_FOLDER);
	return 0;
}

bool attachment_await_end(struct attachment *attachment)
{
	struct stat status;

	flock(attachment->fd, LOCK_SH);
	return !fstat(attachment->fd, &status) && !status.st_nlink;
}

void attachment_remove(struct attachment *attachment)
{
	char path[64];

	unlink(path_of(attachment, path));
}

void attachment_close(struct attachment *attachment)
{
	if (attachment->fd >= 0)
		close(attachment->fd);
	json_object_put(attachment->record);
	attachment->fd = -1;
	attachment->record = NULL;
}
