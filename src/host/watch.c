// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Admin commands that stay in flight while others run. */
#include "host/host.h"
#include "proto/log_page.h"

static bool post(struct slingstone_device *device, uint8_t opcode,
		 slingstone_callback *done)
{
	struct host_request *request =
		host_request_get(&device->admin, done, device);

	if (!request)
		return false;
	request->command.opcode = opcode;
	host_submit(&device->admin, request);
	return true;
}

static void announced(void *context, int result)
{
	struct slingstone_device *device = context;

	device->changed = !result;
}

int host_watch_namespaces(struct slingstone_device *device)
{
	const struct nvme_command enable = { NVME_SET_FEATURES,
					     .dw10 = NVME_FEATURE_EVENTS,
					     .dw11 = NVME_EVENTS_NAMESPACE };

	if (!(device->optional_events & NVME_EVENTS_NAMESPACE))
		return 0;
	if (host_call(&device->admin, enable, NULL, 0, NULL) ||
	    !post(device, NVME_EVENT_REQUEST, announced))
		return fail_within(&device->error, "asking for events");
	return 0;
}

static void kept_alive(void *context, int result)
{
	struct slingstone_device *device = context;

	device->keeping_alive = false;
}

void host_keep_alive(struct slingstone_device *device)
{
	if (!device->keeping_alive)
		device->keeping_alive =
			post(device, NVME_KEEP_ALIVE, kept_alive);
}
