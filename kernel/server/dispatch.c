// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Handing calls to nfsd. The call owns the pages that rq_arg points into. */

#include "server/server.h"

/* A whole message, laid out as over TCP: its first page is the head. */
static void kfs_show_message(struct xdr_buf *arg, const struct kfl_buf *buf)
{
	arg->head->iov_base = page_address(buf->pages[0]);
	arg->head->iov_len = min_t(u32, buf->len, PAGE_SIZE);
	arg->page_len = buf->len - arg->head->iov_len;
	if (arg->page_len)
		arg->pages = buf->pages + 1;
	arg->tail->iov_base = NULL;
	arg->tail->iov_len = 0;
}

/* Payload between two halves of the body, with the padding that it came without. */
static void kfs_show_around_payload(struct xdr_buf *arg,
				    const struct kfs_call *call)
{
	const struct kfl_buf *payload = &call->pull->buf;
	void *body = page_address(call->body.pages[0]);
	u32 position = call->header.read_position;
	u32 padding = xdr_pad_size(payload->len);

	arg->head->iov_base = body;
	arg->head->iov_len = position;
	arg->pages = payload->pages;
	arg->page_len = payload->len + padding;
	arg->tail->iov_base = body + position;
	arg->tail->iov_len = call->body.len - position;
	if (padding)
		memset(page_address(
			       payload->pages[payload->len >> PAGE_SHIFT]) +
			       offset_in_page(payload->len),
		       0, padding);
}

static void kfs_show_call(struct xdr_buf *arg, const struct kfs_call *call)
{
	if (!call->pull)
		kfs_show_message(arg, &call->body);
	else if (call->header.procedure == KFW_RDMA_NOMSG)
		kfs_show_message(arg, &call->pull->buf);
	else
		kfs_show_around_payload(arg, call);
	arg->page_base = 0;
	arg->len = arg->head->iov_len + arg->page_len + arg->tail->iov_len;
	arg->buflen = arg->len;
}

static struct kfs_call *kfs_next_call(struct kfs_conn *conn, bool *more_pulls)
{
	struct kfs_call *call;

	spin_lock(&conn->lock);
	call = list_first_entry_or_null(&conn->ready, struct kfs_call, entry);
	if (call) {
		list_del(&call->entry);
		conn->running++;
		conn->pulls -= !!call->pull;
	}
	if (list_empty(&conn->ready))
		clear_bit(XPT_DATA, &conn->xprt.xpt_flags);
	*more_pulls = !list_empty(&conn->unpulled);
	spin_unlock(&conn->lock);
	return call;
}

/* The flag belongs to the thread, so it is set for every call. */
void kfs_set_secure(struct svc_rqst *rqstp)
{
	assign_bit(RQ_SECURE, &rqstp->rq_flags,
		   kfs_conn(rqstp->rq_xprt)->privileged);
}

int kfs_recvfrom(struct svc_rqst *rqstp)
{
	struct kfs_conn *conn = kfs_conn(rqstp->rq_xprt);
	struct kfs_call *call;
	bool more_pulls;

	/* The call takes none of the thread's pages; the reply may have all. */
	rqstp->rq_respages = rqstp->rq_pages;
	rqstp->rq_next_page = rqstp->rq_respages;

	call = kfs_next_call(conn, &more_pulls);
	rqstp->rq_xprt_ctxt = call;
	svc_xprt_received(&conn->xprt);
	if (more_pulls)
		kfs_start_pulls(conn, GFP_KERNEL);
	if (!call)
		return 0;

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
	struct kfs_conn *conn;
	bool drained;

	if (!call)
		return;
	conn = call->conn;
	/* Nothing is resent within a connection, so only its end brings it back. */
	if (!call->answered)
		kfl_conn_fail(conn->link, "nfsd dropped a call");
	kfs_call_free(call);

	spin_lock(&conn->lock);
	drained = !--conn->running && conn->closed;
	spin_unlock(&conn->lock);
	if (drained)
		kfs_lineage_leave(conn);
}
