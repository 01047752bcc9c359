// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Taking calls in, in the completion handler. Credits bound how many a client
 * has here, and KFS_MAX_PULLS how many of those hold a Read chunk's pages.
 */

#include <linux/slab.h>

#include "rpc/trace.h"
#include "server/server.h"

#define KFS_MAX_PULLS 8

static struct kmem_cache *kfs_call_cache;

/* Before the answer leaves, since the client may then use the credit at once. */
void kfs_call_return_credit(struct kfs_call *call)
{
	struct kfs_conn *conn = call->conn;

	call->answered = true;
	spin_lock(&conn->lock);
	if (!--conn->credits_used)
		kfl_conn_set_active(conn->link, false);
	spin_unlock(&conn->lock);
}

static bool kfs_take_credit(struct kfs_conn *conn)
{
	bool available;

	spin_lock(&conn->lock);
	available = conn->credits_used < kfl_conn_terms(conn->link)->credits;
	if (available && !conn->credits_used++)
		kfl_conn_set_active(conn->link, true);
	spin_unlock(&conn->lock);
	return available;
}

void kfs_call_free(struct kfs_call *call)
{
	if (!call->answered)
		kfs_call_return_credit(call);
	kfl_op_free(call->pull);
	kfl_buf_free(&call->body);
	kmem_cache_free(kfs_call_cache, call);
}

/* For a call in KFS_PULLING, which closing leaves to whoever is pulling it. */
static void kfs_call_settle(struct kfs_call *call, enum kfs_call_state state,
			    bool keep)
{
	struct kfs_conn *conn = call->conn;

	spin_lock(&conn->lock);
	keep &= !conn->closed;
	call->state = state;
	conn->pulls -= state != KFS_READY;
	/* Under the lock: once closed, nfsd's pools may go away. */
	if (keep)
		kfs_conn_wake(conn);
	else
		list_del(&call->entry);
	spin_unlock(&conn->lock);
	if (!keep)
		kfs_call_free(call);
}

void kfs_pull_done(struct kfl_op *op, bool success)
{
	struct kfs_call *call = op->cookie;
	struct kfs_conn *conn = call->conn;

	kfs_call_settle(call, KFS_READY, success);
	svc_xprt_put(&conn->xprt);
}

static bool kfs_pull(struct kfs_call *call, gfp_t gfp)
{
	const struct kfw_chunk *chunk = &call->header.read;
	struct kfl_op *op = kfl_op_new(KFL_READ, chunk->handle, gfp);
	u32 room = chunk->length + kfs_trailer_len(&call->header);
	struct kfs_conn *conn = call->conn;

	if (!op || kfl_buf_alloc(&op->buf, conn->link, room, gfp)) {
		kfl_op_free(op);
		return false;
	}
	op->buf.len = chunk->length;
	op->cookie = call;
	call->pull = op;
	svc_xprt_get(&conn->xprt);
	kfl_submit_one(conn->link, op);
	return true;
}

static struct kfs_call *kfs_next_pull(struct kfs_conn *conn)
{
	struct kfs_call *call, *found = NULL;

	spin_lock(&conn->lock);
	list_for_each_entry(call, &conn->calls, entry) {
		if (conn->pulls == KFS_MAX_PULLS)
			break;
		if (call->state == KFS_UNPULLED) {
			call->state = KFS_PULLING;
			conn->pulls++;
			found = call;
			break;
		}
	}
	spin_unlock(&conn->lock);
	return found;
}

/* Short of memory, this leaves the rest to an nfsd thread, which can wait. */
void kfs_start_pulls(struct kfs_conn *conn, gfp_t gfp)
{
	struct kfs_call *call;

	while ((call = kfs_next_pull(conn))) {
		if (!kfs_pull(call, gfp)) {
			kfs_call_settle(call, KFS_UNPULLED, true);
			break;
		}
	}
}

static void kfs_receive_call(struct kfs_conn *conn,
			     const struct kfw_header *header)
{
	struct xdr_buf body = kfr_view_bytes(header->body, header->body_len);
	struct kfs_call *call = kmem_cache_zalloc(kfs_call_cache, GFP_NOIO);

	trace_kfs_call(conn->link, header);
	if (!call) {
		kfl_conn_fail(conn->link, "out of memory");
		return;
	}
	if (!kfs_take_credit(conn)) {
		kmem_cache_free(kfs_call_cache, call);
		kfl_conn_reject(conn->link, "call", "it has no credit");
		return;
	}
	call->conn = conn;
	call->header = *header;
	if (body.len && kfr_linearise(&call->body, conn->link, &body,
				      (struct kfr_payload){}, GFP_NOIO)) {
		kfs_call_free(call);
		kfl_conn_fail(conn->link, "out of memory");
		return;
	}

	/* Closing waits for receive() to return, so it will find the call. */
	call->state = header->read.present ? KFS_UNPULLED : KFS_READY;
	spin_lock(&conn->lock);
	call->number = conn->calls_received++;
	list_add_tail(&call->entry, &conn->calls);
	spin_unlock(&conn->lock);
	if (header->read.present)
		kfs_start_pulls(conn, KFL_GFP_BRIEF);
	else
		kfs_conn_wake(conn);
}

/* What precedes a Read chunk becomes a head, which must be within one page. */
static bool kfs_is_too_large(const struct kfs_conn *conn,
			     const struct kfw_header *header)
{
	u32 limit = min_t(u32, conn->max_call, KFL_TRANSFER_MAX);

	return header->body_len + round_up((u64)header->read.length, XDR_UNIT) >
		       limit ||
	       header->read_position > KFW_INLINE_MIN;
}

void kfs_receive(void *user, struct kfl_conn *link, const void *data,
		 size_t len)
{
	struct kfs_conn *conn = user;
	struct kfw_header header;
	enum kfw_fault fault = kfw_decode_header(data, len, &header);

	if (fault == KFW_OTHER_VERSION)
		kfs_send_error(conn, header.xid, KFW_ERR_VERS,
			       kfw_fault_text(fault));
	else if (fault == KFW_UNSUPPORTED)
		kfs_send_error(conn, header.xid, KFW_ERR_CHUNK,
			       kfw_fault_text(fault));
	else if (fault)
		kfl_conn_reject(link, "header", kfw_fault_text(fault));
	else if (header.procedure == KFW_RDMA_MSG && !header.body_is_call)
		kfs_receive_callback_reply(conn, &header);
	else if (header.procedure != KFW_RDMA_MSG && !header.read.present)
		kfl_conn_reject(link, "header", "it holds no call");
	else if (kfs_is_too_large(conn, &header))
		kfs_send_error(conn, header.xid, KFW_ERR_CHUNK,
			       "it is too large");
	else
		kfs_receive_call(conn, &header);
}

int kfs_calls_init(void)
{
	kfs_call_cache = KMEM_CACHE(kfs_call, 0);
	return kfs_call_cache ? 0 : -ENOMEM;
}

void kfs_calls_exit(void)
{
	kmem_cache_destroy(kfs_call_cache);
}
