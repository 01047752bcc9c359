/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* kfabric's own error numbers; the rest are the kernel's. */
#ifndef SUBSET_KFI_ERRNO_H
#define SUBSET_KFI_ERRNO_H

#include <linux/errno.h>

#define KFI_EKEYREJECTED EKEYREJECTED

enum {
	KFI_ETOOSMALL = 257,
	KFI_EOPBADSTATE = 258,
	KFI_EAVAIL = 259,
	KFI_EBADFLAGS = 260,
	KFI_ENOCQ = 263,
	KFI_ENOKEY = 266,
	KFI_ENOAV = 267,
	KFI_EOVERRUN = 268,
};

#endif
