// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A session's I/O on one connection. The transport uses the callers' buffers, so
 * a request that is overdue ends the connection before it is failed. Whatever is
 * unfinished then goes back to the head of the line, in its order.
 */
#include <errno.h>

#include "host/session/internal.h"

#define KEEP_ALIVE_EVERY_NS NS_PER_S
#define TEND_EVERY_NS NS_PER_S
#define STALLED_NS NS_PER_S
#define STALL_CHECK_NS (5 * NS_PER_MS)
#define MOST_ZEROED_BLOCKS 65536ull
#define LARGEST_DISCARD (1024 * MIB)

static bool changes_blocks(const struct session_op *op)
{
	return op->request.action != SESSION_READ &&
	       op->request.action != SESSION_FLUSH;
}

static bool is_abandoned(const struct session_op *op)
{
	return op->request.abandoned && *op->request.abandoned;
}

/* Frees the operation first, so that the callback can use it again. */
static void call_back(struct session_op *op, int result)
{
	struct session *session = op->session;

	if (!op->is_lent)
		STAILQ_INSERT_HEAD(&session->free, op, link);
	session->outstanding--;
	session->callbacks++;
	op->request.done(op->request.context, result);
}

static struct session_op *take_waiting(struct session *session)
{
	struct session_op *op = STAILQ_FIRST(&session->waiting);

	STAILQ_REMOVE_HEAD(&session->waiting, link);
	return op;
}

/* Fails abandoned requests at the head of the line. Returns the first other. */
static struct session_op *first_waiting(struct session *session)
{
	struct session_op *op;

	while ((op = STAILQ_FIRST(&session->waiting)) && is_abandoned(op))
		call_back(take_waiting(session), -ECANCELED);
	return op;
}

/* Once an outage has outlasted our patience, new requests fail at once. */
uint64_t session_overdue_at(const struct session *session)
{
	const struct session_op *op = STAILQ_FIRST(&session->waiting);
	uint64_t since = session->down_since ?: UINT64_MAX;

	if (op && session->settings.supervised)
		since = MIN(since, op->request.since);
	return op && since != UINT64_MAX ? session_deadline(session, since) :
					   UINT64_MAX;
}

/* The count is bounded, because a callback may submit its request again. */
void session_expire(struct session *session, uint64_t now)
{
	unsigned int most = session->outstanding;

	while (most-- && first_waiting(session) &&
	       session_overdue_at(session) <= now) {
		fail(&session->error, ETIMEDOUT, "the target is away: %s",
		     session->absence.text);
		call_back(take_waiting(session), -ETIMEDOUT);
	}
}

void session_cancel_waiting(struct session *session)
{
	fail(&session->error, ECANCELED, "the device was closed");
	while (!STAILQ_EMPTY(&session->waiting))
		call_back(take_waiting(session), -ECANCELED);
}

static void note_change(const struct session_op *op, bool succeeded)
{
	const struct session_request *request = &op->request;
	struct change_record change = { request->offset, request->length,
					CHANGE_UNCHECKED };

	if (succeeded && !request->durable &&
	    request->action != SESSION_DISCARD)
		change.kind = request->action == SESSION_WRITE ? CHANGE_DATA :
								 CHANGE_ZEROES;
	if (changes_blocks(op))
		unflushed_note(op->session->unflushed, change, request->data);
}

static void finish_if_whole(struct session_op *op)
{
	struct session *session = op->session;

	if (op->parts || op == session->unsent_rest)
		return;
	STAILQ_REMOVE(&session->sent, op, session_op, link);
	note_change(op, !op->result);
	if (op->result)
		session->error = session->device->error;
	call_back(op, op->result);
}

static void part_done(void *context, int result)
{
	struct session_op *op = context;
	struct session *session = op->session;

	if (result && host_failure_may_pass(&session->device->io)) {
		if (!session->lost.code)
			session->lost = session->device->error;
		return;
	}
	session->down_since = 0;
	session->had_answer = true;
	op->result = op->result ?: result;
	op->parts--;
	finish_if_whole(op);
}

