// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The NFSv4.1 backchannel: nfsd's calls to the client, inline only (RFC 8167). */

#include <linux/slab.h>
#include <linux/sunrpc/clnt.h>

#include "server/server.h"

#define KFS_CALLBACK_TIMEOUT (60 * HZ)

/* May outlive its svc_xprt, so it holds the link itself. */
struct kfs_backchannel {
	struct rpc_xprt xprt; /* first: SUNRPC frees it */
	struct kfl_conn *link;
};

static struct kfl_conn *kfs_link_of(struct rpc_xprt *xprt)
{
	return container_of(xprt, struct kfs_backchannel, xprt)->link;
}

void kfs_receive_callback_reply(struct kfs_conn *conn,
				const struct kfw_header *header)
{
	struct xdr_buf reply = kfr_view_bytes(header->body, header->body_len);
	struct rpc_xprt *xprt =
		smp_load_acquire(&conn->xprt.xpt_bc_xprt); /* from setup */
	struct rpc_rqst *rqst;

	if (!xprt || header->read.present || header->write.present ||
	    header->reply.present) {
		kfl_conn_reject(conn->link, "reply", "it answers no callback");
		return;
	}
	/* nfsd may have given up on it. */
	rqst = kfr_claim(xprt, header->xid);
	if (rqst)
		kfr_complete(rqst, kfr_fill_reply(rqst, &reply));
}

static int kfs_callback_buf_alloc(struct rpc_task *task)
{
	struct rpc_rqst *rqst = task->tk_rqstp;

	rqst->rq_buffer =
		kmalloc(rqst->rq_callsize + rqst->rq_rcvsize, KFL_GFP_BRIEF);
	if (!rqst->rq_buffer)
		return -ENOMEM;
	rqst->rq_rbuffer = rqst->rq_buffer + rqst->rq_callsize;
	kfl_wait_begin(kfs_link_of(rqst->rq_xprt));
	return 0;
}

static void kfs_callback_buf_free(struct rpc_task *task)
{
	kfl_wait_end(kfs_link_of(task->tk_rqstp->rq_xprt));
	kfree(task->tk_rqstp->rq_buffer);
}

static int kfs_callback_send_request(struct rpc_rqst *rqst)
{
	struct kfl_conn *link = kfs_link_of(rqst->rq_xprt);

	/* The count already includes this attempt. */
	if (rqst->rq_ntrans > 1)
		kfl_conn_fail(link, "a callback timed out");
	if (!kfl_conn_is_dead(link))
		return kfr_send_callback_message(link, rqst);
	xprt_disconnect_done(rqst->rq_xprt);
	return -ENOTCONN;
}

/* Only the client can connect, and that makes a new backchannel. */
static void kfs_callback_connect(struct rpc_xprt *xprt, struct rpc_task *task)
{
	xprt_clear_connecting(xprt);
	xprt_wake_pending_tasks(xprt, -EIO);
}

static void kfs_callback_close(struct rpc_xprt *xprt)
{
	kfl_conn_end(kfs_link_of(xprt));
	xprt_disconnect_done(xprt);
}

static void kfs_callback_destroy(struct rpc_xprt *xprt)
{
	kfl_conn_put(kfs_link_of(xprt));
	kfr_free_address(xprt);
	xprt_free(xprt);
	module_put(THIS_MODULE);
}

static const struct rpc_xprt_ops kfs_callback_ops = {
	.reserve_xprt = xprt_reserve_xprt,
	.release_xprt = xprt_release_xprt,
	.alloc_slot = xprt_alloc_slot,
	.free_slot = xprt_free_slot,
	.wait_for_reply_request = xprt_wait_for_reply_request_def,
	.buf_alloc = kfs_callback_buf_alloc,
	.buf_free = kfs_callback_buf_free,
	.send_request = kfs_callback_send_request,
	.connect = kfs_callback_connect,
	.close = kfs_callback_close,
	.inject_disconnect = xprt_force_disconnect,
	.destroy = kfs_callback_destroy,
};

/* Its other timeouts stay zero: an idle backchannel must never close. */
static struct rpc_xprt *kfs_callback_setup(struct xprt_create *args)
{
	static const struct rpc_timeout timeout = {
		.to_initval = KFS_CALLBACK_TIMEOUT,
		.to_maxval = KFS_CALLBACK_TIMEOUT,
	};
	struct kfs_backchannel *channel;
	struct rpc_xprt *xprt;
	int err;

	xprt = xprt_alloc(args->net, sizeof(*channel), 1, KFR_CALLBACK_SLOTS);
	if (!xprt)
		return ERR_PTR(-ENOMEM);
	__module_get(THIS_MODULE);
	channel = container_of(xprt, struct kfs_backchannel, xprt);
	channel->link = kfs_conn(args->bc_xprt)->link;
	kfl_conn_get(channel->link);
	err = kfr_set_address(xprt, args);
	if (err) {
		kfs_callback_destroy(xprt);
		return ERR_PTR(err);
	}

	xprt->ops = &kfs_callback_ops;
	xprt->xprt_class = &kfs_callback_class;
	xprt->prot = IPPROTO_TCP;
	xprt->max_payload = KFR_CALLBACK_MAX;
	xprt->timeout = &timeout;
	xprt->bc_xprt = args->bc_xprt;
	xprt_set_bound(xprt);
	xprt_set_connected(xprt);
	/* For the completion handler. Freeing the svc_xprt drops the reference. */
	smp_store_release(&args->bc_xprt->xpt_bc_xprt, xprt_get(xprt));
	return xprt;
}

struct xprt_class kfs_callback_class = {
	.list = LIST_HEAD_INIT(kfs_callback_class.list),
	.name = "rdma_kfi backchannel",
	.owner = THIS_MODULE,
	.ident = KFS_IDENT | XPRT_TRANSPORT_BC,
	.setup = kfs_callback_setup,
	.netid = { "" },
};
