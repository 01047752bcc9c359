// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Preloaded, this makes any RDMA device behave as Broadcom's does before
 * rdma-core 47: it advertises Send with Invalidate, and refuses to post one. The
 * device's vendor becomes $VERBS_VENDOR.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

static int (*real_post_send)(struct ibv_qp *qp, struct ibv_send_wr *chain,
			     struct ibv_send_wr **refused);

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain,
		     struct ibv_send_wr **refused)
{
	for (*refused = chain; *refused; *refused = (*refused)->next) {
		if ((*refused)->opcode == IBV_WR_SEND_WITH_INV)
			return -EINVAL;
	}
	return real_post_send(qp, chain, refused);
}

/* The target calls this for each queue, before it posts a Send there. */
int ibv_query_device(struct ibv_context *context,
		     struct ibv_device_attr *device)
{
	typeof(ibv_query_device) *real = dlsym(RTLD_NEXT, "ibv_query_device");
	int result = real(context, device);

	if (context->ops.post_send != post_send) {
		real_post_send = context->ops.post_send;
		context->ops.post_send = post_send;
	}
	device->vendor_id = strtoul(getenv("VERBS_VENDOR"), NULL, 0);
	device->device_cap_flags |= IBV_DEVICE_MEM_MGT_EXTENSIONS;
	return result;
}
