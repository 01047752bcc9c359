// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One channel of a window: its commands, their data and their completions. */
#include <errno.h>
#include <stdlib.h>

#include "accel/accel.h"
#include "transport/bar/bar.h"
#include "transport/ip.h"
#include "transport/pacer.h"
#include "transport/table.h"

#define SLOT_SIZE NVME_PAGE
#define ADMIN_NAP_NS (128 * NS_PER_MS)

/*
 * An idle poll looks for a command this many times, so that most of its time
 * goes there and not to the event loop.
 */
#define LOOKS_PER_POLL 256

struct bar_request {
	struct nvme_request base;
	char *shared; /* its data in the window */
	struct accel_job job;
	SLIST_ENTRY(bar_request) link;
};

/* This is mapped and not allocated, so only the requests in use cost memory. */
struct bar_memory {
	char slots[NVME_MAX_DEPTH][SLOT_SIZE];
	struct bar_request requests[NVME_MAX_DEPTH];
};

struct bar_queue {
	struct nvme_queue base;
	struct bar_port *bar;
	struct bar_tenancy *tenancy;
	struct window_channel *channel;
	char *data;
	size_t data_size;
	uint64_t generation, taken, completed;
	uint64_t rung; /* the count of commands that the doorbell last gave */
	bool has_marks; /* the last command had one */
	struct pacer pacer;
	struct bar_memory *memory;
	unsigned int requests_made;
	SLIST_HEAD(, bar_request) free;
};

static struct bar_queue *to_bar_queue(struct nvme_queue *queue)
{
	return container_of(queue, struct bar_queue, base);
}

static void copy(struct bar_request *request, bool outward, uint32_t length,
		 void (*done)(struct accel_job *, int))
{
	struct bar_queue *queue = to_bar_queue(request->base.queue);
	const void *lent = request->base.lent;
	struct accel_job *job = &request->job;

	*job = (struct accel_job){
		.input = outward ? lent ?: request->base.data : request->shared,
		.output = outward ? request->shared : request->base.data,
		.input_length = length,
		.room = length,
		.done = done,
	};
	if (!queue->bar->window.device) {
		accel_copy(queue->base.loop, job, lent);
		return;
	}
	/*
	 * The CPU does this copy, because no accelerator can reach device
	 * memory.
	 */
	(outward ? window_write : window_read)(job->output, job->input, length);
	done(job, 0);
}

static void fetched(struct accel_job *job, int result)
{
	struct nvme_request *request =
		&container_of(job, struct bar_request, job)->base;

	/*
	 * If the window was truncated, we have copied zeroes that the host
	 * never wrote.
	 */
	if (to_bar_queue(request->queue)->bar->truncated)
		nvme_queue_close(request->queue, NULL);
	nvme_request_execute(request,
			     result ? NVME_INTERNAL_ERROR : NVME_SUCCESS);
}

static void fetch(struct nvme_request *base)
{
	copy(container_of(base, struct bar_request, base), false, base->length,
	     fetched);
}

static void complete(struct accel_job *job, int result)
{
	struct nvme_request *request =
		&container_of(job, struct bar_request, job)->base;
	struct bar_queue *queue = to_bar_queue(request->queue);
	struct ring_record record = { request->completion, queue->generation };
	struct ring_record *shared =
		&queue->channel->records[queue->completed % WINDOW_ENTRIES];

	if (result)
		record.completion.status = NVME_INTERNAL_ERROR
					   << NVME_STATUS_SHIFT;
	if (!queue->base.closing) {
		window_write(shared, &record,
			     offsetof(struct ring_record, reserved));
		window_publish(&queue->bar->window, &shared->sequence,
			       ++queue->completed);
		/* The host's next command is likely to follow. */
		pacer_rouse(&queue->pacer);
	}
	nvme_request_release(request);
}

static void respond(struct nvme_request *base)
{
	struct bar_request *request =
		container_of(base, struct bar_request, base);

	if (base->reply_length)
		copy(request, true, base->reply_length, complete);
	else
		complete(&request->job, 0);
}

static void recycle(struct nvme_request *base)
{
	SLIST_INSERT_HEAD(&to_bar_queue(base->queue)->free,
			  container_of(base, struct bar_request, base), link);
}

static struct bar_request *get_request(struct bar_queue *queue)
{
	struct bar_request *request = SLIST_FIRST(&queue->free);

	if (request) {
		SLIST_REMOVE_HEAD(&queue->free, link);
		return request;
	}
	request = &queue->memory->requests[queue->requests_made];
	request->base.queue = &queue->base;
	request->base.slot = queue->memory->slots[queue->requests_made++];
	return request;
}

static enum nvme_status locate_data(struct bar_queue *queue,
				    struct bar_request *request)
{
	const struct nvme_sgl *sgl = &request->base.command.sgl;

	request->base.data = NULL;
	request->base.length = 0;
	if (!sgl->length)
		return NVME_SUCCESS;
	if (sgl->type != NVME_SGL_TRANSPORT)
		return NVME_SGL_TYPE_INVALID;
	if (sgl->address > queue->data_size || sgl->address % 8)
		return NVME_SGL_OFFSET_INVALID;
	if (sgl->length > queue->data_size - sgl->address || sgl->length % 4)
		return NVME_SGL_LENGTH_INVALID;
	request->shared = queue->data + sgl->address;
	request->base.length = sgl->length;
	return NVME_SUCCESS;
}

static const struct nvme_command *next_command(const struct bar_queue *queue)
{
	return &queue->channel->commands[queue->taken % WINDOW_ENTRIES];
}

