// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Admin commands that stay in flight while others run. */
#include <errno.h>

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
	const struct nvme_command enable = {
		NVME_SET_FEATURES, .dw10 = NVME_FEATURE_EVENTS,
		.dw11 = device->optional_events &
			(NVME_EVENTS_NAMESPACE | NVME_EVENTS_ANA)
	};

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

/*
 * A Slingstone target fails our I/O once the namespace's number has passed to
 * another disk. Other targets only announce a change, so we must listen.
 */
int host_guard_namespace(struct slingstone_device *device)
{
	if (!uuid_is_null(device->run) ||
	    device->config.transport != &host_tcp ||
	    !(device->optional_events & NVME_EVENTS_NAMESPACE))
		return 0;
	if (host_watch_namespaces(device))
		return device->admin.broken.code;
	device->next_look = now_ns();
	/* It may have been replaced before we began to listen, so look again. */
	return host_choose_namespace(device, device->info.namespace_id);
}

/* Reading the log also lets the target announce the next change. */
static int read_log(struct slingstone_device *device, uint32_t *ids,
		    uint16_t count)
{
	const struct nvme_command command = {
		NVME_GET_LOG_PAGE,
		.nsid = NVME_ALL_NAMESPACES,
		.log = { .id = NVME_LOG_CHANGED_NAMESPACES,
			 .more_dwords_low = count - 1 },
	};

	return host_call(&device->admin, command, ids, count * sizeof(*ids),
			 NULL);
}

/* Identify would show growth too, but it lets I/O through to a replaced disk. */
void host_ask_for_changes(struct slingstone_device *device)
{
	uint32_t first;

	if (!read_log(device, &first, 1) && first)
		device->changed = true;
}

static int read_changes(struct slingstone_device *device, bool *ours)
{
	uint32_t ids[HOST_LIST_LENGTH];

	device->changed = false;
	if (read_log(device, ids, HOST_LIST_LENGTH) ||
	    !post(device, NVME_EVENT_REQUEST, announced))
		return device->error.code;
	for (size_t i = 0; i < HOST_LIST_LENGTH; i++)
		*ours |= ids[i] == device->info.namespace_id ||
			 ids[i] == NVME_ALL_NAMESPACES;
	return 0;
}

static int check_unchanged(struct slingstone_device *device)
{
	const struct slingstone_info first = device->info;
	struct slingstone_info now;
	bool listed = false;
	int result = read_changes(device, &listed) ?:
			     host_choose_namespace(device, first.namespace_id);

	now = device->info;
	device->info = first;
	if (result)
		return result;
	/* Without an identifier, any change may have been a replacement. */
	if (uuid_compare(now.uuid, first.uuid) ||
	    now.block_size != first.block_size ||
	    (listed && uuid_is_null(first.uuid)))
		return fail(&device->error, ENODEV,
			    "namespace %u is now another disk",
			    first.namespace_id);
	return 0;
}

void host_check_namespace(struct slingstone_device *device)
{
	uint64_t now = now_ns();

	if (now < device->next_look || device->io.broken.code)
		return;
	device->next_look = now + HOST_LOOK_EVERY_NS;
	/* The request for events is not overdue, however long it waits. */
	device->admin.silent_since = 0;
	if (host_poll(&device->admin, 0) < 0)
		device->io.broken = device->error;
	while (device->changed && !device->io.broken.code) {
		if (check_unchanged(device))
			device->io.broken = device->error;
	}
}
