// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Does nfsd's limit count only connections that have made no valid call? */

#include <linux/sunrpc/svc_xprt.h>

static_assert(XPT_PEER_VALID >= 0);
