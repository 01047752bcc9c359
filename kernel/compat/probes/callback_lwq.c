// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Do callbacks wait on a lock-free queue, rather than on a locked list? */

#include <linux/sunrpc/svc.h>

static_assert(__same_type(((struct svc_serv *)NULL)->sv_cb_list, struct lwq));
