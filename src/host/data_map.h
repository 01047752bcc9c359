/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Asking a Slingstone target where a namespace has holes; see NVME_DATA_MAP. */
#ifndef HOST_DATA_MAP_H
#define HOST_DATA_MAP_H

#include <slingstone.h>

#include "proto/nvme.h"

/*
 * Waits for the answer, while other callbacks may run. If the target cannot tell,
 * every bit is set. The device must not be one that reconnects.
 */
void host_map_data(struct slingstone_device *device, uint64_t offset,
		   uint8_t *map, uint32_t length);

#endif
