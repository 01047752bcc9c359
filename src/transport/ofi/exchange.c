// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Commands, the transfers of their data, and their records. */
#include <errno.h>

#include "transport/ofi/ofi.h"

static struct ofi_request *to_ofi_request(struct nvme_request *request)
{
	return container_of(request, struct ofi_request, base);
}

static bool travels_inline(const struct nvme_request *request)
{
	return request->command.sgl.type == NVME_SGL_IN_CAPSULE;
}

/* Returns the count of batches for a record that is being written. */
static uint64_t give_credit(struct ofi_queue *queue)
{
	if (queue->has_credits)
		queue->batches_credited = queue->link.batches_taken;
	return queue->batches_credited;
}

/* Commands that take long must not keep the host from sending more. */
static void write_credit_if_due(struct ofi_queue *queue)
{
	struct link *link = &queue->link;
	struct ring_record *record;

	if (!queue->has_credits ||
	    link->batches_taken - queue->batches_credited <
		    RING_CREDIT_BATCHES / 2)
		return;
	record = link_reserve(link, 0);
	if (record)
		*record = (struct ring_record){ .generation = link->generation,
						.kind = RING_CREDIT,
						.batches = give_credit(queue) };
}

static bool write_record(struct ofi_queue *queue,
			 const struct nvme_request *request,
			 enum ring_record_kind kind)
{
	uint32_t length = travels_inline(request) ? request->reply_length : 0;
	struct ring_record *record = link_reserve(&queue->link, length);

	if (!record)
		return false;
	*record = (struct ring_record){
		kind == RING_COMPLETION ?
			request->completion :
			(struct nvme_completion){ .id = request->command.id },
		queue->link.generation,
		kind,
		length,
		.batches = give_credit(queue),
	};
	if (length)
		memcpy(record + 1, request->data, length);
	return true;
}

/*
 * Some providers stall at a message until its receive is posted. So the record
 * that tells the host to post it is sent before the data.
 */
static void start_tagged(struct ofi_queue *queue, struct ofi_request *request)
{
	if (request->op.action == FABRIC_SEND)
		link_flush(&queue->link);
	fabric_post(&queue->link.peer, &request->op);
}

static void write_owed_records(struct ofi_queue *queue)
{
	struct ofi_request *request;

	while ((request = STAILQ_FIRST(&queue->owing)) &&
	       write_record(queue, &request->base, request->owed)) {
		STAILQ_REMOVE_HEAD(&queue->owing, link);
		if (request->owed == RING_TRANSFER)
			start_tagged(queue, request);
		else
			nvme_request_release(&request->base);
	}
}

void ofi_send_records(struct ofi_queue *queue)
{
	write_owed_records(queue);
	write_credit_if_due(queue);
	link_flush(&queue->link);
}

/*
 * Queues a record for the host. It is written at once if a batch has room,
 * while the reply's data is still in the cache.
 */
static void owe(struct ofi_request *request, enum ring_record_kind record)
{
	struct ofi_queue *queue = to_ofi_queue(request->base.queue);

	STAILQ_INSERT_TAIL(&queue->owing, request, link);
	request->owed = record;
	write_owed_records(queue);
	ofi_queue_rouse(queue);
}

static void start_postponed(struct ofi_queue *queue);

static void moved(struct fabric_op *op)
{
	struct ofi_request *request = container_of(op, struct ofi_request, op);
	struct ofi_queue *queue = to_ofi_queue(request->base.queue);

	fabric_deregister(queue->link.fabric, &request->region);
	queue->transfers--;
	start_postponed(queue);
	if (op->action == FABRIC_WRITE || op->action == FABRIC_SEND) {
		owe(request, RING_COMPLETION);
	} else if (op->length != request->base.length) {
		fail(&queue->link.error, EPROTO, "it sent too little data");
	} else if (op->action == FABRIC_READ ||
		   !queue->link.fabric->shares_memory ||
		   !link_check_socket(&queue->link)) {
		/*
		 * With shared memory, the socket was checked first. A host that
		 * has closed it may have reused the buffer that we copied from.
		 */
		request->held = false;
		nvme_request_execute(&request->base, NVME_SUCCESS);
	}
}

/* After a failure, this returns NULL and the link has the error. */
static struct fabric_region *region_of(struct ofi_request *request)
{
	struct nvme_request *base = &request->base;
	struct ofi_queue *queue = to_ofi_queue(base->queue);
	struct fabric_memory memory = { base->data, base->length };
	struct fabric_region *region = &request->region;

	if (base->source == NVME_IN_POOL)
		return &queue->endpoint->pool_region;
	/*
	 * Registering pins memory, and most hosts have all data of a slot's size
	 * travel in batches.
	 */
	if (base->source == NVME_IN_SLOT) {
		region = &queue->slots_region;
		memory = (struct fabric_memory){ queue->memory->slots,
						 MAX(queue->base.depth,
						     NVME_ADMIN_DEPTH) *
							 RING_INLINE_DATA };
	}
	if (!region->mr && fabric_register(queue->link.fabric, region, memory,
					   &queue->link.error))
		return NULL;
	return region;
}

