// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reaching the volume underneath. */
#include <errno.h>

#include "volume/packed/internal.h"

int base_run(struct packed *packed, enum volume_action action, uint64_t offset,
	     uint64_t length, void *data)
{
	struct volume_io io = {
		action,	      .offset = offset,	   .length = length,
		.data = data, .is_internal = true, .loop = packed->loop,
	};
	int result = action == VOLUME_READ ? 0 : lease_confirm(&packed->lease);

	result = result ?: volume_run(packed->base, &io);
	if (packed->base->may_be_away && means_away(result))
		packed->outage = result;
	return result;
}

uint64_t base_blocks(const struct volume *base)
{
	return base->elastic ? MAX_BLOCKS : MIN(base->size / BLOCK, MAX_BLOCKS);
}

bool extent_is_plausible(const struct packed *packed, struct extent extent)
{
	struct run blocks = extent_blocks(extent);

	return blocks.first >= first_data_block(packed) &&
	       blocks.end <= packed->base->size / BLOCK;
}

static void transferred(struct volume_io *io, int result)
{
	slice_settle(container_of(io, struct transfer, io)->slice, result);
}

void slice_transfer(struct slice *slice, enum volume_action action,
		    struct run blocks, char *data)
{
	struct transfer *transfer =
		&slice->memory->transfers[slice->transfer_count++];

	transfer->slice = slice;
	transfer->io = (struct volume_io){
		action,
		.offset = blocks.first * BLOCK,
		.length = run_length(blocks) * BLOCK,
		.data = data,
		.loop = slice->io->loop,
		.done = transferred,
	};
	slice->pending++;
	if (action == VOLUME_READ)
		volume_submit(slice->packed->base, &transfer->io);
	else
		lease_submit(&slice->packed->lease, &transfer->io);
}
