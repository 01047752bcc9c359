// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which peers need attention, and getting memory back from one that has left.
 *
 * On most providers, closing the endpoint ends every operation. cxi waits for
 * them for 3 s, and then leaves their memory mapped for the NIC. It cancels no
 * send and no RMA, and an endpoint that has other peers cannot close at all. So
 * on cxi each kind of operation is made safe in its own way:
 *
 * - RMA is waited for. The NIC completes it or gives it up, with no help from the
 *   peer's process.
 * - A message can wait for that process for ever. So the NIC gets it in pages
 *   that are used for nothing else: a batch's own, or a copy of the data. If the
 *   endpoint closes first, their addresses are retired: see fabric_retired.c.
 * - Device memory cannot be copied. A receive into it is cancelled and waited
 *   for. A send is fetched through a portal, which closing takes away.
 * - Any other receive is cancelled if the endpoint has other peers.
 *
 * But the NIC may be fetching a message into a receive, if that is over its sender's
 * eager limit, which the sender's environment sets. Before 2.6, if cxi has matched it
 * in software, it reports it as cancelled and frees a request that the NIC still has.
 *
 * So before 2.6 each receive starts with a mark. Matching copies the first bytes
 * of the message over that, and then the receive is left to finish. A sender can
 * also be set to send no bytes ahead, and device memory cannot be marked. So the
 * receives are cancelled only when the NIC has had time to finish all that the peer
 * sent before it left. In case it has sent more, our own pages then stay registered
 * for as long again.
 */
#include <rdma/fi_endpoint.h>

#include "base/pool.h"
#include "ring/fabric_library.h"

/* No command begins with this. Data that does has only the waits to rely on. */
#define UNMATCHED UINT64_MAX

void fabric_set_due(struct fabric_peer *peer)
{
	if (peer->is_due || !peer->fabric)
		return;
	peer->is_due = true;
	TAILQ_INSERT_TAIL(&peer->fabric->due, peer, due_link);
	peer->fabric->due_count++;
}

static void clear_due(struct fabric_peer *peer)
{
	if (!peer->is_due)
		return;
	peer->is_due = false;
	TAILQ_REMOVE(&peer->fabric->due, peer, due_link);
	peer->fabric->due_count--;
}

struct fabric_peer *fabric_next_due(struct fabric *fabric)
{
	struct fabric_peer *peer = TAILQ_FIRST(&fabric->due);

	if (peer)
		clear_due(peer);
	return peer;
}

static bool needs_copy(const struct fabric_op *op)
{
	return op->peer->fabric->outlives_close && op->is_reused &&
	       (op->action == FABRIC_SEND || op->action == FABRIC_RECEIVE) &&
	       !op->region->is_on_device;
}

int fabric_make_copy(struct fabric_op *op)
{
	struct fabric_peer *peer = op->peer;

	if (!needs_copy(op))
		return 0;
	op->copy = pages_map(op->length);
	if (!op->copy)
		return fail_memory(peer->error);
	if (op->action == FABRIC_SEND)
		memcpy(op->copy, op->data, op->length);
	if (fabric_register(peer->fabric, &op->copy_region,
			    (struct fabric_memory){ op->copy, op->length },
			    peer->error))
		fabric_free_copy(op);
	return peer->error->code;
}

void fabric_free_copy(struct fabric_op *op)
{
	if (!op->copy)
		return;
	fabric_deregister(op->peer->fabric, &op->copy_region);
	fabric_free_pages(op->peer, op->copy, op->length);
	op->copy = NULL;
}

static void drop_all(struct fabric_op_list *list)
{
	struct fabric_op *op;

	while ((op = TAILQ_FIRST(list))) {
		TAILQ_REMOVE(list, op, link);
		op->is_running = false;
		fabric_free_copy(op);
	}
}

static void drop_idle(struct fabric_peer *peer)
{
	drop_all(&peer->refused_receives);
	drop_all(&peer->refused_transmits);
	/* During the second wait, cancelled receives keep their copies. */
	if (!peer->has_waited || !peer->waits_until)
		drop_all(&peer->finished);
}

