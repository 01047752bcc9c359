// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Is there a helper that makes a kernel socket hold its namespace? */

#include <net/sock.h>

void (*probe)(struct sock *sk) = sk_net_refcnt_upgrade;
