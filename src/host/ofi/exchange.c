// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The initiator's commands over ofi://. It trusts none of the target's records. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "host/ofi/ofi.h"

/*
 * If the caller never sleeps, we check after this many idle polls whether the
 * target has gone.
 */
#define POLLS_PER_SOCKET_CHECK 1024

static struct host_request *request_of(struct ofi_exchange *exchange)
{
	struct ofi_connection *connection = exchange->connection;

	return &connection->queue->requests[exchange - connection->exchanges];
}

static bool is_read(const struct host_request *request)
{
	return nvme_direction(&request->command) == NVME_TO_HOST;
}

/* A record with its data must fit a batch, whichever side sends it. */
static size_t inline_limit(const struct link *link)
{
	if (!link_on_fabric(link))
		return RING_INLINE_DATA;
	return MIN(RING_INLINE_DATA, link->peer.longest_batch - RING_RECORD);
}

static enum nvme_sgl_type choose_path(const struct ofi_connection *connection,
				      const struct host_request *request)
{
	const struct fabric *fabric = &connection->fabric;
	bool on_device = request->buffer && request->buffer->memory.kind;

	/*
	 * Data of exactly the inject size goes by itself, since with its record it
	 * would be too long to inject.
	 */
	if (is_read(request) && request->length &&
	    request->length == fabric->inject_size && fabric->shares_memory)
		return NVME_SGL_TRANSPORT;
	if (!request->length ||
	    (request->length <= inline_limit(&connection->link) && !on_device))
		return NVME_SGL_IN_CAPSULE;
	if (is_read(request) ? fabric->has_rma : fabric->has_rma_reads)
		return NVME_SGL_KEYED;
	return NVME_SGL_TRANSPORT;
}

static const struct fabric_region *region_of(struct ofi_exchange *exchange)
{
	const struct host_buffer *buffer = request_of(exchange)->buffer;

	return buffer ? &buffer->region : &exchange->region;
}

static void *data_of(struct ofi_exchange *exchange)
{
	return exchange->copy ?: request_of(exchange)->data;
}

static int register_data(struct ofi_exchange *exchange, struct error *error)
{
	struct host_request *request = request_of(exchange);
	struct fabric_memory memory = {
		data_of(exchange),
		request->length,
		is_read(request) ? FABRIC_WRITABLE : FABRIC_READABLE,
	};

	return fabric_register(&exchange->connection->fabric, &exchange->region,
			       memory, error);
}

/*
 * Before libfabric 2.2, cxi refuses memory that cannot be written, whatever the
 * access. So data that cannot be registered is sent from a copy.
 */
static int register_or_copy(struct ofi_exchange *exchange, struct error *error)
{
	struct host_request *request = request_of(exchange);
	struct error refusal;

	if (is_read(request))
		return register_data(exchange, error);
	if (!register_data(exchange, &refusal))
		return 0;
	exchange->copy = malloc(request->length);
	if (!exchange->copy)
		return fail_memory(error);
	memcpy(exchange->copy, request->data, request->length);
	return register_data(exchange, error);
}

static void expose(struct ofi_exchange *exchange, struct nvme_command *command)
{
	struct link *link = &exchange->connection->link;
	const struct fabric_region *region = region_of(exchange);

	if (!request_of(exchange)->buffer &&
	    register_or_copy(exchange, &link->error))
		return;
	if (exchange->path != NVME_SGL_KEYED)
		return;
	command->sgl.address =
		fabric_address(link->fabric, region, data_of(exchange));
	RING_KEY(command) = region->key;
}

static bool fill_ring(struct ofi_connection *connection,
		      struct host_request *request)
{
	struct ofi_exchange *exchange =
		&connection->exchanges[request->command.id];
	enum nvme_sgl_type path = choose_path(connection, request);
	uint32_t carried = path == NVME_SGL_IN_CAPSULE && !is_read(request) ?
				   request->length :
				   0;
	struct nvme_command *command = link_reserve(&connection->link, carried);

	if (!command)
		return false;
	exchange->connection = connection;
	exchange->path = path;
	exchange->open = true;
	exchange->answered = false;
	exchange->asked = false;
	*command = request->command;
	command->sgl.length = request->length;
	command->sgl.type = path;
	RING_GENERATION(command) = connection->link.generation;
	if (carried)
		memcpy(command + 1, request->data, carried);
	if (path != NVME_SGL_IN_CAPSULE) {
		connection->exposed++;
		expose(exchange, command);
	}
	return true;
}

void ofi_submit(struct host_queue *queue, struct host_request *request)
{
	struct ofi_connection *connection = queue->connection;

	STAILQ_INSERT_TAIL(&connection->unsent, request, link);
}

static void send_unsent(struct ofi_connection *connection)
{
	struct host_request *request;

	while ((request = STAILQ_FIRST(&connection->unsent)) &&
	       fill_ring(connection, request))
		STAILQ_REMOVE_HEAD(&connection->unsent, link);
	link_flush(&connection->link);
}

