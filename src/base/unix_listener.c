// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/unix_listener.h"
#include "base/unix_socket.h"

#define RETRY_NS (100 * NS_PER_MS)

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct unix_listener *listener =
		container_of(watch, struct unix_listener, watch);

	listener->ready(listener);
}

static void retry(struct ticker *ticker)
{
	socket_ready(&container_of(ticker, struct unix_listener, retry)->watch,
		     0);
}

int unix_listener_start(struct unix_listener *listener, struct error *error)
{
	listener->retry.tick = retry;
	if (loop_start_ticker(listener->loop, &listener->retry, 0, error))
		return error->code;
	listener->watch.ready = socket_ready;
	listener->watch.fd = unix_listen(listener->path, error);
	if (listener->watch.fd < 0) {
		loop_stop_ticker(listener->loop, &listener->retry);
		return error->code;
	}
	if (!loop_watch(listener->loop, &listener->watch, EPOLLIN | EPOLLET))
		return 0;
	fail_errno(error, "cannot watch %s", listener->path);
	unix_listener_stop(listener);
	return error->code;
}

void unix_listener_stop(struct unix_listener *listener)
{
	unlink(listener->path);
	loop_stop_ticker(listener->loop, &listener->retry);
	loop_unwatch(listener->loop, &listener->watch);
	close(listener->watch.fd);
}

int unix_listener_accept(struct unix_listener *listener)
{
	int fd = accept4(listener->watch.fd, NULL, NULL,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && errno != EAGAIN) {
		log_limited("cannot accept a connection at %s: %s",
			    listener->path, strerror(errno));
		loop_set_ticker(&listener->retry, now_ns() + RETRY_NS);
	}
	return fd;
}
