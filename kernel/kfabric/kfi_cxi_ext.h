/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The address of a Slingshot endpoint. */
#ifndef SUBSET_KFI_CXI_EXT_H
#define SUBSET_KFI_CXI_EXT_H

#include <linux/types.h>

struct kcxi_addr {
	union {
		struct {
			u64 pid : 12, nic : 20, flags : 10;
		};
		u64 qw;
	};
};

#endif
