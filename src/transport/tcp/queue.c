// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A connection's socket, from accepting it to closing it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "transport/table.h"
#include "transport/tcp/tcp.h"

/* Closing at once could reset the connection before the host learns why. */
#define LINGER_MS 2000

/* A host that resets its connection is nothing unusual, and is not logged. */
static void close_for_errno(struct tcp_queue *queue, int code)
{
	bool ordinary = code == ECONNRESET || code == EPIPE;

	if (queue->stream.tls && tls_problem(queue->stream.tls))
		tcp_close_for_tls(queue);
	else
		nvme_queue_close(&queue->base,
				 ordinary ? NULL : strerror(code));
}

void tcp_flush(struct tcp_queue *queue)
{
	int result = pdu_flush(&queue->writer, &queue->stream);
	bool blocked = result == -EAGAIN;

	queue->replies_queued = 0;
	if (result && !blocked)
		close_for_errno(queue, -result);
	else if (!result && queue->terminating)
		shutdown(queue->watch.fd, SHUT_WR);
	if (blocked != queue->blocked)
		loop_rewatch(queue->base.loop, &queue->watch,
			     EPOLLIN | (blocked ? EPOLLOUT : 0));
	queue->blocked = blocked;
}

static void flush_task(struct task *task)
{
	tcp_flush(container_of(task, struct tcp_queue, flush));
}

/*
 * Output normally waits for the end of the loop's round, and leaves in one call. But
 * a host that is the thread's only one would be idle all that time, so it gets a
 * packet's worth of small reads to work on while we fetch the next.
 */
static bool is_worth_sending(const struct tcp_queue *queue)
{
	size_t unsent = queue->writer.unsent;

	return unsent >= TCP_EAGER_BYTES ||
	       (queue->replies_queued >= TCP_EARLY_REPLIES &&
		unsent >= TCP_EARLY_BYTES &&
		loop_has_one_event(queue->base.loop));
}

void tcp_send(struct tcp_queue *queue, struct pdu_out *out)
{
	if (queue->terminating)
		return;
	pdu_queue(&queue->writer, out);
	if (queue->blocked)
		return;
	queue->replies_queued += !!out->sent;
	if (out->sent && is_worth_sending(queue))
		tcp_flush(queue);
	else
		loop_defer(queue->base.loop, &queue->flush);
}

static void linger_over(struct ticker *ticker)
{
	nvme_queue_close(&container_of(ticker, struct tcp_queue, linger)->base,
			 NULL);
}

static void terminate(struct tcp_queue *queue)
{
	char peer[ADDRESS_TEXT];

	log_limited("closing the connection from %s: it sent %s",
		    address_format(&queue->base.peer, peer),
		    pdu_fault_text(queue->reader.fault));
	pdu_queue_termination(&queue->writer, &queue->termination,
			      &queue->reader);
	queue->terminating = true;
	queue->linger.tick = linger_over;
	if (loop_start_ticker(queue->base.loop, &queue->linger, LINGER_MS,
			      &(struct error){}))
		nvme_queue_close(&queue->base, NULL);
	tcp_flush(queue);
}

static ssize_t receive(struct tcp_queue *queue)
{
	struct tcp_group *group = queue->base.group_context;
	ssize_t received =
		pdu_receive(&queue->reader, &queue->stream, group->scratch);

	if (!received)
		nvme_queue_close(&queue->base, NULL);
	else if (received < 0 && errno != EAGAIN)
		close_for_errno(queue, errno);
	else if (queue->reader.fault && !queue->terminating &&
		 !queue->base.closing)
		terminate(queue);
	else if (!queue->blocked && stream_wants_room(&queue->stream, false))
		loop_defer(queue->base.loop, &queue->flush);
	return received;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct tcp_queue *queue = container_of(watch, struct tcp_queue, watch);

	/*
	 * Commands can still be read after a reset, but their host has given up
	 * on them, and may since have written newer data through another path.
	 */
	if (events & EPOLLERR && queue->base.id) {
		nvme_queue_close(&queue->base, NULL);
		return;
	}
	if (events & EPOLLOUT)
		tcp_flush(queue);
	if (events & ~EPOLLOUT && !queue->base.closing &&
	    (queue->stream_chosen || tcp_choose_stream(queue)))
		receive(queue);
}

static void queue_catch_up(struct nvme_queue *base)
{
	struct tcp_queue *queue = to_tcp_queue(base);
	ssize_t received = 1;
	int waiting = 0;

	ioctl(queue->watch.fd, FIONREAD, &waiting);
	for (; waiting > 0 && received > 0; waiting -= received)
		received = receive(queue);
}

static void queue_start(struct nvme_queue *base)
{
	struct tcp_queue *queue = to_tcp_queue(base);

	queue->memory = pages_map(sizeof(*queue->memory));
	if (!queue->memory || loop_watch(base->loop, &queue->watch, EPOLLIN))
		close_for_errno(queue, errno);
}

static void queue_stop(struct nvme_queue *base)
{
	struct tcp_queue *queue = to_tcp_queue(base);

	if (queue->terminating)
		loop_stop_ticker(base->loop, &queue->linger);
	loop_undefer(base->loop, &queue->flush);
	loop_unwatch(base->loop, &queue->watch);
	stream_close(&queue->stream);
	for (unsigned int i = 0; i < queue->requests_made; i++) {
		struct tcp_request *request = &queue->memory->requests[i];

		if (request->state != TCP_ELSEWHERE)
			nvme_request_release(&request->base);
	}
}

static void queue_free(struct nvme_queue *base)
{
	struct tcp_queue *queue = to_tcp_queue(base);

	pages_unmap(queue->memory, sizeof(*queue->memory));
	free(queue);
}

void tcp_adopt(struct nvme_port *port, int fd)
{
	struct tcp_queue *queue = calloc(1, sizeof(*queue));

	if (queue) {
		queue->watch = (struct watch){ socket_ready, fd };
		queue->stream.fd = fd;
		queue->tls_only = nvme_port_is_tls_only(port);
		queue->flush.run = flush_task;
		queue->reader.begin = tcp_pdu_begin;
		queue->reader.end = tcp_pdu_end;
		pdu_writer_init(&queue->writer);
		addresses_of_socket(fd, &queue->base.local, &queue->base.peer);
		if (nvme_queue_add(port, &queue->base))
			return;
	}
	free(queue);
	close(fd);
}

static int tcp_listen(struct nvme_port *port, struct error *error)
{
	return ip_listen(port, tcp_adopt, NULL, error);
}

static void describe(struct nvme_controller_data *data)
{
	capsule_describe(data, TCP_SLOT_SIZE);
	data->sgls |= NVME_SGLS_TRANSPORT;
}

const struct nvme_transport tcp_transport = {
	.name = "tcp",
	.type = NVME_OVER_TCP,
	.slot_size = TCP_SLOT_SIZE,
	.resolve = tcp_resolve,
	.listen = tcp_listen,
	.stop_listen = ip_stop_listen,
	.cdata_init = describe,
	.poll_group_create = tcp_group_create,
	.poll_group_destroy = tcp_group_destroy,
	.queue_start = queue_start,
	.queue_catch_up = queue_catch_up,
	.queue_stop = queue_stop,
	.queue_free = queue_free,
	.fetch = tcp_fetch,
	.respond = tcp_respond,
	.recycle = tcp_recycle,
};
