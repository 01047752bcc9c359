// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What each PDU from the host means, and what we answer. */
#include <stdio.h>

#include "transport/tcp/tcp.h"

static void *reject(struct tcp_queue *queue, enum pdu_fault fault,
		    uint32_t where)
{
	pdu_reject(&queue->reader, fault, where);
	return NULL;
}

static void *greet(struct tcp_queue *queue, const struct pdu *pdu)
{
	struct tcp_group *group = queue->base.group_context;
	struct pdu *answer = &queue->greeting.pdu;
	uint8_t digests = pdu->setup.digests &
			  (PDU_HEADER_DIGEST | PDU_DATA_DIGEST);

	if (pdu->setup.version)
		return reject(queue, PDU_UNSUPPORTED, PDU_FIELD(setup.version));
	if (pdu->setup.alignment > PDU_MAX_ALIGNMENT)
		return reject(queue, PDU_BAD_FIELD, PDU_FIELD(setup.alignment));
	queue->greeted = true;
	/*
	 * With data digests, reads are not lent. Another thread could change
	 * the lent bytes after their digest was computed.
	 */
	queue->base.borrows_from = digests & PDU_DATA_DIGEST ? 0 :
							       TCP_SPLICE_BYTES;
	queue->base.relay = queue->stream.tls ? NULL : &group->relay;
	queue->reader.digests = digests;
	queue->writer.digests = digests;
	queue->writer.alignment = pdu->setup.alignment;
	pdu_prepare(&queue->greeting, PDU_ACCEPT, NULL, 0);
	answer->setup.digests = digests;
	answer->setup.limit = NVME_MAX_TRANSFER;
	tcp_send(queue, &queue->greeting);
	return NULL;
}

static struct tcp_request *take_request(struct tcp_queue *queue)
{
	struct tcp_request *request = SLIST_FIRST(&queue->free_requests);

	if (request) {
		SLIST_REMOVE_HEAD(&queue->free_requests, link);
		return request;
	}
	request = &queue->memory->requests[queue->requests_made];
	request->base.queue = &queue->base;
	request->base.slot = queue->memory->slots[queue->requests_made++];
	return request;
}

void tcp_recycle(struct nvme_request *base)
{
	struct tcp_request *request = to_tcp_request(base);

	request->state = TCP_ELSEWHERE;
	SLIST_INSERT_HEAD(&to_tcp_queue(base->queue)->free_requests, request,
			  link);
}

static void *begin_command(struct tcp_queue *queue)
{
	if (queue->reader.data_length > TCP_SLOT_SIZE)
		return reject(queue, PDU_OVER_LIMIT, 0);
	if (queue->base.active >= queue->base.depth)
		return reject(queue, PDU_OUT_OF_SEQUENCE, 0);
	queue->incoming = take_request(queue);
	return queue->incoming->base.slot;
}

static enum nvme_status locate_outside(struct nvme_request *request,
				       uint32_t in_capsule)
{
	const struct nvme_sgl *sgl = &request->command.sgl;

	if (sgl->length && (sgl->type != NVME_SGL_TRANSPORT || in_capsule))
		return NVME_SGL_TYPE_INVALID;
	request->length = sgl->length;
	return NVME_SUCCESS;
}

static void end_command(struct tcp_queue *queue, bool intact)
{
	struct nvme_request *request = &queue->incoming->base;
	enum nvme_status status;

	request->command = queue->reader.pdu.command;
	status = capsule_locate_data(request, queue->reader.data_length,
				     locate_outside);
	nvme_request_submit(request, intact ? status : NVME_TRANSIENT_ERROR);
}

static void ready_sent(struct pdu_out *out)
{
	container_of(out, struct tcp_request, transfer)->asked = true;
}

void tcp_fetch(struct nvme_request *base)
{
	struct tcp_request *request = to_tcp_request(base);
	struct tcp_queue *queue = to_tcp_queue(base->queue);
	struct pdu *ready = &request->transfer.pdu;

	request->state = TCP_FETCHING;
	request->asked = false;
	request->damaged = false;
	request->fetched = 0;
	pdu_prepare(&request->transfer, PDU_READY, NULL, 0);
	ready->transfer.command_id = base->command.id;
	ready->transfer.tag = request - queue->memory->requests;
	ready->transfer.length = base->length;
	request->transfer.sent = ready_sent;
	tcp_send(queue, &request->transfer);
}

