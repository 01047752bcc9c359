/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A channel: the TCP connection between two NICs, used in both directions. */
#ifndef SOFT_CHANNEL_H
#define SOFT_CHANNEL_H

#include <linux/kref.h>
#include <net/sock.h>

#include "soft.h"

/* The frame being read. Only the read work, and then closing, touch it. */
struct soft_inbound {
	struct soft_frame frame;
	size_t header_len;
	struct soft_match match; /* match.data also takes a result's data */
	size_t excess; /* data after that, with nowhere to go */
	struct soft_op *op; /* what a result answers */
};

/* Bytes read early, so that a header and a short message take one read. */
struct soft_lookahead {
	unsigned int start, end;
	u8 bytes[2048];
};

struct soft_channel {
	struct kref ref;
	struct list_head entry; /* nic->channels, under nic->lock */
	struct soft_nic *nic;
	u32 peer_nic;
	struct work_struct connect_work, read_work, write_work, close_work;
	struct work_struct batch_work; /* writes, but at no raised priority */
	struct delayed_work ack_work, resume_work;
	unsigned long silent_since; /* the resume work's own; 0 if not silent */
	struct soft_inbound in;
	struct soft_lookahead ahead; /* the read work's own */

	struct mutex write_mutex; /* sock, and sending the first of outgoing */
	struct socket *sock; /* NULL until connected */
	void (*plain_state_change)(struct sock *sk);
	void (*plain_write_space)(struct sock *sk);

	spinlock_t lock; /* everything below, and queueing the works */
	int err; /* once set, nothing more is queued */
	struct list_head outgoing, unanswered;
	u32 requests_out, requests_in, requests_acked;
	u32 requests_overdue; /* those that the ack work is waiting to see go */
};

/* channel.c */
void soft_channel_fail(struct soft_channel *channel, int err);
void soft_channel_queue(struct soft_channel *channel, struct work_struct *work);
bool soft_channel_pause(struct soft_channel *channel, unsigned long wait);

/* outbound.c */
bool soft_outbound_request(struct soft_channel *channel, struct soft_op *op);
void soft_outbound_answer(struct soft_channel *channel,
			  struct soft_match *match, bool with_data);
void soft_outbound_ack_overdue(struct soft_channel *channel);
void soft_outbound_flush(struct soft_channel *channel);
void soft_outbound_kick(struct soft_channel *channel);

/* inbound.c */
void soft_inbound_work(struct work_struct *work);
void soft_inbound_abandon(struct soft_channel *channel);

#endif
