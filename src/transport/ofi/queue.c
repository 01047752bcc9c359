// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A queue's life: watching its socket, serving it, and taking its buffers back. */
#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "transport/ofi/ofi.h"
#include "transport/table.h"

#define LINGER_TICK_MS 100

void ofi_close_if_failed(struct ofi_queue *queue)
{
	const struct error *error = &queue->link.error;

	/* A host that disconnects is nothing unusual, and is not logged. */
	if (error->code)
		nvme_queue_close(&queue->base, error->code == -ECONNRESET ?
						       NULL :
						       error->text);
}

static bool still_in_doubt(struct ofi_queue *queue)
{
	int unacknowledged = 1;

	if (!queue->in_doubt)
		return false;
	ioctl(queue->link.socket, SIOCOUTQ, &unacknowledged);
	/*
	 * The socket is checked after its send queue was read, because a reset
	 * empties that queue too.
	 */
	queue->in_doubt = link_check_socket(&queue->link) || unacknowledged;
	return queue->in_doubt;
}

static void destroy(struct ofi_queue *queue)
{
	pages_unmap(queue->memory, sizeof(*queue->memory));
	free(queue);
}

static void release_idle_requests(struct ofi_queue *queue)
{
	for (unsigned int i = 0; i < queue->requests_made; i++) {
		struct ofi_request *request = &queue->memory->requests[i];

		if (!request->held || fabric_holds_data(&request->op))
			continue;
		fabric_deregister(queue->link.fabric, &request->region);
		nvme_request_release(&request->base);
	}
}

static void close_and_release(struct ofi_queue *queue)
{
	link_close(&queue->link);
	release_idle_requests(queue);
	if (queue->is_freed)
		destroy(queue);
}

static bool host_has_gone(struct ofi_queue *queue)
{
	char stray[NVME_PAGE];
	ssize_t received = recv(queue->link.socket, stray, sizeof(stray), 0);

	return !received || (received < 0 && errno != EAGAIN);
}

static void linger(struct ticker *ticker)
{
	struct ofi_queue *queue =
		container_of(ticker, struct ofi_queue, linger);

	if (!host_has_gone(queue) && !ofi_must_exit(&queue->exit_deadline))
		return;
	loop_stop_ticker(queue->base.loop, ticker);
	close_and_release(queue);
}

/*
 * Where the host's process does the copying, a transfer can outlive our
 * endpoint, and ends when the host closes its socket. Closing the endpoint has
 * just freed descriptors, so the timer should get one.
 */
static bool begin_lingering(struct ofi_queue *queue)
{
	queue->linger.tick = linger;
	return queue->is_exposed && !host_has_gone(queue) &&
	       !loop_start_ticker(queue->base.loop, &queue->linger,
				  LINGER_TICK_MS, &(struct error){});
}

/* Returns whether the queue has done with its socket, and with the host. */
static bool part(struct ofi_queue *queue)
{
	struct link *link = &queue->link;

	if (queue->has_parted)
		return true;
	if (!link_part(link)) {
		fabric_set_due(&link->peer);
		return false;
	}
	queue->has_parted = true;
	shutdown(link->socket, SHUT_WR);
	if (queue->is_freed)
		link_close_socket(link);
	if (queue->endpoint)
		ofi_note_parting(queue);
	return true;
}

/* Takes back from the fabric as much of a stopped queue as it will give. */
static void take_back(struct ofi_queue *queue)
{
	struct link *link = &queue->link;
	bool is_idle = part(queue) && fabric_leave(&link->peer);

	if (!queue->is_exposed)
		release_idle_requests(queue);
	if (!is_idle)
		return;
	fabric_deregister(link->fabric, &link->region);
	fabric_deregister(link->fabric, &queue->slots_region);
	fabric_forget(&link->peer);
	if (queue->endpoint)
		ofi_give_place_up(queue);
	if (!begin_lingering(queue))
		close_and_release(queue);
}

void ofi_queue_serve(struct ofi_queue *queue)
{
	if (queue->has_stopped) {
		take_back(queue);
		return;
	}
	if (queue->base.closing)
		return;
	/* While it is in doubt, its messages wait in their batches. */
	if (still_in_doubt(queue)) {
		fabric_set_due(&queue->link.peer);
	} else {
		link_deliver(&queue->link);
		ofi_send_records(queue);
	}
	ofi_close_if_failed(queue);
}

static bool serve_socket(struct ofi_queue *queue)
{
	bool worked = !queue->base.closing && link_read_frame(&queue->link);

	if (!queue->base.closing)
		ofi_send_records(queue);
	ofi_close_if_failed(queue);
	return worked;
}

