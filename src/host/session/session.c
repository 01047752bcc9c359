// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making a session, giving it requests, and waiting for it. */
#include <errno.h>
#include <stdlib.h>

#include "host/session/internal.h"

/* After this long without a word from us, a target ends our controller. */
#define KEEP_ALIVE_MS 5000

/* Requests must end on time even while we wait for a target. */
static bool is_interrupted(void *context)
{
	struct session *session = context;
	bool interrupted =
		session->settings.interrupted(session->settings.context);

	if (session->settings.supervised)
		session_expire(session, now_ns());
	return interrupted;
}

struct session *session_create(const struct host_namespace *wanted,
			       const struct session_settings *settings,
			       struct error *error)
{
	struct session *session = calloc(
		1, sizeof(*session) + settings->depth * sizeof(*session->ops));

	if (!session) {
		fail_memory(error);
		return NULL;
	}
	session->settings = *settings;
	session->wanted = *wanted;
	session->unflushed = &session->own_unflushed;
	session->may_write = !wanted->read_only;
	session->model = (struct host_config){
		.transport = &host_tcp,
		.depth = settings->depth,
		.more_queues = settings->more_queues,
		.timeout_ms = settings->silence_ms,
		.keep_alive_ms = settings->supervised ? KEEP_ALIVE_MS : 0,
		.interrupted = settings->interrupted ? is_interrupted : NULL,
		.context = session,
	};
	session->down_since = now_ns();
	fence_holder_init(&session->fences, wanted, &session->settings);
	STAILQ_INIT(&session->free);
	STAILQ_INIT(&session->waiting);
	STAILQ_INIT(&session->sent);
	for (unsigned int i = 0; i < settings->depth; i++)
		STAILQ_INSERT_TAIL(&session->free, &session->ops[i], link);
	return session;
}

struct session *session_open(const char *uri,
			     const struct session_settings *settings,
			     struct error *error)
{
	struct host_namespace wanted = {};
	struct host_config config = {};
	struct session *session;

	if (host_configure(&config, uri, NULL, error))
		return NULL;
	host_path_of(&config, &wanted.path);
	session = session_create(&wanted, settings, error);
	if (!session)
		return NULL;
	session->model.transport = config.transport;
	session->model.fabric = config.fabric;
	session->down_since = 0;
	if (!session_connect(session, error))
		return session;
	session_close(session);
	return NULL;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	session->settings.report = NULL;
	if (session->device)
		session_disconnect(session);
	session_cancel_waiting(session);
	fence_holder_destroy(&session->fences);
	unflushed_destroy(&session->own_unflushed);
	free(session);
}

const struct host_namespace *session_namespace(const struct session *session)
{
	return &session->wanted;
}

const struct slingstone_info *session_info(const struct session *session)
{
	return &session->info;
}

struct slingstone_device *session_connection(const struct session *session)
{
	return session->device;
}

uint64_t session_down_since(const struct session *session)
{
	return session->down_since;
}

unsigned int session_outstanding(const struct session *session)
{
	return session->outstanding;
}

bool session_has_unflushed(const struct session *session)
{
	return unflushed_is_pending(session->unflushed);
}

int session_flush_failure(const struct session *session)
{
	return session->unflushed->failure;
}

void session_set_paths(struct session *session, const struct host_path *path)
{
	session->wanted.path.address = path->address;
	session->wanted.path.failover = path->failover;
	session->wanted.current_path = 0;
	session->next_attempt = 0;
	if (session->device)
		session->device->changed = true;
}

bool session_lift_fence(struct session *session)
{
	/* The time is taken first, so that it precedes any later wait's fence. */
	uint64_t now = now_ns();
	bool fenced = session->fences.fenced;

	if (fenced)
		session->fences.lifted_at = now;
	return fenced;
}

static bool list_uses_memory(const struct session_op_list *list,
			     const void *base, size_t length)
{
	const struct session_op *op;

	STAILQ_FOREACH(op, list, link) {
		if ((uintptr_t)op->request.data - (uintptr_t)base < length)
			return true;
	}
	return false;
}

bool session_uses_memory(const struct session *session, const void *base,
			 size_t length)
{
	return list_uses_memory(&session->waiting, base, length) ||
	       list_uses_memory(&session->sent, base, length);
}

void session_enqueue(struct session *session, struct session_op *op)
{
	op->session = session;
	STAILQ_INSERT_TAIL(&session->waiting, op, link);
	session->outstanding++;
	session->has_new = true;
}

int session_submit(struct session *session,
		   const struct session_request *request)
{
	struct session_op *op = STAILQ_FIRST(&session->free);

	if (!op)
		return -EAGAIN;
	STAILQ_REMOVE_HEAD(&session->free, link);
	*op = (struct session_op){ *request };
	session_enqueue(session, op);
	return 0;
}

uint64_t session_awaits(struct session *session,
			struct host_queue *queues[HOST_QUEUES])
{
	struct slingstone_device *device = session->device;

	if (!device && !session_wants_connection(session))
		return UINT64_MAX;
	if (!device)
		return MIN(session->next_attempt, session_overdue_at(session));
	queues[0] = &device->io;
	queues[1] = &device->admin;
	return MIN(session_turn_at(session), host_queue_wake_at(&device->io));
}

void session_wait(struct session *session, int fd, uint64_t wake)
{
	struct pollfd wanted[] = { { -1 }, { -1 }, { fd, POLLIN } };
	struct host_queue *queues[HOST_QUEUES] = {};
	uint64_t due = session_awaits(session, queues), now = now_ns();
	uint64_t left = MIN(wake, due) > now ? MIN(wake, due) - now : 0;
	struct timespec timeout = { left / NS_PER_S, left % NS_PER_S };

	for (int i = 0; i < HOST_QUEUES; i++) {
		if (queues[i])
			wanted[i] = host_queue_awaits(queues[i]);
	}
	ppoll(wanted, ARRAY_SIZE(wanted), &timeout, NULL);
	if (wanted[1].revents)
		session->look_at = 0;
}

/* The attempt comes first, so that a target that is back fails no request. */
static void poll_without_connection(struct session *session, int timeout_ms)
{
	if (!session_wants_connection(session))
		return;
	session->down_since = session->down_since ?: now_ns();
	if (timeout_ms && session->outstanding)
		session_wait(session, -1,
			     timeout_ms < 0 ?
				     UINT64_MAX :
				     now_ns() + timeout_ms * NS_PER_MS);
	if (now_ns() >= session->next_attempt)
		session_reconnect(session);
	if (!session->device)
		session_expire(session, now_ns());
}

int session_poll(struct session *session, int timeout_ms)
{
	session->callbacks = 0;
	if (!session->device) {
		poll_without_connection(session, timeout_ms);
		timeout_ms = 0;
	}
	if (session->device && !session_turn(session, timeout_ms))
		session_disconnect(session);
	return session->callbacks;
}