/* Sets *@length to how much of the rest it has sent. */
static int send_part(struct slingstone_device *device, struct session_op *op,
		     uint64_t *length)
{
	static char zeroes[MIB];
	const struct session_request *request = &op->request;
	const struct slingstone_info *info = &device->info;
	unsigned int flags = request->durable ? SLINGSTONE_DURABLE : 0;
	uint64_t offset = request->offset + op->progress;
	uint64_t left = request->length - op->progress;

	*length = MIN(left, MIN(info->max_transfer, sizeof(zeroes)));
	if (request->action == SESSION_READ)
		return slingstone_read(device, request->data + op->progress,
				       offset, *length, part_done, op);
	if (request->action == SESSION_WRITE)
		return slingstone_write(device, request->data + op->progress,
					offset, *length, flags, part_done, op);
	if (request->action == SESSION_DISCARD) {
		*length = MIN(left, LARGEST_DISCARD);
		return slingstone_discard(device, offset, *length, part_done,
					  op);
	}
	if (!(device->optional_commands & NVME_ONCS_WRITE_ZEROES))
		return slingstone_write(device, zeroes, offset, *length, flags,
					part_done, op);
	*length = MIN(left, MOST_ZEROED_BLOCKS * info->block_size);
	return slingstone_write_zeroes(device, offset, *length, flags,
				       part_done, op);
}

static bool meets_loss(const struct session_op *op)
{
	const struct unflushed *unflushed = op->session->unflushed;

	if (op->request.action != SESSION_READ)
		return unflushed->lost;
	return unflushed_has_lost(unflushed, op->request.offset,
				  op->request.length);
}

/* Returns whether more of it remains to be sent. */
static bool send_next(struct session *session, struct session_op *op)
{
	struct slingstone_device *device = session->device;
	bool flush = op->request.action == SESSION_FLUSH;
	uint64_t length = 0;
	int result;

	if (!flush && meets_loss(op)) {
		op->result = fail(
			&device->error, EIO,
			"the target has lost writes that were not flushed");
		return false;
	}
	if (op->request.action == SESSION_DISCARD &&
	    !(device->optional_commands & NVME_ONCS_DATASET))
		return false;
	result = flush ? unflushed_flush(session->unflushed, device, part_done,
					 op) :
			 send_part(device, op, &length);
	op->result = op->result ?: result;
	op->parts += !result;
	op->progress += length;
	return !flush && !op->result && op->progress < op->request.length;
}

static bool may_send_next(struct session *session)
{
	struct session_op *op = first_waiting(session);

	if (op && op->request.action == SESSION_FLUSH)
		return unflushed_admit_flush(session->unflushed);
	return op &&
	       !(unflushed_is_full(session->unflushed) && changes_blocks(op));
}

/* The count is bounded, because a callback may submit its request again. */
static void send_waiting(struct session *session)
{
	struct slingstone_device *device = session->device;
	unsigned int most = session->outstanding;
	struct session_op *op;

	session->has_new = false;
	/*
	 * We reconnect after a change. Flushing first spares the reading back,
	 * which is misled by what other hosts have written meanwhile.
	 */
	unflushed_tend(session->unflushed, device,
		       device->changed &&
			       (uuid_is_null(device->run) ||
				session->wanted.path.failover.count));
	while (!device->changed && device->io.in_flight < device->info.depth) {
		if (!session->unsent_rest) {
			if (!most-- || !may_send_next(session))
				return;
			session->unsent_rest = take_waiting(session);
			STAILQ_INSERT_TAIL(&session->sent, session->unsent_rest,
					   link);
		}
		op = session->unsent_rest;
		if (send_next(session, op))
			continue;
		session->unsent_rest = NULL;
		finish_if_whole(op);
	}
}

static void poll_queue(struct session *session, struct host_queue *queue,
		       int timeout_ms)
{
	if (!session->lost.code && host_poll(queue, timeout_ms) < 0)
		session->lost = queue->broken;
}

static uint64_t sent_overdue_at(const struct session *session)
{
	const struct session_op *op = STAILQ_FIRST(&session->sent);

	return op ? session_deadline(session, op->request.since) : UINT64_MAX;
}

/*
 * Ending the connection for an abandoned write pauses every other host. Slingstone
 * takes us back within milliseconds, and orders that write before newer ones, so it
 * should hear at once. Another target costs a reading back, and may cost a long wait.
 */
