/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The common layer as a transport sees it.
 *
 * A queue stays on one poll group's thread, which makes every call about it or
 * its requests. The transport owns their memory. A request is the common
 * layer's from nvme_request_submit() until fetch() or respond() hands it back,
 * and ends with nvme_request_release(), which is called exactly once by
 * whichever side holds it.
 *
 * A transport that is not a fabric makes up the Connect and Property commands.
 */
#ifndef NVME_TRANSPORT_H
#define NVME_TRANSPORT_H

#include "base/pool.h"
#include "nvme/target.h"
#include "proto/identify.h"
#include "proto/log_page.h"
#include "proto/psk.h"

#define NVME_MAX_TRANSPORTS 8

/* A handler returns this if it will complete the command later. */
#define NVME_PENDING ((enum nvme_status)0xfff)

struct nvme_queue;
struct nvme_request;

typedef enum nvme_status nvme_handler(struct nvme_request *request);

struct nvme_transport {
	const char *name; /* as in URIs */
	/* For the discovery log; a type of zero keeps a transport out of it. */
	enum nvme_transport_type type;
	uint8_t address_subtype[16];
	/* Data that fits a request's slot needs no other buffer. */
	uint32_t slot_size; /* at least NVME_PAGE */
	/*
	 * Set for a PCI function. Its host has no NQN to check and sends no
	 * Keep Alive, and it has the features for interrupts.
	 */
	bool is_pcie;
	unsigned int descriptors; /* that a queue needs, if more than one */

	/* Puts an address in its one canonical form, on the control thread. */
	int (*resolve)(struct address *address, int family,
		       struct error *error);
	/*
	 * Optional, for what is too slow for the port's loop. It runs on the
	 * control thread, and if it succeeds, listen() follows.
	 */
	int (*prepare_listen)(struct nvme_port *port, struct error *error);
	/*
	 * These run on the port's loop. If the port number is zero, listen()
	 * fills in the one that it got.
	 */
	int (*listen)(struct nvme_port *port, struct error *error);
	void (*stop_listen)(struct nvme_port *port);

	/*
	 * These are optional, and run on the control thread for each of a
	 * subsystem's ports.
	 */
	int (*listen_associate)(struct nvme_port *port,
				struct nvme_subsystem *subsystem,
				struct error *error);
	void (*subsystem_add_ns)(struct nvme_port *port,
				 struct nvme_subsystem *subsystem, uint32_t id);
	void (*subsystem_remove_ns)(struct nvme_port *port,
				    struct nvme_subsystem *subsystem,
				    uint32_t id);
	/* Optional: whether a wildcard listener serves this address of ours. */
	bool (*serves)(struct sockaddr *local);
	/* Optional: states how commands describe data. */
	void (*cdata_init)(struct nvme_controller_data *data);
	/*
	 * Optional: returns the handler of an admin command that only this
	 * transport has, or NULL.
	 */
	nvme_handler *(*admin_handler)(uint8_t opcode);

	/*
	 * These are optional. They are called while the group's thread is not
	 * running.
	 */
	void *(*poll_group_create)(struct nvme_group *group);
	void (*poll_group_destroy)(void *context);

	/*
	 * If starting fails, the transport closes the queue. queue_stop() and
	 * queue_free() then follow as usual.
	 */
	void (*queue_start)(struct nvme_queue *queue);
	/* Submits every command that has reached this machine already. */
	void (*queue_catch_up)(struct nvme_queue *queue);
	/*
	 * Cuts the host off from our memory, and then releases every request
	 * that the transport holds.
	 */
	void (*queue_stop)(struct nvme_queue *queue);
	void (*queue_free)(struct nvme_queue *queue);

