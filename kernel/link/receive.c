// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receiving messages. A lane's connections share its inboxes, which are
 * multi-receive buffers. A consumer copies its message out before it returns,
 * so posting an inbox again never waits for anyone.
 */

#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "link/internal.h"

#define KFL_REPOST_DELAY_MS 10

/* Rounded up, because the NIC rounds its threshold down. */
size_t kfl_longest_message(void)
{
	return round_up(KFW_ENVELOPE_SIZE + kfl_config.inline_size, SZ_1K);
}

void kfl_conn_set_active(struct kfl_conn *conn, bool active)
{
	atomic_add(active ? 1 : -1, &conn->lane->active_conns);
}
EXPORT_SYMBOL_GPL(kfl_conn_set_active);

/* How many of the longest messages this connection may count on room for. */
u32 kfl_conn_window(const struct kfl_conn *conn)
{
	const struct kfl_lane *lane = conn->lane;
	u32 room = READ_ONCE(lane->inboxes_posted) *
		   (KFL_RECEIVE_BUFFER_SIZE / kfl_longest_message());

	return clamp_t(u32, room / max(atomic_read(&lane->active_conns), 1), 1,
		       conn->terms.credits);
}
EXPORT_SYMBOL_GPL(kfl_conn_window);

static void kfl_deliver(struct kfl_conn *conn,
			const struct kfw_envelope *envelope, const void *data)
{
	kfl_end_silence(conn);
	mutex_lock(&conn->deliver_mutex);
	if (!conn->user || kfl_conn_is_dead(conn)) {
		kfl_count(stray_messages, 1);
	} else if (envelope->type == KFW_ECHO) {
		kfl_send_echo(conn, KFW_ECHO_REPLY);
	} else if (envelope->type == KFW_DATA) {
		kfl_count(messages_received, 1);
		kfl_count_traffic(conn, messages_received, 1);
		conn->ops->receive(conn->user, conn, data, envelope->length);
	}
	mutex_unlock(&conn->deliver_mutex);
}

static void kfl_receive(const void *message, size_t len)
{
	struct kfw_envelope envelope;
	enum kfw_fault fault = kfw_decode_envelope(message, len, &envelope);
	struct kfl_conn *conn =
		kfl_conn_find(envelope.conn_id, envelope.secret);

	/* Usually a straggler from a closed connection, so nothing to log. */
	if (!conn) {
		kfl_count(stray_messages, 1);
		return;
	}
	if (!fault && envelope.length > conn->terms.inline_size)
		fault = KFW_BAD_LENGTH;
	kfl_count_traffic(conn, inline_bytes_in,
			  envelope.type == KFW_DATA ? len : 0);
	if (fault)
		kfl_conn_reject(conn, "envelope", kfw_fault_text(fault));
	else
		kfl_deliver(conn, &envelope, message + KFW_ENVELOPE_SIZE);
	kfl_conn_put(conn);
}

static void kfl_inbox_mark(struct kfl_inbox *inbox, bool posted)
{
	struct kfl_lane *lane = inbox->lane;

	inbox->posted = posted;
	inbox->used = 0;
	inbox->flag_is_stuck = false;
	WRITE_ONCE(lane->inboxes_posted,
		   lane->inboxes_posted + (posted ? 1 : -1));
}

static void kfl_inboxes_post_later(struct kfl_lane *lane)
{
	queue_delayed_work(kfl_wq, &lane->repost_work,
			   msecs_to_jiffies(KFL_REPOST_DELAY_MS));
}

static void kfl_inbox_post(struct kfl_inbox *inbox)
{
	struct kvec whole = { inbox->memory, KFL_RECEIVE_BUFFER_SIZE };
	struct kfi_msg post = {
		.type = KFI_KVEC,
		.msg_iov = &whole,
		.iov_count = 1,
		.addr = KFI_ADDR_UNSPEC,
		.context = &inbox->context,
	};
	ssize_t err = kfi_recvmsg(inbox->lane->rx, &post,
				  KFI_MULTI_RECV | KFI_COMPLETION);

	if (!err) {
		kfl_inbox_mark(inbox, true);
		return;
	}
	if (!kfl_is_transient(err))
		pr_err_ratelimited("cannot post a receive buffer: error %zd\n",
				   err);
	kfl_inboxes_post_later(inbox->lane);
}

/* We send no empty message; on kfi_cxi a stranger's can fake the retirement. */
static bool kfl_inbox_retires(struct kfl_inbox *inbox,
			      const struct kfl_event *event)
{
	inbox->used += event->len;
	if (!(event->flags & KFI_MULTI_RECV))
		return false;
	if (!inbox->used && !event->err)
		inbox->flag_is_stuck = true;
	return !inbox->flag_is_stuck ||
	       KFL_RECEIVE_BUFFER_SIZE - inbox->used < kfl_longest_message();
}

/* The sender of a message that failed here is told, and ends its connection. */
static void kfl_inbox_complete(struct kfl_context *context,
			       const struct kfl_event *event)
{
	struct kfl_inbox *inbox =
		container_of(context, struct kfl_inbox, context);

	if (event->err == EAGAIN) {
		/* The NIC had no room for it after all; do not spin on that. */
		kfl_count(busy_retries, 1);
		kfl_inbox_mark(inbox, false);
		inbox->lane->starved = true;
		return;
	}
	if (event->err)
		kfl_count(stray_messages, 1);
	else
		kfl_receive(event->data, event->len);

	if (inbox->posted && kfl_inbox_retires(inbox, event)) {
		kfl_inbox_mark(inbox, false);
		if (!event->err)
			kfl_inbox_post(inbox);
	}
}

/* Under lane->mutex, which the handler holds until the queue reads empty. */
void kfl_inboxes_post(struct kfl_lane *lane)
{
	int i;

	if (lane->inboxes_posted == KFL_RECEIVE_BUFFERS)
		return;
	if (lane->starved) {
		lane->starved = false;
		kfl_inboxes_post_later(lane);
		return;
	}
	for (i = 0; i < KFL_RECEIVE_BUFFERS; i++)
		if (!lane->inboxes[i].posted)
			kfl_inbox_post(&lane->inboxes[i]);
}

int kfl_inboxes_init(struct kfl_lane *lane, int node)
{
	struct kfl_inbox *inbox;

	for (inbox = lane->inboxes; inbox < lane->inboxes + KFL_RECEIVE_BUFFERS;
	     inbox++) {
		inbox->context.complete = kfl_inbox_complete;
		inbox->lane = lane;
		inbox->memory = kvmalloc_node(KFL_RECEIVE_BUFFER_SIZE,
					      GFP_KERNEL, node);
		if (!inbox->memory)
			return -ENOMEM;
	}
	return 0;
}

void kfl_inboxes_free(struct kfl_lane *lane)
{
	int i;

	for (i = 0; i < KFL_RECEIVE_BUFFERS; i++)
		kvfree(lane->inboxes[i].memory);
}
