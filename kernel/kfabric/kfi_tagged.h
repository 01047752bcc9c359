/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tagged messages, whose receives are also the targets of tagged RMA. */
#ifndef SUBSET_KFI_TAGGED_H
#define SUBSET_KFI_TAGGED_H

#include <kfi_endpoint.h>

struct kfi_msg_tagged {
	enum kfi_iov_type type;
	union {
		const struct kvec *msg_iov;
		const struct bio_vec *msg_biov;
		const struct scatterlist *msg_sgl;
	};
	void **desc;
	size_t iov_count;
	kfi_addr_t addr;
	u64 tag, ignore;
	void *context;
	u64 data;
};

struct kfi_ops_tagged {
	size_t size;
	ssize_t (*recv)(struct kfid_ep *self, void *buf, size_t len, void *desc,
			kfi_addr_t peer, u64 tag, u64 ignore, void *context);
	ssize_t (*recvv)(struct kfid_ep *self, const struct kvec *vec,
			 void **desc, size_t count, kfi_addr_t peer, u64 tag,
			 u64 ignore, void *context);
	ssize_t (*recvbv)(struct kfid_ep *self, const struct bio_vec *vec,
			  void **desc, size_t count, kfi_addr_t peer, u64 tag,
			  u64 ignore, void *context);
	ssize_t (*recvmsg)(struct kfid_ep *self,
			   const struct kfi_msg_tagged *post, u64 flags);
	ssize_t (*send)(struct kfid_ep *self, const void *buf, size_t len,
			void *desc, kfi_addr_t peer, u64 tag, void *context);
	ssize_t (*sendv)(struct kfid_ep *self, const struct kvec *vec,
			 void **desc, size_t count, kfi_addr_t peer, u64 tag,
			 void *context);
	ssize_t (*sendbv)(struct kfid_ep *self, const struct bio_vec *vec,
			  void **desc, size_t count, kfi_addr_t peer, u64 tag,
			  void *context);
	ssize_t (*sendmsg)(struct kfid_ep *self,
			   const struct kfi_msg_tagged *post, u64 flags);
	ssize_t (*inject)(struct kfid_ep *self, const void *buf, size_t len,
			  kfi_addr_t peer, u64 tag);
	ssize_t (*senddata)(struct kfid_ep *self, const void *buf, size_t len,
			    void *desc, u64 data, kfi_addr_t peer, u64 tag,
			    void *context);
	ssize_t (*injectdata)(struct kfid_ep *self, const void *buf, size_t len,
			      u64 data, kfi_addr_t peer, u64 tag);
	ssize_t (*recvsgl)(struct kfid_ep *self, const struct scatterlist *vec,
			   void **desc, size_t count, kfi_addr_t peer, u64 tag,
			   u64 ignore, void *context);
	ssize_t (*sendsgl)(struct kfid_ep *self, const struct scatterlist *vec,
			   void **desc, size_t count, kfi_addr_t peer, u64 tag,
			   void *context);
};

static inline ssize_t kfi_trecvmsg(struct kfid_ep *rx,
				   const struct kfi_msg_tagged *post, u64 flags)
{
	return rx->tagged->recvmsg(rx, post, flags);
}

static inline ssize_t kfi_tsendmsg(struct kfid_ep *tx,
				   const struct kfi_msg_tagged *post, u64 flags)
{
	return tx->tagged->sendmsg(tx, post, flags);
}

#endif
