/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Endpoints, their contexts, and untagged messages. */
#ifndef SUBSET_KFI_ENDPOINT_H
#define SUBSET_KFI_ENDPOINT_H

#include <kfi_domain.h>

enum { KFI_OPT_ENDPOINT = 0 };
enum { KFI_OPT_MIN_MULTI_RECV = 0 };

struct kfi_msg {
	enum kfi_iov_type type;
	union {
		const struct kvec *msg_iov;
		const struct bio_vec *msg_biov;
		const struct scatterlist *msg_sgl;
	};
	void **desc;
	size_t iov_count;
	kfi_addr_t addr;
	void *context;
	u64 data;
};

struct kfi_ops_ep {
	size_t size;
	ssize_t (*cancel)(struct kfid *self, void *context);
	int (*getopt)(struct kfid *self, int level, int name, void *value,
		      size_t *len);
	int (*setopt)(struct kfid *self, int level, int name, const void *value,
		      size_t len);
	int (*tx_ctx)(struct kfid_ep *self, int index, struct kfi_tx_attr *attr,
		      struct kfid_ep **out, void *context);
	int (*rx_ctx)(struct kfid_ep *self, int index, struct kfi_rx_attr *attr,
		      struct kfid_ep **out, void *context);
};

struct kfi_ops_msg {
	size_t size;
	ssize_t (*recv)(struct kfid_ep *self, void *buf, size_t len, void *desc,
			kfi_addr_t peer, void *context);
	ssize_t (*recvv)(struct kfid_ep *self, const struct kvec *vec,
			 void **desc, size_t count, kfi_addr_t peer,
			 void *context);
	ssize_t (*recvbv)(struct kfid_ep *self, const struct bio_vec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  void *context);
	ssize_t (*recvmsg)(struct kfid_ep *self, const struct kfi_msg *post,
			   u64 flags);
	ssize_t (*send)(struct kfid_ep *self, const void *buf, size_t len,
			void *desc, kfi_addr_t peer, void *context);
	ssize_t (*sendv)(struct kfid_ep *self, const struct kvec *vec,
			 void **desc, size_t count, kfi_addr_t peer,
			 void *context);
	ssize_t (*sendbv)(struct kfid_ep *self, const struct bio_vec *vec,
			  void **desc, size_t count, kfi_addr_t peer,
			  void *context);
	ssize_t (*sendmsg)(struct kfid_ep *self, const struct kfi_msg *post,
			   u64 flags);
	ssize_t (*inject)(struct kfid_ep *self, const void *buf, size_t len,
			  kfi_addr_t peer);
	ssize_t (*senddata)(struct kfid_ep *self, const void *buf, size_t len,
			    void *desc, u64 data, kfi_addr_t peer,
			    void *context);
	ssize_t (*injectdata)(struct kfid_ep *self, const void *buf, size_t len,
			      u64 data, kfi_addr_t peer);
	ssize_t (*recvsgl)(struct kfid_ep *self, const struct scatterlist *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   void *context);
	ssize_t (*sendsgl)(struct kfid_ep *self, const struct scatterlist *vec,
			   void **desc, size_t count, kfi_addr_t peer,
			   void *context);
};

struct kfid_ep {
	struct kfid fid;
	struct kfi_ops_ep *ops;
	struct kfi_ops_cm *cm;
	struct kfi_ops_msg *msg;
	struct kfi_ops_rma *rma;
	struct kfi_ops_tagged *tagged;
	struct kfi_ops_atomic *atomic;
};

static inline int kfi_endpoint(struct kfid_domain *parent,
			       struct kfi_info *info, struct kfid_ep **out,
			       void *context)
{
	return parent->ops->endpoint(parent, info, out, context);
}

static inline int kfi_scalable_ep(struct kfid_domain *parent,
				  struct kfi_info *info, struct kfid_ep **out,
				  void *context)
{
	return parent->ops->scalable_ep(parent, info, out, context);
}

static inline int kfi_tx_context(struct kfid_ep *parent, int index,
				 struct kfi_tx_attr *attr, struct kfid_ep **out,
				 void *context)
{
	return parent->ops->tx_ctx(parent, index, attr, out, context);
}

static inline int kfi_rx_context(struct kfid_ep *parent, int index,
				 struct kfi_rx_attr *attr, struct kfid_ep **out,
				 void *context)
{
	return parent->ops->rx_ctx(parent, index, attr, out, context);
}

static inline int kfi_ep_bind(struct kfid_ep *self, struct kfid *other,
			      u64 flags)
{
	return self->fid.ops->bind(&self->fid, other, flags);
}

static inline int kfi_scalable_ep_bind(struct kfid_ep *self, struct kfid *other,
				       u64 flags)
{
	return kfi_ep_bind(self, other, flags);
}

static inline int kfi_enable(struct kfid_ep *self)
{
	return self->fid.ops->control(&self->fid, KFI_ENABLE, NULL);
}

static inline ssize_t kfi_cancel(struct kfid *self, void *context)
{
	return container_of(self, struct kfid_ep, fid)
		->ops->cancel(self, context);
}

static inline int kfi_setopt(struct kfid *self, int level, int name,
			     const void *value, size_t len)
{
	return container_of(self, struct kfid_ep, fid)
		->ops->setopt(self, level, name, value, len);
}

static inline ssize_t kfi_recvmsg(struct kfid_ep *rx,
				  const struct kfi_msg *post, u64 flags)
{
	return rx->msg->recvmsg(rx, post, flags);
}

static inline ssize_t kfi_sendmsg(struct kfid_ep *tx,
				  const struct kfi_msg *post, u64 flags)
{
	return tx->msg->sendmsg(tx, post, flags);
}

static inline ssize_t kfi_recv(struct kfid_ep *rx, void *buf, size_t len,
			       void *desc, kfi_addr_t peer, void *context)
{
	return rx->msg->recv(rx, buf, len, desc, peer, context);
}

static inline ssize_t kfi_sendsgl(struct kfid_ep *tx,
				  const struct scatterlist *vec, void **desc,
				  size_t count, kfi_addr_t peer, void *context)
{
	return tx->msg->sendsgl(tx, vec, desc, count, peer, context);
}

#endif
