// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One connection from a monitor: a message at a time, until it ends. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/unix_socket.h"
#include "frontend/vhost/internal.h"

#define SIZE_CHECK_MS 500

static void destroy(struct vhost_session *session)
{
	struct vhost_server *server = session->server;

	if (vhost_memory_lost(session))
		log_limited(
			"%s: disconnecting: the machine's memory has shrunk",
			session->config->name);
	for (int i = 0; i < VHOST_MAX_QUEUES; i++)
		vhost_queue_destroy(&session->queues[i]);
	guest_unmap_all(&session->memory);
	guest_unmap_all(&session->journal);
	unix_inbox_clear(&session->inbox);
	loop_stop_ticker(server->loop, &session->size_check);
	loop_unwatch(server->loop, &session->socket);
	if (session->notice_fd >= 0)
		close(session->notice_fd);
	/*
	 * The socket closes last, because the monitor then lets the guest reuse
	 * the requests' pages.
	 */
	close(session->socket.fd);
	free(session);
	vhost_session_ended(server);
}

void vhost_session_pause(struct vhost_queue *queue)
{
	if (queue->state != VHOST_RUNNING)
		return;
	queue->state = VHOST_DRAINING;
	queue->paused = true;
	queue->session->draining++;
	loop_post(queue->loop, &queue->stop);
}

/*
 * A drain can be long, and a monitor that is stuck in one is likely to be killed.
 * So messages wait meanwhile, but a hang-up does not.
 */
static void watch_only_for_hang_up(struct vhost_session *session)
{
	loop_rewatch(session->server->loop, &session->socket, EPOLLRDHUP);
}

void vhost_session_end(struct vhost_session *session)
{
	/* This comes first, so that no failure that we hide counts as reported. */
	for (int i = 0; i < VHOST_MAX_QUEUES; i++)
		vhost_session_pause(&session->queues[i]);
	session->ending = true;
	session->abandoned = unix_has_hung_up(session->socket.fd);
	if (session->abandoned)
		loop_unwatch(session->server->loop, &session->socket);
	else
		watch_only_for_hang_up(session);
	if (!session->draining)
		destroy(session);
}

static void give_up(struct vhost_session *session, const struct error *error)
{
	if (error->code != -ECONNRESET)
		log_limited("%s: disconnecting: %s", session->config->name,
			    error->text);
	vhost_session_end(session);
}

static int finish_message(struct vhost_session *session, struct error *error)
{
	if (vhost_message_run(session, error))
		return error->code;
	unix_inbox_clear(&session->inbox);
	for (int i = 0; i < VHOST_MAX_QUEUES; i++) {
		if (vhost_queue_resume(&session->queues[i], error))
			return fail_within(error, "queue %d", i);
	}
	return 0;
}

void vhost_session_drained(struct vhost_session *session)
{
	struct error error;

	if (--session->draining)
		return;
	if (session->ending) {
		destroy(session);
		return;
	}
	loop_rewatch(session->server->loop, &session->socket, EPOLLIN);
	if (finish_message(session, &error))
		give_up(session, &error);
}

static int receive(struct vhost_session *session, struct error *error)
{
	struct vhost_header *header = &session->message.header;
	int fd = session->socket.fd;
	int result = unix_receive(fd, &session->inbox, header, sizeof(*header));

	if (!result && ((header->flags & VHOST_VERSION_MASK) != VHOST_VERSION ||
			header->size > sizeof(session->message.payload)))
		return fail(error, EPROTO, "it does not speak vhost-user");
	if (!result)
		result = unix_receive(fd, &session->inbox, header,
				      sizeof(*header) + header->size);
	return result ? fail(error, -result, "%s", strerror(-result)) : 0;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct vhost_session *session =
		container_of(watch, struct vhost_session, socket);
	struct error error;
	int result;

	if (session->draining) {
		vhost_session_end(session);
		return;
	}
	result = receive(session, &error);
	if (result == -EAGAIN)
		return;
	result = result ?: vhost_message_prepare(session, &error);
	if (!result && session->draining)
		watch_only_for_hang_up(session);
	else if (result || finish_message(session, &error))
		give_up(session, &error);
}

/*
 * Tells the monitor that the volume has grown. The notice waits until the
 * device runs, because QEMU ignores it while the device is stopped, and does
 * not read the size again when it reconnects.
 */
static void check_size(struct ticker *ticker)
{
	struct vhost_session *session =
		container_of(ticker, struct vhost_session, size_check);
	struct vhost_header notice = { VHOST_CONFIG_CHANGED, VHOST_VERSION };
	uint64_t size = session->config->volume->size;

	if (size != session->known_size && session->notice_fd >= 0 &&
	    session->queues[0].state == VHOST_RUNNING &&
	    unix_send(session->notice_fd, &notice, sizeof(notice), -1))
		session->known_size = size;
}

static int watch_session(struct vhost_session *session, struct error *error)
{
	struct loop *loop = session->server->loop;

	if (loop_start_ticker(loop, &session->size_check, SIZE_CHECK_MS, error))
		return error->code;
	if (!loop_watch(loop, &session->socket, EPOLLIN))
		return 0;
	fail_errno(error, "cannot watch its socket");
	loop_stop_ticker(loop, &session->size_check);
	return error->code;
}

static void init(struct vhost_session *session, struct vhost_server *server,
		 int fd)
{
	const struct vhost_threads *threads = &server->threads;

	memset(session, 0, sizeof(*session));
	session->server = server;
	session->config = &server->device.config;
	session->socket = (struct watch){ socket_ready, fd };
	session->size_check.tick = check_size;
	session->notice_fd = -1;
	for (int i = 0; i < VHOST_MAX_QUEUES; i++)
		vhost_queue_init(
			&session->queues[i], session,
			threads->loops[(server->thread + i) % threads->count]);
}

struct vhost_session *vhost_session_start(struct vhost_server *server, int fd)
{
	struct vhost_session *session =
		aligned_alloc(CACHE_LINE, sizeof(*session));
	struct error error;

	if (session)
		init(session, server, fd);
	if (!(session ? watch_session(session, &error) : fail_memory(&error)))
		return session;
	log_limited("%s: refusing a machine: %s", server->device.config.name,
		    error.text);
	free(session);
	close(fd);
	return NULL;
}
