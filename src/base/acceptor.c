// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/acceptor.h"
#include "base/log.h"

#define RETRY_NS (100 * NS_PER_MS)

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct acceptor *acceptor = container_of(watch, struct acceptor, watch);

	acceptor->ready(acceptor);
}

static void retry(struct ticker *ticker)
{
	socket_ready(&container_of(ticker, struct acceptor, retry)->watch, 0);
}

int acceptor_start(struct acceptor *acceptor, int fd, struct error *error)
{
	acceptor->watch = (struct watch){ socket_ready, fd };
	acceptor->retry.tick = retry;
	if (loop_start_ticker(acceptor->loop, &acceptor->retry, 0, error)) {
		close(fd);
		return error->code;
	}
	if (!loop_watch(acceptor->loop, &acceptor->watch, EPOLLIN | EPOLLET))
		return 0;
	fail_errno(error, "cannot watch the socket");
	acceptor_stop(acceptor);
	return error->code;
}

void acceptor_stop(struct acceptor *acceptor)
{
	loop_stop_ticker(acceptor->loop, &acceptor->retry);
	loop_unwatch(acceptor->loop, &acceptor->watch);
	close(acceptor->watch.fd);
}

void acceptor_return_in(struct acceptor *acceptor, uint64_t ns)
{
	loop_set_ticker(&acceptor->retry, now_ns() + ns);
}

int acceptor_next(struct acceptor *acceptor)
{
	int fd;

	do {
		fd = accept4(acceptor->watch.fd, NULL, NULL,
			     SOCK_NONBLOCK | SOCK_CLOEXEC);
	} while (fd < 0 && errno == ECONNABORTED);
	if (fd < 0 && errno != EAGAIN) {
		log_limited("cannot accept a connection: %s", strerror(errno));
		acceptor_return_in(acceptor, RETRY_NS);
	}
	return fd;
}
