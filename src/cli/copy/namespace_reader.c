// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading a namespace ahead, and passing over what its target knows to be holes. */
#include "cli/copy/ends.h"
#include "host/data_map.h"

int namespace_reader_init(struct namespace_reader *reader,
			  struct slingstone_device *device, uint64_t most_bytes,
			  size_t largest_piece, struct error *error)
{
	*reader = (struct namespace_reader){
		.total = MIN(slingstone_get_info(device)->bytes, most_bytes)
	};
	return chunks_init(&reader->chunks, device, largest_piece, error);
}

static void fetch_map(struct namespace_reader *reader)
{
	uint64_t granules =
		howmany(reader->total - reader->requested, NVME_MAP_GRANULE);
	uint32_t length = MIN(roundup(howmany(granules, NBBY), 4), MAP_BYTES);

	reader->map_start = reader->requested;
	reader->map_end = MIN(reader->total,
			      reader->map_start + (uint64_t)length * NBBY *
							  NVME_MAP_GRANULE);
	/* Asking would cost more than it could save. */
	if (reader->total <= CHUNKS * CHUNK_SIZE)
		memset(reader->map, UINT8_MAX, length);
	else
		host_map_data(reader->chunks.device, reader->map_start,
			      reader->map, length);
}

static bool has_data(const struct namespace_reader *reader, uint64_t offset)
{
	return isset(reader->map,
		     (offset - reader->map_start) / NVME_MAP_GRANULE);
}

static int request_next(struct namespace_reader *reader)
{
	struct chunks *chunks = &reader->chunks;
	struct chunk *chunk = &chunks->each[reader->end % chunks->count];
	struct piece *piece = &reader->pieces[reader->end++ % chunks->count];
	uint64_t start = reader->requested, end = start, limit;
	bool is_data;

	if (start == reader->map_end)
		fetch_map(reader);
	is_data = has_data(reader, start);
	limit = is_data ? MIN(start + chunks->size, reader->map_end) :
			  reader->map_end;
	while (end < limit && has_data(reader, end) == is_data)
		end = rounddown(end, NVME_MAP_GRANULE) + NVME_MAP_GRANULE;
	reader->requested = MIN(end, limit);
	*piece = (struct piece){ is_data ? chunk->data : NULL,
				 reader->requested - start };
	while (is_data &&
	       chunk_must_retry(
		       chunk,
		       slingstone_read(chunks->device, chunk->data, start,
				       roundup(piece->length,
					       chunks->info->block_size),
				       chunk_done, chunk)))
		;
	return chunks->error->code;
}

int namespace_read(struct namespace_reader *reader, struct piece *piece)
{
	struct chunks *chunks = &reader->chunks;
	unsigned int turn = reader->first % chunks->count;

	*piece = (struct piece){};
	while (reader->requested < reader->total &&
	       reader->end - reader->first < chunks->count) {
		if (request_next(reader))
			return chunks->error->code;
	}
	if (reader->first == reader->end)
		return 0;
	reader->first++;
	*piece = reader->pieces[turn];
	/* This sends the new requests, even if the wanted data is here already. */
	slingstone_poll(chunks->device, 0);
	return chunk_await(&chunks->each[turn]);
}
