// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Fabrics and domains. */

#include "refused.h"
#include "soft.h"

#define SOFT_DEFAULT_VNI 255

static int soft_domain_close(struct kfid *fid)
{
	struct soft_domain *domain =
		container_of(fid, struct soft_domain, fid.fid);

	if (soft_wrong_context(true) ||
	    soft_violation(soft_cq_being_handled(),
			   "a completion handler closed a domain"))
		return -EDEADLK;
	if (atomic_read(&domain->users))
		return -EBUSY;
	soft_nic_put(domain->nic);
	atomic_dec(&domain->fabric->users);
	kfree(domain);
	return 0;
}

static struct kfi_ops soft_domain_fid_ops = {
	.close = soft_domain_close,
	.bind = SOFT_REFUSED,
	.control = SOFT_REFUSED,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_domain soft_domain_ops = {
	.av_open = soft_av_open,
	.cq_open = soft_cq_open,
	.scalable_ep = soft_endpoint_open,
	.endpoint = SOFT_REFUSED,
	.cntr_open = SOFT_REFUSED,
	.poll_open = SOFT_REFUSED,
	.stx_ctx = SOFT_REFUSED,
	.srx_ctx = SOFT_REFUSED,
	.query_atomic = SOFT_REFUSED,
};

static struct kfi_ops_mr soft_mr_ops = {
	.reg = SOFT_REFUSED,
	.regv = SOFT_REFUSED,
	.regbv = SOFT_REFUSED,
	.regattr = SOFT_REFUSED,
	.regsgl = SOFT_REFUSED,
};

static int soft_domain_open(struct kfid_fabric *parent, struct kfi_info *info,
			    struct kfid_domain **out, void *context)
{
	struct soft_domain *domain;
	struct soft_nic *nic;
	const u32 *key;

	if (soft_wrong_context(true) || !info || !info->src_addr || !out)
		return -EINVAL;
	if (!soft_info_is_supported(info))
		return -ENODATA;
	nic = soft_nic_get(((struct kcxi_addr *)info->src_addr)->nic);
	if (IS_ERR(nic))
		return PTR_ERR(nic);
	domain = kzalloc(sizeof(*domain), GFP_KERNEL);
	if (!domain) {
		soft_nic_put(nic);
		return -ENOMEM;
	}

	key = (const u32 *)info->domain_attr->auth_key;
	domain->vni = key ? *key : SOFT_DEFAULT_VNI;
	domain->nic = nic;
	domain->fabric = container_of(parent, struct soft_fabric, fid);
	domain->fid.fid.fclass = KFI_CLASS_DOMAIN;
	domain->fid.fid.context = context;
	domain->fid.fid.ops = &soft_domain_fid_ops;
	domain->fid.ops = &soft_domain_ops;
	domain->fid.mr = &soft_mr_ops;
	atomic_inc(&domain->fabric->users);
	*out = &domain->fid;
	return 0;
}

static int soft_fabric_close(struct kfid *fid)
{
	struct soft_fabric *fabric =
		container_of(fid, struct soft_fabric, fid.fid);

	if (atomic_read(&fabric->users))
		return -EBUSY;
	kfree(fabric);
	module_put(THIS_MODULE);
	return 0;
}

static struct kfi_ops soft_fabric_fid_ops = {
	.close = soft_fabric_close,
	.bind = SOFT_REFUSED,
	.control = SOFT_REFUSED,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_fabric soft_fabric_ops = {
	.domain = soft_domain_open,
	.passive_ep = SOFT_REFUSED,
	.eq_open = SOFT_REFUSED,
	.wait_open = SOFT_REFUSED,
};

int soft_fabric_open(struct kfi_fabric_attr *attr, struct kfid_fabric **out,
		     void *context)
{
	struct soft_fabric *fabric;

	if (strcmp(attr->name, SOFT_NAME))
		return -ENODATA;
	fabric = kzalloc(sizeof(*fabric), GFP_KERNEL);
	if (!fabric)
		return -ENOMEM;
	if (!try_module_get(THIS_MODULE)) {
		kfree(fabric);
		return -ENODEV;
	}
	fabric->fid.fid.fclass = KFI_CLASS_FABRIC;
	fabric->fid.fid.context = context;
	fabric->fid.fid.ops = &soft_fabric_fid_ops;
	fabric->fid.ops = &soft_fabric_ops;
	fabric->fid.api_version = attr->api_version;
	*out = &fabric->fid;
	return 0;
}
