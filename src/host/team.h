/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A team is a session that several threads use at once. Each member has a thread, and
 * an I/O queue of the one controller. So one fence covers all of their writes, a
 * flush by any member covers them all, and they change paths together.
 *
 * Member 0 leads. It has the admin queue, and it alone reconnects, once every other
 * has left the old controller. A member without a connection, whether because of an
 * outage or because the target grants few queues, passes its requests to one that has
 * it or is waiting for it. Patience and replay are therefore those of a session.
 *
 * Calls that name a member are for that member's thread, and so are its callbacks.
 * From the first poll on, every member must go on polling until the leader has
 * stopped doing so, because the leader may wait for it.
 */
#ifndef HOST_TEAM_H
#define HOST_TEAM_H

#include <poll.h>

#include "host/session.h"

#define TEAM_MAX_MEMBERS 64

struct team_settings {
	unsigned int
		members; /* at most; team_size() tells how many there are */
	/* These are as for a session. Each member holds @depth requests. */
	unsigned int depth, silence_ms, retry_ms;
	uint64_t (*deadline)(void *context, uint64_t since);
	void (*report)(void *context, enum session_event event,
		       const struct error *why);
	/* On the leader's thread: registers a member's memory with its connection. */
	void (*prepare)(void *context, unsigned int member,
			struct slingstone_device *connection);
	/* On the member's thread: its sockets are closing, and must not be held. */
	void (*leaving)(void *context, unsigned int member);
	void *context;
};

/* What a member waits for between polls. An fd of -1 is to be passed over. */
struct team_wait {
	struct pollfd news, io, admin;
	uint64_t wake; /* by now_ns() */
	bool must_spin; /* it has I/O in flight on a transport that cannot wake it */
};

struct team;

struct team *team_open(const char *uri, const struct team_settings *settings,
		       struct error *error);
/* After the threads have ended, with no request outstanding. It does not flush. */
void team_close(struct team *team);
unsigned int team_size(const struct team *team);
/* For the leader's thread to read, or for any before that has begun. */
const struct session *team_leader(const struct team *team);

/* @tag is below the depth, and is the request's own until its callback. */
void team_submit(struct team *team, unsigned int member, unsigned int tag,
		 const struct session_request *request);
/*
 * Returns the number of answers that it has handled. The timeout is as for
 * session_poll(). @admin_is_ready says what came of waiting for that socket.
 */
int team_poll(struct team *team, unsigned int member, int timeout_ms,
	      bool admin_is_ready);
void team_awaits(struct team *team, unsigned int member,
		 struct team_wait *wait);

/* Any thread may call these two. After the second, an idle team makes no attempt. */
void team_wake(struct team *team);
void team_wind_down(struct team *team);

#endif
