// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What no shim can make up for. This is compiled just as the probes are, so it
 * also shows that one of those fails only for want of its feature.
 */

#include <linux/sunrpc/svc_xprt.h>
#include <net/sock.h>

#ifndef CONFIG_SUNRPC_BACKCHANNEL
#error "the kernel must be configured with NFS_V4_1"
#endif

/* Before this operation, nfsd lost a deferred call without a word to us. */
size_t required = offsetof(struct svc_xprt_ops, xpo_release_ctxt);
