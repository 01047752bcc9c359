/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The link layer: connections, messages and bulk transfers over kfabric.
 * It knows nothing of RPC. Calls may sleep unless they say otherwise. Those
 * that take flags for allocation sleep only if the flags allow it.
 */
#ifndef KFL_LINK_H
#define KFL_LINK_H

#include <linux/gfp.h>
#include <linux/in6.h>
#include <linux/ktime.h>
#include <linux/list.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/socket.h>
#include <linux/workqueue.h>

#include "link/counters.h"
#include "wire/wire.h"

struct kfl_conn;
struct kfl_event;
struct kfl_lane;
struct kfl_listener;
struct kfl_rules;
struct module;
struct net;

#define KFL_PAYLOAD_MAX SZ_4M
/* The largest transfer is a full payload, wrapped by RPCSEC_GSS. */
#define KFL_WRAPPING SZ_16K
#define KFL_TRANSFER_MAX (KFL_PAYLOAD_MAX + KFL_WRAPPING)
/* kfi_cxi has mappings ready for up to this. A longer one is costly to make. */
#define KFL_QUICK_TO_MAP SZ_128K
/* For callers that writeback may be waiting for, and that can try again. */
#define KFL_GFP_BRIEF (GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)
/* For the callbacks that must not sleep. */
#define KFL_GFP_HANDLER (GFP_ATOMIC | __GFP_NOWARN)

/* Bytes in an array of pages: the gapless shape that the NIC demands. */
struct kfl_buf {
	struct page **pages;
	u32 offset; /* into the first page */
	u32 len;
	u32 owned; /* how many pages freeing releases */
	u32 run; /* how many of those, from the first on, are one contiguous run */
	struct kfl_lane *pool; /* where they return, if they came from there */
	struct page *few[6];
};

int kfl_buf_alloc(struct kfl_buf *buf, struct kfl_conn *conn, u32 len,
		  gfp_t gfp);
int kfl_buf_hold(struct kfl_buf *buf, struct page **pages, u32 offset, u32 len,
		 gfp_t gfp);
void kfl_buf_borrow(struct kfl_buf *buf, struct page **pages, u32 offset,
		    u32 len);
void kfl_buf_wipe(const struct kfl_buf *buf);
void kfl_buf_free(struct kfl_buf *buf);

/* What kfabric carries as the context of a post. */
struct kfl_context {
	void (*complete)(struct kfl_context *context,
			 const struct kfl_event *event);
};

enum kfl_op_kind {
	KFL_SEND,
	KFL_WRITE,
	KFL_READ,
	/* The link's own. */
	KFL_HELLO,
	KFL_ECHO,
};

/*
 * The parts of the server's budget for buffers. They are separate so that calls
 * that wait can never take the memory that is needed to finish others.
 */
enum kfl_account {
	KFL_WORKING, /* a call's data and its reply, once it has its turn */
	KFL_SHORT_QUEUED, /* calls that wait for their turn */
	KFL_LONG_QUEUED,
	KFL_REFUSALS, /* replies to calls that were not taken */
	KFL_ACCOUNTS
};

/*
 * A transmit. Submitting gives it to the link, which frees it when the NIC is
 * done, however long after the connection's end. Only a read comes back.
 */
struct kfl_op {
	struct list_head entry;
	enum kfl_op_kind kind;
	struct kfl_buf buf;
	u32 handle; /* the peer's segment */
	u8 path; /* on which the peer has exposed that */
	void *cookie; /* the consumer's, for a read */
	enum kfl_account account;
	u32 charge; /* bytes that return to account when the transmit ends */

	/* private */
	struct kfl_context context;
	struct kfl_conn *conn;
	struct list_head unsent_entry;
	u64 number; /* of a message that is tracked, counted from 1 */
	unsigned int attempts;
	unsigned long give_up, refused_since;
};

struct kfl_op *kfl_op_new(enum kfl_op_kind kind, u32 handle, gfp_t gfp);
/* The caller fills len bytes of op->buf, starting at KFW_ENVELOPE_SIZE. */
struct kfl_op *kfl_message_new(struct kfl_conn *conn, u32 len, gfp_t gfp);
void kfl_op_free(struct kfl_op *op);
/*
 * A failure ends the connection. The caller must hold no lock that
 * ops->read_done takes.
 */
