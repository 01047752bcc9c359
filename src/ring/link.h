/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One side of an ofi:// queue: a socket, the greetings on it, and batches of
 * records in both directions. Batches may overtake each other.
 *
 * The link owns its socket and the batches' memory until link_close(), but not
 * its endpoint. A record from link_reserve() must be filled in before the next
 * call on the link. A record that take() is given is valid only during that
 * call.
 */
#ifndef RING_LINK_H
#define RING_LINK_H

#include "ring/fabric.h"

#define LINK_SENDS 8
#define LINK_RECEIVES 4

struct link_batch {
	struct fabric_op op;
	struct link *link;
	bool in_flight;
};

enum link_parting { LINK_JOINED, LINK_DRAINING, LINK_HALF_CLOSED, LINK_PARTED };

struct link {
	/* The owner sets these. */
	int socket;
	uint64_t generation;
	struct fabric *fabric; /* NULL if the records use the socket */
	/*
	 * Handles one record, and returns its span. The span is ignored if it
	 * has set the link's error.
	 */
	size_t (*take)(struct link *link, const void *record, size_t room);

	struct error error; /* the first failure, after which nothing moves */
	struct fabric_peer peer;
	char *memory;
	size_t memory_size;
	struct fabric_region region;
	struct link_batch sends[LINK_SENDS], receives[LINK_RECEIVES];
	unsigned int filling; /* the next of the sends to go */
	uint64_t batches_sent, batches_taken;
	/* No batch is begun once this many have been sent. A host may lower it. */
	uint64_t send_limit;
	enum link_parting parting; /* see link_parting.c */
	uint64_t parting_ends, lease_ends;
	size_t socket_bytes; /* of a greeting or frame, so far */
};

static inline bool link_on_fabric(const struct link *link)
{
	return link->fabric;
}

/* link_greeting.c. Fills in the magic and the version. */
int link_send_greeting(struct link *link, struct ring_greeting *greeting);
/* Tells the peer why link->error ends the connection. */
void link_refuse(struct link *link);
/*
 * Returns true once a whole greeting has come. It sets the link's error if the
 * greeting has another version, or is a refusal. @peer is "host" or "target".
 */
bool link_read_greeting(struct link *link, struct ring_greeting *greeting,
			const char *peer);
int link_check_providers(struct link *link, const struct ring_greeting *host,
			 const struct ring_greeting *target);

/*
 * link_parting.c. Once nothing more will be posted, call this between polls of the
 * fabric until it returns true, which on most providers is at once. Only then may
 * the socket or the endpoint close.
 */
bool link_part(struct link *link);
/* Fails the link if the peer may be about to close its endpoint. */
void link_renew_lease(struct link *link);

/* link.c */
int link_fail_closed(struct link *link);
/* True once @size bytes have come. */
bool link_read_socket(struct link *link, void *bytes, size_t size);
int link_write_socket(struct link *link, const void *bytes, size_t size);
/* Sets up the batches. Call it once the greetings have been exchanged. */
int link_start(struct link *link);
/* Room for a record and its data, or NULL until a batch can be begun. */
void *link_reserve(struct link *link, uint32_t data_length);
void link_flush(struct link *link);
/* Use this in place of fabric_deliver(), which can send. */
void link_deliver(struct link *link);
/* Takes the next record on the socket, and returns whether there was one. */
bool link_read_frame(struct link *link);
/* Fails if the peer has closed the socket. Bytes on it mean nothing. */
int link_check_socket(struct link *link);
void link_close_socket(struct link *link);
/* The link's peer must have been forgotten, and its region deregistered. */
void link_close(struct link *link);

#endif