/* Returns NULL if the receive has no mark. */
static uint64_t *mark_of(const struct fabric_op *op)
{
	if (!op->peer->fabric->cancels_blindly || op->region->is_on_device)
		return NULL;
	return op->copy ?: op->data;
}

void fabric_mark_receive(struct fabric_op *op)
{
	uint64_t *mark = mark_of(op);

	if (mark)
		*mark = UNMATCHED;
}

static void stop_waiting(struct fabric_peer *peer)
{
	if (peer->waits_until)
		TAILQ_REMOVE(&peer->fabric->waiting, peer, waiting_link);
	peer->waits_until = 0;
}

static void wait_for_nic(struct fabric_peer *peer)
{
	stop_waiting(peer);
	peer->waits_until = now_ns() + FABRIC_NIC_PATIENCE_NS;
	TAILQ_INSERT_TAIL(&peer->fabric->waiting, peer, waiting_link);
}

void fabric_end_waits(struct fabric *fabric)
{
	struct fabric_peer *peer;

	while ((peer = TAILQ_FIRST(&fabric->waiting)) &&
	       now_ns() >= peer->waits_until) {
		stop_waiting(peer);
		peer->has_waited = true;
		fabric_set_due(peer);
	}
}

static bool should_cancel(const struct fabric_op *op)
{
	const struct fabric *fabric = op->peer->fabric;

	if (op->action != FABRIC_RECEIVE || op->is_cancelled)
		return false;
	/* An endpoint of one peer closes next, which ends the other receives. */
	if (fabric->share == 1 &&
	    !(fabric->outlives_close && op->region->is_on_device))
		return false;
	if (!fabric->cancels_blindly)
		return true;
	return op->peer->has_waited &&
	       (!mark_of(op) || *mark_of(op) == UNMATCHED);
}

static void cancel_receives(struct fabric_peer *peer)
{
	struct fid *endpoint = &peer->fabric->endpoint->fid;
	struct fabric_op *op;

	TAILQ_FOREACH(op, &peer->running, link) {
		if (!should_cancel(op))
			continue;
		op->is_cancelled = fi_cancel(endpoint, op) != -FI_EAGAIN;
		if (!op->is_cancelled)
			fabric_set_due(peer);
		else if (peer->fabric->cancels_blindly)
			wait_for_nic(peer);
	}
}

static bool is_in_use(const struct fabric_peer *peer)
{
	return !TAILQ_EMPTY(&peer->running) || peer->waits_until;
}

bool fabric_leave(struct fabric_peer *peer)
{
	if (!peer->fabric)
		return true;
	drop_idle(peer);
	if (peer->fabric->cancels_blindly && !peer->has_waited &&
	    !peer->waits_until && !TAILQ_EMPTY(&peer->running))
		wait_for_nic(peer);
	cancel_receives(peer);
	return !is_in_use(peer);
}

bool fabric_is_sending(const struct fabric_peer *peer)
{
	const struct fabric_op *op;

	TAILQ_FOREACH(op, &peer->running, link) {
		if (op->action == FABRIC_SEND)
			return true;
	}
	return false;
}

/*
 * The peer's address stays in the table. Another peer may have the same one, and
 * rxm would take a connection that is still open for that of the place's next
 * owner.
 */
void fabric_forget(struct fabric_peer *peer)
{
	if (!peer->fabric)
		return;
	stop_waiting(peer);
	clear_due(peer);
	LIST_REMOVE(peer, link);
	peer->fabric = NULL;
}

bool fabric_must_drain(const struct fabric *fabric)
{
	const struct fabric_peer *peer;
	const struct fabric_op *op;

	if (!fabric->outlives_close)
		return false;
	LIST_FOREACH(peer, &fabric->peers, link) {
		TAILQ_FOREACH(op, &peer->running, link) {
			if (op->is_reused && !op->copy &&
			    op->action != FABRIC_SEND)
				return true;
		}
	}
	return false;
}

void fabric_cut_peers_off(struct fabric *fabric)
{
	struct fabric_peer *peer;

	while ((peer = LIST_FIRST(&fabric->peers))) {
		drop_idle(peer);
		peer->was_cut_off = fabric->outlives_close && is_in_use(peer);
		drop_all(&peer->finished);
		drop_all(&peer->running);
		fabric_forget(peer);
	}
}