/* A completion can overtake the request for its tagged transfer. */
static void finish_if_done(struct ofi_exchange *exchange)
{
	struct ofi_connection *connection = exchange->connection;
	struct host_request *request = request_of(exchange);

	if (!exchange->answered || exchange->moving ||
	    (exchange->path == NVME_SGL_TRANSPORT && !exchange->asked &&
	     !nvme_status(&request->completion)))
		return;
	fabric_deregister(&connection->fabric, &exchange->region);
	if (connection->link.error.code)
		return;
	free(exchange->copy);
	exchange->copy = NULL;
	exchange->open = false;
	connection->exposed -= exchange->path != NVME_SGL_IN_CAPSULE;
	host_finish(connection->queue, request);
}

static size_t reject(struct link *link, const char *what)
{
	fail(&link->error, EPROTO, "the target sent %s", what);
	return 0;
}

static void moved(struct fabric_op *op)
{
	struct ofi_exchange *exchange =
		container_of(op, struct ofi_exchange, op);

	if (op->length != request_of(exchange)->length) {
		reject(&exchange->connection->link, "too little data");
		return;
	}
	exchange->moving = false;
	finish_if_done(exchange);
}

static size_t begin_transfer(struct ofi_exchange *exchange)
{
	struct host_request *request = request_of(exchange);
	struct link *link = &exchange->connection->link;

	if (exchange->path != NVME_SGL_TRANSPORT || exchange->asked)
		return reject(link, "a needless request for data");
	exchange->asked = true;
	exchange->moving = true;
	exchange->op = (struct fabric_op){
		.action = is_read(request) ? FABRIC_RECEIVE : FABRIC_SEND,
		.data = data_of(exchange),
		.length = request->length,
		.region = region_of(exchange),
		.tag = ring_data_tag(link->generation, request->command.id),
		.done = moved,
		.is_reused = true,
	};
	fabric_post(&link->peer, &exchange->op);
	return RING_RECORD;
}

static size_t answer(struct ofi_exchange *exchange,
		     const struct ring_record *record, size_t room)
{
	struct host_request *request = request_of(exchange);
	bool carries = exchange->path == NVME_SGL_IN_CAPSULE &&
		       is_read(request) && !nvme_status(&record->completion);

	if (exchange->answered || record->kind != RING_COMPLETION ||
	    record->length != (carries ? request->length : 0) ||
	    ring_span(record->length) > room)
		return reject(&exchange->connection->link, "a bad completion");
	if (record->length)
		memcpy(request->data, record + 1, record->length);
	request->completion = record->completion;
	exchange->answered = true;
	finish_if_done(exchange);
	return ring_span(record->length);
}

size_t ofi_take_record(struct link *link, const void *bytes, size_t room)
{
	struct ofi_connection *connection =
		container_of(link, struct ofi_connection, link);
	const struct ring_record *record = bytes;
	uint16_t id = record->completion.id;

	if (record->generation != link->generation)
		return reject(link, "a record of another connection");
	if (connection->has_credits) {
		if (record->batches > link->batches_sent)
			return reject(link, "a credit for no batch");
		/* Batches can overtake each other. */
		link->send_limit = MAX(link->send_limit,
				       record->batches + RING_CREDIT_BATCHES);
		if (record->kind == RING_CREDIT)
			return RING_RECORD;
	}
	if (id >= connection->queue->depth || !connection->exchanges[id].open)
		return reject(link, "a record for no command");
	if (record->kind == RING_TRANSFER)
		return begin_transfer(&connection->exchanges[id]);
	return answer(&connection->exchanges[id], record, room);
}

static void rest(struct ofi_connection *connection, int timeout_ms)
{
	struct link *link = &connection->link;
	struct pollfd wanted[] = { { link->socket, POLLIN }, { -1, POLLIN } };
	/* The sleep is short even with a descriptor, as cxi can miss a wake-up. */
	struct timespec nap = host_nap(connection->queue, timeout_ms);
	enum fabric_rest how = link_on_fabric(link) ?
				       fabric_prepare_rest(link->fabric) :
				       FABRIC_NAP;

	if (how == FABRIC_KEEP_POLLING ||
	    (connection->fabric.in_software && connection->exposed &&
	     now_ns() <
		     connection->queue->silent_since + FABRIC_COPY_PATIENCE_NS))
		return;
	if (how == FABRIC_AWAIT_FD)
		wanted[1].fd = connection->fabric.wait_fd;
	ppoll(wanted, ARRAY_SIZE(wanted), &nap, NULL);
}

/* Returns whether anything moved. */
static bool poll_link(struct link *link)
{
	bool found;

	if (!link_on_fabric(link))
		return link_read_frame(link);
	if (link->error.code)
		return false;
	found = fabric_poll(link->fabric);
	link_deliver(link);
	return found;
}

int ofi_progress(struct host_queue *queue, int timeout_ms, struct error *error)
{
	struct ofi_connection *connection = queue->connection;
	struct link *link = &connection->link;
	bool alive;

	send_unsent(connection);
	if (timeout_ms && !link->error.code)
		rest(connection, timeout_ms);
	alive = poll_link(link);
	if (alive)
		connection->idle_polls = 0;
	else if (link_on_fabric(link) &&
		 (timeout_ms || queue->has_napped ||
		  !(++connection->idle_polls % POLLS_PER_SOCKET_CHECK)))
		link_check_socket(link);
	if (link->error.code)
		*error = link->error;
	return link->error.code ?: alive;
}
