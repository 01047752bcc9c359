/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef HOST_SESSION_INTERNAL_H
#define HOST_SESSION_INTERNAL_H

#include "host/search.h"
#include "host/session.h"
#include "host/session/fence.h"
#include "host/session/unflushed.h"

/* A session's own is always in one of its three lists. */
struct session_op {
	struct session_request request;
	struct session *session;
	uint64_t progress; /* bytes that this connection has been given */
	unsigned int parts; /* commands that it has not answered */
	int result;
	bool is_lent; /* by a team, which has it back with the callback */
	STAILQ_ENTRY(session_op) link;
};

STAILQ_HEAD(session_op_list, session_op);

struct session {
	struct session_settings settings;
	struct host_config model; /* of each connection */
	struct host_namespace wanted;
	bool may_write; /* once a host lifts any write protection */
	struct slingstone_info info;
	struct error error; /* of the latest request that failed */

	struct slingstone_device *device; /* NULL between connections */
	struct error lost; /* why this connection must end, once it is set */
	uint64_t keep_alive_at, look_at; /* when the admin queue needs us */

	uint64_t down_since, next_attempt;
	bool had_answer; /* to a request, since a team last cleared this */
	unsigned int retry_ms;
	struct error absence; /* why there is no connection */

	struct unflushed *unflushed; /* its own, or that of its team's leader */
	struct unflushed own_unflushed;
	struct fence_holder fences;

	struct session_op_list free, waiting, sent; /* oldest first */
	struct session_op
		*unsent_rest; /* the last of those sent, if not whole */
	bool has_new; /* requests, which nothing has tried to send yet */
	unsigned int outstanding, callbacks;
	struct session_op ops[];
};

static inline uint64_t session_deadline(const struct session *session,
					uint64_t since)
{
	return session->settings.deadline(session->settings.context, since);
}

/* session.c */
void session_enqueue(struct session *session, struct session_op *op);
/* Adds the queues that it waits on to @queues, and returns when to wake anyway. */
uint64_t session_awaits(struct session *session,
			struct host_queue *queues[HOST_QUEUES]);
bool session_uses_memory(const struct session *session, const void *base,
			 size_t length);

/* connect.c */
bool session_wants_connection(const struct session *session);
int session_connect(struct session *session, struct error *error);
/* Makes one attempt, and schedules the next if it fails. */
void session_reconnect(struct session *session);
/* Closes the connection, and puts what it had not finished back in line. */
void session_disconnect(struct session *session);

/* io.c */
/* Moves I/O on the connection. Returns false once that must be closed. */
bool session_turn(struct session *session, int timeout_ms);
/* Takes what the target has announced on the admin queue, without waiting. */
void session_look(struct session *session);
/* When session_turn() is due, if no socket has become ready by then. */
uint64_t session_turn_at(const struct session *session);
/* After the connection is closed. Returns whether a change went unanswered. */
bool session_take_back(struct session *session);
/* When the first request in line runs out of patience. */
uint64_t session_overdue_at(const struct session *session);
/* Fails the requests at the head of the line that are overdue or abandoned. */
void session_expire(struct session *session, uint64_t now);
void session_cancel_waiting(struct session *session);

#endif
