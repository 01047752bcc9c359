// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A port that accepts TCP connections. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/tcp_socket.h"
#include "transport/ip.h"

struct ip_listener {
	struct watch watch;
	struct nvme_port *port;
	ip_adopter *adopt;
	void *context;
};

static void accept_all(struct watch *watch, uint32_t events)
{
	struct ip_listener *listener =
		container_of(watch, struct ip_listener, watch);

	for (;;) {
		int fd = accept4(watch->fd, NULL, NULL,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0)
			listener->adopt(listener->port, fd);
		else if (errno != ECONNABORTED)
			break;
	}
	if (errno != EAGAIN)
		log_limited("cannot accept a connection: %s", strerror(errno));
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
	int result = 0;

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
	listener->watch.ready = accept_all;
	listener->watch.fd = tcp_socket_listen(where, &port->address);
	port->context = listener;
	/* Edge-triggered, or running out of descriptors would make us spin. */
	if (listener->watch.fd < 0 ||
	    loop_watch(port->loop, &listener->watch, EPOLLIN | EPOLLET)) {
		result = fail(error, errno, "%s", strerror(errno));
		ip_stop_listen(port);
	}
	freeaddrinfo(where);
	return result;
}

void ip_stop_listen(struct nvme_port *port)
{
	struct ip_listener *listener = port->context;

	loop_unwatch(port->loop, &listener->watch);
	close(listener->watch.fd);
	free(listener);
}
