/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Arguments that the commands for NFS have in common. */
#ifndef CLI_NODE_OPTIONS_H
#define CLI_NODE_OPTIONS_H

#include "base/address.h"

#define ROOT_HELP \
	"  --root DIR  read /proc, /sys and the like below DIR, as in a container\n"

int parse_port(const char *text, struct address *server, struct error *error);
/*
 * HOST, [IPV6] or either with :/export, as mount takes them. @exported, unless
 * it is NULL, tells whether an export followed.
 */
int parse_server(const char *text, struct address *server, bool *exported,
		 struct error *error);

#endif
