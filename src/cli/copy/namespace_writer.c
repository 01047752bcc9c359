// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writing a namespace, with its zeroes as commands that carry no data. */
#include <errno.h>

#include "cli/copy/ends.h"

#define MOST_ZEROED_BLOCKS 65536ull
/* A disk may really write the zeroes, and must answer in time all the same. */
#define MOST_ZEROINGS 32

int namespace_writer_init(struct namespace_writer *writer,
			  struct slingstone_device *device, struct error *error)
{
	const struct slingstone_info *info = slingstone_get_info(device);

	*writer = (struct namespace_writer){ .unit = MAX(info->block_size,
							 SMALLEST_HOLE) };
	if (info->read_only)
		return fail(error, EROFS, "the namespace is read-only");
	return chunks_init(&writer->chunks, device, CHUNK_SIZE, error);
}

char *namespace_buffer(struct namespace_writer *writer)
{
	struct chunk *chunk = &writer->chunks.each[writer->turn];

	return chunk_await(chunk) ? NULL : chunk->data;
}

/* The spare chunk holds zeroes, for a target that lacks the command. */
static int start_zeroing(struct chunks *chunks, uint64_t offset,
			 uint64_t *length)
{
	struct chunk *spare = &chunks->spare;
	int result;

	if (spare->operations == MOST_ZEROINGS)
		return -EAGAIN;
	*length = MIN(*length, MOST_ZEROED_BLOCKS * chunks->info->block_size);
	result = slingstone_write_zeroes(chunks->device, offset, *length,
					 SLINGSTONE_DEALLOCATE, chunk_done,
					 spare);
	if (result != -EOPNOTSUPP)
		return result;
	*length = MIN(*length, chunks->size);
	return slingstone_write(chunks->device, spare->data, offset, *length, 0,
				chunk_done, spare);
}

static int send_zeroes(struct namespace_writer *writer)
{
	struct chunks *chunks = &writer->chunks;

	while (writer->zeroes && !chunks->error->code) {
		uint64_t length = writer->zeroes;

		if (!chunk_must_retry(
			    &chunks->spare,
			    start_zeroing(chunks,
					  writer->offset - writer->zeroes,
					  &length)))
			writer->zeroes -= length;
	}
	return chunks->error->code;
}

static int write_run(struct namespace_writer *writer, struct piece run)
{
	struct chunks *chunks = &writer->chunks;
	struct chunk *chunk = &chunks->each[writer->turn];

	if (!run.data)
		writer->zeroes += run.length;
	else if (!send_zeroes(writer))
		while (chunk_must_retry(
			chunk, slingstone_write(chunks->device, run.data,
						writer->offset, run.length, 0,
						chunk_done, chunk)))
			;
	writer->offset += run.length;
	return chunks->error->code;
}

/* The rest of the last block keeps what the namespace has there. */
static int write_tail(struct namespace_writer *writer, struct piece tail)
{
	struct chunks *chunks = &writer->chunks;
	struct chunk *spare = &chunks->spare;
	uint32_t block = chunks->info->block_size;

	if (send_zeroes(writer) || chunks_await(chunks))
		return chunks->error->code;
	chunk_must_retry(spare, slingstone_read(chunks->device, spare->data,
						writer->offset, block,
						chunk_done, spare));
	if (chunk_await(spare))
		return chunks->error->code;
	if (tail.data)
		memcpy(spare->data, tail.data, tail.length);
	else
		memset(spare->data, 0, tail.length);
	return write_run(writer, (struct piece){ spare->data, block });
}

int namespace_write(struct namespace_writer *writer, struct piece piece)
{
	struct chunks *chunks = &writer->chunks;
	uint64_t tail = piece.length % chunks->info->block_size;
	bool zero = true;

	piece.length -= tail;
	while (piece.length) {
		uint64_t length =
			piece.data ? first_run(piece, writer->unit, &zero) :
				     piece.length;

		if (write_run(writer, (struct piece){ zero ? NULL : piece.data,
						      length }))
			return chunks->error->code;
		piece.length -= length;
		if (piece.data)
			piece.data += length;
	}
	if (tail)
		return write_tail(writer, (struct piece){ piece.data, tail });
	if (piece.data)
		writer->turn = (writer->turn + 1) % chunks->count;
	/* A broken connection fails whatever is in flight, and whatever comes next. */
	slingstone_poll(chunks->device, 0);
	return chunks->error->code;
}

int namespace_flush(struct namespace_writer *writer)
{
	struct chunks *chunks = &writer->chunks;

	if (send_zeroes(writer) || chunks_await(chunks))
		return chunks->error->code;
	chunk_must_retry(&chunks->spare,
			 slingstone_flush(chunks->device, chunk_done,
					  &chunks->spare));
	return chunk_await(&chunks->spare);
}
