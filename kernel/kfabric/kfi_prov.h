/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a provider hands to the kfabric core. */
#ifndef SUBSET_KFI_PROV_H
#define SUBSET_KFI_PROV_H

#include <kfabric.h>

struct kfi_context {
	void *internal[4];
};

struct kfi_provider {
	u32 version, kfi_version;
	struct kfi_context context;
	const char *name;
	int (*kgetinfo)(u32 version, const char *node, const char *service,
			u64 flags, struct kfi_info *hints,
			struct kfi_info **list);
	int (*kfabric)(struct kfi_fabric_attr *attr, struct kfid_fabric **out,
		       void *context);
	void (*cleanup)(void);
	struct completion comp;
	atomic_t ref_cnt;
};

int kfi_provider_register(struct kfi_provider *provider);
int kfi_provider_deregister(struct kfi_provider *provider);

#endif
