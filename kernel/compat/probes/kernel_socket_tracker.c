// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Is a socket that does not hold its namespace tracked all the same? */

#include <net/sock.h>

void *probe = __netns_tracker_free;
