// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reads and writes that take loose arguments, and their context's flags. */

#include "refused.h"
#include "soft.h"

/* post->tag is the key. The remote length is whatever the local one is. */
static ssize_t soft_plain_rma(struct kfid_ep *ep, u64 direction,
			      const struct kfi_msg_tagged *post, u64 offset)
{
	struct kfi_rma_iov remote = { offset, SIZE_MAX, post->tag };
	struct kfi_msg_rma rma = {
		.type = post->type,
		.msg_iov = post->msg_iov,
		.iov_count = post->iov_count,
		.addr = post->addr,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = post->context,
	};

	if (direction == KFI_READ)
		return soft_readmsg(ep, &rma, soft_default_flags(ep));
	return soft_writemsg(ep, &rma, soft_default_flags(ep));
}

static ssize_t soft_readv(struct kfid_ep *ep, const struct kvec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_READ,
		SOFT_POST(KFI_KVEC, vec, count, peer, key, context), offset);
}

static ssize_t soft_readbv(struct kfid_ep *ep, const struct bio_vec *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_READ,
		SOFT_POST(KFI_BVEC, vec, count, peer, key, context), offset);
}

static ssize_t soft_readsgl(struct kfid_ep *ep, const struct scatterlist *vec,
			    void **desc, size_t count, kfi_addr_t peer,
			    u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_READ,
		SOFT_POST(KFI_SGL, vec, count, peer, key, context), offset);
}

static ssize_t soft_read(struct kfid_ep *ep, void *buf, size_t len, void *desc,
			 kfi_addr_t peer, u64 offset, u64 key, void *context)
{
	return soft_readv(ep, SOFT_KVEC(buf, len), NULL, 1, peer, offset, key,
			  context);
}

static ssize_t soft_writev(struct kfid_ep *ep, const struct kvec *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_WRITE,
		SOFT_POST(KFI_KVEC, vec, count, peer, key, context), offset);
}

static ssize_t soft_writebv(struct kfid_ep *ep, const struct bio_vec *vec,
			    void **desc, size_t count, kfi_addr_t peer,
			    u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_WRITE,
		SOFT_POST(KFI_BVEC, vec, count, peer, key, context), offset);
}

static ssize_t soft_writesgl(struct kfid_ep *ep, const struct scatterlist *vec,
			     void **desc, size_t count, kfi_addr_t peer,
			     u64 offset, u64 key, void *context)
{
	return soft_plain_rma(
		ep, KFI_WRITE,
		SOFT_POST(KFI_SGL, vec, count, peer, key, context), offset);
}

static ssize_t soft_write(struct kfid_ep *ep, const void *buf, size_t len,
			  void *desc, kfi_addr_t peer, u64 offset, u64 key,
			  void *context)
{
	return soft_writev(ep, SOFT_KVEC(buf, len), NULL, 1, peer, offset, key,
			   context);
}

struct kfi_ops_rma soft_rma_ops = {
	.read = soft_read,
	.readv = soft_readv,
	.readbv = soft_readbv,
	.readsgl = soft_readsgl,
	.readmsg = soft_readmsg,
	.write = soft_write,
	.writev = soft_writev,
	.writebv = soft_writebv,
	.writesgl = soft_writesgl,
	.writemsg = soft_writemsg,
	.writedata = SOFT_REFUSED,
	.inject = SOFT_REFUSED,
	.injectdata = SOFT_REFUSED,
};
