// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Operations, from their posting to their completion. */
#include "strict.h"

#define RETRY_NS (2 * NS_PER_S)

static struct fi_ops_ep *real_endpoint;
static struct fi_ops_cq *real_cq;
static struct fi_ops_tagged *real_tagged;
static struct fi_ops_rma *real_rma;

static ssize_t hold(struct fid_ep *endpoint, struct region *region,
		    struct pending op)
{
	struct nic *nic = nic_of(endpoint);
	unsigned int *room = op.access == FI_RECV ? &nic->receives :
						    &nic->transmits;
	size_t at;

	RULE(region && region->real && region->nic == nic);
	at = (char *)op.data.iov_base - region->base;
	RULE(at <= region->length && op.data.iov_len <= region->length - at);
	RULE(region->access & op.access);
	RULE(op.context && !(op.tag >> 48) && op.key != FI_KEY_NOTAVAIL);
	if (is_held_back(nic, &op) || !*room || !(random() % 8))
		return -FI_EAGAIN;
	/* The context is the provider's until the completion. */
	memset(op.context, 0xa5, sizeof(struct fi_context2));
	op.data.iov_base = region->alias + at;
	op.region = region;
	op.posted = now_ns();
	op.is_on_device = region->alias != region->base;
	nic->waiting.ops[nic->waiting.count++] = op;
	--*room;
	return 0;
}

static ssize_t tagged_send(struct fid_ep *endpoint, const void *data,
			   size_t length, void *region, fi_addr_t peer,
			   uint64_t tag, void *context)
{
	/* The peer would have to fetch a longer batch. */
	RULE(tag & DATA_TAG || length <= (is_before(2, 2) ? 4097 : 18433));
	return hold(endpoint, region,
		    (struct pending){ FI_SEND,
				      { (void *)data, length },
				      peer,
				      tag,
				      .context = context });
}

static ssize_t tagged_receive(struct fid_ep *endpoint, void *data,
			      size_t length, void *region, fi_addr_t peer,
			      uint64_t tag, uint64_t ignored, void *context)
{
	struct pending probe = { FI_RECV };

	RULE(!ignored);
	/* An empty receive needs no region. Nothing is ever sent to this one. */
	if (!length && tag == 1)
		return is_held_back(nic_of(endpoint), &probe) ? -FI_EAGAIN : 0;
	/* cxi ignores the source, unless it was asked for FI_DIRECTED_RECV. */
	if (!nic_of(endpoint)->directed)
		peer = FI_ADDR_UNSPEC;
	return hold(endpoint, region,
		    (struct pending){ FI_RECV,
				      { data, length },
				      peer,
				      tag,
				      .context = context });
}

static ssize_t rma_read(struct fid_ep *endpoint, void *data, size_t length,
			void *region, fi_addr_t peer, uint64_t address,
			uint64_t key, void *context)
{
	return hold(endpoint, region,
		    (struct pending){ FI_READ,
				      { data, length },
				      peer,
				      0,
				      address,
				      key,
				      context });
}

static ssize_t rma_write(struct fid_ep *endpoint,
			 const struct fi_msg_rma *write, uint64_t flags)
{
	RULE(flags & FI_DELIVERY_COMPLETE && !(flags & FI_REMOTE_CQ_DATA));
	RULE(write->iov_count == 1 && write->rma_iov_count == 1);
	return hold(endpoint, write->desc[0],
		    (struct pending){ FI_WRITE, *write->msg_iov, write->addr, 0,
				      write->rma_iov->addr, write->rma_iov->key,
				      write->context });
}

static ssize_t start(struct fid_ep *endpoint, struct pending *op)
{
	void *data = op->data.iov_base;
	size_t length = op->data.iov_len;
	struct fi_rma_iov place = { op->address, length, op->key };

	if (op->access == FI_SEND)
		return real_tagged->send(endpoint, data, length, NULL, op->peer,
					 op->tag, op->context);
	if (op->access == FI_RECV)
		return real_tagged->recv(endpoint, place_of_arrival(op), length,
					 NULL, op->peer, op->tag, 0,
					 op->context);
	if (op->access == FI_READ)
		return real_rma->read(endpoint, data, length, NULL, op->peer,
				      op->address, op->key, op->context);
	return real_rma->writemsg(
		endpoint,
		&(struct fi_msg_rma){ &op->data, &(void *){ NULL }, 1, op->peer,
				      &place, 1, op->context },
		FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

bool file_holds(const char *variable, size_t number)
{
	FILE *file = getenv(variable) ? fopen(getenv(variable), "re") : NULL;
	size_t held;
	bool holds;

	if (!file)
		return false;
	holds = fscanf(file, "%zu", &held) == 1 && held == number;
	fclose(file);
	return holds;
}

bool is_stalled(const struct pending *op)
{
	return op->access != FI_RECV &&
	       file_holds("STRICT_STALL", op->data.iov_len);
}

struct pending *find(struct op_list *list, const void *context)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (list->ops[i].context == context)
			return &list->ops[i];
	}
	return NULL;
}

