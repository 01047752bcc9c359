// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sending a volume's own pages, with no copy. The socket keeps a reference to
 * them and reads them later, but always before the host sees the completion,
 * which follows them in the stream.
 */
#include <stdlib.h>

#include "transport/tcp/tcp.h"

void *tcp_group_create(struct nvme_group *unused)
{
	struct tcp_group *group = malloc(sizeof(*group));

	if (group && relay_open(&group->relay, NVME_MAX_TRANSFER))
		return group;
	free(group);
	return NULL;
}

void tcp_group_destroy(void *context)
{
	struct tcp_group *group = context;

	relay_close(&group->relay);
	free(group);
}

/* Returns how many bytes of the PDU the socket has taken. */
static size_t splice_reply(struct tcp_queue *queue, struct tcp_request *request)
{
	const struct pdu_out *out = &request->transfer;
	struct relay *relay = queue->base.relay;
	size_t header = out->pdu.data_offset;
	ssize_t sent = send(queue->watch.fd, &out->pdu, header,
			    MSG_MORE | MSG_NOSIGNAL);

	if (sent < (ssize_t)header)
		return MAX(sent, 0);
	if (request->base.lent)
		relay_take_memory(relay, out->data, out->data_length);
	return header + relay_send(relay, queue->watch.fd);
}

static void keep_the_rest(struct tcp_queue *queue, struct tcp_request *request,
			  size_t sent)
{
	struct pdu_out *out = &request->transfer;
	size_t gone = sent - MIN(sent, out->pdu.data_offset);
	char *own = request->base.data;

	if (request->base.relayed)
		relay_read(queue->base.relay, own + gone);
	else
		memcpy(own + gone, (const char *)out->data + gone,
		       out->data_length - gone);
	out->data = own;
}

void tcp_send_borrowed(struct tcp_queue *queue, struct tcp_request *request)
{
	struct pdu_out *out = &request->transfer;
	size_t sent = 0;

	if (queue->terminating)
		return;
	if (queue->writer.unsent && !queue->blocked)
		tcp_flush(queue);
	pdu_queue(&queue->writer, out);
	if (queue->writer.unsent == out->pdu.length &&
	    out->pdu.data_offset <= sizeof(out->pdu))
		sent = queue->stream.tls ? tcp_seal(queue, out) :
					   splice_reply(queue, request);
	if (sent < out->pdu.length)
		keep_the_rest(queue, request, sent);
	if (sent < out->pdu.length || queue->stream.tls)
		loop_defer(queue->base.loop, &queue->flush);
	pdu_retire(&queue->writer, sent);
}
