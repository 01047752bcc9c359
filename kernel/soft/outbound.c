// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Writing frames. Successes are acknowledged in bulk, on the next frame that
 * goes the same way or after a pause, which the contract allows: it promises
 * nothing about when a transmit completes. A NIC answers itself at once.
 */

#include <linux/sched/mm.h>

#include "compat/socket.h"
#include "channel.h"

#define SOFT_ACK_EVERY 16
#define SOFT_ACK_DELAY DIV_ROUND_UP(HZ, 25)

/* A result or a bare acknowledgement. */
struct soft_answer {
	struct soft_out out;
	struct soft_event *event; /* of a read: raised once the data has left */
};

/* Under channel->lock. Stamping here keeps results ahead of later acks. */
static void soft_outbound_append(struct soft_channel *channel,
				 struct soft_out *out)
{
	out->frame.acked = cpu_to_be32(channel->requests_in);
	channel->requests_acked = channel->requests_in;
	list_add_tail(&out->entry, &channel->outgoing);
}

bool soft_outbound_request(struct soft_channel *channel, struct soft_op *op)
{
	bool open;

	spin_lock(&channel->lock);
	open = !channel->err;
	if (open) {
		op->number = ++channel->requests_out;
		list_add_tail(&op->entry, &channel->unanswered);
		soft_outbound_append(channel, &op->out);
	}
	spin_unlock(&channel->lock);
	return open;
}

static void soft_answer_sent(struct soft_out *out, bool whole)
{
	struct soft_answer *answer = container_of(out, struct soft_answer, out);

	if (answer->event) {
		if (!whole)
			soft_event_break(answer->event);
		soft_event_raise(answer->event);
	}
	kfree(answer);
}

static struct soft_answer *soft_answer_new(enum soft_frame_kind kind)
{
	struct soft_answer *answer =
		kzalloc(sizeof(*answer), GFP_NOIO | __GFP_NOFAIL);
	struct soft_out *out = &answer->out;

	out->frame.kind = kind;
	out->frame_vec.bv_page = virt_to_page(&out->frame);
	out->frame_vec.bv_offset = offset_in_page(&out->frame);
	out->frame_vec.bv_len = sizeof(out->frame);
	iov_iter_bvec(&out->parts[0], WRITE, &out->frame_vec, 1,
		      sizeof(out->frame));
	out->sent = soft_answer_sent;
	return answer;
}

/* Only from the channel's own works, which closing waits for. */
static void soft_outbound_ack(struct soft_channel *channel)
{
	struct soft_answer *answer;

	if (READ_ONCE(channel->requests_acked) ==
	    READ_ONCE(channel->requests_in))
		return;
	answer = soft_answer_new(SOFT_ACK);
	spin_lock(&channel->lock);
	soft_outbound_append(channel, &answer->out);
	spin_unlock(&channel->lock);
}

/* Under channel->lock. */
static void soft_outbound_ack_later(struct soft_channel *channel)
{
	if (channel->err || delayed_work_pending(&channel->ack_work))
		return;
	channel->requests_overdue = channel->requests_in;
	queue_delayed_work(soft_net_wq, &channel->ack_work, SOFT_ACK_DELAY);
}

static void soft_outbound_success(struct soft_channel *channel)
{
	bool overdue;

	spin_lock(&channel->lock);
	overdue = ++channel->requests_in - channel->requests_acked >=
			  SOFT_ACK_EVERY ||
		  channel->peer_nic == soft_nic_address(channel->nic->ip);
	soft_outbound_ack_later(channel);
	spin_unlock(&channel->lock);
	if (overdue) {
		soft_outbound_ack(channel);
		soft_outbound_kick(channel);
	}
}

/* While other frames keep carrying acknowledgements, this sends none. */
void soft_outbound_ack_overdue(struct soft_channel *channel)
{
	bool overdue;

	spin_lock(&channel->lock);
	overdue = (s32)(channel->requests_overdue - channel->requests_acked) >
		  0;
	if (!overdue && channel->requests_in != channel->requests_acked)
		soft_outbound_ack_later(channel);
	spin_unlock(&channel->lock);
	if (overdue) {
		soft_outbound_ack(channel);
		soft_outbound_kick(channel);
	}
}

/* Ends the request that the read work has just taken in, raising its event. */
void soft_outbound_answer(struct soft_channel *channel,
			  struct soft_match *match, bool with_data)
{
	struct soft_answer *answer;

	if (match->result == SOFT_OK && !with_data) {
		soft_event_raise(match->event);
		soft_outbound_success(channel);
		return;
	}

	answer = soft_answer_new(SOFT_RESULT);
	answer->out.frame.flags = match->result;
	answer->event = match->event;
	if (with_data) {
		answer->out.parts[1] = match->data;
		answer->out.frame.length =
			cpu_to_be32(iov_iter_count(&match->data));
	}
	spin_lock(&channel->lock);
	soft_outbound_append(channel, &answer->out);
	channel->requests_acked = ++channel->requests_in;
	spin_unlock(&channel->lock);
	soft_outbound_kick(channel);
}

/* Returns 0 once all of part has gone into the socket. */
static int soft_send_part(struct socket *sock, struct iov_iter *part, int flags)
{
	while (iov_iter_count(part)) {
		struct msghdr msg = {
			.msg_iter = *part,
			.msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL | flags,
		};
		int sent = sock_sendmsg(sock, &msg);

		if (sent < 0)
			return sent;
		iov_iter_advance(part, sent);
	}
	return 0;
}

static int soft_send(struct socket *sock, struct soft_out *out, bool more)
{
	int last = more ? MSG_MORE : 0;
	int err = soft_send_part(sock, &out->parts[0],
				 iov_iter_count(&out->parts[1]) ? MSG_MORE :
								  last);

	if (out->lends_pages)
		last |= COMPAT_MSG_SPLICE_PAGES;
	return err ?: soft_send_part(sock, &out->parts[1], last);
}

/* Under write_mutex. When the socket is full, its callback resumes us. */
void soft_outbound_flush(struct soft_channel *channel)
{
	unsigned int noio = memalloc_noio_save();
	struct soft_out *out;
	bool more;
	int err = 0;

	while (channel->sock &&
	       !soft_channel_pause(channel, soft_silence_wait())) {
		spin_lock(&channel->lock);
		out = list_first_entry_or_null(&channel->outgoing,
					       struct soft_out, entry);
		more = !list_is_singular(&channel->outgoing);
		spin_unlock(&channel->lock);
		if (!out)
			break;

		err = soft_send(channel->sock, out, more);
		if (err)
			break;
		spin_lock(&channel->lock);
		list_del(&out->entry);
		spin_unlock(&channel->lock);
		out->sent(out, true);
	}
	if (err && err != -EAGAIN)
		soft_channel_fail(channel, EHOSTUNREACH);
	memalloc_noio_restore(noio);
}

/* Writes from the caller's thread where that is possible: one hop less. */
void soft_outbound_kick(struct soft_channel *channel)
{
	if (soft_can_sleep() && mutex_trylock(&channel->write_mutex)) {
		soft_outbound_flush(channel);
		mutex_unlock(&channel->write_mutex);
	} else {
		soft_channel_queue(channel, &channel->write_work);
	}
}
