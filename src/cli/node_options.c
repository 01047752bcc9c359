// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>

#include "base/parse.h"
#include "cli/node_options.h"

int parse_port(const char *text, struct address *server, struct error *error)
{
	unsigned int port;

	if (parse_number(text, 1, UINT16_MAX, &port, error))
		return error->code;
	snprintf(server->port, sizeof(server->port), "%u", port);
	return 0;
}

int parse_server(const char *text, struct address *server, bool *exported,
		 struct error *error)
{
	const char *export = strstr(text, ":/"), *host = text;
	size_t length = export ? (size_t)(export - text) : strlen(text);

	if (length > 2 && *text == '[' && text[length - 1] == ']') {
		host++;
		length -= 2;
	}
	if (!length || length >= sizeof(server->host))
		return fail(error, EINVAL, "'%.300s' does not name a server",
			    text);
	sprintf(server->host, "%.*s", (int)length, host);
	if (address_is_ipv6(server) &&
	    strchr(server->host, ':') == strrchr(server->host, ':'))
		return fail(
			error, EINVAL,
			"'%.300s': an export starts with /, and a port goes in --port",
			text);
	if (address_is_ipv6(server) && export && host == text)
		return fail(error, EINVAL,
			    "'%.300s': put an IPv6 address in brackets", text);
	if (exported)
		*exported = export;
	return 0;
}
