/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What kfi_cxi adds to kfabric: its addresses and its own calls. */
#ifndef SUBSET_KFI_CXI_EXT_H
#define SUBSET_KFI_CXI_EXT_H

#include <linux/types.h>

#define KFI_CXI_FAB_OPS_1 "cxi_fab_ops_v1"
#define KFI_CXI_DOM_OPS_1 "cxi_dom_ops_v1"

struct device;
struct kfid;

struct kfi_cxi_fabric_ops {
	/* Domains of this fabric object then reserve what their info says. */
	int (*enable_dynamic_rsrc_alloc)(struct kfid *fabric, bool on);
};

struct kfi_cxi_domain_ops {
	/* What scatterlists must be mapped for. */
	int (*get_device)(struct kfid *domain, struct device **out);
};

struct kcxi_addr {
	union {
		struct {
			u64 pid : 12, nic : 20, flags : 10;
		};
		u64 qw;
	};
};

#endif
