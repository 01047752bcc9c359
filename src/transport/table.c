// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/guard.h"
#include "transport/table.h"

const struct nvme_transport *const transport_table[] = {
	&tcp_transport,
#ifdef HAVE_RDMA
	&rdma_transport,
#endif
#ifdef HAVE_LIBFABRIC
	&ofi_transport,
#endif
	&bar_transport,	 &pci_transport, NULL,
};

static_assert(ARRAY_SIZE(transport_table) <= NVME_MAX_TRANSPORTS + 1, "fits");

void transports_prepare(void)
{
	guard_install();
}

void transports_prepare_exit(void)
{
#ifdef HAVE_LIBFABRIC
	ofi_prepare_exit();
#endif
}
