/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Calls that kfi_cxi lacks, and those that kfi_soft does not model. */
#ifndef SOFT_REFUSED_H
#define SOFT_REFUSED_H

#include <kfabric.h>
#include <linux/errno.h>

long soft_refuse(void);

/*
 * Fills an operation slot of any signature with a call that gives -ENOSYS.
 * Every architecture we build for lets a callee ignore its arguments.
 */
#define SOFT_REFUSED ((void *)soft_refuse)

#endif
