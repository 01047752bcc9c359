/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The part of kfabric API 1.7 that we use: discovery and common objects. */
#ifndef SUBSET_KFABRIC_H
#define SUBSET_KFABRIC_H

#include <linux/bits.h>
#include <linux/completion.h>
#include <linux/kernel.h>
#include <linux/types.h>

#define KFI_MAJOR_VERSION 1
#define KFI_MINOR_VERSION 7
#define KFI_VERSION(major, minor) ((major) << 16 | (minor))
#define KFI_MAJOR(version) ((version) >> 16)

/* Capabilities, which double as operation and completion flags. */
#define KFI_MSG BIT_ULL(1)
#define KFI_RMA BIT_ULL(2)
#define KFI_TAGGED BIT_ULL(3)
#define KFI_ATOMIC BIT_ULL(4)
#define KFI_TAGGED_RMA BIT_ULL(6)
#define KFI_READ BIT_ULL(8)
#define KFI_WRITE BIT_ULL(9)
#define KFI_RECV BIT_ULL(10)
#define KFI_SEND BIT_ULL(11)
#define KFI_TRANSMIT KFI_SEND
#define KFI_REMOTE_READ BIT_ULL(12)
#define KFI_REMOTE_WRITE BIT_ULL(13)
#define KFI_MULTI_RECV BIT_ULL(16)
#define KFI_REMOTE_CQ_DATA BIT_ULL(17)
#define KFI_MORE BIT_ULL(18)
#define KFI_PEEK BIT_ULL(19)
#define KFI_FENCE BIT_ULL(21)
#define KFI_COMPLETION BIT_ULL(24)
#define KFI_TRANSMIT_COMPLETE BIT_ULL(27)
#define KFI_DELIVERY_COMPLETE BIT_ULL(28)
#define KFI_AFFINITY BIT_ULL(29)
#define KFI_TAGGED_MULTI_RECV BIT_ULL(31)
#define KFI_LOCAL_COMM BIT_ULL(51)
#define KFI_REMOTE_COMM BIT_ULL(52)
#define KFI_RMA_EVENT BIT_ULL(56)
#define KFI_SOURCE BIT_ULL(57)
#define KFI_NAMED_RX_CTX BIT_ULL(58)
#define KFI_DIRECTED_RECV BIT_ULL(59)
#define KFI_SELECTIVE_COMPLETION BIT_ULL(59)

#define KFI_MR_ENDPOINT 0x40
#define KFI_ORDER_NONE 0
#define KFI_ORDER_SAW BIT(7)

typedef u64 kfi_addr_t;
#define KFI_ADDR_UNSPEC U64_MAX
#define KFI_ADDR_NOTAVAIL U64_MAX

enum { KFI_FORMAT_UNSPEC = 0, KFI_ADDR_CXI = 6 };
enum { KFI_PROTO_UNSPEC = 0, KFI_PROTO_CXI = 9 };
enum { KFI_GETOPSFLAG = 2, KFI_SETOPSFLAG = 3, KFI_ENABLE = 6 };

enum {
	KFI_CLASS_FABRIC = 1,
	KFI_CLASS_DOMAIN = 2,
	KFI_CLASS_SEP = 4,
	KFI_CLASS_RX_CTX = 5,
	KFI_CLASS_TX_CTX = 7,
	KFI_CLASS_AV = 11,
	KFI_CLASS_MR = 12,
	KFI_CLASS_EQ = 13,
	KFI_CLASS_CQ = 14,
};

enum {
	KFI_TC_UNSPEC = 0,
	KFI_TC_BEST_EFFORT = 0x200,
	KFI_TC_LOW_LATENCY = 0x201,
	KFI_TC_DEDICATED_ACCESS = 0x202,
	KFI_TC_BULK_DATA = 0x203,
};

enum kfi_av_type { KFI_AV_UNSPEC = 0, KFI_AV_MAP = 1, KFI_AV_TABLE = 2 };
enum kfi_ep_type { KFI_EP_UNSPEC = 0, KFI_EP_MSG = 1, KFI_EP_RDM = 3 };
enum kfi_iov_type { KFI_KVEC = 1, KFI_BVEC = 2, KFI_SGL = 3 };
enum kfi_threading { KFI_THREAD_UNSPEC = 0, KFI_THREAD_SAFE = 1 };

enum kfi_progress {
	KFI_PROGRESS_UNSPEC = 0,
	KFI_PROGRESS_AUTO = 1,
	KFI_PROGRESS_MANUAL = 2,
};

enum kfi_resource_mgmt {
	KFI_RM_UNSPEC = 0,
	KFI_RM_DISABLED = 1,
	KFI_RM_ENABLED = 2,
};

