// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading frames into the memory that they matched. */

#include <linux/sched/mm.h>
#include <net/tcp.h>

#include "channel.h"

/* Completion work shares this worker pool, and gets a turn after this much. */
#define SOFT_FRAMES_PER_TURN 16
#define SOFT_BYTES_PER_TURN (256 * 1024)

/* Positive, as in a completion. */
static int soft_errno_of(u8 result)
{
	static const int errnos[] = {
		[SOFT_NO_MATCH] = EREMOTEIO,
		[SOFT_NO_VNI] = ENOTCONN,
		[SOFT_TRUNCATED] = EMSGSIZE,
		[SOFT_FAILED] = EIO,
	};

	return errnos[min_t(u8, result, SOFT_FAILED)];
}

/* Takes the oldest unanswered operation if its number is at most last. */
static struct soft_op *soft_take_unanswered(struct soft_channel *channel,
					    u32 last)
{
	struct soft_op *op;

	spin_lock(&channel->lock);
	op = list_first_entry_or_null(&channel->unanswered, struct soft_op,
				      entry);
	if (op && (s32)(last - op->number) >= 0)
		list_del(&op->entry);
	else
		op = NULL;
	spin_unlock(&channel->lock);
	return op;
}

static int soft_begin_result(struct soft_channel *channel, u32 number)
{
	struct soft_inbound *in = &channel->in;
	size_t len = be32_to_cpu(in->frame.length), room = 0;

	in->op = soft_take_unanswered(channel, number);
	if (!in->op)
		return -EPROTO;
	if (in->op->out.frame.kind == SOFT_READ)
		room = in->op->buffer->len;
	if (len > room || (in->frame.flags == SOFT_OK && len < room))
		return -EPROTO;
	soft_buffer_iter(in->op->buffer, &in->match.data, READ, 0, len);
	return 0;
}

/* The header is in: settle what it acknowledges, and place its data. */
static int soft_begin_frame(struct soft_channel *channel)
{
	struct soft_inbound *in = &channel->in;
	u32 acked = be32_to_cpu(in->frame.acked);
	struct soft_op *op;

	while ((op = soft_take_unanswered(channel, acked)))
		soft_op_answered(op, op->out.frame.kind == SOFT_READ ? EIO : 0);

	switch (in->frame.kind) {
	case SOFT_SEND:
	case SOFT_WRITE:
	case SOFT_READ:
		soft_match_request(channel->nic, channel->peer_nic, &in->frame,
				   &in->match);
		if (in->frame.kind != SOFT_READ)
			in->excess = be32_to_cpu(in->frame.length) -
				     iov_iter_count(&in->match.data);
		return 0;
	case SOFT_RESULT:
		return soft_begin_result(channel, acked + 1);
	case SOFT_ACK:
		return 0;
	default:
		return -EPROTO;
	}
}

static void soft_end_frame(struct soft_channel *channel)
{
	struct soft_inbound *in = &channel->in;

	if (in->op)
		soft_op_answered(in->op, soft_errno_of(in->frame.flags));
	else if (in->frame.kind != SOFT_ACK)
		soft_outbound_answer(channel, &in->match,
				     in->frame.kind == SOFT_READ);
	memset(in, 0, sizeof(*in));
}

static int soft_read_ahead(struct soft_channel *channel)
{
	struct soft_lookahead *ahead = &channel->ahead;
	struct kvec all = { ahead->bytes, sizeof(ahead->bytes) };
	struct msghdr msg = {};
	int got = kernel_recvmsg(channel->sock, &msg, &all, 1, all.iov_len,
				 MSG_DONTWAIT);

	ahead->start = 0;
	ahead->end = max(got, 0);
	return got;
}

