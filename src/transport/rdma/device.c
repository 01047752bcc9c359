// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A poll group's buffers are pinned only while a queue uses the device. */
#include <errno.h>
#include <stdlib.h>

#include "transport/rdma/rdma.h"

void *rdma_group_create(struct nvme_group *group)
{
	struct rdma_group *ours = calloc(1, sizeof(*ours));

	if (ours)
		ours->pool = nvme_group_pool(group);
	return ours;
}

struct ibv_mr *rdma_register(struct rdma_device *device, void *memory,
			     size_t size, bool host_writes, struct error *error)
{
	unsigned int access = IBV_ACCESS_LOCAL_WRITE |
			      (host_writes ? IBV_ACCESS_REMOTE_WRITE : 0);
	struct ibv_mr *region =
		ibv_reg_mr(device->domain, memory, size, access);

	if (!region)
		fail_errno(error,
			   "cannot pin %zu KiB (see ulimit -l and --buffers)",
			   size / KIB);
	return region;
}

struct rdma_device *rdma_device_get(struct rdma_group *group,
				    struct ibv_context *verbs,
				    struct error *error)
{
	struct rdma_device *device;

	LIST_FOREACH(device, &group->devices, link) {
		if (device->verbs == verbs) {
			device->users++;
			return device;
		}
	}
	device = calloc(1, sizeof(*device));
	if (!device) {
		fail_memory(error);
		return NULL;
	}
	device->verbs = verbs;
	device->users = 1;
	LIST_INSERT_HEAD(&group->devices, device, link);
	device->domain = ibv_alloc_pd(verbs);
	if (device->domain)
		device->pool = rdma_register(device, group->pool->base,
					     group->pool->size, false, error);
	else
		fail_errno(error, "cannot get a protection domain");
	if (device->pool)
		return device;
	rdma_device_put(device);
	return NULL;
}

void rdma_device_put(struct rdma_device *device)
{
	if (--device->users)
		return;
	if (device->pool)
		ibv_dereg_mr(device->pool);
	if (device->domain)
		ibv_dealloc_pd(device->domain);
	LIST_REMOVE(device, link);
	free(device);
}