void kfl_submit(struct kfl_conn *conn, struct list_head *ops);
void kfl_submit_one(struct kfl_conn *conn, struct kfl_op *op);
/* This one never sleeps: it leaves the posting to a work item. */
void kfl_submit_later(struct kfl_conn *conn, struct kfl_op *op);

/* Numbers a message, which must then be submitted. Never sleeps. */
u64 kfl_track_message(struct kfl_conn *conn, struct kfl_op *op);
/* Whether the transmits of that message and of all tracked before it have ended. */
bool kfl_conn_has_sent(struct kfl_conn *conn, u64 message);

enum kfl_outcome {
	KFL_UNTOUCHED,
	KFL_WAS_READ,
	KFL_WAS_WRITTEN,
	KFL_WAS_SENT_TO,
	KFL_BROKEN,
};

enum kfl_segment_state {
	KFL_UNPOSTED,
	KFL_POSTED,
	KFL_CANCELLING,
	KFL_COMPLETED,
};

/*
 * Memory that the peer may reach with exactly one operation. From exposure
 * until retired() the NIC owns buf, unless the segment is diverted. A timeout
 * never shortens that. Neither callback may sleep.
 */
struct kfl_segment {
	struct kfl_buf buf;
	u32 handle;
	void (*retired)(struct kfl_segment *segment);
	void (*diverted)(struct kfl_segment *segment);
	enum kfl_outcome outcome; /* these two are for retired() */
	u32 moved;

	/* private, under conn->segment_lock */
	struct kfl_context context;
	struct list_head entry;
	struct kfl_conn *conn;
	unsigned long refused_since;
	enum kfl_segment_state state;
	struct page
		*substitute; /* stands for each page of buf, once diverted */
	bool posting; /* a thread is in the provider's call, without the lock */
	bool unwanted, buf_is_posted;
};

/*
 * Bulk data can take any of a connection's paths: the connection itself, or one
 * of its branches on other NICs. A segment belongs to the path that it is made
 * on. None of these three sleeps.
 */
/* For a dialled connection. Returns a reference, or NULL to use conn itself. */
struct kfl_conn *kfl_choose_branch(struct kfl_conn *conn);
u8 kfl_path_number(const struct kfl_conn *path);
/* The NUMA node that is nearest to the path's NIC. */
int kfl_path_node(const struct kfl_conn *path);

/* Takes all or none from the NIC's budget. Retiring a segment returns one. */
bool kfl_reserve_segments(struct kfl_conn *conn, unsigned int count);
void kfl_segment_init(struct kfl_segment *segment, struct kfl_conn *conn,
		      void (*retired)(struct kfl_segment *segment));
/* Both of these may call retired() themselves. Cancelling never sleeps. */
void kfl_segment_expose(struct kfl_segment *segment);
void kfl_segment_cancel(struct kfl_segment *segment);
bool kfl_segment_divert(struct kfl_segment *segment, struct page **substitute);

/* Only down() may sleep. The three before it never run at the same time. */
struct kfl_ops {
	struct module *owner; /* pinned until the last transfer has ended */
	/*
	 * data lies in a shared buffer, and is valid until the return. False
	 * means that memory is short, and the link then offers it again later.
	 */
	bool (*receive)(void *user, struct kfl_conn *conn, const void *data,
			size_t len);
	/* Optional: kfl_conn_is_congested() has turned false. */
	void (*decongested)(void *user);
	/* Optional: what kfl_budget_queue() asked for is now the consumer's. */
	void (*granted)(void *user);
	/* Runs once. None of the above runs during it or after it. */
	void (*down)(void *user, struct kfl_conn *conn);
	/* Returns a read to its submitter, possibly after down(). */
	void (*read_done)(struct kfl_op *op, bool success);
};

/* What the handshake settled. Constant from then on. */
struct kfl_terms {
	struct sockaddr_storage local, remote; /* of the control socket */
	u64 lineage;
	u16 version;
	u32 inline_size; /* the longest message, either way */
	u32 longest_transfer; /* that the peer takes */
	u32 credits; /* the most calls that may ever be outstanding */
	u32 first_window; /* and the most after a start or a pause */
};

/* None of these four sleeps. */
const struct kfl_terms *kfl_conn_terms(const struct kfl_conn *conn);
u32 kfl_conn_id(const struct kfl_conn *conn);
void kfl_conn_get(struct kfl_conn *conn);
void kfl_conn_put(struct kfl_conn *conn);