static void *begin_data(struct tcp_queue *queue, const struct pdu *pdu)
{
	struct tcp_request *request;
	uint32_t left;

	if (pdu->transfer.tag >= queue->requests_made)
		return reject(queue, PDU_BAD_FIELD, PDU_FIELD(transfer.tag));
	request = &queue->memory->requests[pdu->transfer.tag];
	if (request->state != TCP_FETCHING || !request->asked)
		return reject(queue, PDU_BAD_FIELD, PDU_FIELD(transfer.tag));
	if (pdu->transfer.command_id != request->base.command.id)
		return reject(queue, PDU_BAD_FIELD,
			      PDU_FIELD(transfer.command_id));
	if (pdu->transfer.length > NVME_MAX_TRANSFER)
		return reject(queue, PDU_OVER_LIMIT, 0);
	left = request->base.length - request->fetched;
	if (pdu->transfer.offset != request->fetched ||
	    pdu->transfer.length > left)
		return reject(queue, PDU_OUT_OF_RANGE, 0);
	if (pdu->flags & PDU_LAST && pdu->transfer.length < left)
		return reject(queue, PDU_BAD_FIELD, PDU_FIELD(flags));
	queue->incoming = request;
	return (char *)request->base.data + request->fetched;
}

static void end_data(struct tcp_queue *queue, bool intact)
{
	struct tcp_request *request = queue->incoming;

	request->damaged |= !intact;
	request->fetched += queue->reader.data_length;
	if (request->fetched < request->base.length)
		return;
	request->state = TCP_ELSEWHERE;
	nvme_request_execute(&request->base, request->damaged ?
						     NVME_TRANSIENT_ERROR :
						     NVME_SUCCESS);
}

static void *host_terminated(struct tcp_queue *queue, const struct pdu *pdu)
{
	char reason[96];

	snprintf(reason, sizeof(reason), "the host reports %s",
		 pdu_fault_text(pdu->terminate.fault));
	nvme_queue_close(&queue->base, reason);
	return reject(queue, PDU_OUT_OF_SEQUENCE, 0);
}

void *tcp_pdu_begin(struct pdu_reader *reader)
{
	struct tcp_queue *queue =
		container_of(reader, struct tcp_queue, reader);
	const struct pdu *pdu = &reader->pdu;

	if (pdu->type == PDU_HOST_TERMINATE)
		return host_terminated(queue, pdu);
	if (queue->greeted == (pdu->type == PDU_CONNECT))
		return reject(queue, PDU_OUT_OF_SEQUENCE, 0);
	if (pdu->type == PDU_COMMAND)
		return begin_command(queue);
	if (pdu->type == PDU_HOST_DATA)
		return begin_data(queue, pdu);
	return greet(queue, pdu);
}

void tcp_pdu_end(struct pdu_reader *reader, bool intact)
{
	struct tcp_queue *queue =
		container_of(reader, struct tcp_queue, reader);

	if (reader->pdu.type == PDU_COMMAND)
		end_command(queue, intact);
	else if (reader->pdu.type == PDU_HOST_DATA)
		end_data(queue, intact);
}

static void last_data_sent(struct pdu_out *out)
{
	nvme_request_release(
		&container_of(out, struct tcp_request, transfer)->base);
}

static void response_sent(struct pdu_out *out)
{
	nvme_request_release(
		&container_of(out, struct tcp_request, response)->base);
}

void tcp_respond(struct nvme_request *base)
{
	struct tcp_request *request = to_tcp_request(base);
	struct tcp_queue *queue = to_tcp_queue(base->queue);
	/*
	 * The last data PDU can stand in for the response, but only if the host
	 * does not need the queue's head from it.
	 */
	bool implied = base->reply_length && !queue->base.flow_control &&
		       !base->completion.result;
	struct pdu *data = &request->transfer.pdu;

	request->state = TCP_RESPONDING;
	if (base->reply_length) {
		pdu_prepare(&request->transfer, PDU_TARGET_DATA,
			    base->lent ?: base->data, base->reply_length);
		data->flags = PDU_LAST | (implied ? PDU_SUCCESS : 0);
		data->transfer.command_id = base->command.id;
		data->transfer.length = base->reply_length;
		request->transfer.sent = implied ? last_data_sent : NULL;
		if (base->lent || base->relayed)
			tcp_send_borrowed(queue, request);
		else
			tcp_send(queue, &request->transfer);
	}
	if (implied)
		return;
	pdu_prepare(&request->response, PDU_RESPONSE, NULL, 0);
	request->response.pdu.completion = base->completion;
	request->response.sent = response_sent;
	tcp_send(queue, &request->response);
}
