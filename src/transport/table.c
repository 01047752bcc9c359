// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "transport/table.h"

const struct nvme_transport *const transport_table[] = {
	&tcp_transport,
#ifdef HAVE_RDMA
	&rdma_transport,
#endif
	NULL,
};

static_assert(ARRAY_SIZE(transport_table) <= NVME_MAX_TRANSPORTS + 1, "fits");