	/*
	 * Optional, for a host whose memory we have mapped. Points the vector
	 * of request->io at the host's own pages, if they are aligned blocks of
	 * this size, and returns whether it did. A read or write then gets no
	 * buffer: its data stays NULL, and there is nothing to fetch or send.
	 */
	bool (*gather)(struct nvme_request *request, uint32_t block_size);
	/* Fills request->data from the host, then calls nvme_request_execute(). */
	void (*fetch)(struct nvme_request *request);
	/* Sends reply_length bytes of request->data, then the completion. */
	void (*respond)(struct nvme_request *request);
	/* The request is free for the next command. */
	void (*recycle)(struct nvme_request *request);
};

/*
 * Where a request's buffer lies. A reserve and pages are memory that the
 * transport has not registered in advance.
 */
enum nvme_buffer_source {
	NVME_IN_SLOT,
	NVME_IN_POOL,
	NVME_IN_RESERVE,
	NVME_IN_PAGES
};

/* A change of blocks, or a wait for such changes; see write_order.c. */
struct nvme_write {
	enum { NVME_WRITE_HELD, NVME_WRITE_RUNNING, NVME_WRITE_BLOCKING } state;
	unsigned int swept; /* the poll groups that it has visited */
	uint64_t start, end; /* in bytes */
	uint64_t
		serial; /* as a blocker, or else of the last that can hold it */
	struct nvme_write *claim;
	struct task attempt;
	LIST_ENTRY(nvme_write) link;
};

/* Valid only in a command that is marked as fused; see fused.c. */
struct nvme_fused {
	struct nvme_request *partner;
	bool parked; /* it has its data, and is not executing */
	enum nvme_status verdict;
};

struct nvme_request {
	/* The transport sets these before it submits. */
	struct nvme_queue *queue;
	void *slot; /* aligned to NVME_PAGE */
	struct nvme_command command;
	uint32_t length; /* of the data, as the host describes it */
	void *data; /* in the slot if it came with the command, or NULL */

	/* For the transport to read. */
	enum nvme_buffer_source source;
	uint32_t reply_length;
	/*
	 * If this is set, the reply lies in the volume's own memory and not in
	 * data. It stays valid until respond() returns.
	 */
	const void *lent;
	/* The reply is in the queue's relay instead, likewise. */
	bool relayed;
	struct nvme_completion completion;

	/* The rest is the common layer's. */
	TAILQ_ENTRY(nvme_request) link;
	struct nvme_lane *lane;
	struct nvme_namespace_use *use;
	/* The host may retry the command, whatever its status. */
	bool may_retry;
	/* The queue's fence_begun when execution began. */
	uint64_t fence;
	/* The controller's count of aborts when the command arrived. */
	uint32_t aborts;
	struct volume_io io;
	struct nvme_write write;
	/* For a command that takes several volume operations. */
	uint32_t step;
	enum nvme_status first_failure;
	enum nvme_status (*next_step)(struct nvme_request *request);
	struct task stepper;
	void (*after_flush)(struct nvme_request *request);
	/* For one that reads into a buffer of ours, a piece at a time. */
	void *scratch;
	uint32_t blocks_done, piece;
	struct nvme_fused fused;
};

TAILQ_HEAD(nvme_request_list, nvme_request);

/* Whose key a TLS handshake has used. */
struct nvme_tls_proof {
	struct psk_names names;
	uint64_t key_serial;
};

struct nvme_queue {
	/* The transport sets these before it adds the queue. */
	struct address local, peer;
	/*
	 * The transport may set this at any time. A read of this size or more
	 * may then come back in request->lent.
	 */
	uint32_t borrows_from;
	/* Optional: such a read may also come back in this. */
	struct relay *relay;
	/* A transport with TLS sets this before the first command. */
	const struct nvme_tls_proof *tls_proof;

	/* For the transport to read. */
	const struct nvme_transport *transport;
	struct nvme_group *group;
	struct loop *loop;
	void *group_context; /* from poll_group_create() */
	uint16_t depth; /* the most commands that the host may have open */
	uint16_t active; /* submitted and not released */
	bool flow_control;
	bool closing;

