/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A libfabric domain with one endpoint, and that endpoint's peers. One thread
 * uses it at a time. It keeps to what cxi allows: regions bound to the endpoint,
 * offsets or addresses as the provider says, no ordering, manual progress and no
 * remote completion data.
 *
 * The caller owns peers, operations and regions. An operation is lent to the
 * fabric from fabric_post() until done() runs. Once its peer has left, done() is
 * not called, and the loan lasts until fabric_leave() returns true or the fabric
 * closes. With shares_memory, the peer can reach the data even after that.
 *
 * An operation that fails sets its peer's error, and nothing more is posted to
 * that peer. fabric->error is for failures that no one peer has caused.
 */
#ifndef RING_FABRIC_H
#define RING_FABRIC_H

#include <slingstone.h>
#include <stdatomic.h>

#include "base/address.h"
#include "proto/ring.h"

struct fi_info;
struct fid_av;
struct fid_cq;
struct fid_domain;
struct fid_ep;
struct fid_fabric;
struct fid_mr;

#define FABRIC_DOMAIN_SIZE 128
#define FABRIC_MAX_SHARE 128

/* Zero or empty stands for the default. */
struct fabric_options {
	char provider[64], domain[FABRIC_DOMAIN_SIZE];
	unsigned int service, vni;
	unsigned int share; /* the most peers that the endpoint will have */
	bool tagged_only, device_memory;
};

enum fabric_action { FABRIC_SEND, FABRIC_RECEIVE, FABRIC_READ, FABRIC_WRITE };

struct fabric_region {
	struct fid_mr *mr; /* NULL unless it is registered */
	char *base;
	void *descriptor;
	uint64_t key;
	bool is_on_device;
	LIST_ENTRY(fabric_region) link;
};

/* A write is done when its data is visible to the peer. */
struct fabric_op {
	void *context[8]; /* the provider's */
	enum fabric_action action;
	void *data;
	size_t length;
	const struct fabric_region *region;
	uint64_t tag; /* of a message */
	uint64_t address, key; /* of RMA */
	/* When this runs for a receive, length has become that of the message. */
	void (*done)(struct fabric_op *op);
	/*
	 * The data's memory will be put to other uses when the peer has left.
	 * Otherwise the caller must free it with fabric_free_pages().
	 */
	bool is_reused;

	/* The rest is the fabric's, and starts out zeroed. */
	bool is_running, is_cancelled;
	struct fabric_peer *peer;
	size_t moved; /* of a message that goes in pieces */
	size_t received;
	void *copy; /* that the provider has been given in place of the data */
	struct fabric_region copy_region;
	TAILQ_ENTRY(fabric_op) link;
};

TAILQ_HEAD(fabric_op_list, fabric_op);

struct fabric_peer {
	struct fabric
		*fabric; /* NULL unless it has been met and not forgotten */
	struct error *error;
	uint64_t address;
	size_t longest_batch; /* that we send to it */
	size_t longest_message; /* either way; a longer one goes in pieces */
	bool is_due; /* see fabric_set_due() */
	TAILQ_ENTRY(fabric_peer) due_link;
	/* Once it has left, it may wait for the NIC. See fabric_peer.c. */
	uint64_t waits_until; /* or 0 */
	bool has_waited;
	TAILQ_ENTRY(fabric_peer) waiting_link;
	/* The endpoint has closed on operations that the NIC may still be running. */
	bool was_cut_off;
	/*
	 * Operations that the provider had no room for wait here, where they hold
	 * up no other peer. Receives have a list of their own, so that a full
	 * transmit queue never holds one up.
	 */
	struct fabric_op_list refused_receives, refused_transmits;
	struct fabric_op_list running, finished;
	LIST_ENTRY(fabric_peer) link;
};

struct fabric {
	struct error *error;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *endpoint;
	unsigned int share; /* at least 1 */
	uint32_t next_key;
	unsigned int service, vni; /* 0 unless the provider is cxi */
	bool is_vni_named; /* and not the provider's own choice */
	bool can_wait; /* its descriptor, if it offers one, is of use */
	int wait_fd; /* or -1 */
	bool has_rma, has_rma_reads;
	/* The peer can reach our memory even after our endpoint has closed. */
	bool shares_memory;
	/*
	 * Closing the endpoint gives up on running operations after a while, and
	 * the NIC may then still use their memory. See fabric_peer.c.
	 */
	bool outlives_close;
	/* Cancelling a receive does not stop a message that is on its way into it. */
	bool cancels_blindly;
	/*
	 * A message to an endpoint that is full or closing does lasting harm. See
	 * fabric_jam.c and link_parting.c.
	 */
	bool has_flow_control;
	bool has_had_peers;
	uint64_t last_refusal; /* of a receive, or 0 if one was taken since */
	uint64_t refused_ns; /* for how long they have been refused */
	void *probe_context[8];
	bool in_software; /* data moves only while both sides poll */
	atomic_uint *turn; /* or NULL */
	char turn_name[32];
	/* RING_IN_PIECES, RING_PREFERS_PIECES or 0 */
	uint32_t piece_flags;
	size_t longest_batch; /* that any peer sends */
	size_t inject_size; /* longer messages take a slower path */
	LIST_HEAD(, fabric_region) regions;
	LIST_HEAD(, fabric_peer) peers;
	TAILQ_HEAD(, fabric_peer) waiting; /* the first is done first */
	TAILQ_HEAD(, fabric_peer) due;
	unsigned int due_count;
};

/* fabric_options.c: for uri_apply_query(). */
int fabric_option(void *options, const char *name, const char *value,
		  struct error *error);
/*
 * Gives a host the target's VNI, unless its options or its job name only
 * others.
 */
