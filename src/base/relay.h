/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A pipe through which pages go to a socket without being copied. The socket keeps
 * references to them, and reads them when it transmits.
 *
 * A relay belongs to one thread, and serves one transfer at a time. Filling it
 * drops whatever an earlier transfer has left, so no data reaches the wrong host.
 */
#ifndef BASE_RELAY_H
#define BASE_RELAY_H

#include <sys/types.h>

#include "base/util.h"

struct relay {
	int pipe[2];
	size_t held;
};

/* It holds up to @size bytes, or less if the system's limit for pipes is lower. */
bool relay_open(struct relay *relay, size_t size);
void relay_close(struct relay *relay);

/* These two take as much as they can, and leave the amount in relay->held. */
void relay_take_memory(struct relay *relay, const void *data, size_t length);
void relay_take_file(struct relay *relay, int fd, off_t offset, size_t length);

/* Returns how many bytes the socket has taken. The thread must block SIGPIPE. */
size_t relay_send(struct relay *relay, int socket);
/* Copies out all that it still holds. */
void relay_read(struct relay *relay, void *data);

#endif