static void flush_socket(struct task *task)
{
	struct ofi_queue *queue = container_of(task, struct ofi_queue, flush);

	ofi_send_records(queue);
	ofi_close_if_failed(queue);
}

void ofi_queue_rouse(struct ofi_queue *queue)
{
	if (!link_on_fabric(&queue->link)) {
		loop_defer(queue->base.loop, &queue->flush);
		return;
	}
	fabric_set_due(&queue->link.peer);
	pacer_rouse(&queue->endpoint->pacer);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct ofi_queue *queue =
		container_of(watch, struct ofi_queue, socket_watch);

	if (queue->base.closing)
		return;
	if (queue->endpoint)
		link_check_socket(&queue->link);
	else if (queue->greeted)
		serve_socket(queue);
	else
		ofi_greet(queue);
	ofi_close_if_failed(queue);
}

/*
 * A host that has given up may have left commands in the fabric, which deliver
 * themselves later, and its reset may have been lost. So nothing more is taken
 * from the fabric until its machine has acknowledged a byte on the socket.
 */
static void queue_catch_up(struct nvme_queue *base)
{
	struct ofi_queue *queue = to_ofi_queue(base);

	if (!link_on_fabric(&queue->link)) {
		for (int i = 0; i < NVME_MAX_DEPTH && serve_socket(queue); i++)
			;
		return;
	}
	queue->in_doubt = true;
	link_write_socket(&queue->link, "", 1);
	ofi_close_if_failed(queue);
	ofi_queue_rouse(queue);
}

static void queue_start(struct nvme_queue *base)
{
	struct ofi_queue *queue = to_ofi_queue(base);
	struct link *link = &queue->link;

	queue->memory = pages_map(sizeof(*queue->memory));
	if (!queue->memory ||
	    loop_watch(base->loop, &queue->socket_watch, EPOLLIN))
		fail_errno(&link->error, "cannot set up a queue");
	else
		link_send_greeting(link, &queue->terms.offer);
	ofi_close_if_failed(queue);
}

static void queue_stop(struct nvme_queue *base)
{
	struct ofi_queue *queue = to_ofi_queue(base);

	loop_undefer(base->loop, &queue->flush);
	loop_unwatch(base->loop, &queue->socket_watch);
	queue->has_stopped = true;
	queue->is_exposed = queue->transfers &&
			    queue->link.fabric->shares_memory;
	if (queue->endpoint)
		ofi_note_stop(queue);
	take_back(queue);
	if (!queue->has_parted)
		ofi_queue_rouse(queue);
}

static void queue_free(struct nvme_queue *base)
{
	struct ofi_queue *queue = to_ofi_queue(base);

	if (queue->has_parted)
		link_close_socket(&queue->link);
	queue->is_freed = true;
	if (!queue->endpoint)
		destroy(queue);
}

void ofi_adopt(struct nvme_port *port, int fd)
{
	struct ofi_queue *queue = calloc(1, sizeof(*queue));

	if (queue) {
		queue->terms = *(struct ofi_terms *)ip_listener_context(port);
		queue->link.socket = fd;
		queue->link.take = ofi_take_command;
		queue->socket_watch = (struct watch){ socket_ready, fd };
		queue->flush.run = flush_socket;
		STAILQ_INIT(&queue->free);
		STAILQ_INIT(&queue->postponed);
		STAILQ_INIT(&queue->owing);
		addresses_of_socket(fd, &queue->base.local, &queue->base.peer);
		if (nvme_queue_add(port, &queue->base))
			return;
	}
	free(queue);
	close(fd);
}

static void describe(struct nvme_controller_data *data)
{
	capsule_describe(data, RING_INLINE_DATA);
	data->sgls |= NVME_SGLS_KEYED | NVME_SGLS_TRANSPORT;
}

const struct nvme_transport ofi_transport = {
	.name = "ofi",
	.slot_size = RING_INLINE_DATA,
	/* These are its socket, and its part of a shared endpoint's. */
	.descriptors = 2,
	.resolve = ofi_resolve,
	.prepare_listen = ofi_prepare_listen,
	.listen = ofi_listen,
	.stop_listen = ofi_stop_listen,
	.cdata_init = describe,
	.poll_group_create = ofi_group_create,
	.poll_group_destroy = ofi_group_destroy,
	.queue_start = queue_start,
	.queue_catch_up = queue_catch_up,
	.queue_stop = queue_stop,
	.queue_free = queue_free,
	.fetch = ofi_fetch,
	.respond = ofi_respond,
	.recycle = ofi_recycle,
};
