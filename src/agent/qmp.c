// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/qmp.h"
#include "base/json.h"
#include "base/unix_socket.h"

#define PATIENCE_S 10
#define LONGEST_LINE (16 * KIB)

static void limit_waits(int fd)
{
	const struct timeval limit = { PATIENCE_S };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

static int connect_to(const char *path, struct error *error)
{
	struct sockaddr_un address;
	int fd;

	if (unix_address(path, &address, error))
		return error->code;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	limit_waits(fd);
	if (fd >= 0 &&
	    !connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	fail_errno(error, "cannot connect to %s", path);
	if (error->code == -ENOENT)
		error->code = -ECONNREFUSED;
	close(fd);
	return error->code;
}

static int send_command(struct qmp *qmp, const char *text, struct error *error)
{
	ssize_t length = strlen(text);

	if (send(fileno(qmp->stream), text, length, MSG_NOSIGNAL) != length)
		return fail_errno(error, "cannot write to QEMU");
	return 0;
}

/* Returns 1 for a message that is neither a refusal nor has the @wanted member. */
static int judge(struct json_object *message, const char *wanted,
		 struct error *error)
{
	struct json_object *refusal = json_object_object_get(message, "error");

	if (!refusal)
		return !json_object_object_get_ex(message, wanted, NULL);
	return fail(error,
		    strcmp(text_of(refusal, "class"), "DeviceNotFound") ?
			    EREMOTEIO :
			    ENODEV,
		    "QEMU refuses: %s", text_of(refusal, "desc"));
}

static int await_message(struct qmp *qmp, const char *wanted,
			 struct error *error)
{
	uint64_t deadline = now_ns() + PATIENCE_S * NS_PER_S;
	char line[LONGEST_LINE];

	while (now_ns() < deadline && fgets(line, sizeof(line), qmp->stream)) {
		struct json_object *message = json_tokener_parse(line);
		int result = judge(message, wanted, error);

		json_object_put(message);
		if (result <= 0)
			return result;
	}
	if (feof(qmp->stream) || (ferror(qmp->stream) && errno == ECONNRESET))
		return fail(error, ECONNRESET, "QEMU has closed its monitor");
	if (ferror(qmp->stream) && errno != EAGAIN)
		return fail_errno(error, "cannot read from QEMU");
	return fail(
		error, ETIMEDOUT,
		"QEMU's monitor did not answer in %d s; does it have another client?",
		PATIENCE_S);
}

int qmp_run(struct qmp *qmp, const char *command, struct json_object *arguments,
	    struct error *error)
{
	struct json_object *request = json_object_new_object();
	const char *text;
	int result;

	put_text(request, "execute", command);
	if (arguments)
		json_object_object_add(request, "arguments", arguments);
	text = json_object_to_json_string(request);
	result = text ? send_command(qmp, text, error) : fail_memory(error);
	json_object_put(request);
	return result ?: await_message(qmp, "return", error);
}

int qmp_open(struct qmp *qmp, const char *path, struct error *error)
{
	int fd = connect_to(path, error);

	if (fd < 0)
		return fd;
	qmp->stream = fdopen(fd, "r");
	if (!qmp->stream) {
		close(fd);
		return fail_memory(error);
	}
	/* QEMU takes commands only once it has sent its greeting. */
	if (!await_message(qmp, "QMP", error) &&
	    !qmp_run(qmp, "qmp_capabilities", NULL, error))
		return 0;
	qmp_close(qmp);
	return error->code;
}

void qmp_close(struct qmp *qmp)
{
	fclose(qmp->stream);
}
