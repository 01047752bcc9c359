// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/relay.h"

bool relay_open(struct relay *relay, size_t size)
{
	relay->held = 0;
	if (pipe2(relay->pipe, O_NONBLOCK | O_CLOEXEC))
		return false;
	fcntl(relay->pipe[1], F_SETPIPE_SZ, size);
	return true;
}

void relay_close(struct relay *relay)
{
	close(relay->pipe[0]);
	close(relay->pipe[1]);
}

/* If this failed, the rest of one host's data would go to the next. */
static void take_out(struct relay *relay, void *data, size_t length)
{
	if (length && read(relay->pipe[0], data, length) != (ssize_t)length)
		abort();
	relay->held -= length;
}

static void drop_leftovers(struct relay *relay)
{
	char unwanted[16 * KIB];

	while (relay->held)
		take_out(relay, unwanted, MIN(relay->held, sizeof(unwanted)));
}

void relay_take_memory(struct relay *relay, const void *data, size_t length)
{
	struct iovec whole = { (void *)data, length };
	ssize_t taken;

	drop_leftovers(relay);
	taken = vmsplice(relay->pipe[1], &whole, 1, SPLICE_F_NONBLOCK);
	relay->held = MAX(taken, 0);
}

void relay_take_file(struct relay *relay, int fd, off_t offset, size_t length)
{
	ssize_t taken;

	drop_leftovers(relay);
	taken = splice(fd, &offset, relay->pipe[1], NULL, length,
		       SPLICE_F_NONBLOCK);
	relay->held = MAX(taken, 0);
}

size_t relay_send(struct relay *relay, int socket)
{
	ssize_t sent = splice(relay->pipe[0], NULL, socket, NULL, relay->held,
			      SPLICE_F_NONBLOCK);

	sent = MAX(sent, 0);
	relay->held -= sent;
	return sent;
}

void relay_read(struct relay *relay, void *data)
{
	take_out(relay, data, relay->held);
}
