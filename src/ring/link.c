// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <unistd.h>

#include "base/pool.h"
#include "ring/link.h"

int link_fail_closed(struct link *link)
{
	return fail(&link->error, ECONNRESET,
		    "the other side closed the connection");
}

static int socket_failed(struct link *link, ssize_t result)
{
	if (link->error.code)
		return link->error.code;
	if (!result || errno == ECONNRESET || errno == EPIPE)
		return link_fail_closed(link);
	return fail_errno(&link->error, "the connection failed");
}

bool link_read_socket(struct link *link, void *bytes, size_t size)
{
	ssize_t received = recv(link->socket,
				(char *)bytes + link->socket_bytes,
				size - link->socket_bytes, 0);

	if (received <= 0) {
		if (!received || errno != EAGAIN)
			socket_failed(link, received);
		return false;
	}
	link->socket_bytes = (link->socket_bytes + received) % size;
	return !link->socket_bytes;
}

/* Each side waits for an answer, so the socket has room unless it is misused. */
int link_write_socket(struct link *link, const void *bytes, size_t size)
{
	ssize_t sent = send(link->socket, bytes, size, MSG_NOSIGNAL);

	if (sent == (ssize_t)size)
		return 0;
	if (sent < 0 && errno != EAGAIN)
		return socket_failed(link, sent);
	return fail(&link->error, EPROTO,
		    "the other side does not read its answers");
}

int link_check_socket(struct link *link)
{
	char probes[256];

	link_read_socket(link, probes, sizeof(probes));
	return link->error.code;
}

/*
 * The size of a receive buffer. The peer may send longer batches than we do.
 */
static size_t receive_size(const struct link *link)
{
	if (!link_on_fabric(link))
		return RING_FRAME_SIZE;
	return MIN(link->fabric->longest_batch, link->peer.longest_message);
}

/* One record may be longer than longest_batch, if the peer has asked for it. */
static size_t send_size(const struct link *link)
{
	return MAX(link->peer.longest_batch, ring_span(RING_INLINE_DATA));
}

static void sent(struct fabric_op *op)
{
	container_of(op, struct link_batch, op)->in_flight = false;
	op->length = 0;
}

static void received(struct fabric_op *op)
{
	struct link *link = container_of(op, struct link_batch, op)->link;

	if (!link->batches_taken)
		fabric_unlink(link->fabric);
	if (op->length % RING_RECORD)
		fail(&link->error, EPROTO, "a batch ends within a record");
	for (size_t at = 0; at < op->length && !link->error.code;)
		at += link->take(link, (char *)op->data + at, op->length - at);
	op->length = receive_size(link);
	fabric_post(&link->peer, op);
	link->batches_taken++;
}

static void prepare_batch(struct link *link, struct link_batch *batch,
			  size_t offset, enum fabric_action action)
{
	batch->link = link;
	batch->op = (struct fabric_op){
		.action = action,
		.data = link->memory + offset,
		.length = action == FABRIC_SEND ? 0 : receive_size(link),
		.region = &link->region,
		.tag = ring_batch_tag(link->generation),
		.done = action == FABRIC_SEND ? sent : received,
	};
}

int link_start(struct link *link)
{
	size_t sends = LINK_SENDS * send_size(link);

	link->send_limit = UINT64_MAX;
	link->memory_size = sends + LINK_RECEIVES * receive_size(link);
	link->memory = pages_map(link->memory_size);
	if (!link->memory)
		return fail_memory(&link->error);
	for (unsigned int i = 0; i < LINK_SENDS; i++)
		prepare_batch(link, &link->sends[i], i * send_size(link),
			      FABRIC_SEND);
	for (unsigned int i = 0; i < LINK_RECEIVES; i++)
		prepare_batch(link, &link->receives[i],
			      sends + i * receive_size(link), FABRIC_RECEIVE);
	if (!link_on_fabric(link) ||
	    fabric_register(link->fabric, &link->region,
			    (struct fabric_memory){ link->memory,
						    link->memory_size },
			    &link->error))
		return link->error.code;
	for (unsigned int i = 0; i < LINK_RECEIVES; i++)
		fabric_post(&link->peer, &link->receives[i].op);
	return link->error.code;
}

void link_flush(struct link *link)
{
	struct link_batch *batch = &link->sends[link->filling];

	if (batch->in_flight || !batch->op.length || link->error.code)
		return;
	if (!link_on_fabric(link)) {
		link_write_socket(link, batch->op.data, RING_FRAME_SIZE);
		batch->op.length = 0;
		return;
	}
	if (link->fabric->has_flow_control)
		link_renew_lease(link);
	batch->in_flight = true;
	link->batches_sent++;
	link->filling = (link->filling + 1) % LINK_SENDS;
	fabric_post(&link->peer, &batch->op);
}

void link_deliver(struct link *link)
{
	if (link->fabric->has_flow_control)
		link_renew_lease(link);
	fabric_deliver(&link->peer);
}

void *link_reserve(struct link *link, uint32_t data_length)
{
	struct link_batch *batch = &link->sends[link->filling];
	size_t span = ring_span(data_length);

	if (!link_on_fabric(link) ||
	    batch->op.length + span > link->peer.longest_batch)
		link_flush(link);
	batch = &link->sends[link->filling];
	if (batch->in_flight || link->batches_sent >= link->send_limit ||
	    link->error.code)
		return NULL;
	batch->op.length += span;
	return (char *)batch->op.data + batch->op.length - span;
}

bool link_read_frame(struct link *link)
{
	void *frame = link->receives[0].op.data;

	if (link->error.code || !link_read_socket(link, frame, RING_FRAME_SIZE))
		return false;
	link->take(link, frame, RING_FRAME_SIZE);
	return true;
}

void link_close_socket(struct link *link)
{
	if (link->socket >= 0)
		close(link->socket);
	link->socket = -1;
}

void link_close(struct link *link)
{
	link_close_socket(link);
	fabric_free_pages(&link->peer, link->memory, link->memory_size);
	link->memory = NULL;
}