/* Returns 0 once iter is full. */
static int soft_read_all(struct soft_channel *channel, struct iov_iter *iter,
			 int flags)
{
	struct soft_lookahead *ahead = &channel->ahead;

	while (iov_iter_count(iter)) {
		struct msghdr msg = { .msg_iter = *iter };
		int got;

		if (ahead->start < ahead->end) {
			got = copy_to_iter(ahead->bytes + ahead->start,
					   ahead->end - ahead->start, iter);
			ahead->start += got;
		} else if (iov_iter_count(iter) < sizeof(ahead->bytes)) {
			got = soft_read_ahead(channel);
		} else {
			got = sock_recvmsg(channel->sock, &msg,
					   MSG_DONTWAIT | flags);
			iov_iter_advance(iter, max(got, 0));
		}
		if (got <= 0)
			return got ?: -ECONNRESET;
	}
	return 0;
}

static int soft_read_header(struct soft_channel *channel)
{
	struct soft_inbound *in = &channel->in;
	struct kvec rest = {
		.iov_base = (void *)&in->frame + in->header_len,
		.iov_len = sizeof(in->frame) - in->header_len,
	};
	struct iov_iter iter;
	int err;

	if (soft_channel_pause(channel, soft_silence_wait()))
		return -EAGAIN;
	if (!rest.iov_len)
		return 0;
	iov_iter_kvec(&iter, READ, &rest, 1, rest.iov_len);
	err = soft_read_all(channel, &iter, 0);
	in->header_len = sizeof(in->frame) - iov_iter_count(&iter);
	return err ?: soft_begin_frame(channel);
}

static int soft_read_data(struct soft_channel *channel)
{
	struct soft_inbound *in = &channel->in;
	struct iov_iter nowhere;
	int err;

	if (in->match.fault.kind == SOFT_FAULT_STALL &&
	    soft_channel_pause(channel, soft_fault_wait(&in->match.fault)))
		return -EAGAIN;
	if (in->frame.kind == SOFT_READ)
		return 0;
	err = soft_read_all(channel, &in->match.data, 0);
	if (err || !in->excess)
		return err;
	iov_iter_discard(&nowhere, READ, in->excess);
	err = soft_read_all(channel, &nowhere, MSG_TRUNC);
	in->excess = iov_iter_count(&nowhere);
	return err;
}

/* Saves a read that would find nothing. Whatever comes next queues the work. */
static bool soft_is_drained(const struct soft_channel *channel)
{
	const struct sock *sk = channel->sock->sk;

	return channel->ahead.start == channel->ahead.end &&
	       READ_ONCE(sk->sk_state) == TCP_ESTABLISHED &&
	       READ_ONCE(tcp_sk(sk)->rcv_nxt) ==
		       READ_ONCE(tcp_sk(sk)->copied_seq);
}

void soft_inbound_work(struct work_struct *work)
{
	struct soft_channel *channel =
		container_of(work, struct soft_channel, read_work);
	size_t frames = 0, bytes = 0;
	unsigned int noio;
	int err;

	/* After a failure the stream may be out of step. */
	if (READ_ONCE(channel->err))
		return;

	noio = memalloc_noio_save();
	do {
		err = soft_read_header(channel) ?: soft_read_data(channel);
		if (err)
			break;
		bytes += be32_to_cpu(channel->in.frame.length);
		soft_end_frame(channel);
		err = soft_is_drained(channel) ? -EAGAIN : 0;
	} while (!err && ++frames < SOFT_FRAMES_PER_TURN &&
		 bytes < SOFT_BYTES_PER_TURN);

	if (!err)
		soft_channel_queue(channel, work);
	else if (err != -EAGAIN)
		soft_channel_fail(channel, EHOSTUNREACH);
	memalloc_noio_restore(noio);
}

/* The channel died in mid-frame. */
void soft_inbound_abandon(struct soft_channel *channel)
{
	struct soft_inbound *in = &channel->in;

	if (in->op)
		soft_op_answered(in->op, channel->err);
	if (in->match.event) {
		soft_event_break(in->match.event);
		soft_event_raise(in->match.event);
	}
}
