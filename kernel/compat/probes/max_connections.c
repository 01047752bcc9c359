// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Can nfsd's limit on connections be set? */

#include <linux/sunrpc/svc.h>

static_assert(sizeof_field(struct svc_serv, sv_maxconn));
