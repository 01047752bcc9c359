// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/data_map.h"
#include "host/host.h"

/* Another vendor's command of that number could do anything, so only ours gets it. */
void host_map_data(struct slingstone_device *device, uint64_t offset,
		   uint8_t *map, uint32_t length)
{
	struct nvme_command command = { NVME_DATA_MAP,
					.nsid = device->info.namespace_id };

	command.io.first_block = offset / device->info.block_size;
	command.dw12 = length;
	if (uuid_is_null(device->run) ||
	    host_call(&device->io, command, map, length, NULL))
		memset(map, UINT8_MAX, length);
}