static void start_transfer(struct ofi_request *request)
{
	struct nvme_request *base = &request->base;
	struct ofi_queue *queue = to_ofi_queue(base->queue);
	bool outward = nvme_direction(&base->command) == NVME_TO_HOST;
	bool tagged = base->command.sgl.type == NVME_SGL_TRANSPORT;
	struct fabric_region *region = region_of(request);

	if (!region) {
		nvme_queue_close(base->queue, queue->link.error.text);
		return;
	}
	queue->transfers++;
	request->op = (struct fabric_op){
		.action = tagged ? (outward ? FABRIC_SEND : FABRIC_RECEIVE) :
				   (outward ? FABRIC_WRITE : FABRIC_READ),
		.data = base->data,
		.length = base->length,
		.region = region,
		.tag = ring_data_tag(queue->link.generation, base->command.id),
		.address = base->command.sgl.address,
		.key = RING_KEY(&base->command),
		.done = moved,
		.is_reused = true,
	};
	if (tagged) {
		owe(request, RING_TRANSFER);
		return;
	}
	fabric_post(&queue->link.peer, &request->op);
	ofi_queue_rouse(queue);
}

/*
 * A queue keeps to its quota of the endpoint, so that a host whose transfers do
 * not end leaves the others their room.
 */
static void start_postponed(struct ofi_queue *queue)
{
	struct ofi_request *request;

	while (queue->transfers < queue->most_transfers &&
	       !queue->link.error.code &&
	       (request = STAILQ_FIRST(&queue->postponed))) {
		STAILQ_REMOVE_HEAD(&queue->postponed, link);
		start_transfer(request);
	}
}

static void move_data(struct ofi_request *request)
{
	struct ofi_queue *queue = to_ofi_queue(request->base.queue);

	STAILQ_INSERT_TAIL(&queue->postponed, request, link);
	start_postponed(queue);
}

void ofi_fetch(struct nvme_request *base)
{
	to_ofi_request(base)->held = true;
	move_data(to_ofi_request(base));
}

/*
 * A provider may let a message overtake an RMA write. So the completion is sent
 * only when the data has arrived.
 */
void ofi_respond(struct nvme_request *base)
{
	struct ofi_request *request = to_ofi_request(base);

	request->held = true;
	if (base->reply_length && !travels_inline(base))
		move_data(request);
	else
		owe(request, RING_COMPLETION);
}

void ofi_recycle(struct nvme_request *base)
{
	struct ofi_request *request = to_ofi_request(base);

	request->held = false;
	STAILQ_INSERT_HEAD(&to_ofi_queue(base->queue)->free, request, link);
}

static struct nvme_request *get_request(struct ofi_queue *queue)
{
	struct ofi_request *request = STAILQ_FIRST(&queue->free);

	if (request) {
		STAILQ_REMOVE_HEAD(&queue->free, link);
		return &request->base;
	}
	request = &queue->memory->requests[queue->requests_made];
	request->base.queue = &queue->base;
	request->base.slot = queue->memory->slots[queue->requests_made++];
	return &request->base;
}

static uint32_t inline_limit(const struct link *link)
{
	return link_on_fabric(link) ? RING_INLINE_DATA : NVME_PAGE;
}

static bool has_rma(const struct fabric *fabric,
		    const struct nvme_command *command)
{
	return nvme_direction(command) == NVME_TO_HOST ? fabric->has_rma :
							 fabric->has_rma_reads;
}

/*
 * rxm never gives back a long send whose host has died, so on a shared endpoint a host
 * that has promised to use RMA must do so.
 */
static bool may_tag(const struct fabric *fabric,
		    const struct nvme_command *command)
{
	return fabric->share <= 1 || fabric->outlives_close ||
	       !fabric->has_rma || nvme_direction(command) != NVME_TO_HOST;
}

static enum nvme_status check_path(const struct ofi_queue *queue,
				   const struct nvme_command *command)
{
	const struct nvme_sgl *sgl = &command->sgl;
	const struct link *link = &queue->link;

	if (!sgl->length)
		return NVME_SUCCESS;
	if (sgl->type == NVME_SGL_IN_CAPSULE)
		return sgl->length > inline_limit(link) ?
			       NVME_SGL_LENGTH_INVALID :
			       NVME_SUCCESS;
	/*
	 * Only I/O queues move data over the fabric, because an admin command's
	 * buffer may not be registered.
	 */
	if (link_on_fabric(link) && queue->base.id &&
	    ((sgl->type == NVME_SGL_TRANSPORT &&
	      may_tag(link->fabric, command)) ||
	     (sgl->type == NVME_SGL_KEYED && has_rma(link->fabric, command))))
		return NVME_SUCCESS;
	return NVME_SGL_TYPE_INVALID;
}

static const char *find_fault(const struct ofi_queue *queue,
			      const struct nvme_command *command,
			      uint32_t carried, size_t room)
{
	if (RING_GENERATION(command) != queue->link.generation)
		return "a command of another connection";
	if (carried > inline_limit(&queue->link) || ring_span(carried) > room)
		return "a command whose data does not fit";
	if (queue->base.active >= queue->base.depth)
		return "more commands than its queue holds";
	return NULL;
}

size_t ofi_take_command(struct link *link, const void *bytes, size_t room)
{
	struct ofi_queue *queue = container_of(link, struct ofi_queue, link);
	const struct nvme_command *command = bytes;
	bool carries = command->sgl.type == NVME_SGL_IN_CAPSULE &&
		       nvme_direction(command) == NVME_TO_CONTROLLER;
	uint32_t carried = carries ? command->sgl.length : 0;
	const char *fault = find_fault(queue, command, carried, room);
	struct nvme_request *request;

	if (fault) {
		fail(&link->error, EPROTO, "it sent %s", fault);
		return 0;
	}
	request = get_request(queue);
	request->command = *command;
	request->length = command->sgl.length;
	request->data = carried ? memcpy(request->slot, command + 1, carried) :
				  NULL;
	nvme_request_submit(request, check_path(queue, command));
	return ring_span(carried);
}
