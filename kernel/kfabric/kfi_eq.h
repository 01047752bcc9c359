/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Completion queues and event queues. */
#ifndef SUBSET_KFI_EQ_H
#define SUBSET_KFI_EQ_H

#include <kfabric.h>

enum kfi_wait_obj { KFI_WAIT_NONE = 0, KFI_WAIT_QUEUE = 3 };
enum kfi_cq_wait_cond { KFI_CQ_COND_NONE = 0 };

enum kfi_cq_format {
	KFI_CQ_FORMAT_UNSPEC = 0,
	KFI_CQ_FORMAT_CONTEXT = 1,
	KFI_CQ_FORMAT_MSG = 2,
	KFI_CQ_FORMAT_DATA = 3,
	KFI_CQ_FORMAT_TAGGED = 4,
};

/* Each shorter format is a prefix of this one. */
struct kfi_cq_tagged_entry {
	void *op_context;
	u64 flags;
	size_t len;
	void *buf;
	u64 data, tag;
};

struct kfi_cq_err_entry {
	void *op_context;
	u64 flags;
	size_t len;
	void *buf;
	u64 data, tag;
	size_t olen;
	int err, prov_errno;
	void *err_data;
	size_t err_data_size;
};

struct kfi_cq_attr {
	size_t size;
	u64 flags;
	enum kfi_cq_format format;
	enum kfi_wait_obj wait_obj;
	int signaling_vector;
	enum kfi_cq_wait_cond wait_cond;
	struct kfid_wait *wait_set;
};

struct kfi_ops_cq {
	size_t size;
	ssize_t (*read)(struct kfid_cq *self, void *entries, size_t count);
	ssize_t (*readfrom)(struct kfid_cq *self, void *entries, size_t count,
			    kfi_addr_t *sources);
	ssize_t (*readerr)(struct kfid_cq *self, struct kfi_cq_err_entry *entry,
			   u64 flags);
	ssize_t (*sread)(struct kfid_cq *self, void *entries, size_t count,
			 const void *cond, int timeout);
	ssize_t (*sreadfrom)(struct kfid_cq *self, void *entries, size_t count,
			     kfi_addr_t *sources, const void *cond,
			     int timeout);
	int (*signal)(struct kfid_cq *self);
	const char *(*strerror)(struct kfid_cq *self, int prov_errno,
				const void *err_data, char *text, size_t len);
};

struct kfid_cq {
	struct kfid fid;
	struct kfi_ops_cq *ops;
	kfi_comp_handler comp_handler;
};

static inline ssize_t kfi_cq_read(struct kfid_cq *queue, void *entries,
				  size_t count)
{
	return queue->ops->read(queue, entries, count);
}

static inline ssize_t kfi_cq_readfrom(struct kfid_cq *queue, void *entries,
				      size_t count, kfi_addr_t *sources)
{
	return queue->ops->readfrom(queue, entries, count, sources);
}

static inline ssize_t kfi_cq_readerr(struct kfid_cq *queue,
				     struct kfi_cq_err_entry *entry, u64 flags)
{
	return queue->ops->readerr(queue, entry, flags);
}

enum { KFI_MR_COMPLETE = 4 };

struct kfi_eq_attr {
	size_t size;
	u64 flags;
	enum kfi_wait_obj wait_obj;
	int signaling_vector;
	struct kfid_wait *wait_set;
};

struct kfi_eq_entry {
	struct kfid *fid;
	void *context;
	u64 data;
};

struct kfi_eq_err_entry {
	struct kfid *fid;
	void *context;
	u64 data;
	int err, prov_errno;
	void *err_data;
	size_t err_data_size;
};

struct kfi_ops_eq {
	size_t size;
	ssize_t (*read)(struct kfid_eq *self, u32 *type, void *entry,
			size_t len, u64 flags);
	ssize_t (*readerr)(struct kfid_eq *self, struct kfi_eq_err_entry *entry,
			   u64 flags);
	ssize_t (*write)(struct kfid_eq *self, u32 type, const void *entry,
			 size_t len, u64 flags);
	ssize_t (*sread)(struct kfid_eq *self, u32 *type, void *entry,
			 size_t len, int timeout, u64 flags);
	const char *(*strerror)(struct kfid_eq *self, int prov_errno,
				const void *err_data, char *text, size_t len);
};

struct kfid_eq {
	struct kfid fid;
	struct kfi_ops_eq *ops;
	kfi_event_handler event_handler;
};

static inline int kfi_eq_open(struct kfid_fabric *parent,
			      struct kfi_eq_attr *attr, struct kfid_eq **out,
			      kfi_event_handler handler, void *context)
{
	return parent->ops->eq_open(parent, attr, out, handler, context);
}

static inline ssize_t kfi_eq_read(struct kfid_eq *queue, u32 *type, void *entry,
				  size_t len, u64 flags)
{
	return queue->ops->read(queue, type, entry, len, flags);
}

#endif
