/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An endpoint's own address. The connection calls exist only as slots. */
#ifndef SUBSET_KFI_CM_H
#define SUBSET_KFI_CM_H

#include <kfi_endpoint.h>

struct kfid_mc;

struct kfi_ops_cm {
	size_t size;
	int (*setname)(struct kfid *self, void *raw, size_t len);
	int (*getname)(struct kfid *self, void *raw, size_t *len);
	int (*getpeer)(struct kfid_ep *self, void *raw, size_t *len);
	int (*connect)(struct kfid_ep *self, const void *raw, const void *param,
		       size_t len);
	int (*listen)(struct kfid_pep *self);
	int (*accept)(struct kfid_ep *self, const void *param, size_t len);
	int (*reject)(struct kfid_pep *self, struct kfid *request,
		      const void *param, size_t len);
	int (*shutdown)(struct kfid_ep *self, u64 flags);
	int (*join)(struct kfid_ep *self, const void *raw, u64 flags,
		    struct kfid_mc **out, void *context);
};

static inline int kfi_getname(struct kfid *self, void *raw, size_t *len)
{
	return container_of(self, struct kfid_ep, fid)
		->cm->getname(self, raw, len);
}

#endif
