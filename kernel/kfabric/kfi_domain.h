/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Domains, address vectors and memory regions. */
#ifndef SUBSET_KFI_DOMAIN_H
#define SUBSET_KFI_DOMAIN_H

#include <kfi_eq.h>

#define KFI_REG_MR BIT_ULL(59)

enum kfi_datatype { KFI_INT8 = 0 };
enum kfi_op { KFI_MIN = 0 };

struct kfi_atomic_attr;
struct kfi_cntr_attr;
struct kfi_mr_attr;
struct kfi_poll_attr;
struct kfid_av;
struct kfid_cntr;
struct kfid_ep;
struct kfid_poll;
struct kfid_stx;

struct kfi_av_attr {
	enum kfi_av_type type;
	int rx_ctx_bits;
	size_t count, ep_per_node;
	const char *name;
	void *map_addr;
	u64 flags;
};

struct kfi_ops_av {
	size_t size;
	int (*insert)(struct kfid_av *self, const void *raw, size_t count,
		      kfi_addr_t *handles, u64 flags, void *context);
	int (*insertsvc)(struct kfid_av *self, const char *node,
			 const char *service, kfi_addr_t *handle, u64 flags,
			 void *context);
	int (*insertsym)(struct kfid_av *self, const char *node, size_t nodes,
			 const char *service, size_t services,
			 kfi_addr_t *handles, u64 flags, void *context);
	int (*remove)(struct kfid_av *self, kfi_addr_t *handles, size_t count,
		      u64 flags);
	int (*lookup)(struct kfid_av *self, kfi_addr_t handle, void *raw,
		      size_t *len);
	const char *(*straddr)(struct kfid_av *self, const void *raw,
			       char *text, size_t *len);
};

struct kfid_av {
	struct kfid fid;
	struct kfi_ops_av *ops;
};

struct kfi_ops_domain {
	size_t size;
	int (*av_open)(struct kfid_domain *self, struct kfi_av_attr *attr,
		       struct kfid_av **out, void *context);
	int (*cq_open)(struct kfid_domain *self, struct kfi_cq_attr *attr,
		       struct kfid_cq **out, kfi_comp_handler handler,
		       void *context);
	int (*endpoint)(struct kfid_domain *self, struct kfi_info *info,
			struct kfid_ep **out, void *context);
	int (*scalable_ep)(struct kfid_domain *self, struct kfi_info *info,
			   struct kfid_ep **out, void *context);
	int (*cntr_open)(struct kfid_domain *self, struct kfi_cntr_attr *attr,
			 struct kfid_cntr **out, void *context);
	int (*poll_open)(struct kfid_domain *self, struct kfi_poll_attr *attr,
			 struct kfid_poll **out);
	int (*stx_ctx)(struct kfid_domain *self, struct kfi_tx_attr *attr,
		       struct kfid_stx **out, void *context);
	int (*srx_ctx)(struct kfid_domain *self, struct kfi_rx_attr *attr,
		       struct kfid_ep **out, void *context);
	int (*query_atomic)(struct kfid_domain *self, enum kfi_datatype type,
			    enum kfi_op op, struct kfi_atomic_attr *attr,
			    u64 flags);
};

struct kfid_mr {
	struct kfid fid;
	void *mem_desc;
	u64 key, iova;
};

struct kfi_ops_mr {
	size_t size;
	int (*reg)(struct kfid *self, const void *buf, size_t len, u64 access,
		   u64 offset, u64 key, u64 flags, struct kfid_mr **out,
		   void *context);
	int (*regv)(struct kfid *self, const struct kvec *vec, size_t count,
		    u64 access, u64 offset, u64 key, u64 flags,
		    struct kfid_mr **out, void *context);
	int (*regbv)(struct kfid *self, const struct bio_vec *vec, size_t count,
		     u64 access, u64 offset, u64 key, u64 flags,
		     struct kfid_mr **out, void *context);
	int (*regattr)(struct kfid *self, const struct kfi_mr_attr *attr,
		       u64 flags, struct kfid_mr **out);
	int (*regsgl)(struct kfid *self, const struct scatterlist *vec,
		      size_t count, u64 access, u64 offset, u64 key, u64 flags,
		      struct kfid_mr **out, void *context);
};

struct kfid_domain {
	struct kfid fid;
	struct kfi_ops_domain *ops;
	struct kfi_ops_mr *mr;
};

static inline int kfi_domain(struct kfid_fabric *parent, struct kfi_info *info,
			     struct kfid_domain **out, void *context)
{
	return parent->ops->domain(parent, info, out, context);
}

static inline int kfi_domain_bind(struct kfid_domain *self, struct kfid *other,
				  u64 flags)
{
	return self->fid.ops->bind(&self->fid, other, flags);
}

static inline int kfi_mr_reg(struct kfid_domain *parent, const void *buf,
			     size_t len, u64 access, u64 offset, u64 key,
			     u64 flags, struct kfid_mr **out, void *context)
{
	return parent->mr->reg(&parent->fid, buf, len, access, offset, key,
			       flags, out, context);
}

static inline int kfi_mr_bind(struct kfid_mr *self, struct kfid *rx, u64 flags)
{
	return self->fid.ops->bind(&self->fid, rx, flags);
}

static inline int kfi_mr_enable(struct kfid_mr *self)
{
	return kfi_control(&self->fid, KFI_ENABLE, NULL);
}

static inline int kfi_av_open(struct kfid_domain *parent,
			      struct kfi_av_attr *attr, struct kfid_av **out,
			      void *context)
{
	return parent->ops->av_open(parent, attr, out, context);
}

static inline int kfi_cq_open(struct kfid_domain *parent,
			      struct kfi_cq_attr *attr, struct kfid_cq **out,
			      kfi_comp_handler handler, void *context)
{
	return parent->ops->cq_open(parent, attr, out, handler, context);
}

/* Returns how many addresses went in. */
static inline int kfi_av_insert(struct kfid_av *table, const void *raw,
				size_t count, kfi_addr_t *handles, u64 flags,
				void *context)
{
	return table->ops->insert(table, raw, count, handles, flags, context);
}

static inline int kfi_av_remove(struct kfid_av *table, kfi_addr_t *handles,
				size_t count, u64 flags)
{
	return table->ops->remove(table, handles, count, flags);
}

/* The peer's receive context travels in the handle's top bits. */
static inline kfi_addr_t kfi_rx_addr(kfi_addr_t handle, int index, int bits)
{
	return handle | (u64)index << (64 - bits);
}

#endif
