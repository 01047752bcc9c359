// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The operations of an open device. */
#include <errno.h>
#include <inttypes.h>

#include "host/host.h"
#include "host/session.h"

#define MAX_BLOCKS 65536ull

struct operation {
	enum nvme_io_opcode opcode;
	const void *buffer;
	uint64_t offset, length;
	unsigned int flags;
};

static int check(struct slingstone_device *device, const struct operation *op)
{
	const struct slingstone_info *info = &device->info;
	uint64_t most = info->max_transfer;
	unsigned int known_flags = SLINGSTONE_DURABLE;
	uint16_t needs = 0;

	if (op->opcode == NVME_WRITE_ZEROES) {
		most = MAX_BLOCKS * info->block_size;
		needs = NVME_ONCS_WRITE_ZEROES;
		known_flags |= SLINGSTONE_DEALLOCATE;
	} else if (op->opcode == NVME_DATASET) {
		most = (uint64_t)UINT32_MAX * info->block_size;
		needs = NVME_ONCS_DATASET;
	}
	if (needs & ~device->optional_commands)
		return fail(device->io.error, EOPNOTSUPP,
			    "the target lacks that command");
	if (op->flags & ~known_flags)
		return fail(device->io.error, EINVAL, "unknown flags %#x",
			    op->flags);
	if ((op->offset | op->length) & (info->block_size - 1))
		return fail(
			device->io.error, EINVAL,
			"the offset and length must be multiples of %u bytes",
			info->block_size);
	if (!op->length || op->length > most)
		return fail(device->io.error, EINVAL,
			    "the length must be from %u to %" PRIu64 " bytes",
			    info->block_size, most);
	return 0;
}

static void describe(struct host_request *request, const struct operation *op,
		     unsigned int block_shift)
{
	struct nvme_command *command = &request->command;
	uint64_t first = op->offset >> block_shift;
	uint32_t blocks = op->length >> block_shift;

	if (op->opcode == NVME_DATASET) {
		command->dw11 = NVME_DATASET_DEALLOCATE;
		request->range = (struct nvme_range){ 0, blocks, first };
		request->data = &request->range;
		request->length = sizeof(request->range);
		return;
	}
	command->io.first_block = first;
	command->io.more_blocks = blocks - 1;
	command->io.control = op->flags & SLINGSTONE_DURABLE ? NVME_IO_FUA : 0;
	if (op->flags & SLINGSTONE_DEALLOCATE)
		command->io.control |= NVME_IO_DEALLOCATE;
	request->data = (void *)op->buffer;
	request->length = op->opcode == NVME_WRITE_ZEROES ? 0 : op->length;
}

static int submit_to_queue(struct slingstone_device *device,
			   const struct operation *op,
			   slingstone_callback *done, void *context)
{
	struct host_request *request =
		host_request_get(&device->io, done, context);

	if (!request)
		return device->error.code;
	request->command.opcode = op->opcode;
	request->command.nsid = device->info.namespace_id;
	if (op->opcode != NVME_FLUSH)
		describe(request, op, __builtin_ctz(device->info.block_size));
	request->buffer = host_buffer_find(&device->io, op->buffer, op->length);
	host_submit(&device->io, request);
	return 0;
}

static int submit_to_session(struct slingstone_device *device,
			     const struct operation *op,
			     slingstone_callback *done, void *context)
{
	static const enum session_action actions[] = {
		[NVME_READ] = SESSION_READ,
		[NVME_WRITE] = SESSION_WRITE,
		[NVME_FLUSH] = SESSION_FLUSH,
		[NVME_WRITE_ZEROES] = SESSION_ZERO,
		[NVME_DATASET] = SESSION_DISCARD,
	};
	const struct session_request request = {
		.action = actions[op->opcode],
		.durable = op->flags & SLINGSTONE_DURABLE,
		.offset = op->offset,
		.length = op->length,
		.data = (char *)op->buffer,
		.done = done,
		.context = context,
	};

	if (device->io.broken.code)
		return device->io.broken.code;
	if (session_submit(device->session, &request))
		return fail(device->io.error, EAGAIN, "the queue is full");
	return 0;
}

static int submit(struct slingstone_device *device, struct operation op,
		  slingstone_callback *done, void *context)
{
	int result;

	if (!done)
		return fail(device->io.error, EINVAL, "there is no callback");
	if (op.opcode != NVME_FLUSH && check(device, &op))
		return device->io.error->code;
	result = device->session ?
			 submit_to_session(device, &op, done, context) :
			 submit_to_queue(device, &op, done, context);
	if (!result && device->descriptor)
		host_descriptor_wake(device->descriptor);
	return result;
}

int slingstone_read(struct slingstone_device *device, void *buffer,
		    uint64_t offset, size_t length, slingstone_callback *done,
		    void *context)
{
	struct operation op = { NVME_READ, buffer, offset, length };

	return submit(device, op, done, context);
}

int slingstone_write(struct slingstone_device *device, const void *buffer,
		     uint64_t offset, size_t length, unsigned int flags,
		     slingstone_callback *done, void *context)
{
	struct operation op = { NVME_WRITE, buffer, offset, length, flags };

	return submit(device, op, done, context);
}

int slingstone_write_zeroes(struct slingstone_device *device, uint64_t offset,
			    uint64_t length, unsigned int flags,
			    slingstone_callback *done, void *context)
{
	struct operation op = { NVME_WRITE_ZEROES, NULL, offset, length,
				flags };

	return submit(device, op, done, context);
}

int slingstone_discard(struct slingstone_device *device, uint64_t offset,
		       uint64_t length, slingstone_callback *done,
		       void *context)
{
	struct operation op = { NVME_DATASET, NULL, offset, length };

	return submit(device, op, done, context);
}

int slingstone_flush(struct slingstone_device *device,
		     slingstone_callback *done, void *context)
{
	return submit(device, (struct operation){ NVME_FLUSH }, done, context);
}

int slingstone_poll(struct slingstone_device *device, int timeout_ms)
{
	int result;

	if (device->next_look)
		host_check_namespace(device);
	result = device->session ? session_poll(device->session, timeout_ms) :
				   host_poll(&device->io, timeout_ms);
	if (device->descriptor)
		host_descriptor_update(device);
	return result;
}
