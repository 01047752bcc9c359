/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The rings over libfabric. An admin queue uses its socket. An I/O queue has a
 * place on an endpoint, which it may share with others of its poll group:
 * sharing.c chooses that, and endpoint.c opens, polls and closes it.
 *
 * The transport holds a request from fetch() until its data has arrived, and
 * from respond() until its completion is in a batch. When a queue stops, each
 * request that it holds is released once the fabric can no longer reach its
 * buffer. That is when its transfer ends or the endpoint closes, or with shared
 * memory when the host closes its socket.
 *
 * A stopped queue keeps its place until the provider has given back all of its
 * operations, which lie in the queue's memory. So that memory can outlive
 * queue_free(), and whichever of the two comes last frees it.
 */
#ifndef TRANSPORT_OFI_H
#define TRANSPORT_OFI_H

#include "ring/link.h"
#include "transport/ip.h"
#include "transport/pacer.h"

#define OFI_MAX_NICS 16

/* What a listener gives each of its queues. */
struct ofi_terms {
	struct fabric_options options;
	struct ring_greeting offer;
	unsigned int share; /* how many queues a shared endpoint takes */
	/* The NIC ends a transfer whatever the host does. See sharing.c. */
	bool always_shares;
	bool gives_credits;
	unsigned int places_without_credits;
	bool uses_local_address; /* an endpoint takes its socket's IP address */
	unsigned int nic_count; /* 0 if there is no choice */
	char nics[OFI_MAX_NICS][FABRIC_DOMAIN_SIZE];
};

/* What a poll group keeps. */
struct ofi_group {
	struct nvme_group *base;
	struct loop *loop; /* NULL until it has had an endpoint */
	LIST_HEAD(, ofi_endpoint) endpoints;
};

/*
 * While an endpoint is opening or closing, a worker thread has everything from
 * error on, and also its queues' peers, operations and regions.
 */
struct ofi_endpoint {
	enum { OFI_OPENING, OFI_OPEN, OFI_CLOSING } state;
	struct ofi_group *group;
	LIST_ENTRY(ofi_endpoint) link;
	/* These three do not change. */
	struct ofi_terms terms;
	struct address local;
	unsigned int share;

	TAILQ_HEAD(, ofi_queue) queues;
	/* With and without the queues that have stopped and parted from their host. */
	unsigned int queue_count, live_count;
	unsigned int load; /* the places that the live ones count for */
	unsigned int wear; /* see sharing.c */
	struct task job; /* goes to a worker, and comes back */
	struct task review; /* closes the endpoint if nobody needs it */
	uint64_t exit_deadline;
	struct pacer pacer;
	struct watch watch;

	struct error error;
	struct fabric fabric;
	int nic; /* its place in terms.nics, or -1 */
	struct fabric_region pool_region;
	struct ring_greeting answer;
};

struct ofi_request {
	struct nvme_request base;
	struct fabric_op op;
	struct fabric_region region; /* while a buffer in a reserve moves */
	/* Set while the transport holds the request, and not the common layer. */
	bool held;
	enum ring_record_kind owed; /* the record that waits for room */
	STAILQ_ENTRY(ofi_request) link; /* while it is free, or waits */
};

/* This is mapped and not allocated, so only the requests in use cost memory. */
struct ofi_memory {
	char slots[NVME_MAX_DEPTH][RING_INLINE_DATA];
	struct ofi_request requests[NVME_MAX_DEPTH];
};

struct ofi_queue {
	struct nvme_queue base;
	struct ofi_terms terms;
	struct ring_greeting hello;
	bool greeted;
	/*
	 * Set while we wait to learn whether the host still has the queue open.
	 */
	bool in_doubt;
	struct link link;
	struct watch socket_watch;
	struct task flush; /* on a socket */
	struct ofi_endpoint *endpoint; /* where it has a place, or NULL */
	TAILQ_ENTRY(ofi_queue) endpoint_link;
	bool has_credits;
	uint64_t batches_credited; /* as the last record has told the host */
	bool has_stopped, has_parted, is_freed;
	/* It has stopped while the host could still copy to or from our buffers. */
	bool is_exposed;
	struct ticker linger;
	uint64_t exit_deadline;

	struct ofi_memory *memory;
	struct fabric_region slots_region; /* registered when first needed */
	unsigned int requests_made;
	unsigned int transfers, most_transfers;
	/* Requests wait for a transfer of the quota, and for room in a batch. */
	STAILQ_HEAD(, ofi_request) free, postponed, owing;
};

static inline struct ofi_queue *to_ofi_queue(struct nvme_queue *queue)
{
	return container_of(queue, struct ofi_queue, base);
}

/* listener.c */
int ofi_resolve(struct address *address, int family, struct error *error);
int ofi_prepare_listen(struct nvme_port *port, struct error *error);
int ofi_listen(struct nvme_port *port, struct error *error);
void ofi_stop_listen(struct nvme_port *port);
/* Acts on the host's greeting, once all of it has come. */
void ofi_greet(struct ofi_queue *queue);
/* Answers the host, once the queue's endpoint is open. */
void ofi_admit(struct ofi_queue *queue);
void ofi_refuse(struct ofi_queue *queue, const struct error *error);

/* sharing.c: gives a queue its place, and later calls one of the last two. */
void ofi_place(struct ofi_queue *queue);
/* Finds another place for a queue whose endpoint has failed to open. */
void ofi_place_again(struct ofi_queue *queue, const struct error *error);
void ofi_note_stop(struct ofi_queue *queue);
void ofi_note_parting(struct ofi_queue *queue);
void ofi_give_place_up(struct ofi_queue *queue);
/* These two run on a worker thread. */
int ofi_open_on_a_nic(struct ofi_endpoint *endpoint);
void ofi_close_on_its_nic(struct ofi_endpoint *endpoint);

/* endpoint.c. This runs on the control thread, before any endpoint opens. */
int ofi_start_workers(struct error *error);
void *ofi_group_create(struct nvme_group *base);
void ofi_group_destroy(void *context);
/* Begins to open an endpoint that suits the queue. It returns NULL without memory. */
struct ofi_endpoint *ofi_endpoint_create(const struct ofi_queue *queue,
					 unsigned int share);
/* Whether a wait that began at the first call has gone on too long for an exit. */
bool ofi_must_exit(uint64_t *deadline);

/* queue.c */
void ofi_adopt(struct nvme_port *port, int fd);
/* Arranges for ofi_send_records() to be called soon. */
void ofi_queue_rouse(struct ofi_queue *queue);
void ofi_close_if_failed(struct ofi_queue *queue);
/* Acts on what the fabric has finished. A stopped queue may be freed by this. */
void ofi_queue_serve(struct ofi_queue *queue);

/* exchange.c */
size_t ofi_take_command(struct link *link, const void *bytes, size_t room);
void ofi_send_records(struct ofi_queue *queue);
void ofi_fetch(struct nvme_request *base);
void ofi_respond(struct nvme_request *base);
void ofi_recycle(struct nvme_request *base);

#endif
