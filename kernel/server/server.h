/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * svcrdma_kfi: the SUNRPC server transport.
 *
 * The completion handler copies a call in. The call then waits for its turn in
 * the server's budget, which covers its data and its reply. An nfsd thread
 * starts pulling its Read chunk, and a thread runs it once that has arrived.
 * Its reply belongs to the link from the moment it is submitted. So no nfsd
 * thread ever waits for the fabric.
 */
#ifndef KFS_SERVER_H
#define KFS_SERVER_H

#include <linux/module.h>
#include <linux/sunrpc/svc_xprt.h>

#include "rpc/rpc.h"

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

/* Private, because rpcrdma's backchannel class has 256 | XPRT_TRANSPORT_BC. */
#define KFS_IDENT 0x6b66

#define KFS_MAX_ADDRESSES 32 /* of one family, for one listener */

/* Both kinds start with their svc_xprt, and XPT_LISTENER tells them apart. */
struct kfs_listener {
	struct svc_xprt xprt;
	struct list_head entry; /* under the lock in listener.c */
	struct kfl_listener *links[KFS_MAX_ADDRESSES];
	unsigned int link_count;
	struct delayed_work announce_work;

	spinlock_t lock; /* everything below */
	struct list_head arrivals; /* connections that nfsd has yet to accept */
	unsigned int arrival_count;
	bool out_of_patience; /* waiting for room has made none */
};

struct kfs_conn {
	struct svc_xprt xprt;
	struct kfl_conn *link;
	struct list_head arrival;
	unsigned long arrived_at; /* jiffies */
	struct delayed_work drain_work, refusal_work;
	struct work_struct put_work;
	bool privileged, loopback;
	u32 max_reply; /* nfsd sizes its vectors for no longer a message */
	u32 max_call; /* the same, or less if the budget is small */

	/* Under the lineage table's lock. */
	struct hlist_node lineage;
	bool fenced; /* a predecessor may still be executing calls */
	bool evicted;

	spinlock_t lock; /* everything below, and each listed call's state */
	bool closed;
	bool takes_turns; /* nfsd has asked it for a call */
	struct list_head calls; /* that nfsd has yet to take, oldest first */
	u32 calls_received;
	unsigned int queued; /* the newest calls, which wait for their turn */
	unsigned int credits_used; /* received, and not yet answered */
	unsigned int pulls; /* begun, and not yet taken by nfsd */
	/* Calls that were turned away, and whose client is yet to be told. */
	unsigned int owed, first_owed;
	u32 owed_xids[]; /* a ring, with a place for each credit */
};

enum kfs_call_state { KFS_QUEUED, KFS_UNPULLED, KFS_PULLING, KFS_READY };

struct kfs_call {
	struct list_head entry;
	enum kfs_call_state state;
	u32 number;
	struct kfs_conn *conn;
	struct kfw_header header;
	enum kfl_account account;
	u32 charge; /* bytes of account that it holds */
	struct kfl_buf long_body; /* what came inline, unless that is short */
	struct kfl_op *pull; /* holds the Read chunk's data */
	struct kfr_payload
		payload; /* what of the reply the Write chunk takes */
	bool answered;
	__be32 short_body[];
};

static inline struct kfs_conn *kfs_conn(struct svc_xprt *xprt)
{
	return container_of(xprt, struct kfs_conn, xprt);
}

/* Freeing drops a module reference that only adoption by nfsd would take. */
static inline void kfs_put_unadopted(struct svc_xprt *xprt)
{
	__module_get(THIS_MODULE);
	svc_xprt_put(xprt);
}

static inline bool kfs_is_short(const struct kfw_header *header)
{
	return header->body_len <= KFW_SHORT_CALL;
}

/* What follows a Read chunk in its call: padding, and the rest of the body. */
static inline u32 kfs_trailer_len(const struct kfw_header *header)
{
	return xdr_pad_size(header->read.length) + header->body_len -
	       header->read_position;
}

/* xprt.c */
extern struct svc_xprt_class kfs_class;
extern struct workqueue_struct *kfs_wq;

/* listener.c */
struct svc_xprt *kfs_listener_create(struct svc_serv *serv, struct net *net,
				     struct sockaddr *address, int len,
				     int flags);
struct svc_xprt *kfs_listener_accept(struct svc_xprt *xprt);
void kfs_listener_detach(struct svc_xprt *xprt);
int kfs_listeners_close(const struct net *net, u16 port);

/* control.c */
int kfs_control_init(void);
void kfs_control_exit(void);

/* conn.c */
extern const struct kfl_ops kfs_link_ops;
struct kfs_conn *kfs_conn_new(struct svc_xprt *listener, struct kfl_conn *link);
void kfs_conn_wake(struct kfs_conn *conn);
void kfs_conn_put(struct kfs_conn *conn);
int kfs_conn_has_wspace(struct svc_xprt *xprt);
void kfs_conn_detach(struct svc_xprt *xprt);
void kfs_conn_discard(struct kfs_conn *conn);

/* lineage.c */
void kfs_lineage_join(struct kfs_conn *conn);
void kfs_lineage_leave_when_idle(struct kfs_conn *conn);
int kfs_evict(const struct net *net, const struct in6_addr *client, u16 port);

/* pull.c */
void kfs_pull_done(struct kfl_op *op, bool success);
void kfs_start_pulls(struct kfs_conn *conn);

/* call.c */
bool kfs_receive(void *conn, struct kfl_conn *link, const void *data,
		 size_t len);
void kfs_begin_turns(struct kfs_conn *conn);
void kfs_turn_granted(void *conn);
void kfs_call_return_credit(struct kfs_call *call);
void kfs_call_free(struct kfs_call *call);

/* dispatch.c */
int kfs_recvfrom(struct svc_rqst *rqstp);
void kfs_set_secure(struct svc_rqst *rqstp);
void kfs_release_ctxt(struct svc_xprt *xprt, void *ctxt);

/* reply.c */
int kfs_result_payload(struct svc_rqst *rqstp, unsigned int offset,
		       unsigned int len);
int kfs_sendto(struct svc_rqst *rqstp);

/* refusal.c */
void kfs_refusal_work(struct work_struct *work);
void kfs_send_error(struct kfs_conn *conn, u32 xid, enum kfw_rdma_error error,
		    const char *why);
void kfs_turn_away(struct kfs_conn *conn, u32 xid);

/* callback.c */
extern struct xprt_class kfs_callback_class;
void kfs_receive_callback_reply(struct kfs_conn *conn,
				const struct kfw_header *header);

#endif
