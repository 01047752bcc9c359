/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The records of attached namespaces, one file in /run for each attachment. Its
 * server holds a lock on it, and removes it after a clean end.
 */
#ifndef CLI_ATTACHMENT_H
#define CLI_ATTACHMENT_H

#include <json-c/json.h>

#include "host/find.h"

#define ATTACHMENT_FOLDER "/run/slingstone"
#define ATTACHMENT_IDENTITY_SIZE 512

struct attachment {
	unsigned int number; /* of /dev/ublkbN */
	int fd;
	bool served, stopping;
	pid_t server;
	uint64_t token; /* unique, unlike the number */
	struct json_object *record;
};

/*
 * Returns a copy of the URI in which a window's path is absolute, or NULL if
 * there is no memory. The caller frees it.
 */
char *attachment_absolute_uri(const char *text);
/*
 * Gives a name that is the same for every spelling of a path's URI. The UUID alone
 * would not do, since two servers with the same options derive the same one for
 * different disks.
 */
void attachment_identify(const struct host_namespace *ns, unsigned int path,
			 char identity[ATTACHMENT_IDENTITY_SIZE]);

/* Keeps other attach and detach commands out until the descriptor is closed. */
int attachments_lock(struct error *error);
/*
 * Finds one by its device, its identity, or a URI that it was attached with. If
 * several match, one that is served comes first.
 */
bool attachment_find(struct attachment *found, const char *name);
/* Lends each record to @visit, until that returns false. It needs no lock. */
void attachments_visit(bool (*visit)(struct attachment *attachment,
				     void *context),
		       void *context);
/*
 * Creates the record and keeps it locked, which shows that this process serves
 * it.
 */
int attachment_create(struct attachment *attachment, const char *uri,
		      const struct host_namespace *ns, unsigned int queue_count,
		      struct error *error);
int attachment_add_name(struct attachment *attachment, const char *name,
			struct error *error);
void attachment_mark_stopping(struct attachment *attachment);
/* Waits until its server has ended. Returns whether that was clean. */
bool attachment_await_end(struct attachment *attachment);
void attachment_remove(struct attachment *attachment);
void attachment_close(struct attachment *attachment);

#endif
