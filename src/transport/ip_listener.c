// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A port that accepts TCP connections. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "transport/ip.h"

struct ip_listener {
	struct watch watch;
	struct nvme_port *port;
	ip_adopter *adopt;
	void *context;
};

/* Connections inherit these. Keep-alives find hosts that set no timer. */
static const struct {
	int level, name, value;
} options[] = {
	{ SOL_SOCKET, SO_REUSEADDR, 1 },   { SOL_SOCKET, SO_KEEPALIVE, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 60 }, { IPPROTO_TCP, TCP_KEEPINTVL, 10 },
	{ IPPROTO_TCP, TCP_KEEPCNT, 6 },   { IPPROTO_TCP, TCP_NODELAY, 1 },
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

static int bind_and_listen(int fd, const struct addrinfo *where,
			   struct address *bound)
{
	struct sockaddr_storage actual;
	socklen_t size = sizeof(actual);
	int yes = 1;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		setsockopt(fd, options[i].level, options[i].name,
			   &options[i].value, sizeof(options[i].value));
	if (where->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof(yes));
	if (bind(fd, where->ai_addr, where->ai_addrlen) ||
	    listen(fd, SOMAXCONN) ||
	    getsockname(fd, (struct sockaddr *)&actual, &size))
		return -1;
	address_from_socket(bound, (struct sockaddr *)&actual);
	return 0;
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
	listener->watch.fd = socket(where->ai_family,
				    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
				    0);
	port->context = listener;
	/* Edge-triggered, or running out of descriptors would make us spin. */
	if (listener->watch.fd < 0 ||
	    bind_and_listen(listener->watch.fd, where, &port->address) ||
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
