// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Discovery: which hints kfi_cxi accepts, and what it answers. */

#include "soft.h"

#define SOFT_TX_CAPS                                           \
	(KFI_MSG | KFI_RMA | KFI_SEND | KFI_READ | KFI_WRITE | \
	 KFI_NAMED_RX_CTX | KFI_TAGGED | KFI_TAGGED_RMA)
#define SOFT_RX_CAPS                                                         \
	(KFI_MSG | KFI_RMA | KFI_RECV | KFI_REMOTE_READ | KFI_REMOTE_WRITE | \
	 KFI_MULTI_RECV | KFI_TAGGED | KFI_DIRECTED_RECV)
#define SOFT_CAPS \
	(SOFT_TX_CAPS | SOFT_RX_CAPS | KFI_LOCAL_COMM | KFI_REMOTE_COMM)
#define SOFT_TX_SIZE 16384
#define SOFT_RX_SIZE 2048
#define SOFT_IOV_LIMIT 256

/* Fills in what the consumer left open; false if it asks for too much. */
bool soft_settle_tx_attr(struct kfi_tx_attr *attr, u64 caps)
{
	attr->caps = attr->caps ?: caps & SOFT_TX_CAPS;
	attr->op_flags = attr->op_flags ?: SOFT_TX_OP_FLAGS & ~KFI_MORE;
	attr->size = attr->size ?: SOFT_TX_SIZE;
	attr->iov_limit = attr->iov_limit ?: SOFT_IOV_LIMIT;

	return !(attr->caps & ~(caps & SOFT_TX_CAPS)) && !attr->mode &&
	       !(attr->op_flags & ~SOFT_TX_OP_FLAGS) && !attr->msg_order &&
	       !attr->comp_order && !attr->inject_size &&
	       attr->size <= SOFT_TX_SIZE &&
	       attr->iov_limit <= SOFT_IOV_LIMIT &&
	       (!attr->tclass || (attr->tclass >= KFI_TC_BEST_EFFORT &&
				  attr->tclass <= KFI_TC_BULK_DATA));
}

bool soft_settle_rx_attr(struct kfi_rx_attr *attr, u64 caps)
{
	attr->caps = attr->caps ?: caps & SOFT_RX_CAPS;
	attr->op_flags = attr->op_flags ?: KFI_COMPLETION;
	attr->size = attr->size ?: SOFT_RX_SIZE;
	attr->iov_limit = attr->iov_limit ?: SOFT_IOV_LIMIT;

	return !(attr->caps & ~(caps & SOFT_RX_CAPS)) && !attr->mode &&
	       !(attr->op_flags & ~SOFT_RX_OP_FLAGS) && !attr->msg_order &&
	       !attr->comp_order && !attr->total_buffered_recv &&
	       attr->size <= SOFT_RX_SIZE && attr->iov_limit <= SOFT_IOV_LIMIT;
}

static bool soft_key_is_supported(const u8 *key, size_t size)
{
	return size ? size == sizeof(u32) : !key;
}

static bool soft_ep_attr_is_supported(const struct kfi_ep_attr *attr)
{
	return (attr->type == KFI_EP_UNSPEC || attr->type == KFI_EP_RDM) &&
	       (!attr->protocol || attr->protocol == KFI_PROTO_CXI) &&
	       attr->max_msg_size <= U32_MAX && !attr->msg_prefix_size &&
	       !attr->max_order_raw_size && !attr->max_order_war_size &&
	       !attr->max_order_waw_size && !attr->mem_tag_format &&
	       attr->tx_ctx_cnt <= SOFT_MAX_CONTEXTS &&
	       attr->rx_ctx_cnt <= SOFT_MAX_CONTEXTS &&
	       soft_key_is_supported(attr->auth_key, attr->auth_key_size);
}

static bool soft_domain_attr_is_supported(const struct kfi_domain_attr *attr)
{
	return attr->threading <= KFI_THREAD_SAFE &&
	       attr->resource_mgmt != KFI_RM_ENABLED &&
	       attr->av_type != KFI_AV_TABLE &&
	       !(attr->mr_mode & ~KFI_MR_ENDPOINT) && !attr->cq_data_size &&
	       !attr->cntr_cnt && !attr->max_ep_stx_ctx &&
	       !attr->max_ep_srx_ctx && !attr->mode &&
	       soft_key_is_supported(attr->auth_key, attr->auth_key_size);
}

