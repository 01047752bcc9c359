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
 *   endpoint closes first, their addresses are never used again.
 * - Device memory cannot be copied. A receive into it is cancelled and waited
 *   for. A send is fetched through a portal, which closing takes away.
 */
#include <rdma/fi_endpoint.h>
#include <sys/mman.h>

#include "base/pool.h"
#include "ring/fabric_library.h"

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

void fabric_free_pages(const struct fabric_peer *peer, void *pages, size_t size)
{
	/* This gives the memory back, and keeps the addresses taken. */
	if (pages && peer->was_cut_off)
		(void)mmap(pages, size, PROT_NONE,
			   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS |
				   MAP_NORESERVE,
			   -1, 0);
	else
		pages_unmap(pages, size);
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
	drop_all(&peer->finished);
}

/*
 * A receive into a copy is left alone. If cxi has matched it in software, it
 * would report it as cancelled while the NIC is still fetching the data.
 */
static void cancel_receives(struct fabric_peer *peer)
{
	struct fid *endpoint = &peer->fabric->endpoint->fid;
	struct fabric_op *op;

	TAILQ_FOREACH(op, &peer->running, link) {
		if (op->action != FABRIC_RECEIVE || op->copy ||
		    op->is_cancelled)
			continue;
		op->is_cancelled = fi_cancel(endpoint, op) != -FI_EAGAIN;
		if (!op->is_cancelled)
			fabric_set_due(peer);
	}
}

bool fabric_leave(struct fabric_peer *peer)
{
	struct fabric *fabric = peer->fabric;

	if (!fabric)
		return true;
	drop_idle(peer);
	/* Otherwise the endpoint closes next, which ends them as well. */
	if (fabric->share > 1 || fabric->outlives_close)
		cancel_receives(peer);
	return TAILQ_EMPTY(&peer->running);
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

void fabric_cut_peers_off(struct fabric *fabric, bool timed_out)
{
	struct fabric_peer *peer;
	struct fabric_op *op;

	while ((peer = LIST_FIRST(&fabric->peers))) {
		drop_idle(peer);
		TAILQ_FOREACH(op, &peer->running, link)
			peer->was_cut_off |= fabric->outlives_close &&
					     (timed_out || !op->is_cancelled);
		drop_all(&peer->running);
		fabric_forget(peer);
	}
}
