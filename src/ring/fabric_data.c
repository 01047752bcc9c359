// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Regions, operations and their completions. */
#include <errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#include "ring/fabric_library.h"

#define COMPLETIONS_PER_POLL 32

static_assert(!offsetof(struct fabric_op, context) &&
		      sizeof(((struct fabric_op *)NULL)->context) >=
			      sizeof(struct fi_context2),
	      "an operation is its own context");

static const enum fi_hmem_iface interfaces[] = {
	[SLINGSTONE_HOST_MEMORY] = FI_HMEM_SYSTEM,
	[SLINGSTONE_CUDA_MEMORY] = FI_HMEM_CUDA,
	[SLINGSTONE_ROCM_MEMORY] = FI_HMEM_ROCR,
	[SLINGSTONE_LEVEL_ZERO_MEMORY] = FI_HMEM_ZE,
};

/*
 * Memory that is only read is registered without the right to write, so a
 * read-only mapping works.
 */
static uint64_t access_for(const struct fabric *fabric, unsigned int exposure)
{
	uint64_t access = 0;

	if (!exposure)
		return FI_SEND | FI_RECV | FI_READ | FI_WRITE;
	if (exposure & FABRIC_READABLE)
		access |= FI_SEND |
			  (fabric->has_rma_reads ? FI_REMOTE_READ : 0);
	if (exposure & FABRIC_WRITABLE)
		access |= FI_RECV | (fabric->has_rma ? FI_REMOTE_WRITE : 0);
	return access;
}

int fabric_register(struct fabric *fabric, struct fabric_region *region,
		    struct fabric_memory memory, struct error *error)
{
	struct fi_mr_attr wanted = {
		.mr_iov = &(struct iovec){ memory.base, memory.length },
		.iov_count = 1,
		.access = access_for(fabric, memory.exposure),
		.requested_key = fabric->next_key++,
		.iface = interfaces[memory.kind],
		/*
		 * This is a union, so it sets the device of every kind of
		 * memory.
		 */
		.device.cuda = memory.device,
	};
	struct fid_mr *mr = NULL;
	int result;

