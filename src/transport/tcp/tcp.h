/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * NVMe/TCP. A connection is always read, even while its commands wait for
 * buffers or its answers wait for the socket. That is safe because each command
 * that the host may send has a slot, and other data comes only when we ask for
 * it.
 *
 * The transport holds a request while it is TCP_FETCHING or TCP_RESPONDING, and
 * releases it when the socket has taken its last PDU, or when the queue stops.
 */
#ifndef TRANSPORT_TCP_H
#define TRANSPORT_TCP_H

#include "base/relay.h"
#include "proto/pdu.h"
#include "transport/ip.h"

#define TCP_SLOT_SIZE PDU_ADMIN_CAPSULE_DATA
/*
 * This much output is sent without waiting for the end of the loop's round, so
 * the host can work on it meanwhile.
 */
#define TCP_EAGER_BYTES MIB
/* So is this much in this many replies, if no other queue has work. */
#define TCP_EARLY_BYTES (32 * KIB)
#define TCP_EARLY_REPLIES 12
/* From this size on, splicing a read costs less than copying it. */
#define TCP_SPLICE_BYTES (64 * KIB)

enum tcp_request_state { TCP_ELSEWHERE, TCP_FETCHING, TCP_RESPONDING };

struct tcp_request {
	struct nvme_request base;
	enum tcp_request_state state;
	bool asked; /* the R2T has left */
	bool damaged;
	uint32_t fetched;
	struct pdu_out transfer, response;
	SLIST_ENTRY(tcp_request) link;
};

struct tcp_memory {
	char slots[NVME_MAX_DEPTH][TCP_SLOT_SIZE];
	struct tcp_request requests[NVME_MAX_DEPTH]; /* by transfer tag */
};

struct tcp_group {
	char scratch[PDU_SCRATCH];
	struct relay relay;
};

struct tcp_queue {
	struct nvme_queue base;
	struct watch watch;
	struct stream stream; /* on the watched socket */
	bool stream_chosen; /* by the first byte */
	bool tls_only, greeted, blocked;

	/*
	 * Only the requests that the host really uses are touched, and cost
	 * memory.
	 */
	struct tcp_memory *memory;
	unsigned int requests_made;
	SLIST_HEAD(, tcp_request) free_requests;

	struct pdu_reader reader;
	struct tcp_request *incoming; /* what the reader is filling */
	struct pdu_writer writer;
	struct task flush;
	unsigned int replies_queued; /* since the last flush */
	struct pdu_out greeting, termination;
	bool terminating;
	struct ticker linger;
	struct nvme_tls_proof tls_proof;
};

static inline struct tcp_queue *to_tcp_queue(struct nvme_queue *queue)
{
	return container_of(queue, struct tcp_queue, base);
}

static inline struct tcp_request *to_tcp_request(struct nvme_request *request)
{
	return container_of(request, struct tcp_request, base);
}

/* queue.c: takes over a connected, non-blocking socket. */
void tcp_adopt(struct nvme_port *port, int fd);
void tcp_send(struct tcp_queue *queue, struct pdu_out *out);
/* Sends what it can of all that is queued. */
void tcp_flush(struct tcp_queue *queue);

/* splice.c */
void *tcp_group_create(struct nvme_group *unused);
void tcp_group_destroy(void *context);
/*
 * Sends a reply that is lent or relayed. What the socket does not take at once is
 * copied to the request's own buffer, and sent later.
 */
void tcp_send_borrowed(struct tcp_queue *queue, struct tcp_request *request);

/* tls.c */
int tcp_resolve(struct address *address, int family, struct error *error);
/* Returns false if no byte has come yet, or if it has closed the queue. */
bool tcp_choose_stream(struct tcp_queue *queue);
void tcp_close_for_tls(struct tcp_queue *queue);
/* Encrypts a PDU at once. Returns how many of its bytes the stream has taken. */
size_t tcp_seal(struct tcp_queue *queue, const struct pdu_out *out);

/* exchange.c */
void *tcp_pdu_begin(struct pdu_reader *reader);
void tcp_pdu_end(struct pdu_reader *reader, bool intact);
void tcp_fetch(struct nvme_request *base);
void tcp_respond(struct nvme_request *base);
void tcp_recycle(struct nvme_request *base);

#endif