static void take_command(struct bar_queue *queue)
{
	struct nvme_command command;
	struct bar_request *request;

	window_read(&command, next_command(queue), sizeof(command));
	queue->taken++;
	__builtin_prefetch(next_command(queue));
	queue->has_marks = RING_MARK(&command) ==
			   queue->generation + queue->taken;
	if (RING_GENERATION(&command) != queue->generation) {
		nvme_queue_close(&queue->base,
				 "it sent a command of another connection");
		return;
	}
	if (queue->base.active >= queue->base.depth) {
		nvme_queue_close(&queue->base,
				 "it sent more commands than its queue holds");
		return;
	}
	request = get_request(queue);
	request->base.command = command;
	nvme_request_submit(&request->base, locate_data(queue, request));
}

/*
 * A doorbell that has gone back counts as too far ahead. It may lag behind the
 * commands taken, but only by marked ones.
 */
static uint64_t commands_waiting(struct bar_queue *queue)
{
	uint64_t rung =
		window_load(&queue->channel->doorbell) - queue->generation;

	if (rung < queue->rung)
		return UINT64_MAX;
	queue->rung = rung;
	return rung > queue->taken ? rung - queue->taken : 0;
}

static bool is_next_marked(const struct bar_queue *queue)
{
	return window_load(&RING_MARK(next_command(queue))) ==
	       queue->generation + queue->taken + 1;
}

/* This reads the doorbell's cache line, so it comes before waiting for a mark. */
static void close_if_released(struct bar_queue *queue)
{
	if (queue->tenancy->must_close ||
	    window_load(&queue->channel->released) == queue->generation)
		nvme_queue_close(&queue->base, NULL);
}

static bool take_commands(struct bar_queue *queue, uint64_t waiting)
{
	if (waiting > WINDOW_ENTRIES)
		nvme_queue_close(&queue->base, "its doorbell is out of range");
	if (!waiting)
		return false;
	window_acquire(&queue->bar->window);
	while (waiting-- && !queue->base.closing)
		take_command(queue);
	return true;
}

/*
 * A host that marks a command rings the doorbell too. Waiting for the mark saves
 * fetching the command from the other core after the doorbell.
 */
static bool poll_channel(struct pacer *pacer)
{
	struct bar_queue *queue = container_of(pacer, struct bar_queue, pacer);
	uint64_t waiting = commands_waiting(queue);

	close_if_released(queue);
	for (int i = 0; i < LOOKS_PER_POLL && !waiting; i++)
		waiting = queue->has_marks ? is_next_marked(queue) :
					     commands_waiting(queue);
	return take_commands(queue, waiting);
}

static uint64_t longest_nap(struct pacer *pacer)
{
	return container_of(pacer, struct bar_queue, pacer)->base.id ?
		       PACER_USUAL_NAP_NS :
		       ADMIN_NAP_NS;
}

static void queue_catch_up(struct nvme_queue *base)
{
	struct bar_queue *queue = to_bar_queue(base);

	close_if_released(queue);
	take_commands(queue, commands_waiting(queue));
}

static void queue_start(struct nvme_queue *base)
{
	struct bar_queue *queue = to_bar_queue(base);
	struct error error;

	queue->pacer.poll = poll_channel;
	queue->pacer.prepare_nap = longest_nap;
	queue->memory = pages_map(sizeof(*queue->memory));
	if (!queue->memory)
		nvme_queue_close(base, strerror(ENOMEM));
	else if (pacer_start(&queue->pacer, base->loop, &error))
		nvme_queue_close(base, error.text);
}

/*
 * No request needs releasing here. Any that we hold is being copied, and is
 * released when the copy ends.
 */
static void queue_stop(struct nvme_queue *base)
{
	struct bar_queue *queue = to_bar_queue(base);

	pacer_stop(&queue->pacer);
	window_publish(&queue->bar->window, &queue->channel->closed,
		       queue->generation);
}

static void queue_free(struct nvme_queue *base)
{
	struct bar_queue *queue = to_bar_queue(base);

	pages_unmap(queue->memory, sizeof(*queue->memory));
	queue->tenancy->has_queue = false;
	bar_port_put(queue->bar);
	free(queue);
}

bool bar_queue_add(struct bar_port *bar, unsigned int index)
{
	struct bar_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return false;
	queue->base.local = bar->port->address;
	queue->base.peer = bar->port->address;
	queue->base.borrows_from = 1;
	queue->bar = bar;
	queue->tenancy = &bar->tenancies[index];
	queue->channel = window_channel(&bar->window, index);
	queue->data = bar->window.base +
		      window_data(&bar->window, index, &queue->data_size);
	queue->generation = queue->tenancy->generation;
	queue->tenancy->has_queue = true;
	bar->references++;
	if (nvme_queue_add(bar->port, &queue->base))
		return true;
	queue_free(&queue->base);
	return false;
}

static void describe(struct nvme_controller_data *data)
{
	capsule_describe(data, 0);
	data->sgls |= NVME_SGLS_TRANSPORT;
}

const struct nvme_transport bar_transport = {
	.name = "bar",
	.slot_size = SLOT_SIZE,
	.resolve = bar_resolve,
	.listen = bar_listen,
	.listen_associate = bar_associate,
	.stop_listen = bar_stop_listen,
	.cdata_init = describe,
	.queue_start = queue_start,
	.queue_catch_up = queue_catch_up,
	.queue_stop = queue_stop,
	.queue_free = queue_free,
	.fetch = fetch,
	.respond = respond,
	.recycle = recycle,
};
