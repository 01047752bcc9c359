/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Remote reads and writes. */
#ifndef SUBSET_KFI_RMA_H
#define SUBSET_KFI_RMA_H

#include <kfi_endpoint.h>

struct kfi_rma_iov {
	u64 addr;
	size_t len;
	u64 key;
};

struct kfi_msg_rma {
	enum kfi_iov_type type;
	union {
		const struct kvec *msg_iov;
		const struct bio_vec *msg_biov;
		const struct scatterlist *msg_sgl;
	};
	void **desc;
	size_t iov_count;
	kfi_addr_t addr;
	const struct kfi_rma_iov *rma_iov;
	size_t rma_iov_count;
	void *context;
	u64 data;
};

struct kfi_ops_rma {
	size_t size;
	ssize_t (*read)(struct kfid_ep *self, void *buf, size_t len, void *desc,
			kfi_addr_t peer, u64 offset, u64 key, void *context);
	ssize_t (*readv)(struct kfid_ep *self, const struct kvec *vec,
			 void **desc, size_t count, kfi_addr_t peer, u64 offset,
			 u64 key, void *context);
	ssize_t (*readbv)(struct kfid_ep *self, const struct bio_vec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  u64 offset, u64 key, void *context);
	ssize_t (*readmsg)(struct kfid_ep *self, const struct kfi_msg_rma *post,
			   u64 flags);
	ssize_t (*write)(struct kfid_ep *self, const void *buf, size_t len,
			 void *desc, kfi_addr_t peer, u64 offset, u64 key,
			 void *context);
	ssize_t (*writev)(struct kfid_ep *self, const struct kvec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  u64 offset, u64 key, void *context);
	ssize_t (*writebv)(struct kfid_ep *self, const struct bio_vec *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   u64 offset, u64 key, void *context);
	ssize_t (*writemsg)(struct kfid_ep *self,
			    const struct kfi_msg_rma *post, u64 flags);
	ssize_t (*inject)(struct kfid_ep *self, const void *buf, size_t len,
			  kfi_addr_t peer, u64 offset, u64 key);
	ssize_t (*writedata)(struct kfid_ep *self, const void *buf, size_t len,
			     void *desc, u64 data, kfi_addr_t peer, u64 offset,
			     u64 key, void *context);
	ssize_t (*injectdata)(struct kfid_ep *self, const void *buf, size_t len,
			      u64 data, kfi_addr_t peer, u64 offset, u64 key);
	ssize_t (*readsgl)(struct kfid_ep *self, const struct scatterlist *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   u64 offset, u64 key, void *context);
	ssize_t (*writesgl)(struct kfid_ep *self, const struct scatterlist *vec,
			    void **desc, size_t count, kfi_addr_t peer,
			    u64 offset, u64 key, void *context);
};

static inline ssize_t kfi_readmsg(struct kfid_ep *tx,
				  const struct kfi_msg_rma *post, u64 flags)
{
	return tx->rma->readmsg(tx, post, flags);
}

static inline ssize_t kfi_writemsg(struct kfid_ep *tx,
				   const struct kfi_msg_rma *post, u64 flags)
{
	return tx->rma->writemsg(tx, post, flags);
}

static inline ssize_t kfi_read(struct kfid_ep *tx, void *buf, size_t len,
			       void *desc, kfi_addr_t peer, u64 offset, u64 key,
			       void *context)
{
	return tx->rma->read(tx, buf, len, desc, peer, offset, key, context);
}

static inline ssize_t kfi_write(struct kfid_ep *tx, const void *buf, size_t len,
				void *desc, kfi_addr_t peer, u64 offset,
				u64 key, void *context)
{
	return tx->rma->write(tx, buf, len, desc, peer, offset, key, context);
}

#endif
