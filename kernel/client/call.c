// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Calls and their credits. A call finishes when it has left KFC_SENT and has
 * no segment exposed; whoever brings that about, under the lock, finishes it.
 */

#include <linux/slab.h>

#include "client/client.h"

/* The server's last grant reflected its load then, and is stale after this. */
#define KFC_GRANT_LIFETIME HZ
#define KFC_COMPLAINT_INTERVAL (30 * HZ)

int kfc_calls_init(struct kfc_transport *transport)
{
	u32 count = kfl_credit_limit();

	spin_lock_init(&transport->lock);
	init_waitqueue_head(&transport->retired);
	INIT_LIST_HEAD(&transport->free_calls);
	INIT_LIST_HEAD(&transport->active_calls);
	transport->calls = kvcalloc(count, sizeof(struct kfc_call), GFP_KERNEL);
	if (!transport->calls)
		return -ENOMEM;
	while (count--) {
		transport->calls[count].transport = transport;
		list_add(&transport->calls[count].entry,
			 &transport->free_calls);
	}
	return 0;
}

/* Takes a credit. With none left, SUNRPC sends nothing until one returns. */
struct kfc_call *kfc_call_take(struct kfc_transport *transport)
{
	struct kfc_call *call = NULL;

	spin_lock(&transport->lock);
	if (!transport->in_flight &&
	    jiffies - transport->last_reply > KFC_GRANT_LIFETIME)
		transport->window =
			min(transport->window,
			    kfl_conn_terms(transport->conn)->first_window);
	if (transport->in_flight < transport->window) {
		call = list_first_entry(&transport->free_calls, struct kfc_call,
					entry);
		list_del_init(&call->entry);
		call->conn = transport->conn;
		if (!transport->in_flight++)
			kfl_wait_begin(call->conn);
	} else {
		xprt_wait_for_buffer_space(&transport->xprt);
	}
	spin_unlock(&transport->lock);
	return call;
}

/* Once the lock drops, the transport may be destroyed. */
void kfc_call_release(struct kfc_call *call)
{
	struct kfc_transport *transport = call->transport;

	kfl_buf_free(&call->source.buf);
	kfl_buf_free(&call->sink.buf);
	kfl_buf_free(&call->early_body);

	spin_lock(&transport->lock);
	if (call->request)
		call->request->call = NULL;
	call->request = NULL;
	list_move(&call->entry, &transport->free_calls);
	if (!--transport->in_flight)
		kfl_wait_end(call->conn);
	if (transport->in_flight < transport->window)
		xprt_write_space(&transport->xprt);
	if (wq_has_sleeper(&transport->retired))
		wake_up_all(&transport->retired);
	spin_unlock(&transport->lock);
}

static void kfc_segment_retired(struct kfc_call *call)
{
	struct kfc_transport *transport = call->transport;
	bool finished;

	spin_lock(&transport->lock);
	finished = !--call->exposed && call->state != KFC_SENT;
	if (wq_has_sleeper(&transport->retired))
		wake_up_all(&transport->retired);
	spin_unlock(&transport->lock);
	if (finished)
		kfc_call_finish(call);
}

void kfc_source_retired(struct kfl_segment *segment)
{
	kfc_segment_retired(container_of(segment, struct kfc_call, source));
}

void kfc_sink_retired(struct kfl_segment *segment)
{
	kfc_segment_retired(container_of(segment, struct kfc_call, sink));
}

/* A transfer that has matched cannot be cancelled. All we can do is say so. */
#define kfc_wait_for_nic(transport, condition)                                   \
	do {                                                                     \
		if (wait_event_idle_timeout((transport)->retired, condition,     \
					    KFC_COMPLAINT_INTERVAL))             \
			break;                                                   \
		pr_warn_ratelimited(                                             \
			"%pISpc: still waiting for the NIC to end a transfer\n", \
			&(transport)->xprt.addr);                                \
	} while (1)

static bool kfc_try_detach(struct kfc_transport *transport,
			   struct kfc_request *request)
{
	struct kfc_call *call;
	bool detached;

	spin_lock(&transport->lock);
	call = request->call;
	if (call && call->exposed) {
		/* A late transfer would find no segment, and fail for 2 s. */
		kfl_conn_end(call->conn);
	} else if (call) {
		call->request = NULL;
		request->call = NULL;
	}
	detached = !request->call;
	spin_unlock(&transport->lock);
	return detached;
}

/* Afterwards the NIC cannot reach request's pages, and no call refers to it. */
void kfc_call_revoke(struct kfc_transport *transport,
		     struct kfc_request *request)
{
	if (!kfc_try_detach(transport, request))
		kfc_wait_for_nic(transport, kfc_try_detach(transport, request));
}

static bool kfc_is_drained(struct kfc_transport *transport)
{
	bool drained;

	spin_lock(&transport->lock);
	drained = !transport->in_flight;
	spin_unlock(&transport->lock);
	return drained;
}

/* The connection is closed: no reply can come, and its segments are cancelled. */
void kfc_calls_drain(struct kfc_transport *transport)
{
	struct kfc_call *call, *next;
	LIST_HEAD(finished);

	spin_lock(&transport->lock);
	list_for_each_entry_safe(call, next, &transport->active_calls, entry) {
		if (call->state != KFC_SENT)
			continue;
		call->state = KFC_LOST;
		if (!call->exposed)
			list_move(&call->entry, &finished);
	}
	spin_unlock(&transport->lock);

	list_for_each_entry_safe(call, next, &finished, entry)
		kfc_call_finish(call);
	kfc_wait_for_nic(transport, kfc_is_drained(transport));
}
