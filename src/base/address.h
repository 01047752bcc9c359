/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef BASE_ADDRESS_H
#define BASE_ADDRESS_H

#include <netdb.h>

#include "base/error.h"

/* The sizes are those of a discovery log entry's fields. */
struct address {
	char host[256];
	char port[32];
};

#define ADDRESS_TEXT (sizeof(struct address) + 4)

/* SCHEME://HOST[:PORT][/PATH][?QUERY]; an absent part is empty. */
struct uri {
	char scheme[16]; /* in lower case */
	struct address address;
	char path[256]; /* without the first slash */
	char query[512];
};

int uri_parse(const char *text, struct uri *uri, struct error *error);

/* The caller passes the list to freeaddrinfo(). */
int address_resolve(const struct address *address, int family,
		    struct addrinfo **found, struct error *error);
void address_from_socket(struct address *address, const struct sockaddr *from);
/* HOST:PORT, with an IPv6 host in brackets. Returns @text. */
char *address_format(const struct address *address, char text[ADDRESS_TEXT]);
bool address_is_ipv6(const struct address *address);
bool address_is_wildcard(const struct address *address);

#endif
