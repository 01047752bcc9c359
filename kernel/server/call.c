// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Taking calls in. This runs in the completion handler, and never sleeps.
 *
 * A call's turn is the part of the server's budget that covers everything that
 * it can need, so a call that has its turn always finishes. A connection's calls
 * get their turns in order. Until then they are queued, which costs only their
 * own size; and when even that is too much, the client is told to keep them.
 *
 * A connection that nfsd has yet to accept, or that is fenced, could not give a turn
 * back, and enough of those would stop the server. So it gets none until nfsd has
 * first asked it for a call.
 *
 * The link never runs receive() and granted() together, so conn->queued stays
 * as it is between two holds of conn->lock.
 */

#include <linux/slab.h>

#include "rpc/trace.h"
#include "server/server.h"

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

void kfs_call_free(struct kfs_call *call)
{
	if (!call->answered)
		kfs_call_return_credit(call);
	kfl_op_free(call->pull);
	kfl_buf_free(&call->long_body);
	kfl_budget_return(call->conn->link, call->account, call->charge);
	kfree(call);
}

static size_t kfs_record_size(const struct kfw_header *header)
{
	return sizeof(struct kfs_call) +
	       (kfs_is_short(header) ? header->body_len : 0);
}

/* What a call holds from its arrival on. */
static u32 kfs_call_size(const struct kfw_header *header)
{
	return roundup_pow_of_two(kfs_record_size(header)) +
	       (kfs_is_short(header) ? 0 : PAGE_ALIGN(header->body_len));
}

/* One more page, because the data may start within one. */
static u32 kfs_chunk_size(const struct kfw_chunk *chunk)
{
	if (!chunk->present)
		return 0;
	return PAGE_ALIGN(min_t(u32, chunk->length, KFL_TRANSFER_MAX)) +
	       PAGE_SIZE;
}

static u32 kfs_turn_size(const struct kfs_conn *conn,
			 const struct kfw_header *header)
{
	u32 reply = KFW_ENVELOPE_SIZE + kfl_conn_terms(conn->link)->inline_size;
	/* However much room the client offers, nfsd's reply is no longer. */
	u32 results = min_t(u32,
			    kfs_chunk_size(&header->write) +
				    kfs_chunk_size(&header->reply),
			    PAGE_ALIGN(conn->max_reply) + 2 * PAGE_SIZE);
	u32 trailer = header->read.present ? kfs_trailer_len(header) : 0;

	return kfs_call_size(header) + kfs_chunk_size(&header->read) + trailer +
	       results + PAGE_ALIGN(reply);
}

static enum kfs_call_state kfs_first_state(const struct kfs_call *call)
{
	if (call->account != KFL_WORKING)
		return KFS_QUEUED;
	return call->header.read.present ? KFS_UNPULLED : KFS_READY;
}

void kfs_begin_turns(struct kfs_conn *conn)
{
	struct kfs_call *first;

	spin_lock(&conn->lock);
	first = list_first_entry_or_null(&conn->calls, struct kfs_call, entry);
	if (first && !conn->takes_turns)
		kfl_budget_queue(conn->link,
				 kfs_turn_size(conn, &first->header));
	WRITE_ONCE(conn->takes_turns, true);
	spin_unlock(&conn->lock);
}

void kfs_turn_granted(void *user)
{
	struct kfs_conn *conn = user;
	struct kfs_call *call;

	spin_lock(&conn->lock);
	list_for_each_entry(call, &conn->calls, entry)
		if (call->state == KFS_QUEUED)
			break;
	kfl_budget_return(conn->link, call->account, call->charge);
	call->account = KFL_WORKING;
	call->charge = kfs_turn_size(conn, &call->header);
	call->state = kfs_first_state(call);
	if (--conn->queued)
		kfl_budget_queue(
			conn->link,
			kfs_turn_size(conn,
				      &list_next_entry(call, entry)->header));
	spin_unlock(&conn->lock);
	kfs_conn_wake(conn);
}

/*
 * Finds the call a place in the budget. A connection may always have one short
 * call, which counts as part of the connection, so that no client is shut out.
 */
