// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The data calls. Only the forms that take a message and flags are offered;
 * kfi_cxi builds the shorter ones from these.
 */

#include "refused.h"
#include "soft.h"

static struct soft_ctx *soft_ctx_of(struct kfid_ep *ep, size_t fclass)
{
	if (ep->fid.fclass != fclass)
		return NULL;
	return container_of(ep, struct soft_ctx, fid);
}

static struct kfi_msg_tagged soft_as_tagged(const struct kfi_msg *post)
{
	return (struct kfi_msg_tagged){
		.type = post->type,
		.msg_iov = post->msg_iov,
		.iov_count = post->iov_count,
		.addr = post->addr,
		.context = post->context,
		.data = post->data,
	};
}

static ssize_t soft_receive(struct kfid_ep *ep,
			    const struct kfi_msg_tagged *post, bool tagged,
			    u64 flags)
{
	struct soft_ctx *rx = soft_ctx_of(ep, KFI_CLASS_RX_CTX);

	return rx ? soft_post_receive(rx, post, tagged, flags) : -ENOSYS;
}

static ssize_t soft_send(struct kfid_ep *ep, const struct kfi_msg_tagged *post,
			 bool tagged, u64 flags)
{
	struct soft_ctx *tx = soft_ctx_of(ep, KFI_CLASS_TX_CTX);

	if (!tx)
		return -ENOSYS;
	if (flags & KFI_TAGGED)
		return -EINVAL;
	return soft_transmit(tx, SOFT_SEND, post, SIZE_MAX,
			     flags | (tagged ? KFI_TAGGED : 0));
}

static ssize_t soft_rma(struct kfid_ep *ep, enum soft_frame_kind kind,
			const struct kfi_msg_rma *rma, u64 flags)
{
	struct soft_ctx *tx = soft_ctx_of(ep, KFI_CLASS_TX_CTX);
	struct kfi_msg_tagged post = {
		.type = rma->type,
		.msg_iov = rma->msg_iov,
		.iov_count = rma->iov_count,
		.addr = rma->addr,
		.context = rma->context,
	};

	if (!tx)
		return -ENOSYS;
	if (rma->rma_iov_count != 1 || !rma->rma_iov)
		return -EINVAL;
	post.tag = rma->rma_iov->key;
	post.data = rma->rma_iov->addr;
	return soft_transmit(tx, kind, &post, rma->rma_iov->len, flags);
}

static ssize_t soft_recvmsg(struct kfid_ep *ep, const struct kfi_msg *msg,
			    u64 flags)
{
	struct kfi_msg_tagged post = soft_as_tagged(msg);

	return soft_receive(ep, &post, false, flags);
}

static ssize_t soft_sendmsg(struct kfid_ep *ep, const struct kfi_msg *msg,
			    u64 flags)
{
	struct kfi_msg_tagged post = soft_as_tagged(msg);

	return soft_send(ep, &post, false, flags);
}

static ssize_t soft_trecvmsg(struct kfid_ep *ep,
			     const struct kfi_msg_tagged *post, u64 flags)
{
	return soft_receive(ep, post, true, flags);
}

static ssize_t soft_tsendmsg(struct kfid_ep *ep,
			     const struct kfi_msg_tagged *post, u64 flags)
{
	return soft_send(ep, post, true, flags);
}

static ssize_t soft_readmsg(struct kfid_ep *ep, const struct kfi_msg_rma *rma,
			    u64 flags)
{
	return soft_rma(ep, SOFT_READ, rma, flags);
}

static ssize_t soft_writemsg(struct kfid_ep *ep, const struct kfi_msg_rma *rma,
			     u64 flags)
{
	return soft_rma(ep, SOFT_WRITE, rma, flags);
}

#define SOFT_REFUSED_MESSAGE_CALLS                                            \
	.recv = SOFT_REFUSED, .recvv = SOFT_REFUSED, .recvbv = SOFT_REFUSED,  \
	.recvsgl = SOFT_REFUSED, .send = SOFT_REFUSED, .sendv = SOFT_REFUSED, \
	.sendbv = SOFT_REFUSED, .sendsgl = SOFT_REFUSED,                      \
	.senddata = SOFT_REFUSED, .inject = SOFT_REFUSED,                     \
	.injectdata = SOFT_REFUSED

struct kfi_ops_msg soft_msg_ops = {
	.recvmsg = soft_recvmsg,
	.sendmsg = soft_sendmsg,
	SOFT_REFUSED_MESSAGE_CALLS,
};

struct kfi_ops_tagged soft_tagged_ops = {
	.recvmsg = soft_trecvmsg,
	.sendmsg = soft_tsendmsg,
	SOFT_REFUSED_MESSAGE_CALLS,
};

struct kfi_ops_rma soft_rma_ops = {
	.readmsg = soft_readmsg,
	.writemsg = soft_writemsg,
	.read = SOFT_REFUSED,
	.readv = SOFT_REFUSED,
	.readbv = SOFT_REFUSED,
	.readsgl = SOFT_REFUSED,
	.write = SOFT_REFUSED,
	.writev = SOFT_REFUSED,
	.writebv = SOFT_REFUSED,
	.writesgl = SOFT_REFUSED,
	.writedata = SOFT_REFUSED,
	.inject = SOFT_REFUSED,
	.injectdata = SOFT_REFUSED,
};
