// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Scalable endpoints: a PID on a VNI. Data moves only through contexts. */

#include "refused.h"
#include "soft.h"

static struct soft_endpoint *to_soft_endpoint(struct kfid *fid)
{
	return container_of(fid, struct soft_endpoint, fid.fid);
}

static int soft_endpoint_close(struct kfid *fid)
{
	struct soft_endpoint *ep = to_soft_endpoint(fid);
	struct soft_nic *nic = ep->domain->nic;

	if (soft_wrong_context(true))
		return -EINVAL;
	if (memchr_inv(ep->tx, 0, sizeof(ep->tx)) ||
	    memchr_inv(ep->rx, 0, sizeof(ep->rx)))
		return -EBUSY;

	spin_lock(&nic->lock);
	list_del(&ep->entry);
	spin_unlock(&nic->lock);
	if (ep->av)
		atomic_dec(&ep->av->users);
	atomic_dec(&ep->domain->users);
	kfree(ep);
	return 0;
}

static int soft_endpoint_bind(struct kfid *fid, struct kfid *other, u64 flags)
{
	struct soft_endpoint *ep = to_soft_endpoint(fid);
	struct soft_av *av;

	if (!other)
		return -EINVAL;
	if (other->fclass != KFI_CLASS_AV)
		return -ENOSYS;
	av = container_of(other, struct soft_av, fid.fid);
	if (av->domain != ep->domain || ep->av)
		return -EINVAL;
	atomic_inc(&av->users);
	ep->av = av;
	return 0;
}

static int soft_endpoint_control(struct kfid *fid, int command, void *arg)
{
	if (command != KFI_ENABLE || soft_wrong_context(true))
		return -EINVAL;
	return to_soft_endpoint(fid)->av ? 0 : -KFI_ENOAV;
}

static int soft_endpoint_getname(struct kfid *fid, void *raw, size_t *len)
{
	struct kcxi_addr address = { .qw = 0 };
	struct soft_endpoint *ep;

	if (fid->fclass != KFI_CLASS_SEP)
		return -ENOSYS;
	if (*len < sizeof(address))
		return -KFI_ETOOSMALL;
	ep = to_soft_endpoint(fid);
	address.nic = soft_nic_address(ep->domain->nic->ip);
	address.pid = ep->pid;
	*len = sizeof(address);
	memcpy(raw, &address, sizeof(address));
	return 0;
}

static struct kfi_ops soft_endpoint_fid_ops = {
	.close = soft_endpoint_close,
	.bind = soft_endpoint_bind,
	.control = soft_endpoint_control,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_ep soft_endpoint_ops = {
	.tx_ctx = soft_tx_open,
	.rx_ctx = soft_rx_open,
	.cancel = SOFT_REFUSED,
	.getopt = SOFT_REFUSED,
	.setopt = SOFT_REFUSED,
};

static struct kfi_ops_cm soft_cm_ops = {
	.getname = soft_endpoint_getname,
	.setname = SOFT_REFUSED,
	.getpeer = SOFT_REFUSED,
	.connect = SOFT_REFUSED,
	.listen = SOFT_REFUSED,
	.accept = SOFT_REFUSED,
	.reject = SOFT_REFUSED,
	.shutdown = SOFT_REFUSED,
	.join = SOFT_REFUSED,
};

/* The automatic PID is the lowest free one, which may be another's to have. */
static int soft_endpoint_claim(struct soft_endpoint *ep, unsigned int pid)
{
	struct soft_nic *nic = ep->domain->nic;
	DECLARE_BITMAP(taken, SOFT_PIDS) = {};
	struct soft_endpoint *other;
	int err = -EADDRINUSE;

	spin_lock(&nic->lock);
	list_for_each_entry(other, &nic->endpoints, entry)
		if (other->vni == ep->vni)
			__set_bit(other->pid, taken);
	if (pid == SOFT_PID_ANY)
		pid = find_first_zero_bit(taken, SOFT_PIDS);
	if (pid < SOFT_PIDS && !test_bit(pid, taken)) {
		ep->pid = pid;
		list_add(&ep->entry, &nic->endpoints);
		err = 0;
	}
	spin_unlock(&nic->lock);
	return err;
}

int soft_endpoint_open(struct kfid_domain *parent, struct kfi_info *info,
		       struct kfid_ep **out, void *context)
{
	struct soft_domain *domain =
		container_of(parent, struct soft_domain, fid);
	const struct kcxi_addr *address;
	struct soft_endpoint *ep;
	const u32 *key;
	int err;

	if (soft_wrong_context(true) || !info || !info->src_addr || !out)
		return -EINVAL;
	if (!soft_endpoint_is_supported(info))
		return -ENODATA;
	address = info->src_addr;
	if (info->addr_format != KFI_ADDR_CXI ||
	    info->src_addrlen != sizeof(*address) ||
	    address->nic != soft_nic_address(domain->nic->ip))
		return -EINVAL;
	ep = kzalloc(sizeof(*ep), GFP_KERNEL);
	if (!ep)
		return -ENOMEM;

	key = (const u32 *)info->ep_attr->auth_key;
	ep->vni = key ? *key : domain->vni;
	ep->domain = domain;
	ep->caps = info->caps;
	ep->tx_attr = *info->tx_attr;
	ep->rx_attr = *info->rx_attr;
	ep->tx_count = info->ep_attr->tx_ctx_cnt ?: SOFT_MAX_CONTEXTS;
	ep->rx_count = info->ep_attr->rx_ctx_cnt ?: SOFT_MAX_CONTEXTS;
	ep->fid.fid.fclass = KFI_CLASS_SEP;
	ep->fid.fid.context = context;
	ep->fid.fid.ops = &soft_endpoint_fid_ops;
	ep->fid.ops = &soft_endpoint_ops;
	ep->fid.cm = &soft_cm_ops;
	ep->fid.msg = &soft_msg_ops;
	ep->fid.rma = &soft_rma_ops;
	ep->fid.tagged = &soft_tagged_ops;

	err = -EINVAL;
	if (ep->vni && ep->vni <= U16_MAX)
		err = soft_endpoint_claim(ep, address->pid);
	if (err) {
		kfree(ep);
		return err;
	}
	atomic_inc(&domain->users);
	*out = &ep->fid;
	return 0;
}
