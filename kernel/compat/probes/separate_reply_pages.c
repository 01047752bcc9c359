// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Does an nfsd thread keep its reply pages in an array of their own? */

#include <linux/sunrpc/svc.h>

size_t probe = offsetof(struct svc_rqst, rq_pages_nfree);
