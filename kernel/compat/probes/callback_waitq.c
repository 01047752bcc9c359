// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Does the callback service sleep on its own queue, rather than in its pool? */

#include <linux/sunrpc/svc.h>

size_t probe = offsetof(struct svc_serv, sv_cb_waitq);
