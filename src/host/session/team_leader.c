// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What only a team's leader does: it connects and dismisses the rest, and watches. */
#include "host/session/team_internal.h"

/* An idle team looks this often for a target that is back, or for growth on a ring. */
#define IDLE_PERIOD_NS (2 * NS_PER_S)

static struct session *leader_of(const struct team *team)
{
	return team->members[0].session;
}

static bool is_tcp(const struct session *session)
{
	return session->model.transport == &host_tcp;
}

void team_gather(struct team *team)
{
	struct slingstone_device *added[TEAM_MAX_MEMBERS];
	struct session *session = leader_of(team);
	struct slingstone_device *first = session->device;
	unsigned int count = 1;

	/* From now on the team does the looking; see look(). */
	session->look_at = UINT64_MAX;
	team->members[0].look_at = is_tcp(session) ? 0 :
						     now_ns() + IDLE_PERIOD_NS;
	team->admin_fd = is_tcp(session) && uuid_is_null(first->run) ?
				 host_queue_awaits(&first->admin).fd :
				 -1;
	for (; !first->changed && count <= first->more_queues; count++) {
		added[count] = host_add_queue(first, count + 1);
		if (!added[count])
			break;
		team->settings.prepare(team->settings.context, count,
				       added[count]);
	}
	pthread_mutex_lock(&team->lock);
	team->state = TEAM_RUNNING;
	team->queues = count;
	team->followers = count - 1;
	team->had_answer = false;
	team->left_writes = false;
	for (unsigned int i = 1; i < count; i++) {
		team->members[i].offered = added[i];
		team_tell_locked(&team->members[i]);
	}
	pthread_mutex_unlock(&team->lock);
}

/*
 * The leader's connection is about to close. No member may write, or add to the
 * records of unflushed writes, once the leader has gone on to check those.
 */
static bool dismiss(void *context)
{
	struct team *team = context;
	struct session *session = leader_of(team);
	bool left_writes;

	/* The first attempt has failed, or the team is closing. */
	if (!session)
		return false;
	team->settings.leaving(team->settings.context, 0);
	pthread_mutex_lock(&team->lock);
	team_change_state_locked(
		team, session->lost.code ? TEAM_ENDING : TEAM_DRAINING,
		&session->lost);
	while (team->followers)
		pthread_cond_wait(&team->all_left, &team->lock);
	if (team->state == TEAM_ENDING)
		session->lost = team->reason;
	/* An answer to any member has ended the last outage. */
	if (team->had_answer)
		session->down_since = 0;
	left_writes = team->left_writes;
	pthread_mutex_unlock(&team->lock);
	return left_writes;
}

static uint64_t deadline(void *context, uint64_t since)
{
	const struct team_settings *settings =
		&((struct team *)context)->settings;

	return settings->deadline(settings->context, since);
}

static bool is_interrupted(void *context)
{
	const struct team *team = context;

	return team->is_idle && team->is_winding_down;
}

static void report(void *context, enum session_event event,
		   const struct error *why)
{
	struct team *team = context;

	if (event == SESSION_CONNECTED)
		team_gather(team);
	team->settings.report(team->settings.context, event, why);
}

static int prepare(void *context, struct slingstone_device *connection)
{
	const struct team_settings *settings =
		&((struct team *)context)->settings;

	settings->prepare(settings->context, 0, connection);
	return 0;
}

struct session_settings team_session_settings(struct team *team)
{
	return (struct session_settings){
		.depth = team->settings.depth,
		.silence_ms = team->settings.silence_ms,
		.retry_ms = team->settings.retry_ms,
		.deadline = deadline,
		.interrupted = is_interrupted,
		.report = report,
		.prepare = prepare,
		.more_queues = team->settings.members - 1,
		.disconnecting = dismiss,
		.context = team,
	};
}

/* The flag stays up until the other members can see what was found. */
static void look(struct team *team, struct session *session)
{
	struct slingstone_device *device = session->device;

	team->is_looking = true;
	if (is_tcp(session)) {
		session_look(session);
	} else if (!team->is_winding_down) {
		team->is_idle = !session_wants_connection(session);
		host_ask_for_changes(device);
		team->is_idle = false;
		session->lost = device->admin.broken;
	}
	if (session->lost.code || device->changed) {
		pthread_mutex_lock(&team->lock);
		team_change_state_locked(
			team, session->lost.code ? TEAM_ENDING : TEAM_DRAINING,
			&session->lost);
		pthread_mutex_unlock(&team->lock);
	}
	team->is_looking = false;
	if (!is_tcp(session))
		team->members[0].look_at = now_ns() + IDLE_PERIOD_NS;
	else if (team->admin_fd >= 0)
		team->members[0].look_at = now_ns() + HOST_LOOK_EVERY_NS;
	else
		team->members[0].look_at = UINT64_MAX;
}

/* This starts no outage, so the next request still gets all of its patience. */
static void attempt_while_idle(struct team *team, struct session *session)
{
	if (session_wants_connection(session) || team->is_winding_down ||
	    now_ns() < team->idle_attempt_at)
		return;
	team->is_idle = true;
	session_reconnect(session);
	team->is_idle = false;
	team->idle_attempt_at = now_ns() + IDLE_PERIOD_NS;
	session->next_attempt = 0;
}

int team_poll_leader(struct team *team, int timeout_ms, bool admin_is_ready)
{
	struct session *session = leader_of(team);
	uint64_t look_at = team->members[0].look_at;

	if (!session->device)
		attempt_while_idle(team, session);
	else if (!session->lost.code &&
		 (admin_is_ready ||
		  (look_at != UINT64_MAX && now_ns() >= look_at)))
		look(team, session);
	return session_poll(session, timeout_ms);
}

uint64_t team_leader_wake_at(const struct team *team)
{
	const struct session *session = leader_of(team);

	if (session->device)
		return is_tcp(session) ? UINT64_MAX : team->members[0].look_at;
	if (session_wants_connection(session) || team->is_winding_down)
		return UINT64_MAX;
	return team->idle_attempt_at;
}