static bool kfs_admit(struct kfs_conn *conn, const struct kfw_header *header,
		      enum kfl_account *account, u32 *charge)
{
	*account = KFL_WORKING;
	*charge = kfs_turn_size(conn, header);
	if (READ_ONCE(conn->takes_turns) && !conn->queued &&
	    kfl_budget_take(conn->link, *account, *charge))
		return true;
	*account = kfs_is_short(header) ? KFL_SHORT_QUEUED : KFL_LONG_QUEUED;
	*charge = kfs_call_size(header);
	if (kfl_budget_take(conn->link, *account, *charge))
		return true;
	*charge = 0;
	return kfs_is_short(header) && !READ_ONCE(conn->credits_used);
}

static struct kfs_call *kfs_call_new(struct kfs_conn *conn,
				     const struct kfw_header *header)
{
	struct xdr_buf body = kfr_view_bytes(header->body, header->body_len);
	struct kfs_call *call = kmalloc(
		roundup_pow_of_two(kfs_record_size(header)), KFL_GFP_HANDLER);

	if (!call)
		return NULL;
	*call = (struct kfs_call){ .conn = conn, .header = *header };
	if (kfs_is_short(header)) {
		memcpy(call->short_body, header->body, header->body_len);
		kfl_count(bytes_copied, header->body_len);
	} else if (kfr_linearise(&call->long_body, conn->link, &body,
				 (struct kfr_payload){}, KFL_GFP_HANDLER)) {
		kfree(call);
		return NULL;
	}
	return call;
}

/* Closing waits for receive() to return, so it will find the call. */
static void kfs_call_add(struct kfs_call *call)
{
	enum kfs_call_state state = kfs_first_state(call);
	struct kfs_conn *conn = call->conn;
	bool awaits_turn;

	spin_lock(&conn->lock);
	if (!conn->credits_used++)
		kfl_conn_set_active(conn->link, true);
	call->state = state;
	call->number = conn->calls_received++;
	list_add_tail(&call->entry, &conn->calls);
	conn->queued += state == KFS_QUEUED;
	awaits_turn = state == KFS_QUEUED && conn->takes_turns;
	if (awaits_turn && conn->queued == 1)
		kfl_budget_queue(conn->link,
				 kfs_turn_size(conn, &call->header));
	spin_unlock(&conn->lock);
	if (awaits_turn)
		kfl_count(calls_queued, 1);
	else
		kfs_conn_wake(conn);
}

/* False if there is no memory for it just now. */
static bool kfs_receive_call(struct kfs_conn *conn,
			     const struct kfw_header *header)
{
	enum kfl_account account;
	struct kfs_call *call;
	u32 charge;

	trace_kfs_call(conn->link, header);
	/* Only we raise this count. */
	if (READ_ONCE(conn->credits_used) >=
	    kfl_conn_terms(conn->link)->credits) {
		kfl_conn_reject(conn->link, "call", "it has no credit");
		return true;
	}
	if (!kfs_admit(conn, header, &account, &charge)) {
		kfs_turn_away(conn, header->xid);
		return true;
	}
	call = kfs_call_new(conn, header);
	if (!call) {
		kfl_budget_return(conn->link, account, charge);
		return false;
	}
	call->account = account;
	call->charge = charge;
	kfs_call_add(call);
	return true;
}

static u64 kfs_whole_len(const struct kfw_header *header)
{
	return header->body_len + round_up((u64)header->read.length, XDR_UNIT);
}

bool kfs_receive(void *user, struct kfl_conn *link, const void *data,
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
	/* What precedes a Read chunk becomes a head, which is within one page. */
	else if (kfs_whole_len(&header) > KFL_TRANSFER_MAX ||
		 header.read_position > KFW_INLINE_MIN)
		kfs_send_error(conn, header.xid, KFW_ERR_CHUNK,
			       "it is too large");
	/* An error reply would lose the write. As over TCP, the client retries. */
	else if (kfs_whole_len(&header) > conn->max_call)
		kfl_conn_fail(
			link,
			"a call of %llu bytes exceeds nfsd's max_block_size or what server_buffer_mib allows",
			kfs_whole_len(&header));
	else
		return kfs_receive_call(conn, &header);
	return true;
}