static void note_end(struct nic *nic, const void *context)
{
	struct pending *op = find(&nic->running, context);

	if (!op)
		return;
	++*(op->access == FI_RECV ? &nic->receives : &nic->transmits);
	free(op->arrival);
	*op = nic->running.ops[--nic->running.count];
}

static void fail_op(struct nic *nic, struct pending *op, struct op_list *from,
		    int failure)
{
	nic->failed = op->context;
	nic->failure = failure;
	move(op, from, &nic->running);
}

static void try_start(struct nic *nic, struct pending *op)
{
	if (is_stalled(op) || is_dropped(op))
		return;
	if (!start(nic->endpoint, op)) {
		move(op, &nic->waiting, &nic->running);
		return;
	}
	op->first_try = op->first_try ?: now_ns();
	if (op->access != FI_RECV && !nic->failed &&
	    now_ns() > op->first_try + RETRY_NS)
		fail_op(nic, op, &nic->waiting, FI_EHOSTUNREACH);
}

static ssize_t cq_read(struct fid_cq *cq, void *entries, size_t count)
{
	struct nic *nic = nic_of(cq);
	struct fi_cq_msg_entry *read = entries;
	ssize_t result, ended = 0;

	poll_portal(nic);
	for (int left = random() % (4 + nic->waiting.count / 8);
	     left && nic->waiting.count; left--)
		try_start(nic,
			  &nic->waiting.ops[random() % nic->waiting.count]);
	if (!nic->failed && nic->cancelled.count)
		fail_op(nic, nic->cancelled.ops, &nic->cancelled, FI_ECANCELED);
	if (nic->failed)
		return -FI_EAVAIL;
	if (end_fetch(nic, read)) {
		note_end(nic, read->op_context);
		return 1;
	}
	result = real_cq->read(cq, entries, count);
	for (ssize_t i = 0; i < result; i++) {
		if (begin_fetch(nic, find(&nic->running, read[i].op_context),
				read[i].len))
			continue;
		note_end(nic, read[i].op_context);
		read[ended++] = read[i];
	}
	return result <= 0 ? result : ended ?: -FI_EAGAIN;
}

static ssize_t cq_read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry,
			     uint64_t flags)
{
	struct nic *nic = nic_of(cq);
	ssize_t result = 1;

	if (nic->failed) {
		entry->op_context = nic->failed;
		entry->err = nic->failure;
		nic->failed = NULL;
	} else {
		result = real_cq->readerr(cq, entry, flags);
	}
	if (result > 0)
		note_end(nic, entry->op_context);
	return result;
}

/* Only a receive can be cancelled. */
static ssize_t cancel(struct fid *endpoint, void *context)
{
	struct nic *nic = nic_of(endpoint);
	struct pending *waiting = find(&nic->waiting, context);
	struct pending *op = waiting ?: find(&nic->running, context);
	struct pending *fetching = find(&nic->fetching, context);

	if (fetching)
		return cancel_fetch(nic, fetching);
	if (!op || op->access != FI_RECV)
		return -FI_ENOENT;
	/*
	 * Before 2.6, if it has matched a long message in software, cxi reports it
	 * cancelled and goes on filling it, until the NIC gives up.
	 */
	RULE(!(op->tag & DATA_TAG) || !is_before(2, 6) ||
	     now_ns() > op->posted + RETRIES_NS);
	if (!(random() % 8))
		return -FI_EAGAIN;
	if (getenv("STRICT_FETCH"))
		fprintf(stderr, "cxi has cancelled an idle receive\n");
	if (!waiting)
		return real_endpoint->cancel(endpoint, context);
	move(op, &nic->waiting, &nic->cancelled);
	return 0;
}

/* Every other way to move data, fi_writedata() among them, is NULL. */
void patch_transfers(struct fid_ep *endpoint)
{
	static struct fi_ops_tagged tagged = { .send = tagged_send,
					       .recv = tagged_receive };
	static struct fi_ops_rma rma = { .read = rma_read,
					 .writemsg = rma_write };

	PATCH(endpoint->ops, real_endpoint, copy.cancel = cancel);
	real_tagged = endpoint->tagged;
	real_rma = endpoint->rma;
	endpoint->tagged = &tagged;
	endpoint->rma = &rma;
	endpoint->msg = NULL;
	endpoint->atomic = NULL;
}

void patch_completions(struct fid_cq *cq)
{
	PATCH(cq->ops, real_cq, copy.read = cq_read,
	      copy.readerr = cq_read_error);
}
