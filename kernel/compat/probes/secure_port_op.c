// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Does nfsd ask the transport whether a request's port is privileged? */

#include <linux/sunrpc/svc_xprt.h>

size_t probe = offsetof(struct svc_xprt_ops, xpo_secure_port);
