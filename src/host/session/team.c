// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The members of a team, and the requests that pass between them. Each has a session.
 * A follower's never connects: it is given a connection, and leaves it.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/session/team_internal.h"

/* Writes that wait for another member's flush are tried again this often. */
#define BLOCKED_RETRY_NS (2 * NS_PER_MS)

static unsigned int index_of(const struct team_member *member)
{
	return member - member->team->members;
}

void team_tell_locked(struct team_member *member)
{
	if (!member->has_news)
		eventfd_write(member->eventfd, 1);
	member->has_news = true;
}

static void tell_all_locked(struct team *team)
{
	for (unsigned int i = 0; i < team->size; i++)
		team_tell_locked(&team->members[i]);
}

/* The state only advances, until the next controller. The first reason stands. */
void team_change_state_locked(struct team *team, enum team_state state,
			      const struct error *reason)
{
	if (state <= team->state)
		return;
	team->state = state;
	team->reason = *reason;
	tell_all_locked(team);
}

void team_wake(struct team *team)
{
	pthread_mutex_lock(&team->lock);
	tell_all_locked(team);
	pthread_mutex_unlock(&team->lock);
}

void team_wind_down(struct team *team)
{
	team->is_winding_down = true;
	team_wake(team);
}

/* On the thread of whichever member had it last. */
static void op_done(void *context, int result)
{
	struct team_op *op = context;
	struct team_member *home = op->home;

	if (op->op.session == home->session) {
		op->done(op->context, result);
		return;
	}
	op->op.result = result;
	pthread_mutex_lock(&home->team->lock);
	STAILQ_INSERT_TAIL(&home->answers, &op->op, link);
	team_tell_locked(home);
	pthread_mutex_unlock(&home->team->lock);
}

void team_submit(struct team *team, unsigned int index, unsigned int tag,
		 const struct session_request *request)
{
	struct team_member *member = &team->members[index];
	struct team_op *op = &member->ops[tag];

	*op = (struct team_op){ { *request, .is_lent = true },
				member,
				request->done,
				request->context };
	op->op.request.done = op_done;
	op->op.request.context = op;
	session_enqueue(member->session, &op->op);
}

/*
 * The state is taken together with the inbox. Requests from a member that has lost
 * its connection are thus never sent to the controller that may still have them.
 */
static int take_news(struct team_member *member)
{
	struct session_op_list inbox = STAILQ_HEAD_INITIALIZER(inbox);
	struct session_op_list answers = STAILQ_HEAD_INITIALIZER(answers);
	struct session *session = member->session;
	struct team *team = member->team;
	struct session_op *op;
	int count = 0;

	pthread_mutex_lock(&team->lock);
	member->has_news = false;
	eventfd_read(member->eventfd, &(eventfd_t){ 0 });
	if (member->offered) {
		session->device = member->offered;
		session->lost.code = 0;
		session->had_answer = false;
		member->offered = NULL;
	}
	if (session->device && team->state == TEAM_DRAINING)
		session->device->changed = true;
	if (session->device && team->state == TEAM_ENDING)
		session->lost = team->reason;
	STAILQ_CONCAT(&inbox, &member->inbox);
	STAILQ_CONCAT(&answers, &member->answers);
	pthread_mutex_unlock(&team->lock);

	while ((op = STAILQ_FIRST(&inbox))) {
		STAILQ_REMOVE_HEAD(&inbox, link);
		session_enqueue(session, op);
	}
	for (; (op = STAILQ_FIRST(&answers)); count++) {
		struct team_op *own = container_of(op, struct team_op, op);

		STAILQ_REMOVE_HEAD(&answers, link);
		own->done(own->context, op->result);
	}
	return count;
}

static void pass_on_locked(struct team_member *member, unsigned int recipient)
{
	struct team_member *other = &member->team->members[recipient];
	struct session *session = member->session;
	struct session_op *op;

	if (STAILQ_EMPTY(&session->waiting))
		return;
	STAILQ_FOREACH(op, &session->waiting, link)
		session->outstanding--;
	STAILQ_CONCAT(&other->inbox, &session->waiting);
	session->has_new = false;
	team_tell_locked(other);
}

/* A member that has yet to take up its offer passes them to itself. */
static void pass_on(struct team_member *member)
{
	struct team *team = member->team;

	pthread_mutex_lock(&team->lock);
	pass_on_locked(member,
		       team->state == TEAM_RUNNING && !member->session->device ?
			       index_of(member) % team->queues :
			       0);
	pthread_mutex_unlock(&team->lock);
}

static void leave(struct team_member *member)
{
	struct session *session = member->session;
	/* Closing fails the commands in flight, which would pass for a loss. */
	const struct error reason = session->lost;
	struct team *team = member->team;
	bool left_writes;

	team->settings.leaving(team->settings.context, index_of(member));
	slingstone_close(session->device);
	session->device = NULL;
	left_writes = session_take_back(session);

	pthread_mutex_lock(&team->lock);
	if (reason.code)
		team_change_state_locked(team, TEAM_ENDING, &reason);
	team->left_writes |= left_writes;
	team->had_answer |= session->had_answer;
	pass_on_locked(member, 0);
	if (!--team->followers)
		pthread_cond_signal(&team->all_left);
	pthread_mutex_unlock(&team->lock);
}

/*
 * Other targets only announce that a namespace's number has passed to another disk,
 * and nothing may be sent after that news. It is in the admin socket, or in the hands
 * of the leader, or in the team's state, and moves in that order.
 */
