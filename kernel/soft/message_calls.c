// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sends and receives that take loose arguments. Each builds a message, and posts
 * it with its context's flags.
 */

#include "refused.h"
#include "soft.h"

static ssize_t soft_plain(struct kfid_ep *ep, u64 direction,
			  const struct kfi_msg_tagged *post)
{
	struct kfi_msg msg = {
		.type = post->type,
		.msg_iov = post->msg_iov,
		.iov_count = post->iov_count,
		.addr = post->addr,
		.context = post->context,
	};

	if (direction == KFI_SEND)
		return soft_sendmsg(ep, &msg, soft_default_flags(ep));
	return soft_recvmsg(ep, &msg, soft_default_flags(ep));
}

static ssize_t soft_plain_trecv(struct kfid_ep *ep, struct kfi_msg_tagged *post,
				u64 ignore)
{
	post->ignore = ignore;
	return soft_trecvmsg(ep, post, soft_default_flags(ep));
}

static ssize_t soft_plain_tsend(struct kfid_ep *ep,
				const struct kfi_msg_tagged *post)
{
	return soft_tsendmsg(ep, post, soft_default_flags(ep));
}

static ssize_t soft_recvv(struct kfid_ep *ep, const struct kvec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  void *context)
{
	return soft_plain(ep, KFI_RECV,
			  SOFT_POST(KFI_KVEC, vec, count, peer, 0, context));
}

static ssize_t soft_recvbv(struct kfid_ep *ep, const struct bio_vec *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   void *context)
{
	return soft_plain(ep, KFI_RECV,
			  SOFT_POST(KFI_BVEC, vec, count, peer, 0, context));
}

static ssize_t soft_recvsgl(struct kfid_ep *ep, const struct scatterlist *vec,
			    void **desc, size_t count, kfi_addr_t peer,
			    void *context)
{
	return soft_plain(ep, KFI_RECV,
			  SOFT_POST(KFI_SGL, vec, count, peer, 0, context));
}

static ssize_t soft_recv(struct kfid_ep *ep, void *buf, size_t len, void *desc,
			 kfi_addr_t peer, void *context)
{
	return soft_recvv(ep, SOFT_KVEC(buf, len), NULL, 1, peer, context);
}

static ssize_t soft_sendv(struct kfid_ep *ep, const struct kvec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  void *context)
{
	return soft_plain(ep, KFI_SEND,
			  SOFT_POST(KFI_KVEC, vec, count, peer, 0, context));
}

static ssize_t soft_sendbv(struct kfid_ep *ep, const struct bio_vec *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   void *context)
{
	return soft_plain(ep, KFI_SEND,
			  SOFT_POST(KFI_BVEC, vec, count, peer, 0, context));
}

static ssize_t soft_sendsgl(struct kfid_ep *ep, const struct scatterlist *vec,
			    void **desc, size_t count, kfi_addr_t peer,
			    void *context)
{
	return soft_plain(ep, KFI_SEND,
			  SOFT_POST(KFI_SGL, vec, count, peer, 0, context));
}

static ssize_t soft_send(struct kfid_ep *ep, const void *buf, size_t len,
			 void *desc, kfi_addr_t peer, void *context)
{
	return soft_sendv(ep, SOFT_KVEC(buf, len), NULL, 1, peer, context);
}

static ssize_t soft_trecvv(struct kfid_ep *ep, const struct kvec *vec,
			   void **desc, size_t count, kfi_addr_t peer, u64 tag,
			   u64 ignore, void *context)
{
	return soft_plain_trecv(
		ep, SOFT_POST(KFI_KVEC, vec, count, peer, tag, context),
		ignore);
}

static ssize_t soft_trecvbv(struct kfid_ep *ep, const struct bio_vec *vec,
			    void **desc, size_t count, kfi_addr_t peer, u64 tag,
			    u64 ignore, void *context)
{
	return soft_plain_trecv(
		ep, SOFT_POST(KFI_BVEC, vec, count, peer, tag, context),
		ignore);
}

static ssize_t soft_trecvsgl(struct kfid_ep *ep, const struct scatterlist *vec,
			     void **desc, size_t count, kfi_addr_t peer,
			     u64 tag, u64 ignore, void *context)
{
	return soft_plain_trecv(
		ep, SOFT_POST(KFI_SGL, vec, count, peer, tag, context), ignore);
}

static ssize_t soft_trecv(struct kfid_ep *ep, void *buf, size_t len, void *desc,
			  kfi_addr_t peer, u64 tag, u64 ignore, void *context)
{
	return soft_trecvv(ep, SOFT_KVEC(buf, len), NULL, 1, peer, tag, ignore,
			   context);
}

static ssize_t soft_tsendv(struct kfid_ep *ep, const struct kvec *vec,
			   void **desc, size_t count, kfi_addr_t peer, u64 tag,
			   void *context)
{
	return soft_plain_tsend(ep, SOFT_POST(KFI_KVEC, vec, count, peer, tag,
					      context));
}

static ssize_t soft_tsendbv(struct kfid_ep *ep, const struct bio_vec *vec,
			    void **desc, size_t count, kfi_addr_t peer, u64 tag,
			    void *context)
{
	return soft_plain_tsend(ep, SOFT_POST(KFI_BVEC, vec, count, peer, tag,
					      context));
}

static ssize_t soft_tsendsgl(struct kfid_ep *ep, const struct scatterlist *vec,
			     void **desc, size_t count, kfi_addr_t peer,
			     u64 tag, void *context)
{
	return soft_plain_tsend(ep, SOFT_POST(KFI_SGL, vec, count, peer, tag,
					      context));
}

static ssize_t soft_tsend(struct kfid_ep *ep, const void *buf, size_t len,
			  void *desc, kfi_addr_t peer, u64 tag, void *context)
{
	return soft_tsendv(ep, SOFT_KVEC(buf, len), NULL, 1, peer, tag,
			   context);
}

static ssize_t soft_tsenddata(struct kfid_ep *ep, const void *buf, size_t len,
			      void *desc, u64 data, kfi_addr_t peer, u64 tag,
			      void *context)
{
	struct kvec vec = { (void *)buf, len };
	struct kfi_msg_tagged *post =
		SOFT_POST(KFI_KVEC, &vec, 1, peer, tag, context);

	post->data = data;
	return soft_tsendmsg(ep, post,
			     soft_default_flags(ep) | KFI_REMOTE_CQ_DATA);
}

struct kfi_ops_msg soft_msg_ops = {
	.recv = soft_recv,
	.recvv = soft_recvv,
	.recvbv = soft_recvbv,
	.recvsgl = soft_recvsgl,
	.recvmsg = soft_recvmsg,
	.send = soft_send,
	.sendv = soft_sendv,
	.sendbv = soft_sendbv,
	.sendsgl = soft_sendsgl,
	.sendmsg = soft_sendmsg,
	.senddata = SOFT_REFUSED,
	.inject = SOFT_REFUSED,
	.injectdata = SOFT_REFUSED,
};

struct kfi_ops_tagged soft_tagged_ops = {
	.recv = soft_trecv,
	.recvv = soft_trecvv,
	.recvbv = soft_trecvbv,
	.recvsgl = soft_trecvsgl,
	.recvmsg = soft_trecvmsg,
	.send = soft_tsend,
	.sendv = soft_tsendv,
	.sendbv = soft_tsendbv,
	.sendsgl = soft_tsendsgl,
	.sendmsg = soft_tsendmsg,
	.senddata = soft_tsenddata,
	.inject = SOFT_REFUSED,
	.injectdata = SOFT_REFUSED,
};
