// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening a device: connect, enable, identify, and add an I/O queue. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/host.h"
#include "proto/log_page.h"

#define MAX_TRANSFER_SHIFT 25 /* 65,536 of the smallest blocks */
#define READY_POLL_US 500
#define WATCHING_DEPTH 3 /* an event request, Keep Alive, and one more */
#define CONNECT_FIELD(name) offsetof(struct nvme_connect_data, name)

static bool blames(const struct nvme_completion *completion, size_t field)
{
	return nvme_status(completion) == NVME_CONNECT_BAD_PARAMETER &&
	       (uint32_t)completion->result == (NVME_CONNECT_IN_DATA | field);
}

static int explain_refusal(struct slingstone_device *device,
			   const struct nvme_completion *completion)
{
	const struct host_config *config = &device->config;
	enum nvme_status status = nvme_status(completion);

	if (status == NVME_CONNECT_BAD_HOST)
		return fail(&device->error, EACCES,
			    "%s does not allow the host %s%s",
			    config->subsystem_nqn, config->host_nqn,
			    *config->keys.paths[NVME_TLS_KEY] ?
				    "" :
				    ", or not without TLS");
	if (blames(completion, CONNECT_FIELD(subsystem_nqn)))
		return fail(&device->error, ENOENT,
			    "there is no subsystem %s there",
			    config->subsystem_nqn);
	return fail_within(&device->error, "connecting");
}

static int send_connect(struct slingstone_device *device,
			struct host_queue *queue, uint16_t queue_id,
			struct nvme_completion *completion)
{
	const struct host_config *config = &device->config;
	bool admin = queue == &device->admin;
	struct nvme_connect_data data = { .controller_id =
						  device->controller_id };
	/* There is no keep-alive by default, as our caller may not poll for hours. */
	struct nvme_command command = {
		.opcode = NVME_FABRICS,
		.fabrics_type = NVME_CONNECT,
		.connect.queue_id = queue_id,
		.connect.last_entry = admin ? NVME_ADMIN_DEPTH - 1 :
					      device->info.depth,
		.connect.attributes = NVME_CONNECT_NO_FLOW_CONTROL,
		.connect.keep_alive_ms = queue_id ? 0 : config->keep_alive_ms,
	};
	unsigned int admin_depth =
		config->transport == &host_tcp ? WATCHING_DEPTH : 1;

	uuid_copy(data.host_id, config->host_id);
	memcpy(data.subsystem_nqn, config->subsystem_nqn, NVME_NQN_FIELD);
	memcpy(data.host_nqn, config->host_nqn, NVME_NQN_FIELD);
	queue->admin = admin;
	if (host_queue_open(queue, config,
			    admin ? admin_depth : device->info.depth,
			    &device->error))
		return device->error.code;
	device->config.psk_form = queue->psk_form;
	queue->capsule_data = sizeof(data);
	if (host_call(queue, command, &data, sizeof(data), completion))
		return explain_refusal(device, completion);
	return host_authenticate(queue, completion);
}

/*
 * Asks it for a queue that no controller has. The refusal blames the ID if that
 * is unknown, and the host if the controller is now another's. SPDK has a status
 * of its own for the queue, which it gives only if the controller is in service.
 */
enum host_controller_state
host_ask_after_controller(struct slingstone_device *device, uint16_t id)
{
	struct nvme_completion completion = {};
	enum nvme_status status;
	int result;

	device->controller_id = id;
	result = send_connect(device, &device->admin, UINT16_MAX, &completion);
	status = nvme_status(&completion);
	if (blames(&completion, CONNECT_FIELD(controller_id)) ||
	    blames(&completion, CONNECT_FIELD(host_nqn)) ||
	    blames(&completion, CONNECT_FIELD(host_id)))
		return HOST_CONTROLLER_GONE;
	if (result == -ECONNREFUSED || result == -EKEYREJECTED ||
	    status == NVME_CONNECT_BAD_HOST ||
	    blames(&completion, CONNECT_FIELD(subsystem_nqn)))
		return HOST_CONTROLLER_SHUT_OUT;
	if (status == NVME_QUEUE_ID_INVALID)
		return HOST_CONTROLLER_IN_SERVICE;
	return status ? HOST_CONTROLLER_EXISTS : HOST_CONTROLLER_UNKNOWN;
}

static int access_register(struct slingstone_device *device,
			   enum nvme_fabrics_type type,
			   enum nvme_register offset, uint64_t *value)
{
	struct nvme_command command = {
		.opcode = NVME_FABRICS,
		.fabrics_type = type,
		.property = { offset == NVME_CAP, offset, *value },
	};
	struct nvme_completion completion;

