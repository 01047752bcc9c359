/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * xprtrdma_kfi: the SUNRPC client transport.
 *
 * A kfc_request is an RPC, from buf_alloc to buf_free. A kfc_call is one
 * attempt at it on one connection. The call holds a credit until its reply
 * comes or the connection ends, and so may outlive its request; but a request
 * never ends, nor goes again, while its call has a segment exposed.
 *
 * Lock order: transport->lock, then SUNRPC's transport_lock.
 */
#ifndef KFC_CLIENT_H
#define KFC_CLIENT_H

#include <linux/sunrpc/clnt.h>

#include "rpc/rpc.h"

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

struct kfc_request {
	struct rpc_rqst *rqst;
	struct kfc_call *call; /* under transport->lock */
	unsigned long sent_in; /* the generation of its last attempt */
	int refusal; /* the server's error reply, as an errno */
	bool from_reserve;
	__be32 buffers[]; /* rq_buffer, then rq_rbuffer */
};

struct kfc_call {
	struct list_head entry;
	struct kfc_transport *transport;
	struct kfl_conn *conn;
	struct kfw_header offer; /* the header that we sent */
	struct kfl_segment source; /* its Read chunk */
	struct kfl_segment sink; /* its Write chunk or its Reply chunk */
	struct kfw_header reply;
	struct kfl_buf early_body; /* of a reply that overtook its data */

	/* Under transport->lock. */
	struct kfc_request *request; /* NULL once that has ended */
	unsigned int exposed; /* segments not yet retired */
	enum {
		KFC_SENT,
		KFC_REPLIED,
		KFC_LOST, /* the connection ended first */
	} state;
};

/* The columns that mountstats knows for the label "rdma". */
struct kfc_stats {
	unsigned long read_chunks, write_chunks, reply_chunks, long_calls;
	unsigned long long bytes_offered, bytes_placed;
	unsigned long failed_sends, bad_replies;
};

struct kfc_transport {
	struct rpc_xprt xprt; /* first: SUNRPC frees it */
	struct kfl_dialer dialer;
	struct delayed_work connect_work;
	unsigned int failed_connects;
	unsigned long next_connect;
	struct kfc_call *calls;
	struct kfc_stats stats;
	wait_queue_head_t retired;

	spinlock_t lock; /* everything below */
	/* Only close clears it, so send_request can use it without the lock. */
	struct kfl_conn *conn;
	unsigned long generation; /* counts connections, from 1 */
	struct list_head free_calls, active_calls;
	unsigned int in_flight, window;
	unsigned long last_reply;
	unsigned int callback_users, callbacks;
};

static inline struct kfc_transport *kfc_transport(struct rpc_xprt *xprt)
{
	return container_of(xprt, struct kfc_transport, xprt);
}

static inline struct kfc_request *kfc_request(struct rpc_rqst *rqst)
{
	return container_of(rqst->rq_buffer, struct kfc_request, buffers);
}

static inline bool kfc_has_sink(const struct kfc_call *call)
{
	return call->offer.write.present || call->offer.reply.present;
}

#define KFC_MAX_SUBNETS 16

struct kfc_subnet {
	struct in6_addr address;
	unsigned int prefix;
};

struct kfc_subnets {
	char *texts[KFC_MAX_SUBNETS];
	unsigned int count;
	struct kfc_subnet subnets[KFC_MAX_SUBNETS];
};

/* subnets.c */
bool kfc_subnets_parse(struct kfc_subnets *list, const char *name);
bool kfc_subnets_contain(const struct kfc_subnets *list,
			 const struct sockaddr *address);

/* share.c */
int kfc_class_register(void);
void kfc_class_unregister(void);

/* xprt.c */
extern struct xprt_class kfc_class;
extern struct workqueue_struct *kfc_connect_wq;

/* connect.c */
void kfc_connect_init(struct kfc_transport *transport);
void kfc_connect(struct rpc_xprt *xprt, struct rpc_task *task);
void kfc_close(struct rpc_xprt *xprt);

/* request.c */
int kfc_requests_init(void);
void kfc_requests_exit(void);
int kfc_buf_alloc(struct rpc_task *task);
void kfc_buf_free(struct rpc_task *task);
int kfc_prepare_request(struct rpc_rqst *rqst, struct xdr_buf *xdr);
void kfc_timer(struct rpc_xprt *xprt, struct rpc_task *task);

/* call.c */
int kfc_calls_init(struct kfc_transport *transport);
struct kfc_call *kfc_call_take(struct kfc_transport *transport);
void kfc_call_release(struct kfc_call *call);
void kfc_source_retired(struct kfl_segment *segment);
void kfc_sink_retired(struct kfl_segment *segment);
void kfc_call_revoke(struct kfc_transport *transport,
		     struct kfc_request *request);
void kfc_calls_drain(struct kfc_transport *transport);

/* send.c */
int kfc_send_request(struct rpc_rqst *rqst);

/* reply.c */
void kfc_receive(void *transport, struct kfl_conn *conn, const void *data,
		 size_t len);
void kfc_call_finish(struct kfc_call *call);

/* callback.c */
void kfc_receive_callback(struct kfc_transport *transport,
			  struct kfl_conn *conn,
			  const struct kfw_header *header);
int kfc_send_callback_reply(struct rpc_rqst *rqst);
int kfc_bc_setup(struct rpc_xprt *xprt, unsigned int slots);
void kfc_bc_destroy(struct rpc_xprt *xprt, unsigned int slots);
size_t kfc_bc_maxpayload(struct rpc_xprt *xprt);
unsigned int kfc_bc_num_slots(struct rpc_xprt *xprt);
void kfc_bc_free_rqst(struct rpc_rqst *rqst);

#endif