bool soft_info_is_supported(const struct kfi_info *info)
{
	u64 caps = info->caps ?: SOFT_CAPS;
	struct kfi_tx_attr tx;
	struct kfi_rx_attr rx;

	if (!info->tx_attr || !info->rx_attr || !info->ep_attr ||
	    !info->domain_attr || !info->fabric_attr)
		return false;
	tx = *info->tx_attr;
	rx = *info->rx_attr;

	return !(caps & ~SOFT_CAPS) &&
	       (!info->addr_format || info->addr_format == KFI_ADDR_CXI) &&
	       (!info->fabric_attr->prov_name ||
		!strcmp(info->fabric_attr->prov_name, SOFT_NAME)) &&
	       soft_settle_tx_attr(&tx, caps) &&
	       soft_settle_rx_attr(&rx, caps) &&
	       soft_ep_attr_is_supported(info->ep_attr) &&
	       soft_domain_attr_is_supported(info->domain_attr);
}

/* As on kfi_cxi, a large number silently wraps. */
int soft_parse_pid(const char *service, int absent)
{
	u16 number;

	if (!service)
		return absent;
	return kstrtou16(service, 10, &number) ?: number % SOFT_PIDS;
}

static bool soft_copy_key(u8 **key, size_t *size, const u8 *hinted)
{
	if (!hinted)
		return true;
	*size = sizeof(u32);
	*key = kmemdup(hinted, *size, GFP_KERNEL);
	return *key;
}

static bool soft_apply_hints(struct kfi_info *info,
			     const struct kfi_info *hints)
{
	struct kfi_domain_attr *domain = info->domain_attr;
	struct kfi_ep_attr *ep = info->ep_attr;

	info->caps = hints->caps;
	*info->tx_attr = *hints->tx_attr;
	*info->rx_attr = *hints->rx_attr;
	ep->tx_ctx_cnt = hints->ep_attr->tx_ctx_cnt;
	ep->rx_ctx_cnt = hints->ep_attr->rx_ctx_cnt;
	domain->tclass = hints->domain_attr->tclass;

	return soft_copy_key(&ep->auth_key, &ep->auth_key_size,
			     hints->ep_attr->auth_key) &&
	       soft_copy_key(&domain->auth_key, &domain->auth_key_size,
			     hints->domain_attr->auth_key);
}

static struct kfi_info *soft_describe(__be32 ip, int pid,
				      const struct kfi_info *hints)
{
	struct kcxi_addr address = { .qw = 0 };
	struct kfi_info *info = kfi_allocinfo();

	if (!info || (hints && !soft_apply_hints(info, hints)))
		goto fail;

	info->caps = info->caps ?: SOFT_CAPS;
	soft_settle_tx_attr(info->tx_attr, info->caps);
	soft_settle_rx_attr(info->rx_attr, info->caps);
	info->ep_attr->type = KFI_EP_RDM;
	info->ep_attr->protocol = KFI_PROTO_CXI;
	info->ep_attr->max_msg_size = U32_MAX;
	if (!info->ep_attr->tx_ctx_cnt)
		info->ep_attr->tx_ctx_cnt = SOFT_MAX_CONTEXTS;
	if (!info->ep_attr->rx_ctx_cnt)
		info->ep_attr->rx_ctx_cnt = SOFT_MAX_CONTEXTS;
	info->domain_attr->threading = KFI_THREAD_SAFE;
	info->domain_attr->resource_mgmt = KFI_RM_DISABLED;

	address.nic = soft_nic_address(ip);
	address.pid = pid;
	info->addr_format = KFI_ADDR_CXI;
	info->src_addrlen = sizeof(address);
	info->src_addr = kmemdup(&address, sizeof(address), GFP_KERNEL);
	info->domain_attr->name =
		kasprintf(GFP_KERNEL, "cxi%d", soft_nic_index(ip));
	info->fabric_attr->name = kstrdup(SOFT_NAME, GFP_KERNEL);
	info->fabric_attr->prov_name = kstrdup(SOFT_NAME, GFP_KERNEL);
	if (info->src_addr && info->domain_attr->name &&
	    info->fabric_attr->name && info->fabric_attr->prov_name)
		return info;
fail:
	kfi_freeinfo(info);
	return NULL;
}

/* The NIC that was asked for comes first; every local NIC follows. */
int soft_getinfo(u32 version, const char *node, const char *service, u64 flags,
		 struct kfi_info *hints, struct kfi_info **list)
{
	int pid = soft_parse_pid(service, SOFT_PID_ANY);
	struct kfi_info **tail = list;
	__be32 ips[1 + SOFT_MAX_NICS];
	int count = 0, i;

	*list = NULL;
	if (soft_wrong_context(true))
		return -EINVAL;
	if (pid < 0 || (hints && !soft_info_is_supported(hints)))
		return -ENODATA;
	if (node) {
		ips[count++] = soft_find_nic(node);
		if (!ips[0] || !(flags & KFI_SOURCE))
			return -ENODATA;
	}
	count += soft_list_nics(ips + count);

	for (i = 0; i < count; i++) {
		*tail = soft_describe(ips[i], pid, hints);
		if (!*tail) {
			kfi_freeinfo(*list);
			*list = NULL;
			return -ENOMEM;
		}
		tail = &(*tail)->next;
	}
	return count ? 0 : -ENODATA;
}
