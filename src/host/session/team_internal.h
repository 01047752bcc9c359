/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef HOST_SESSION_TEAM_INTERNAL_H
#define HOST_SESSION_TEAM_INTERNAL_H

#include <stdalign.h>

#include "host/session/internal.h"
#include "host/team.h"

/* It is in a session of any member, or else in an inbox or a list of answers. */
struct team_op {
	struct session_op op;
	struct team_member *home;
	slingstone_callback *done;
	void *context;
};

struct team_member {
	/* Only its own thread uses these. */
	alignas(CACHE_LINE) struct team *team;
	struct session *session;
	struct team_op *ops;
	uint64_t look_at; /* for news of the namespace */

	/* Under the team's lock. The eventfd is readable while the flag is set. */
	alignas(CACHE_LINE) atomic_bool has_news;
	int eventfd;
	struct slingstone_device *offered;
	struct session_op_list inbox, answers;
};

enum team_state {
	TEAM_RUNNING,
	TEAM_DRAINING, /* members leave once their I/O has been answered */
	TEAM_ENDING, /* they leave at once */
};

struct team {
	struct team_settings settings;
	unsigned int size;
	pthread_mutex_t records_lock; /* for the leader's struct unflushed */
	atomic_bool is_winding_down;
	/* For a target that does not guard a replaced namespace; see is_safe(). */
	atomic_int admin_fd;
	atomic_bool is_looking;

	/* Only the leader's thread uses these. */
	uint64_t idle_attempt_at;
	bool is_idle; /* so that no request waits for what it is doing */

	pthread_mutex_t
		lock; /* for the rest; the state is also read without it */
	pthread_cond_t all_left;
	_Atomic enum team_state state;
	struct error reason; /* for ending */
	unsigned int queues; /* that this controller has had */
	unsigned int followers; /* that have one of those, or an offer of one */
	bool had_answer, left_writes; /* among those that have left */

	struct team_member members[];
};

/* team.c */
void team_tell_locked(struct team_member *member);
void team_change_state_locked(struct team *team, enum team_state state,
			      const struct error *reason);

/* team_leader.c. The settings are those of the leader's session. */
struct session_settings team_session_settings(struct team *team);
/* Connects the other members' queues, as far as it can, and offers them. */
void team_gather(struct team *team);
int team_poll_leader(struct team *team, int timeout_ms, bool admin_is_ready);
uint64_t team_leader_wake_at(const struct team *team);

#endif
