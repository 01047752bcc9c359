// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A port that accepts TCP connections. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/acceptor.h"
#include "base/tcp_socket.h"
#include "transport/ip.h"

/* The port's loop also serves hosts, so a flood of connections must not hold it. */
#define BATCH 64
#define PAUSE_NS (NS_PER_MS / 10)

struct ip_listener {
	struct acceptor acceptor;
	struct nvme_port *port;
	ip_adopter *adopt;
	void *context;
};

static void accept_some(struct acceptor *acceptor)
{
	struct ip_listener *listener =
		container_of(acceptor, struct ip_listener, acceptor);

	for (int i = 0; i < BATCH && !nvme_port_must_wait(listener->port);
	     i++) {
		int fd = acceptor_next(acceptor);

		if (fd < 0)
			return;
		listener->adopt(listener->port, fd);
	}
	acceptor_return_in(acceptor, PAUSE_NS);
}

void *ip_listener_context(const struct nvme_port *port)
{
	return ((struct ip_listener *)port->context)->context;
}

int ip_listen(struct nvme_port *port, ip_adopter *adopt, void *context,
	      struct error *error)
{
	struct ip_listener *listener;
	struct addrinfo *where;
	int fd, result;

	if (address_resolve(&port->address, AF_UNSPEC, &where, error))
		return error->code;
	listener = malloc(sizeof(*listener));
	if (!listener) {
		freeaddrinfo(where);
		return fail_memory(error);
	}
	listener->port = port;
	listener->adopt = adopt;
	listener->context = context;
	listener->acceptor = (struct acceptor){ accept_some, port->loop };
	fd = tcp_socket_listen(where, &port->address);
	result = fd < 0 ? fail(error, errno, "%s", strerror(errno)) :
			  acceptor_start(&listener->acceptor, fd, error);
	if (result)
		free(listener);
	else
		port->context = listener;
	freeaddrinfo(where);
	return result;
}

void ip_stop_listen(struct nvme_port *port)
{
	struct ip_listener *listener = port->context;

	acceptor_stop(&listener->acceptor);
	free(listener);
}
