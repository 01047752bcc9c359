/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * libfabric is loaded on first use: some builds take a third of a second to
 * start, and install signal handlers, which no user of TCP should pay for.
 */
#ifndef RING_FABRIC_LIBRARY_H
#define RING_FABRIC_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <signal.h>

#include "ring/fabric.h"

/*
 * These are valid after fabric_load(). The rest of libfabric's interface is
 * inline functions.
 */
extern struct fabric_library {
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_freeinfo) *freeinfo;
	typeof(fi_fabric) *fabric;
	typeof(fi_strerror) *strerror;
	typeof(fi_version) *version;
} libfabric;

/* Providers take over signals that are the application's; these undo that. */
struct saved_signals {
	struct sigaction actions[6];
};

void fabric_save_signals(struct saved_signals *saved);
void fabric_restore_signals(const struct saved_signals *saved);

/*
 * Returns 0 if @result is 0. Otherwise it fails with libfabric's text for that
 * code.
 */
int fabric_check(struct error *error, long result, const char *what);
/* fabric_info.c: sets fabric->info, and what follows from it. */
int fabric_choose(struct fabric *fabric, const struct fabric_options *options,
		  const struct address *local);
/* The longest batch that suits us, and a peer with this @version of libfabric. */
size_t fabric_longest_batch(const struct fabric *fabric, uint32_t version);
size_t fabric_longest_message(const struct fabric *fabric,
			      const struct ring_greeting *peer);
const char *fabric_provider(const struct fi_info *info);
bool fabric_is(const struct fi_info *info, const char *provider);
bool fabric_uses_ip(const struct fi_info *info);

/*
 * A cxi NIC gives up on a packet after some 25 s, as HPE's retry handler is set by
 * default. This allows for a message's own packet, and then for its fetch.
 */
#define FABRIC_NIC_PATIENCE_NS (60 * NS_PER_S)

/* fabric_jam.c */
void fabric_note_refused_receive(struct fabric *fabric);
bool fabric_can_close(struct fabric *fabric);

/* fabric_retired.c: gives back the addresses that no NIC can still be using. */
void fabric_reclaim_addresses(void);

/* fabric_peer.c: gives the operation a copy of its data, if it needs one. */
int fabric_make_copy(struct fabric_op *op);
void fabric_free_copy(struct fabric_op *op);
/* Call this just before a receive is given to the provider. */
void fabric_mark_receive(struct fabric_op *op);
/* Makes each peer due whose wait for the NIC is over. */
void fabric_end_waits(struct fabric *fabric);
/* Forgets the peers of an endpoint that has closed. */
void fabric_cut_peers_off(struct fabric *fabric);

/*
 * fabric_shm.c: each call that moves data is made between taking the turn and
 * ending it. Taking fails while the peer has the turn.
 */
bool fabric_take_turn(struct fabric *fabric);
void fabric_end_turn(struct fabric *fabric);
void fabric_close_turn(struct fabric *fabric);

#endif
