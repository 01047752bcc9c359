// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "cli/copy/ends.h"

static int note(struct chunks *chunks, int result)
{
	if (result < 0 && !chunks->error->code)
		fail(chunks->error, -result, "%s",
		     slingstone_error(chunks->device));
	return chunks->error->code;
}

/* One command is left for asking about holes. */
int chunks_init(struct chunks *chunks, struct slingstone_device *device,
		size_t most, struct error *error)
{
	const struct slingstone_info *info = slingstone_get_info(device);
	char *memory;

	*chunks = (struct chunks){
		device,
		info,
		.count = MIN(CHUNKS, MAX(info->depth - 1, 1)),
		.size = MAX(MIN(most, info->max_transfer), info->block_size),
		.error = error,
	};
	memory =
		slingstone_allocate(device, (chunks->count + 1) * chunks->size);
	if (!memory)
		return note(chunks, -ENOMEM);
	for (unsigned int i = 0; i < chunks->count; i++)
		chunks->each[i] =
			(struct chunk){ chunks, memory + i * chunks->size };
	chunks->spare =
		(struct chunk){ chunks, memory + chunks->count * chunks->size };
	return 0;
}

void chunk_done(void *context, int result)
{
	struct chunk *chunk = context;

	chunk->operations--;
	note(chunk->all, result);
}

bool chunk_must_retry(struct chunk *chunk, int result)
{
	struct chunks *chunks = chunk->all;

	if (result == -EAGAIN)
		return !note(chunks, slingstone_poll(chunks->device, -1));
	chunk->operations += !result;
	note(chunks, result);
	return false;
}

int chunk_await(struct chunk *chunk)
{
	while (chunk->operations)
		slingstone_poll(chunk->all->device, -1);
	return chunk->all->error->code;
}

int chunks_await(struct chunks *chunks)
{
	for (unsigned int i = 0; i < chunks->count; i++)
		chunk_await(&chunks->each[i]);
	return chunk_await(&chunks->spare);
}