	result = fi_mr_regattr(fabric->domain, &wanted, 0, &mr);
	if (result)
		return fabric_check(
			error, result,
			memory.kind ?
				"the provider refuses that device memory" :
				"cannot register memory (see ulimit -l)");
	if (fabric->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		result = fi_mr_bind(mr, &fabric->endpoint->fid, 0) ?:
				 fi_mr_enable(mr);
	if (result) {
		fi_close(&mr->fid);
		return fabric_check(error, result, "cannot bind memory");
	}
	*region = (struct fabric_region){ mr, memory.base, fi_mr_desc(mr),
					  fi_mr_key(mr), memory.kind };
	LIST_INSERT_HEAD(&fabric->regions, region, link);
	return 0;
}

void fabric_deregister(struct fabric *fabric, struct fabric_region *region)
{
	int result;

	if (!region->mr)
		return;
	result = fi_close(&region->mr->fid);
	if (!fabric->error->code)
		fabric_check(fabric->error, result, "cannot revoke a key");
	region->mr = NULL;
	LIST_REMOVE(region, link);
}

uint64_t fabric_address(const struct fabric *fabric,
			const struct fabric_region *region, const void *data)
{
	if (fabric->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		return (uintptr_t)data;
	return (const char *)data - region->base;
}

static ssize_t start_write(struct fabric *fabric, struct fabric_op *op)
{
	struct fi_msg_rma write = {
		.msg_iov = &(struct iovec){ op->data, op->length },
		.desc = &(void *){ op->region->descriptor },
		.iov_count = 1,
		.addr = op->peer->address,
		.rma_iov = &(struct fi_rma_iov){ op->address, op->length,
						 op->key },
		.rma_iov_count = 1,
		.context = op,
	};

	return fi_writemsg(fabric->endpoint, &write,
			   FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static size_t next_piece(const struct fabric_op *op)
{
	return MIN(op->length - op->moved, op->peer->longest_message);
}

/*
 * On a shared endpoint a receive names its peer, so that no other can fill it,
 * even one that knows the tag.
 */
static fi_addr_t source_of(const struct fabric_op *op)
{
	return op->peer->fabric->share > 1 ? op->peer->address : FI_ADDR_UNSPEC;
}

static ssize_t start(struct fabric *fabric, struct fabric_op *op)
{
	void *descriptor =
		(op->copy ? &op->copy_region : op->region)->descriptor;
	char *piece = (char *)(op->copy ?: op->data) + op->moved;

	switch (op->action) {
	case FABRIC_SEND:
		return fi_tsend(fabric->endpoint, piece, next_piece(op),
				descriptor, op->peer->address, op->tag, op);
	case FABRIC_RECEIVE:
		fabric_mark_receive(op);
		return fi_trecv(fabric->endpoint, piece, next_piece(op),
				descriptor, source_of(op), op->tag, 0, op);
	case FABRIC_READ:
		return fi_read(fabric->endpoint, op->data, op->length,
			       descriptor, op->peer->address, op->address,
			       op->key, op);
	default:
		return start_write(fabric, op);
	}
}

static bool has_refused(const struct fabric_peer *peer)
{
	return !TAILQ_EMPTY(&peer->refused_receives) ||
	       !TAILQ_EMPTY(&peer->refused_transmits);
}

static void start_waiting(struct fabric_peer *peer, struct fabric_op_list *list)
{
	struct fabric *fabric = peer->fabric;
	struct fabric_op *op;
	ssize_t result = 0;

	if (TAILQ_EMPTY(list) || peer->error->code || !fabric_take_turn(fabric))
		return;
	while ((op = TAILQ_FIRST(list))) {
		result = start(fabric, op);
		if (op->action == FABRIC_RECEIVE && fabric->has_flow_control) {
			if (result == -FI_EAGAIN)
				fabric_note_refused_receive(fabric);
			else
				fabric->last_refusal = 0;
		}
		if (result)
			break;
		op->is_running = true;
		TAILQ_REMOVE(list, op, link);
		TAILQ_INSERT_TAIL(&peer->running, op, link);
	}
	fabric_end_turn(fabric);
	if (result && result != -FI_EAGAIN)
		fail(peer->error, ECONNRESET,
		     "the fabric refused a transfer: %s",
		     libfabric.strerror(-result));
}

static void post_piece(struct fabric_peer *peer, struct fabric_op *op)
{
	struct fabric_op_list *list = op->action == FABRIC_RECEIVE ?
					      &peer->refused_receives :
					      &peer->refused_transmits;
	bool first = TAILQ_EMPTY(list);

	TAILQ_INSERT_TAIL(list, op, link);
	if (first)
		start_waiting(peer, list);
	if (!TAILQ_EMPTY(list))
		fabric_set_due(peer);
}

void fabric_post(struct fabric_peer *peer, struct fabric_op *op)
{
	op->peer = peer;
	if (peer->error->code || fabric_make_copy(op))
		fabric_set_due(peer);
	else
		post_piece(peer, op);
}

static void note_end(struct fabric_op *op, size_t received)
{
	struct fabric_peer *peer = op->peer;

	op->is_running = false;
	op->received = received;
	TAILQ_REMOVE(&peer->running, op, link);
	TAILQ_INSERT_TAIL(&peer->finished, op, link);
	fabric_set_due(peer);
}

/* The context of a failure may be one of the provider's own, or NULL. */
static struct fabric_op *find_running(struct fabric *fabric, void *context)
{
	struct fabric_peer *peer;
	struct fabric_op *op;

	LIST_FOREACH(peer, &fabric->peers, link) {
		TAILQ_FOREACH(op, &peer->running, link) {
			if (op == context)
				return op;
		}
	}
	return NULL;
}

static void blame(struct error *error, int code)
{
	if (!error->code)
		fail(error, ECONNRESET, "a transfer failed: %s",
		     libfabric.strerror(abs(code)));
}

static int read_failure(struct fabric *fabric)
{
	/*
	 * A later libfabric may write a longer entry than our header describes.
	 */
	struct {
		struct fi_cq_err_entry entry;
		uint64_t spare[8];
	} failed = {};
	struct fabric_op *op;

	if (fi_cq_readerr(fabric->cq, &failed.entry, 0) <= 0) {
		blame(fabric->error, FI_EAVAIL);
		return 0;
	}
	op = find_running(fabric, failed.entry.op_context);
	/*
	 * Any one peer can cause a failure that names no operation, so on a
	 * shared endpoint that must not end the others.
	 */
	if (op) {
		note_end(op, 0);
		blame(op->peer->error, failed.entry.err);
	} else if (fabric->share == 1) {
		blame(fabric->error, failed.entry.err);
	}
	return 1;
}

int fabric_poll(struct fabric *fabric)
{
	struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
	ssize_t count;

	if (!TAILQ_EMPTY(&fabric->waiting))
		fabric_end_waits(fabric);
	if (!fabric_take_turn(fabric))
		return 0;
	count = fi_cq_read(fabric->cq, entries, COMPLETIONS_PER_POLL);
	for (ssize_t i = 0; i < count; i++)
		note_end(entries[i].op_context, entries[i].len);
	if (count == -FI_EAVAIL)
		count = read_failure(fabric);
	else if (count < 0 && count != -FI_EAGAIN)
		blame(fabric->error, count);
	fabric_end_turn(fabric);
	return MAX(count, 0);
}

static void finish(struct fabric_peer *peer, struct fabric_op *op)
{
	size_t piece = next_piece(op), length = op->length;

	if (op->action == FABRIC_RECEIVE && op->received < piece) {
		length = op->moved + op->received;
	} else if ((op->action == FABRIC_RECEIVE ||
		    op->action == FABRIC_SEND) &&
		   op->moved + piece < op->length) {
		op->moved += piece;
		post_piece(peer, op);
		return;
	}
	if (op->copy && op->action == FABRIC_RECEIVE)
		memcpy(op->data, op->copy, length);
	fabric_free_copy(op);
	op->length = length;
	op->moved = 0;
	op->done(op);
}

void fabric_deliver(struct fabric_peer *peer)
{
	struct fabric_op *op;

	while (!peer->error->code && (op = TAILQ_FIRST(&peer->finished))) {
		TAILQ_REMOVE(&peer->finished, op, link);
		finish(peer, op);
	}
	start_waiting(peer, &peer->refused_receives);
	start_waiting(peer, &peer->refused_transmits);
	if (has_refused(peer))
		fabric_set_due(peer);
}

enum fabric_rest fabric_prepare_rest(struct fabric *fabric)
{
	struct fabric_peer *peer;
	int result;

	if (fabric->wait_fd < 0)
		return FABRIC_NAP;
	/* This also arms the descriptor, for the peers that have nothing refused. */
	result = fi_trywait(fabric->fabric, &(struct fid *){ &fabric->cq->fid },
			    1);
	/*
	 * A refused operation must be retried by polling, because the
	 * descriptor does not signal when the provider has room.
	 */
	TAILQ_FOREACH(peer, &fabric->due, due_link) {
		if (has_refused(peer))
			return FABRIC_NAP;
	}
	if (result == -FI_EAGAIN)
		return FABRIC_KEEP_POLLING;
	return result ? FABRIC_NAP : FABRIC_AWAIT_FD;
}