	if (host_call(&device->admin, command, NULL, 0, &completion))
		return fail_within(&device->error, "enabling the controller");
	*value = completion.result;
	return 0;
}

static int enable(struct slingstone_device *device, uint64_t capabilities)
{
	uint64_t deadline = now_ns() + device->config.timeout_ms * NS_PER_MS;
	uint64_t value = NVME_CC_ENABLE | NVME_CC_ENTRY_SIZES |
			 NVME_CC_PAGE(NVME_CAP_PAGE_SHIFT(capabilities));

	if (access_register(device, NVME_PROPERTY_SET, NVME_CC, &value))
		return device->error.code;
	for (;;) {
		value = 0;
		if (access_register(device, NVME_PROPERTY_GET, NVME_CSTS,
				    &value))
			return device->error.code;
		if (value & NVME_CSTS_FATAL)
			return fail(&device->error, EIO,
				    "the controller has failed");
		if (value & NVME_CSTS_READY)
			return 0;
		if (now_ns() > deadline)
			return fail(&device->error, ETIMEDOUT,
				    "the controller did not become ready");
		usleep(READY_POLL_US);
	}
}

static int identify(struct slingstone_device *device,
		    enum nvme_identify_kind kind, uint32_t id, void *data)
{
	struct nvme_command command = { NVME_IDENTIFY, .nsid = id,
					.dw10 = kind };

	return host_call(&device->admin, command, data, NVME_PAGE, NULL);
}

/* A target from before NVMe 1.3 has no descriptors. */
static void identify_uuid(struct slingstone_device *device,
			  const struct nvme_namespace_data *data)
{
	uint8_t *uuid = device->info.uuid, list[NVME_PAGE];

	uuid_copy(device->nguid, data->nguid);
	memcpy(uuid, data->nguid, sizeof(data->nguid));
	if (uuid_is_null(uuid))
		memcpy(uuid, data->eui64, sizeof(data->eui64));
	if (identify(device, NVME_IDENTIFY_DESCRIPTORS,
		     device->info.namespace_id, list))
		return;
	for (size_t at = 0; at + 4 + sizeof(uuid_t) <= sizeof(list) && list[at];
	     at += 4 + list[at + 1]) {
		if (list[at] == NVME_DESCRIPTOR_UUID)
			uuid_copy(uuid, &list[at + 4]);
	}
}

int host_list_namespaces(struct slingstone_device *device, uint32_t after,
			 uint32_t ids[HOST_LIST_LENGTH])
{
	return identify(device, NVME_IDENTIFY_ACTIVE_LIST, after, ids);
}

int host_choose_namespace(struct slingstone_device *device, uint32_t id)
{
	struct slingstone_info *info = &device->info;
	uint32_t active[HOST_LIST_LENGTH];
	struct nvme_namespace_data data;
	unsigned int format, shift;

	active[0] = id;
	if (!active[0] && host_list_namespaces(device, 0, active))
		return device->error.code;
	if (!active[0])
		return fail(&device->error, ENODEV,
			    "the subsystem has no namespace");
	info->namespace_id = active[0];
	if (identify(device, NVME_IDENTIFY_NAMESPACE, info->namespace_id,
		     &data))
		return fail_within(&device->error, "namespace %u",
				   info->namespace_id);
	if (!data.nsze)
		return fail(&device->error, ENODEV, "there is no namespace %u",
			    info->namespace_id);

	format = (data.flbas & 0x0f) | (data.flbas & 0x60) >> 1;
	shift = data.lbaf[format].lbads;
	if (data.lbaf[format].ms || shift < 9 || shift > 16 ||
	    data.nsze > UINT64_MAX >> shift || 1u << shift > info->max_transfer)
		return fail(
			&device->error, EOPNOTSUPP,
			"namespace %u has metadata or an unusual block size",
			info->namespace_id);
	info->size = sizeof(*info);
	info->block_size = 1u << shift;
	info->bytes = data.nsze << shift;
	info->read_only = data.nsattr & NVME_NSATTR_READ_ONLY;
	uuid_clear(device->run);
	if (!memcmp(data.signature, NVME_SLINGSTONE_SIGNATURE,
		    sizeof(NVME_SLINGSTONE_SIGNATURE)))
		uuid_copy(device->run, data.run);
	identify_uuid(device, &data);
	return device->admin.broken.code;
}