static bool is_safe(struct team_member *member)
{
	struct team *team = member->team;
	struct pollfd admin = { team->admin_fd, POLLIN };

	if (admin.fd < 0 || now_ns() < member->look_at)
		return true;
	if (poll(&admin, 1, 0) || team->is_looking ||
	    team->state != TEAM_RUNNING)
		return false;
	member->look_at = now_ns() + HOST_LOOK_EVERY_NS;
	return true;
}

static int poll_follower(struct team_member *member, int timeout_ms)
{
	struct session *session = member->session;

	session->callbacks = 0;
	if (!STAILQ_EMPTY(&session->waiting) &&
	    (!session->device || !is_safe(member)))
		pass_on(member);
	if (session->device && !session_turn(session, timeout_ms))
		leave(member);
	return session->callbacks;
}

int team_poll(struct team *team, unsigned int index, int timeout_ms,
	      bool admin_is_ready)
{
	struct team_member *member = &team->members[index];
	int count = member->has_news ? take_news(member) : 0;

	if (count)
		timeout_ms = 0;
	return count +
	       (index ? poll_follower(member, timeout_ms) :
			team_poll_leader(team, timeout_ms, admin_is_ready));
}

void team_awaits(struct team *team, unsigned int index, struct team_wait *wait)
{
	struct team_member *member = &team->members[index];
	struct host_queue *queues[HOST_QUEUES] = {};
	struct session *session = member->session;
	struct slingstone_device *device = session->device;

	*wait = (struct team_wait){
		{ member->eventfd, POLLIN }, { -1 }, { -1 }, UINT64_MAX
	};
	if (!index || device)
		wait->wake = session_awaits(session, queues);
	else if (session->has_new)
		wait->wake = 0;
	if (!index)
		wait->wake = MIN(wait->wake, team_leader_wake_at(team));
	if (!device)
		return;
	if (!STAILQ_EMPTY(&session->waiting))
		wait->wake = MIN(wait->wake, now_ns() + BLOCKED_RETRY_NS);
	if (device->config.transport != &host_tcp) {
		wait->must_spin = device->io.in_flight;
		return;
	}
	wait->io = host_queue_awaits(&device->io);
	if (!index)
		wait->admin = host_queue_awaits(&device->admin);
}

static int set_up_member(struct team *team, struct team_member *member,
			 struct error *error)
{
	struct session *leader = team->members[0].session;
	const struct session_settings none = {};

	member->ops = calloc(team->settings.depth, sizeof(*member->ops));
	if (!member->ops)
		return fail_memory(error);
	member->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (member->eventfd < 0)
		return fail_errno(error, "cannot make an eventfd");
	if (!index_of(member))
		return 0;
	member->session = session_create(&leader->wanted, &none, error);
	if (!member->session)
		return error->code;
	member->session->unflushed = leader->unflushed;
	member->session->look_at = UINT64_MAX;
	return 0;
}

static struct team *allocate(const struct team_settings *settings)
{
	size_t size = sizeof(struct team) +
		      settings->members * sizeof(struct team_member);
	struct team *team = aligned_alloc(CACHE_LINE, size);

	if (!team)
		return NULL;
	memset(team, 0, size);
	team->settings = *settings;
	pthread_mutex_init(&team->lock, NULL);
	pthread_mutex_init(&team->records_lock, NULL);
	pthread_cond_init(&team->all_left, NULL);
	for (unsigned int i = 0; i < settings->members; i++) {
		team->members[i].team = team;
		team->members[i].eventfd = -1;
		STAILQ_INIT(&team->members[i].inbox);
		STAILQ_INIT(&team->members[i].answers);
	}
	return team;
}

/* The team has as many members as its first controller has queues. */
static int start(struct team *team, const char *uri, struct error *error)
{
	const struct session_settings settings = team_session_settings(team);
	struct session *leader = session_open(uri, &settings, error);

	if (!leader)
		return error->code;
	team->members[0].session = leader;
	leader->unflushed->lock = &team->records_lock;
	for (unsigned int i = 0; i <= leader->device->more_queues; i++) {
		if (set_up_member(team, &team->members[i], error))
			return error->code;
	}
	team_gather(team);
	team->size = team->queues;
	leader->model.more_queues = team->size - 1;
	return 0;
}

struct team *team_open(const char *uri, const struct team_settings *settings,
		       struct error *error)
{
	struct team *team = allocate(settings);

	if (!team) {
		fail_memory(error);
		return NULL;
	}
	if (!start(team, uri, error))
		return team;
	team_close(team);
	return NULL;
}

/* The leader goes last, since closing a connection can end a flush of its records. */
void team_close(struct team *team)
{
	if (!team)
		return;
	for (unsigned int i = team->settings.members; i--;) {
		struct team_member *member = &team->members[i];
		struct session *session = member->session;

		member->session = NULL;
		slingstone_close(member->offered);
		if (i && session) {
			slingstone_close(session->device);
			session->device = NULL;
		}
		session_close(session);
	}
	/* Any member may have held another's requests until it was closed. */
	for (unsigned int i = 0; i < team->settings.members; i++) {
		if (team->members[i].eventfd >= 0)
			close(team->members[i].eventfd);
		free(team->members[i].ops);
	}
	pthread_cond_destroy(&team->all_left);
	pthread_mutex_destroy(&team->records_lock);
	pthread_mutex_destroy(&team->lock);
	free(team);
}

unsigned int team_size(const struct team *team)
{
	return team->size;
}

const struct session *team_leader(const struct team *team)
{
	return team->members[0].session;
}