/* Three ways to end a connection, from any context. The first one counts. */
void kfl_conn_end(struct kfl_conn *conn);
__printf(2, 3) void kfl_conn_fail(struct kfl_conn *conn, const char *why, ...);
void kfl_conn_reject(struct kfl_conn *conn, const char *what, const char *why);
/* Ends it, and waits until down() has returned. */
void kfl_conn_close(struct kfl_conn *conn);

/* None of these sleeps. */
bool kfl_conn_is_dead(const struct kfl_conn *conn);
bool kfl_conn_lost_its_address(const struct kfl_conn *conn);
bool kfl_conn_is_congested(const struct kfl_conn *conn);
bool kfl_conn_is_transmitting(const struct kfl_conn *conn);
/* The peer is probed while anyone waits for it. */
void kfl_wait_begin(struct kfl_conn *conn);
void kfl_wait_end(struct kfl_conn *conn);
/* Active connections share their lane's receive space equally. */
void kfl_conn_set_active(struct kfl_conn *conn, bool active);
u32 kfl_conn_window(const struct kfl_conn *conn);
u32 kfl_credit_limit(void);
void kfl_count_rpc(struct kfl_conn *conn, ktime_t latency);

/* The longest payload of which the server's budget holds several at once. */
u32 kfl_budget_longest_payload(void);

/* The budget, for accepted connections. None of these sleeps. */
bool kfl_budget_take(struct kfl_conn *conn, enum kfl_account account,
		     u32 bytes);
void kfl_budget_return(struct kfl_conn *conn, enum kfl_account account,
		       u32 bytes);
/* Asks for bytes of KFL_WORKING. A connection has one such request at a time. */
void kfl_budget_queue(struct kfl_conn *conn, u32 bytes);

/* An IPv4 address comes back mapped. */
struct in6_addr kfl_as_ipv6(const struct sockaddr *address);
/* Whether IP would reach peer through a NIC that we may use. */
bool kfl_is_routed_over_fabric(struct net *net, struct sockaddr *peer, int len);

enum kfl_rule_form { KFL_SUBNET, KFL_VNI_AT_SUBNET, KFL_VNI_AT_PORT };

/* A module parameter that is a list. A zeroed one takes subnets. */
struct kfl_rule_list {
	enum kfl_rule_form form;
	struct kfl_rules __rcu *rules;
};

#define KFL_NO_RULE_MATCHES (-1)
#define KFL_LIST_IS_EMPTY (-2)

extern const struct kernel_param_ops kfl_subnets_ops;
/* Returns the closest rule's VNI, which is 0 for a plain subnet. Never sleeps. */
int kfl_rules_match(const struct kfl_rule_list *list,
		    const struct sockaddr *address);

/* What a client keeps from one connection to the next. */
struct kfl_dialer {
	struct net *net;
	const struct kfl_ops *ops;
	void *user;
	u64 lineage;

	/* private */
	struct kfl_lane *lane;
	__be32 lane_home; /* the address of ours for which the lane was chosen */
	struct list_head entry;
	u32 own_rail, peer_rail;
	unsigned int moves; /* since the last connection */
	unsigned long complained_at; /* jiffies; 0 if not since then */
	struct work_struct change_work;
	bool changing; /* while this is set, the work owns the three below */
	__be32 home;
	u16 vni;
	int change_err;
};

/* The ends of a control socket that is to be dialled. */
struct kfl_route {
	struct sockaddr_storage server;
	struct sockaddr_storage source; /* AF_UNSPEC leaves it to the routes */
	u16 first_port, last_port; /* of the source; both 0 for any */
};

void kfl_dialer_init(struct kfl_dialer *dialer, struct net *net,
		     const struct kfl_ops *ops, void *user);
void kfl_dialer_destroy(struct kfl_dialer *dialer);
/* -EPROTO means that the peer's terms rule a connection out. */
struct kfl_conn *kfl_connect(struct kfl_dialer *dialer,
			     const struct kfl_route *route);

/*
 * accept() sees each peer that has proved its address. To take the connection
 * it gets a reference and calls kfl_conn_start(); otherwise it ends it.
 */
struct kfl_listener *
kfl_listen(struct net *net, struct sockaddr_storage *address,
	   const struct kfl_ops *ops,
	   void (*accept)(void *user, struct kfl_conn *conn), void *user);
void kfl_listener_close(struct kfl_listener *listener);
/* False if the connection has already ended; then no callback ever runs. */
bool kfl_conn_start(struct kfl_conn *conn, void *user);

#endif
