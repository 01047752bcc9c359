// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The initiator's commands in a window. It trusts none of the target's records. */
#include <errno.h>

#include "host/bar/bar.h"

/*
 * If the caller never sleeps, we check after this many idle polls whether the
 * target has gone.
 */
#define POLLS_PER_TARGET_CHECK 16384
/*
 * An idle poll reads the ring this many times, so that a spinning caller spends
 * most of its time watching the ring.
 */
#define LOOKS_PER_POLL 128
#define CLOSED "the target closed the connection"

void bar_submit(struct host_queue *queue, struct host_request *request)
{
	struct bar_connection *connection = queue->connection;

	STAILQ_INSERT_TAIL(&connection->unsent, request, link);
}

/* Finds the data a place in the channel, or returns false until there is one. */
static bool place_data(struct host_queue *queue, struct host_request *request,
		       struct bar_exchange *exchange)
{
	struct bar_connection *connection = queue->connection;
	char *data = connection->window.base + connection->data_offset;
	const struct host_buffer *buffer = request->buffer;
	struct nvme_sgl *sgl = &request->command.sgl;

	*sgl = (struct nvme_sgl){ .length = request->length,
				  .type = NVME_SGL_TRANSPORT };
	exchange->copy = NULL;
	if (!request->length)
		return true;
	if (buffer && buffer->window_offset &&
	    !((uintptr_t)request->data % 8)) {
		sgl->address =
			buffer->window_offset - connection->data_offset +
			((char *)request->data - (char *)buffer->memory.base);
		return true;
	}
	/* An admin queue has one command at a time. */
	exchange->copy = queue->admin ?
				 data :
				 pool_get(&connection->pool, request->length);
	if (!exchange->copy)
		return false;
	sgl->address = exchange->copy - data;
	if (nvme_direction(&request->command) != NVME_TO_CONTROLLER)
		return true;
	if (connection->window.device)
		window_write(exchange->copy, request->data, request->length);
	else
		memcpy(exchange->copy, request->data, request->length);
	return true;
}

static void write_command(struct bar_connection *connection,
			  const struct nvme_command *command)
{
	struct nvme_command *shared =
		&connection->channel
			 ->commands[connection->submitted++ % WINDOW_ENTRIES];

	window_write(shared, command, sizeof(*command));
	/*
	 * Only a lone command is marked, since the target serves a deep queue faster
	 * in batches. On a device, a mark would cost a fence and a bus write.
	 */
	if (connection->submitted == connection->completed + 1 &&
	    STAILQ_EMPTY(&connection->unsent) && !connection->window.device)
		window_publish(&connection->window, &RING_MARK(shared),
			       connection->generation + connection->submitted);
}

static void send_unsent(struct host_queue *queue)
{
	struct bar_connection *connection = queue->connection;
	struct window_channel *channel = connection->channel;
	uint64_t before = connection->submitted;
	struct host_request *request;

	while ((request = STAILQ_FIRST(&connection->unsent))) {
		struct nvme_command *command = &request->command;
		struct bar_exchange *exchange =
			&connection->exchanges[command->id];

		if (!place_data(queue, request, exchange))
			break;
		STAILQ_REMOVE_HEAD(&connection->unsent, link);
		exchange->open = true;
		RING_GENERATION(command) = connection->generation;
		write_command(connection, command);
	}
	if (connection->submitted != before)
		window_publish(&connection->window, &channel->doorbell,
			       connection->generation + connection->submitted);
}

static void take_data(struct host_queue *queue, struct host_request *request,
		      char *copy)
{
	struct bar_connection *connection = queue->connection;
	bool filled = nvme_direction(&request->command) == NVME_TO_HOST &&
		      !nvme_status(&request->completion);

	if (filled && connection->window.device)
		window_read(request->data, copy, request->length);
	else if (filled)
		memcpy(request->data, copy, request->length);
	if (!queue->admin)
		pool_put(&connection->pool, copy);
}

static struct ring_record *next_record(const struct bar_connection *connection)
{
	return &connection->channel
			->records[connection->completed % WINDOW_ENTRIES];
}

static bool has_completion(const struct bar_connection *connection, int looks)
{
	const uint64_t *sequence = &next_record(connection)->sequence;

	while (connection->completed != connection->submitted && looks--) {
		if (window_load(sequence) == connection->completed + 1)
			return true;
	}
	return false;
}

static int take_completion(struct host_queue *queue, struct error *error)
{
	struct bar_connection *connection = queue->connection;
	struct bar_exchange *exchange;
	struct host_request *request;
	struct ring_record record;

	window_acquire(&connection->window);
	window_read(&record, next_record(connection),
		    offsetof(struct ring_record, kind));
	if (record.generation != connection->generation ||
	    record.completion.id >= queue->depth ||
	    !connection->exchanges[record.completion.id].open)
		return fail(error, EPROTO,
			    "the target sent a record for no command");
	connection->completed++;
	request = &queue->requests[record.completion.id];
	request->completion = record.completion;
	exchange = &connection->exchanges[record.completion.id];
	exchange->open = false;
	if (exchange->copy)
		take_data(queue, request, exchange->copy);
	host_finish(queue, request);
	return 0;
}

static bool is_closed(const struct bar_connection *connection)
{
	const struct window_channel *channel = connection->channel;

	return window_load(&channel->closed) == connection->generation ||
	       window_load(&channel->granted) != connection->generation;
}

static int check_channel(struct bar_connection *connection, struct error *error)
{
	if (is_closed(connection) ||
	    bar_check_target(&connection->window, error))
		return fail(error, ECONNRESET, CLOSED);
	return 0;
}

int bar_progress(struct host_queue *queue, int timeout_ms, struct error *error)
{
	struct bar_connection *connection = queue->connection;
	struct timespec nap;
	int looks = connection->window.device ? 1 : LOOKS_PER_POLL, alive = 0;

	/* The channel's data may be another host's by now. */
	if (!STAILQ_EMPTY(&connection->unsent) && is_closed(connection))
		return fail(error, ECONNRESET, CLOSED);
	send_unsent(queue);
	while (has_completion(connection, alive ? 1 : looks)) {
		if (take_completion(queue, error))
			return error->code;
		connection->idle_polls = 0;
		alive = 1;
	}
	if (alive || (!timeout_ms && !queue->has_napped &&
		      ++connection->idle_polls % POLLS_PER_TARGET_CHECK))
		return alive;
	if (check_channel(connection, error))
		return error->code;
	if (timeout_ms) {
		nap = host_nap(queue, timeout_ms);
		nanosleep(&nap, NULL);
	}
	return 0;
}
