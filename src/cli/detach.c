// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/attachment.h"
#include "cli/cli.h"
#include "frontend/ublk.h"

#define IDENTIFY_PATIENCE_MS 3000
#define RETRY_US 2000

static const char help[] =
	"Usage: slingstone detach URI|DEVICE\n"
	"Flushes and removes a block device that attach made. It refuses one that is\n"
	"mounted, and succeeds if there is none.\n"
	"\n"
	"Example:\n"
	"  slingstone detach /dev/ublkb0\n";

/*
 * Connects to find the namespace's identity, since it may have been attached
 * under another spelling of its URI.
 */
static bool find_by_identity(struct attachment *attachment, const char *uri)
{
	const struct session_settings settings = {
		.depth = 1,
		.silence_ms = IDENTIFY_PATIENCE_MS,
	};
	struct session *session =
		session_open(uri, &settings, &(struct error){});
	char identity[ATTACHMENT_IDENTITY_SIZE];

	if (!session)
		return false;
	attachment_identify(session_namespace(session),
			    session_namespace(session)->current_path, identity);
	session_close(session);
	return attachment_find(attachment, identity);
}

static int stop_server(struct attachment *attachment, const char *device,
		       struct error *error)
{
	/*
	 * The device is held open until it has gone, so that nobody mounts it
	 * meanwhile.
	 */
	int claim = open(device, O_RDONLY | O_EXCL | O_CLOEXEC), result = 0;
	char listed[64];

	if (claim < 0 && errno == EBUSY)
		return fail(error, EBUSY, "%s is mounted or otherwise in use",
			    device);
	snprintf(listed, sizeof(listed), "/sys/block/ublkb%u",
		 attachment->number);
	if (attachment->server <= 0 ||
	    (kill(attachment->server, SIGTERM) && errno != ESRCH))
		result = fail_errno(error, "cannot stop the server of %s",
				    device);
	while (!result && claim >= 0 && !access(listed, F_OK))
		usleep(RETRY_US);
	close(claim);
	return result;
}

static int detach_found(struct attachment *attachment, struct error *error)
{
	char device[32];

	snprintf(device, sizeof(device), "/dev/ublkb%u", attachment->number);
	if (attachment->served && stop_server(attachment, device, error))
		return error->code;
	if (attachment_await_end(attachment))
		return 0;
	if (ublk_delete(attachment->number, attachment->token, error))
		return error->code;
	attachment_remove(attachment);
	return fail(
		error, EIO,
		"%s is detached, but writes that were not flushed may be lost; see %s/ublkb%u.log",
		device, ATTACHMENT_FOLDER, attachment->number);
}

static int detach_named(const char *name, struct error *error)
{
	struct attachment attachment;
	int lock = attachments_lock(error), result = 0;

	if (lock < 0)
		return lock;
	if (attachment_find(&attachment, name) ||
	    find_by_identity(&attachment, name))
		result = detach_found(&attachment, error);
	else
		log_line("%s is not attached", name);
	attachment_close(&attachment);
	close(lock);
	return result;
}

static int detach(char **operands, struct error *error)
{
	/* A device may be named by a link, such as the one for its serial number. */
	char *name =
		(*operands[0] == '/' ? realpath(operands[0], NULL) : NULL) ?:
			attachment_absolute_uri(operands[0]);
	int result = name ? detach_named(name, error) : fail_memory(error);

	free(name);
	return result;
}

const struct command detach_command = {
	.name = "detach",
	.summary = "remove such a device",
	.help = help,
	.least_operands = 1,
	.most_operands = 1,
	.run = detach,
};
