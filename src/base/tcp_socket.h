/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef BASE_TCP_SOCKET_H
#define BASE_TCP_SOCKET_H

#include "base/address.h"

/*
 * Returns a non-blocking listening socket, and in @bound its address; or -1
 * with errno set.
 */
int tcp_socket_listen(const struct addrinfo *where, struct address *bound);

#endif
