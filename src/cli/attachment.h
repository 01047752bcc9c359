/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The records of attached namespaces, one file in /run for each device. Its
 * server holds a lock on it, and removes it after a clean end.
 */
#ifndef CLI_ATTACHMENT_H
#define CLI_ATTACHMENT_H

#include <json-c/json.h>
#include <uuid/uuid.h>

#include "base/error.h"

#define ATTACHMENT_FOLDER "/run/slingstone"

struct attachment {
	unsigned int number; /* of /dev/ublkbN */
	int fd;
	bool served;
	pid_t server;
	uint64_t token;
	struct json_object *record;
};

/* A copy to free, in which a window's path is absolute; or NULL. */
char *attachment_absolute_uri(const char *text);
/* Keeps other attach and detach commands out until the descriptor is closed. */
int attachments_lock(struct error *error);
/*
 * Finds one by its device's name, by a URI that it was attached with, or, if
 * @uuid is not NULL, by that. If several match, one that is served comes first.
 */
bool attachment_find(struct attachment *found, const char *name,
		     const uuid_t uuid);
/* Leaves it locked, as served by this process. */
int attachment_create(struct attachment *attachment, const uuid_t uuid,
		      struct error *error);
int attachment_add_uri(struct attachment *attachment, const char *uri,
		       struct error *error);
/* Waits until its server has ended. Returns whether that was clean. */
bool attachment_await_end(struct attachment *attachment);
void attachment_remove(struct attachment *attachment);
void attachment_close(struct attachment *attachment);

#endif
