// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Handing calls to nfsd. The call owns the pages that rq_arg points into. */

#include "compat/sunrpc.h"
#include "rpc/trace.h"
#include "server/server.h"

/* RPCSEC_GSS refuses a call that 128 later ones have passed during its pull. */
#define KFS_MAX_OVERTAKING 64

/* A whole message, laid out as over TCP: its first page is the head. */
static void kfs_show_message(struct xdr_buf *arg, const struct kfl_buf *buf)
{
	arg->head->iov_base = page_address(buf->pages[0]);
	arg->head->iov_len = min_t(u32, buf->len, PAGE_SIZE);
	arg->page_len = buf->len - arg->head->iov_len;
	if (arg->page_len)
		arg->pages = buf->pages + 1;
}

/* What came inline. A short body lies within one page, as does its record. */
static struct xdr_buf kfs_view_body(const struct kfs_call *call)
{
	if (kfs_is_short(&call->header))
		return kfr_view_bytes(call->short_body, call->header.body_len);
	return kfr_view_buf(&call->long_body);
}

/*
 * The payload starts the pages. What follows it goes there too, not in a tail:
 * nfsd counts a tail when it checks a length, but then reads only the pages.
 */
static void kfs_show_around_payload(struct xdr_buf *arg,
				    const struct kfs_call *call)
{
	struct xdr_buf body = kfs_view_body(call);
	struct xdr_buf pages = kfr_view_buf(&call->pull->buf);
	u32 position = call->header.read_position, len = pages.len;
	__be32 padding = 0;

	pages.page_len += kfs_trailer_len(&call->header);
	write_bytes_to_xdr_buf(&pages, len, &padding, xdr_pad_size(len));
	kfr_copy(&pages, xdr_align_size(len), &body, position,
		 body.len - position);

	arg->head->iov_base = body.head->iov_base ?:
						    page_address(body.pages[0]);
	arg->head->iov_len = position;
	arg->pages = pages.pages;
	arg->page_len = pages.page_len;
}

static void kfs_show_call(struct xdr_buf *arg, const struct kfs_call *call)
{
	struct xdr_buf body;

	arg->page_len = 0;
	if (!call->pull && kfs_is_short(&call->header)) {
		body = kfs_view_body(call);
		*arg->head = *body.head;
	} else if (!call->pull) {
		kfs_show_message(arg, &call->long_body);
	} else if (call->header.procedure == KFW_RDMA_NOMSG) {
		kfs_show_message(arg, &call->pull->buf);
	} else {
		kfs_show_around_payload(arg, call);
	}
	arg->page_base = 0;
	*arg->tail = (struct kvec){};
	arg->len = arg->head->iov_len + arg->page_len;
	arg->buflen = arg->len;
}

/* Under conn->lock. */
static struct kfs_call *kfs_first_ready(struct kfs_conn *conn)
{
	struct kfs_call *oldest =
		list_first_entry(&conn->calls, struct kfs_call, entry);
	struct kfs_call *call;

	list_for_each_entry(call, &conn->calls, entry) {
		if (call->number - oldest->number > KFS_MAX_OVERTAKING)
			break;
		if (call->state == KFS_READY)
			return call;
	}
	return NULL;
}

static struct kfs_call *kfs_next_call(struct kfs_conn *conn, bool *more)
{
	struct kfs_call *call;

	spin_lock(&conn->lock);
	call = kfs_first_ready(conn);
	if (call) {
		list_del(&call->entry);
		conn->pulls -= !!call->pull;
	}
	if (!kfs_first_ready(conn))
		clear_bit(XPT_DATA, &conn->xprt.xpt_flags);
	*more = !list_empty(&conn->calls);
	spin_unlock(&conn->lock);
	return call;
}

/* The flag belongs to the thread, and keeps the last call's value until set. */
void kfs_set_secure(struct svc_rqst *rqstp)
{
	assign_bit(RQ_SECURE, &rqstp->rq_flags,
		   kfs_conn(rqstp->rq_xprt)->privileged);
}

int kfs_recvfrom(struct svc_rqst *rqstp)
{
	struct kfs_conn *conn = kfs_conn(rqstp->rq_xprt);
	struct kfs_call *call;
	bool more;

	compat_reset_reply_pages(rqstp);
	if (!READ_ONCE(conn->takes_turns))
		kfs_begin_turns(conn);
	call = kfs_next_call(conn, &more);
	rqstp->rq_xprt_ctxt = call;
	svc_xprt_received(&conn->xprt);
	if (more)
		kfs_start_pulls(conn);
	if (!call)
		return 0;

	trace_kfs_dispatch(conn->link, &call->header);
	kfs_show_call(&rqstp->rq_arg, call);
	rqstp->rq_prot = IPPROTO_TCP;
	svc_xprt_copy_addrs(rqstp, &conn->xprt);
	kfs_set_secure(rqstp);
	assign_bit(RQ_LOCAL, &rqstp->rq_flags, conn->loopback);
	return rqstp->rq_arg.len;
}

/* A deferred call comes here only once nfsd has replayed or dropped it. */
void kfs_release_ctxt(struct svc_xprt *xprt, void *ctxt)
{
	struct kfs_call *call = ctxt;

	if (!call)
		return;
	/* Nothing is resent within a connection, so only its end brings it back. */
	if (!call->answered)
		kfl_conn_fail(call->conn->link, "nfsd dropped a call");
	kfs_call_free(call);
}