int host_enable(struct slingstone_device *device)
{
	struct slingstone_info *info = &device->info;
	struct nvme_completion connected = {};
	struct nvme_controller_data data;
	uint64_t capabilities = 0;
	unsigned int shift;

	device->controller_id = NVME_ANY_CONTROLLER;
	if (host_check_keys(&device->config.keys, &device->error) ||
	    send_connect(device, &device->admin, 0, &connected) ||
	    access_register(device, NVME_PROPERTY_GET, NVME_CAP,
			    &capabilities) ||
	    enable(device, capabilities) ||
	    identify(device, NVME_IDENTIFY_CONTROLLER, 0, &data))
		return device->error.code;
	shift = data.mdts ? data.mdts + NVME_CAP_PAGE_SHIFT(capabilities) :
			    UINT8_MAX;
	info->max_transfer = 1u << MIN(shift, MAX_TRANSFER_SHIFT);
	info->max_transfer =
		MIN(info->max_transfer,
		    device->config.transport->max_transfer ?: UINT32_MAX);
	info->depth = MIN(MIN(device->config.depth, HOST_MAX_DEPTH),
			  MAX(NVME_CAP_LAST_ENTRY(capabilities), 1));
	if (data.maxcmd)
		info->depth = MIN(info->depth, data.maxcmd);
	device->optional_commands = data.oncs;
	device->optional_events = data.oaes;
	device->has_cache = data.vwc & NVME_VWC_PRESENT;
	device->controller_id = connected.result;
	device->capsule_data =
		data.ioccsz > 4 && !data.icdoff ? (data.ioccsz - 4) * 16 : 0;
	return 0;
}

static int connect_io(struct slingstone_device *device, uint16_t queue_id)
{
	struct nvme_completion connected = {};

	if (send_connect(device, &device->io, queue_id, &connected))
		return device->error.code;
	device->io.capsule_data = device->capsule_data;
	return 0;
}

int host_start_io(struct slingstone_device *device)
{
	uint32_t more = device->config.more_queues;
	/* Submission and completion queues are counted apart, and each from 0. */
	const struct nvme_command ask = { NVME_SET_FEATURES,
					  .dw10 = NVME_FEATURE_QUEUES,
					  .dw11 = more << 16 | more };
	struct nvme_completion granted;

	if (host_call(&device->admin, ask, NULL, 0, &granted))
		return device->error.code;
	more = MIN(more, (uint16_t)granted.result);
	device->more_queues = MIN(more, (uint16_t)(granted.result >> 16));
	return connect_io(device, 1);
}

struct slingstone_device *host_add_queue(const struct slingstone_device *first,
					 uint16_t queue_id)
{
	struct slingstone_device *device = calloc(1, sizeof(*device));

	if (!device)
		return NULL;
	device->config = first->config;
	device->info = first->info;
	uuid_copy(device->run, first->run);
	device->controller_id = first->controller_id;
	device->optional_commands = first->optional_commands;
	device->capsule_data = first->capsule_data;
	if (connect_io(device, queue_id)) {
		slingstone_close(device);
		return NULL;
	}
	/* That hook is for the thread of the first. */
	device->config.interrupted = NULL;
	return device;
}

static int bring_up(struct slingstone_device *device, struct error *error)
{
	char address[ADDRESS_TEXT];

	if (!host_enable(device) &&
	    !host_choose_namespace(device, device->config.namespace_id) &&
	    !host_guard_namespace(device) && !host_start_io(device))
		return 0;
	*error = device->error;
	return fail_within(error, "%s",
			   address_format(&device->config.address, address));
}

int slingstone_open(const char *uri, const struct slingstone_options *options,
		    struct slingstone_device **opened, char *text)
{
	struct slingstone_device *device = calloc(1, sizeof(*device));
	struct error error;

	*opened = NULL;
	if (!device) {
		fail_memory(&error);
	} else if (!host_configure(&device->config, uri, options, &error) &&
		   !(device->config.patience_ms ?
			     reconnecting_open(device, uri, &error) :
			     bring_up(device, &error))) {
		*opened = device;
		return 0;
	}
	slingstone_close(device);
	if (text)
		snprintf(text, SLINGSTONE_ERROR_SIZE, "%s", error.text);
	return error.code;
}

void slingstone_close(struct slingstone_device *device)
{
	if (!device)
		return;
	if (device->session)
		reconnecting_close(device);
	host_queue_close(&device->io);
	host_queue_close(&device->admin);
	host_descriptor_close(device->descriptor);
	free(device);
}

const struct slingstone_info *
slingstone_get_info(struct slingstone_device *device)
{
	return &device->info;
}

const char *slingstone_error(struct slingstone_device *device)
{
	return device->io.error->text;
}