	/* The rest is the common layer's. */
	uint16_t id, head;
	uint32_t port_id;
	struct nvme_controller *controller;
	struct task start, wind_down;
	bool stopped;
	bool is_load; /* it counts towards its group's */
	/*
	 * See authenticate.c. The queue's own thread changes these two under the
	 * target's lock.
	 */
	bool challenged, unproven;
	struct nvme_auth *auth;
	TAILQ_ENTRY(nvme_queue) group_link;

	uint64_t waiting_since; /* for Connect, or for buffered data to move */
	bool heard, advanced; /* since the last tick */
	unsigned int executing, buffers;
	/*
	 * How many commands that began before the latest fence are still
	 * executing.
	 */
	unsigned int fenced;
	uint64_t fence_begun, fenced_since;
	/*
	 * The latest fence that gave up waiting, and how many commands from
	 * before it are still executing.
	 */
	uint64_t fence_expired;
	unsigned int overdue;
	/* The last command began a fused pair. This is it, unless it has failed. */
	bool awaits_second;
	struct nvme_request *unpaired;
	LIST_HEAD(, nvme_write) writes; /* that volumes are working on */
	unsigned int running_writes; /* those, and any that became blockers */
	/* No command will be answered any more. Volumes' threads may read this. */
	atomic_bool abandoned;
	/* See linger.c. The time is 0 unless its controller has been dismissed. */
	uint64_t lingering_since;
	struct nvme_request_list withheld;

	/* Under the target's lock: how other threads reach the queue. */
	struct task poke;
	const char *must_close;
	bool is_ready_to_close; /* see linger.c */
	uint64_t fence_asked, fence_passed;
	TAILQ_ENTRY(nvme_queue) controller_link;

	/* Also under that lock; see room.c and strangers.c. */
	enum { NVME_STRANGER, NVME_LEAVING, NVME_ADMITTED } standing;
	unsigned int claimed_descriptors;
	bool is_kept_discovery;
	struct nvme_origin *origin;
	TAILQ_ENTRY(nvme_queue) origin_link; /* while it is a stranger */
};

/*
 * Call this on the port's loop. If it returns false, the transport still owns
 * the queue.
 */
bool nvme_queue_add(struct nvme_port *port, struct nvme_queue *queue);
/*
 * Whether the port should leave new connections waiting for a moment, while those
 * that have made way are closed. If it goes on, they may be refused.
 */
bool nvme_port_must_wait(const struct nvme_port *port);
/*
 * Adds another queue of @sibling's host, from the sibling's thread. It starts on
 * the poll group that comes @distance after the sibling's, counting in a circle.
 */
bool nvme_queue_add_near(struct nvme_queue *sibling, struct nvme_queue *queue,
			 unsigned int distance);
/*
 * This is safe from any callback, because queue_stop() and queue_free() come
 * later. It logs @reason unless that is NULL.
 */
void nvme_queue_close(struct nvme_queue *queue, const char *reason);
/*
 * For a queue that needs more descriptors than its transport's usual number. It
 * has them until it is freed, unless this returns false.
 */
bool nvme_queue_claim_descriptors(struct nvme_queue *queue, unsigned int count);
/* Finds the key that a host offers in a TLS handshake, and fills in @proof. */
int nvme_find_psk(struct nvme_queue *queue, const struct tls_offer *offer,
		  struct tls_psk *psk, struct nvme_tls_proof *proof,
		  struct error *error);
/* Where every buffer whose source is NVME_IN_POOL lies. */
const struct pool *nvme_group_pool(const struct nvme_group *group);

/* A status other than success completes the command without running it. */
void nvme_request_submit(struct nvme_request *request, enum nvme_status status);
void nvme_request_execute(struct nvme_request *request,
			  enum nvme_status status);
/* For a handler that has returned NVME_PENDING. */
void nvme_request_complete(struct nvme_request *request,
			   enum nvme_status status);
void nvme_request_release(struct nvme_request *request);
/* For a transport whose commands do not state the length of their data. */
uint32_t nvme_implied_length(const struct nvme_request *request);

#endif
