// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The data calls that take a message and flags. */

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

static ssize_t soft_post_send(struct kfid_ep *ep,
			      const struct kfi_msg_tagged *post, bool tagged,
			      u64 flags)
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

ssize_t soft_recvmsg(struct kfid_ep *ep, const struct kfi_msg *msg, u64 flags)
{
	struct kfi_msg_tagged post = soft_as_tagged(msg);

	return soft_receive(ep, &post, false, flags);
}

ssize_t soft_sendmsg(struct kfid_ep *ep, const struct kfi_msg *msg, u64 flags)
{
	struct kfi_msg_tagged post = soft_as_tagged(msg);

	return soft_post_send(ep, &post, false, flags);
}

ssize_t soft_trecvmsg(struct kfid_ep *ep, const struct kfi_msg_tagged *post,
		      u64 flags)
{
	return soft_receive(ep, post, true, flags);
}

ssize_t soft_tsendmsg(struct kfid_ep *ep, const struct kfi_msg_tagged *post,
		      u64 flags)
{
	return soft_post_send(ep, post, true, flags);
}

ssize_t soft_readmsg(struct kfid_ep *ep, const struct kfi_msg_rma *rma,
		     u64 flags)
{
	return soft_rma(ep, SOFT_READ, rma, flags);
}

ssize_t soft_writemsg(struct kfid_ep *ep, const struct kfi_msg_rma *rma,
		      u64 flags)
{
	return soft_rma(ep, SOFT_WRITE, rma, flags);
}

/* What the calls without flags use. The endpoint itself has none. */
u64 soft_default_flags(struct kfid_ep *ep)
{
	if (ep->fid.fclass == KFI_CLASS_SEP)
		return 0;
	return container_of(ep, struct soft_ctx, fid)->op_flags;
}
