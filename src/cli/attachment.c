// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/attachment.h"

#define RECORD_PREFIX ATTACHMENT_FOLDER "/attached-"
/*
 * A server marks its record as stopping through the file's mode. Writing to the
 * file could race with a command that adds a name.
 */
#define STOPPING_MODE 0400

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

void attachment_identify(const struct host_namespace *ns, unsigned int path,
			 char identity[ATTACHMENT_IDENTITY_SIZE])
{
	struct address place = *host_path_address(&ns->path, path);
	char text[ADDRESS_TEXT], uuid[UUID_STR_LEN];
	struct addrinfo *found;
	struct stat status;

	if (!*place.port && !stat(place.host, &status)) {
		snprintf(place.host, sizeof(place.host), "%ju.%ju",
			 (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	} else if (!address_resolve(&place, AF_UNSPEC, &found,
				    &(struct error){})) {
		address_from_socket(&place, found->ai_addr);
		freeaddrinfo(found);
	}
	uuid_unparse_lower(ns->first_identity, uuid);
	snprintf(identity, ATTACHMENT_IDENTITY_SIZE, "%s %.223s %u %.223s",
		 uuid, address_format(&place, text), ns->path.namespace_id,
		 ns->path.subsystem_nqn);
}

int attachments_lock(struct error *error)
{
	int fd;

	mkdir(ATTACHMENT_FOLDER, 0755);
	/*
	 * The lock is on a file that only root can open. Any user could lock
	 * the folder itself.
	 */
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
	struct stat status;

	*attachment =
		(struct attachment){ .fd = open(path, O_RDWR | O_CLOEXEC) };
	if (attachment->fd < 0)
		return false;
	attachment->record = json_object_from_fd(attachment->fd);
	attachment->served = flock(attachment->fd, LOCK_SH | LOCK_NB);
	attachment->stopping = !fstat(attachment->fd, &status) &&
			       (status.st_mode & ACCESSPERMS) == STOPPING_MODE;
	attachment->number = json_object_get_int(field(attachment, "number"));
	attachment->server = json_object_get_int(field(attachment, "server"));
	attachment->token = strtoull(path + strlen(RECORD_PREFIX), NULL, 10);
	return true;
}

static bool matches(const struct attachment *attachment, const char *name)
{
	char device[32];

	snprintf(device, sizeof(device), "/dev/ublkb%u", attachment->number);
	return !strcmp(name, device) ||
	       !strcmp(name, device + strlen("/dev/")) ||
	       json_object_object_get(field(attachment, "names"), name);
}

void attachments_visit(bool (*visit)(struct attachment *attachment,
				     void *context),
		       void *context)
{
	struct attachment each;
	glob_t paths = {};
	bool more = true;

	glob(RECORD_PREFIX "*.json", 0, NULL, &paths);
	for (size_t i = 0; more && i < paths.gl_pathc; i++) {
		if (load(&each, paths.gl_pathv[i]))
			more = visit(&each, context);
		attachment_close(&each);
	}
	globfree(&paths);
}

struct search {
	struct attachment *found;
	const char *name;
};

static bool take_if_named(struct attachment *candidate, void *context)
{
	const struct search *search = context;

	if (matches(candidate, search->name)) {
		attachment_close(search->found);
		*search->found = *candidate;
		*candidate = (struct attachment){ .fd = -1 };
	}
	return !search->found->served;
}

bool attachment_find(struct attachment *found, const char *name)
{
	*found = (struct attachment){ .fd = -1 };
	attachments_visit(take_if_named, &(struct search){ found, name });
	return found->fd >= 0;
}

static char *path_of(const struct attachment *attachment, char path[64])
{
	snprintf(path, 64, RECORD_PREFIX "%" PRIu64 ".json", attachment->token);
	return path;
}

int attachment_create(struct attachment *attachment, const char *uri,
		      const struct host_namespace *ns, unsigned int queue_count,
		      struct error *error)
{
	char path[64];

	attachment->fd = open(path_of(attachment, path),
			      O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (attachment->fd < 0 || flock(attachment->fd, LOCK_EX))
		return fail_errno(error, "cannot create %s", path);
	attachment->record = json_object_new_object();
	put_number(attachment->record, "number", attachment->number);
	put_number(attachment->record, "server", getpid());
	put_text(attachment->record, "uri", uri);
	put_number(attachment->record, "queues", queue_count);
	if (!ns->has_no_identity)
		put_uuid(attachment->record, "serial", ns->first_identity);
	put_object(attachment->record, "names");
	return 0;
}

/*
 * The record is rewritten in place, because the server's lock is on this very
 * file. It only grows, so it needs no truncation.
 */
int attachment_add_name(struct attachment *attachment, const char *name,
			struct error *error)
{
	put_object(field(attachment, "names"), name);
	if (lseek(attachment->fd, 0, SEEK_SET) ||
	    json_object_to_fd(attachment->fd, attachment->record, 0))
		return fail_errno(error, "cannot write to %s",
				  ATTACHMENT_FOLDER);
	return 0;
}

void attachment_mark_stopping(struct attachment *attachment)
{
	fchmod(attachment->fd, STOPPING_MODE);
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