int fabric_adopt_vni(struct fabric_options *options, unsigned int target_vni,
		     struct error *error);
/* Fills in from the job's environment what the options leave open. */
int fabric_complete_key(struct fabric_options *options, const char *device,
			struct error *error);

/* fabric_library.c */
int fabric_load(struct error *error);
/* These two need fabric_load() to have succeeded. */
void fabric_version(unsigned int *major, unsigned int *minor);
/* fabric_info.c: asks as a listener on ofi:// does, but opens nothing. */
bool fabric_has_provider(const char *provider);
/*
 * Lists the NICs that the options leave to choose from, and returns how many.
 * There is a choice only on cxi, whose NICs all reach the same hosts.
 */
unsigned int fabric_list_nics(const struct fabric_options *options,
			      char names[][FABRIC_DOMAIN_SIZE],
			      unsigned int most);
/* How many peers one endpoint of this provider can take. */
unsigned int fabric_most_share(const struct fabric *fabric);
/*
 * How many receives, and how many other operations, each peer may have running
 * without taking any room from the others.
 */
unsigned int fabric_quota(const struct fabric *fabric);
/*
 * How many of a shared endpoint's places to count for a host that takes no credits,
 * so that the endpoint can hold all that its hosts may send.
 */
unsigned int fabric_places_without_credits(const struct fabric *fabric);
bool fabric_has_ip_address(const struct fabric *fabric);

/*
 * fabric_endpoint.c. A provider with IP addresses takes @local, unless the
 * options name a domain. fabric_close() also undoes an open that failed, or on
 * a zeroed structure never happened. It deregisters every region, and forgets
 * every peer. It returns false if it had to leave a jammed endpoint to the end of
 * the process. Either call can take seconds.
 */
int fabric_open(struct fabric *fabric, const struct fabric_options *options,
		const struct address *local, struct error *error);
bool fabric_close(struct fabric *fabric);
/* Fills in the provider, and our address. */
int fabric_describe(struct fabric *fabric, struct ring_greeting *greeting);
/* An IP address must be that of @expected, unless that is NULL. */
int fabric_meet(struct fabric *fabric, struct fabric_peer *peer,
		const struct ring_greeting *greeting,
		const struct address *expected, struct error *error);

/*
 * fabric_jam.c: whether the endpoint has been refusing receives. If that goes on,
 * the fabric fails.
 */
bool fabric_seems_jammed(const struct fabric *fabric);

/*
 * fabric_shm.c: maps the word through which the two sides take turns. The host
 * calls this first, and the target before it answers the greeting. It does
 * nothing unless the provider shares memory.
 */
int fabric_open_turn(struct fabric *fabric, uint64_t generation, bool host,
		     struct error *error);
/*
 * Removes the names of the shared memory, so that no file is left if we are
 * killed. Call it once the peer has sent something.
 */
void fabric_unlink(struct fabric *fabric);

/* fabric_data.c. A failure to register leaves the fabric working. */
enum fabric_exposure { FABRIC_READABLE = 1, FABRIC_WRITABLE = 2 };

struct fabric_memory {
	void *base;
	size_t length;
	unsigned int exposure;
	enum slingstone_memory kind;
	int device;
};

int fabric_register(struct fabric *fabric, struct fabric_region *region,
		    struct fabric_memory memory, struct error *error);
void fabric_deregister(struct fabric *fabric, struct fabric_region *region);
/* Returns the address by which the peer's RMA reaches @data in the region. */
uint64_t fabric_address(const struct fabric *fabric,
			const struct fabric_region *region, const void *data);
void fabric_post(struct fabric_peer *peer, struct fabric_op *op);
/* Sorts finished operations out to their peers, and returns how many. */
int fabric_poll(struct fabric *fabric);
/* Calls done() for those, and tries again what the provider has refused. */
void fabric_deliver(struct fabric_peer *peer);
/*
 * A software provider moves data in steps that both sides must poll for, and
 * that complete nothing. So neither side naps until a transfer has been silent
 * for this long.
 */
#define FABRIC_COPY_PATIENCE_NS (10 * NS_PER_MS)

enum fabric_rest { FABRIC_KEEP_POLLING, FABRIC_NAP, FABRIC_AWAIT_FD };
/* Says how to wait after a poll that found nothing. */
enum fabric_rest fabric_prepare_rest(struct fabric *fabric);

/*
 * fabric_peer.c. A peer is due when it has work for fabric_deliver() or
 * fabric_leave(), or its owner has said so. An owner of many peers serves only
 * those, each of which fabric_next_due() returns once. It returns NULL if there
 * is none.
 */
void fabric_set_due(struct fabric_peer *peer);
struct fabric_peer *fabric_next_due(struct fabric *fabric);
/*
 * Stops what can be stopped of a peer's operations, and returns whether the NIC
 * has done with them all. Until then, call it in place of fabric_deliver().
 */
bool fabric_leave(struct fabric_peer *peer);
bool fabric_is_sending(const struct fabric_peer *peer);
/* Call this once fabric_leave() has returned true. */
void fabric_forget(struct fabric_peer *peer);
/* Whether the provider may touch the operation's data. */
static inline bool fabric_holds_data(const struct fabric_op *op)
{
	return op->is_running && !op->copy;
}

/*
 * Whether closing now could leave the NIC at work on memory that will be reused.
 * If every peer has left, polling puts an end to that, whatever the peers do.
 */
bool fabric_must_drain(const struct fabric *fabric);

/*
 * fabric_retired.c: frees what came from pages_map() and has held data for a
 * forgotten peer.
 */
void fabric_free_pages(const struct fabric_peer *peer, void *pages,
		       size_t size);

#endif