struct bio_vec;
struct kfi_eq_attr;
struct kfi_wait_attr;
struct kfid;
struct kfid_cq;
struct kfid_domain;
struct kfid_eq;
struct kfid_fabric;
struct kfid_pep;
struct kfid_wait;
struct kvec;
struct scatterlist;

typedef void (*kfi_comp_handler)(struct kfid_cq *cq, void *context);
typedef void (*kfi_event_handler)(struct kfid_eq *eq, void *context);

struct kfi_tx_attr {
	u64 caps, mode, op_flags, msg_order, comp_order;
	size_t inject_size, size, iov_limit, rma_iov_limit;
	u32 tclass;
};

struct kfi_rx_attr {
	u64 caps, mode, op_flags, msg_order, comp_order;
	size_t total_buffered_recv, size, iov_limit;
};

struct kfi_ep_attr {
	enum kfi_ep_type type;
	u32 protocol, protocol_version;
	size_t max_msg_size, msg_prefix_size;
	size_t max_order_raw_size, max_order_war_size, max_order_waw_size;
	u64 mem_tag_format;
	size_t tx_ctx_cnt, rx_ctx_cnt;
	size_t auth_key_size;
	u8 *auth_key;
};

struct kfi_domain_attr {
	struct kfid_domain *domain;
	char *name;
	enum kfi_threading threading;
	enum kfi_progress control_progress, data_progress;
	enum kfi_resource_mgmt resource_mgmt;
	enum kfi_av_type av_type;
	int mr_mode;
	size_t mr_key_size, cq_data_size;
	size_t cq_cnt, ep_cnt, tx_ctx_cnt, rx_ctx_cnt;
	size_t max_ep_tx_ctx, max_ep_rx_ctx, max_ep_stx_ctx, max_ep_srx_ctx;
	size_t cntr_cnt, mr_iov_limit;
	u64 caps, mode;
	u8 *auth_key;
	size_t auth_key_size, max_err_data, mr_cnt;
	u32 tclass;
};

struct kfi_fabric_attr {
	struct kfid_fabric *fabric;
	char *name, *prov_name;
	u32 prov_version, api_version;
};

/* Owns everything it points to, except the handles. */
struct kfi_info {
	struct kfi_info *next;
	u64 caps, mode;
	u32 addr_format;
	size_t src_addrlen, dest_addrlen;
	void *src_addr, *dest_addr;
	struct kfid *handle;
	struct kfi_tx_attr *tx_attr;
	struct kfi_rx_attr *rx_attr;
	struct kfi_ep_attr *ep_attr;
	struct kfi_domain_attr *domain_attr;
	struct kfi_fabric_attr *fabric_attr;
};

struct kfi_ops {
	size_t size;
	int (*close)(struct kfid *self);
	int (*bind)(struct kfid *self, struct kfid *other, u64 flags);
	int (*control)(struct kfid *self, int command, void *arg);
	int (*ops_open)(struct kfid *self, const char *name, u64 flags,
			void **ops, void *context);
};

/* The first member of every object. */
struct kfid {
	size_t fclass;
	void *context;
	struct kfi_ops *ops;
	struct completion comp;
	atomic_t ref_cnt;
};

struct kfi_ops_fabric {
	size_t size;
	int (*domain)(struct kfid_fabric *self, struct kfi_info *info,
		      struct kfid_domain **out, void *context);
	int (*passive_ep)(struct kfid_fabric *self, struct kfi_info *info,
			  struct kfid_pep **out, void *context);
	int (*eq_open)(struct kfid_fabric *self, struct kfi_eq_attr *attr,
		       struct kfid_eq **out, kfi_event_handler handler,
		       void *context);
	int (*wait_open)(struct kfid_fabric *self, struct kfi_wait_attr *attr,
			 struct kfid_wait **out);
};

struct kfid_fabric {
	struct kfid fid;
	struct kfi_ops_fabric *ops;
	u32 api_version;
};

struct kfi_info *kfi_allocinfo(void);
struct kfi_info *kfi_dupinfo(const struct kfi_info *info);
void kfi_freeinfo(struct kfi_info *list);
int kfi_getinfo(u32 version, const char *node, const char *service, u64 flags,
		struct kfi_info *hints, struct kfi_info **list);
int kfi_fabric(struct kfi_fabric_attr *attr, struct kfid_fabric **out,
	       void *context);

static inline int kfi_close(struct kfid *object)
{
	return object->ops->close(object);
}

static inline int kfi_control(struct kfid *object, int command, void *arg)
{
	return object->ops->control(object, command, arg);
}

/* A provider's own calls, by the name of their table. */
static inline int kfi_open_ops(struct kfid *object, const char *name, u64 flags,
			       void **ops, void *context)
{
	return object->ops->ops_open(object, name, flags, ops, context);
}

#endif