static uint64_t stalled_at(const struct session_op *op)
{
	bool is_slingstone = !uuid_is_null(op->session->device->run);

	return op->request.since +
	       (is_slingstone ? STALL_CHECK_NS : STALLED_NS);
}

/* When to look for a stalled write that has been abandoned. */
static uint64_t stall_check_at(const struct session *session, uint64_t now)
{
	const struct session_op *op = STAILQ_FIRST(&session->sent);

	return op ? MAX(stalled_at(op), now + STALL_CHECK_NS) : UINT64_MAX;
}

/*
 * A host that gives up on a stalled write sends it again, maybe through another
 * target. Ending the connection discards what we have yet to transmit, and tells
 * the back end that the write has no owner, so that newer ones wait for it.
 */
static bool has_stalled_orphan(const struct session *session, uint64_t now)
{
	const struct session_op *op;

	STAILQ_FOREACH(op, &session->sent, link) {
		if (now < stalled_at(op))
			break;
		if (changes_blocks(op) && is_abandoned(op))
			return true;
	}
	return false;
}

uint64_t session_turn_at(const struct session *session)
{
	uint64_t now = now_ns();

	if (session->has_new)
		return now;
	if (!session->settings.supervised)
		return session_has_unflushed(session) ? now + TEND_EVERY_NS :
							UINT64_MAX;
	return MIN(MIN(session->keep_alive_at, session_overdue_at(session)),
		   MIN(sent_overdue_at(session), stall_check_at(session, now)));
}

void session_look(struct session *session)
{
	/* The request for events is not overdue, however long it waits. */
	if (!session->settings.supervised)
		session->device->admin.silent_since = 0;
	poll_queue(session, &session->device->admin, 0);
}

/* Only over TCP does the admin queue have commands that stay in flight. */
static void tend_admin(struct session *session, uint64_t now)
{
	struct slingstone_device *device = session->device;
	bool supervised = session->settings.supervised;

	if (supervised && now >= session->keep_alive_at) {
		session->keep_alive_at = now + KEEP_ALIVE_EVERY_NS;
		session->look_at = 0;
		host_keep_alive(device);
	}
	if (now < session->look_at || session->model.transport != &host_tcp)
		return;
	/* A supervisor's session_wait() tells us when there is news. */
	session->look_at = supervised ? UINT64_MAX : now + HOST_LOOK_EVERY_NS;
	session_look(session);
}

static void enforce_deadlines(struct session *session, uint64_t now)
{
	if (now >= sent_overdue_at(session)) {
		session->down_since =
			STAILQ_FIRST(&session->sent)->request.since;
		fail(&session->lost, ETIMEDOUT, "an operation took too long");
	} else if (has_stalled_orphan(session, now)) {
		fail(&session->lost, ECANCELED,
		     "a host has given up on a write that is stalled");
	}
}

bool session_turn(struct session *session, int timeout_ms)
{
	struct slingstone_device *device = session->device;
	bool supervised = session->settings.supervised;
	uint64_t now = now_ns();

	/* This comes before sending, so that nothing follows news of a change. */
	tend_admin(session, now);
	if (supervised) {
		session_expire(session, now);
		/* Keep Alive tells a slow disk from a dead target. */
		device->io.silent_since = 0;
	}
	if (!session->lost.code)
		send_waiting(session);
	poll_queue(session, &device->io,
		   session->outstanding && !session->callbacks ? timeout_ms :
								 0);
	if (supervised && !session->lost.code)
		enforce_deadlines(session, now);
	if (session->lost.code)
		return false;
	/* Completions have made room for more. */
	send_waiting(session);
	/* A flush of our own may have been all that there was to do. */
	if (!session_wants_connection(session))
		session->down_since = 0;
	return !device->changed || device->io.in_flight;
}

bool session_take_back(struct session *session)
{
	bool changes_unanswered = false;
	struct session_op *op;

	STAILQ_FOREACH(op, &session->sent, link) {
		changes_unanswered |= op->parts && changes_blocks(op);
		note_change(op, false);
		op->progress = 0;
		op->parts = 0;
		op->result = 0;
	}
	session->unsent_rest = NULL;
	STAILQ_CONCAT(&session->sent, &session->waiting);
	STAILQ_CONCAT(&session->waiting, &session->sent);
	return changes_unanswered;
}
