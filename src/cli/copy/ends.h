/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The two ends of a copy. Each goes from its start to its end in order, so a file may
 * be a pipe. Readers report the holes that they know of, and writers make a hole of
 * every page of zeroes that is left.
 *
 * All ends of one copy share a struct error, which keeps the first failure. Each
 * function that can fail returns its code.
 */
#ifndef CLI_COPY_ENDS_H
#define CLI_COPY_ENDS_H

#include <slingstone.h>

#include "base/error.h"
#include "base/util.h"

#define CHUNKS 8
#define CHUNK_SIZE (512 * KIB)
#define SMALLEST_HOLE (4 * KIB)

/* Only the last piece may split a block. After it comes one with no length. */
struct piece {
	char *data; /* NULL for a hole */
	uint64_t length;
};

/* The length of the first run of @unit-sized parts that are all zero, or all not. */
static inline size_t first_run(struct piece piece, size_t unit, bool *zero)
{
	size_t at = MIN(unit, piece.length);

	*zero = is_zero(piece.data, at);
	while (at < piece.length &&
	       is_zero(piece.data + at, MIN(unit, piece.length - at)) == *zero)
		at += unit;
	return MIN(at, piece.length);
}

/* chunks.c: buffers that take turns, to keep a target busy while we use the file. */
struct chunk {
	struct chunks *all;
	char *data;
	unsigned int operations; /* in flight */
};

struct chunks {
	struct slingstone_device
		*device; /* the caller's, which owns the memory */
	const struct slingstone_info *info;
	struct chunk each[CHUNKS];
	struct chunk spare; /* outside the turns */
	unsigned int count;
	size_t size;
	struct error *error;
};

/* A chunk has at most @most bytes. */
int chunks_init(struct chunks *chunks, struct slingstone_device *device,
		size_t most, struct error *error);
/* The callback of an operation, whose context is its chunk. */
void chunk_done(void *chunk, int result);
/* Takes what the library made of an operation. Returns true if it must be repeated. */
bool chunk_must_retry(struct chunk *chunk, int result);
int chunk_await(struct chunk *chunk);
int chunks_await(struct chunks *chunks);

/* namespace_reader.c */
#define MAP_BYTES 512

struct namespace_reader {
	struct chunks chunks;
	uint64_t total, requested;
	struct piece pieces[CHUNKS]; /* each goes with that chunk */
	uint64_t first,
		end; /* the pieces that were asked for and not yet given */
	uint8_t map[MAP_BYTES];
	uint64_t map_start, map_end;
};

int namespace_reader_init(struct namespace_reader *reader,
			  struct slingstone_device *device, uint64_t most_bytes,
			  size_t largest_piece, struct error *error);
/* The data is the caller's until the next call. */
int namespace_read(struct namespace_reader *reader, struct piece *piece);

/* namespace_writer.c */
struct namespace_writer {
	struct chunks chunks;
	unsigned int turn;
	size_t unit; /* of a hole */
	uint64_t offset;
	uint64_t zeroes; /* just before the offset, and not yet sent */
};

int namespace_writer_init(struct namespace_writer *writer,
			  struct slingstone_device *device,
			  struct error *error);
/* Returns room for the next piece, or NULL after a failure. */
char *namespace_buffer(struct namespace_writer *writer);
/* Its data, if it has any, is in that room. */
int namespace_write(struct namespace_writer *writer, struct piece piece);
int namespace_flush(struct namespace_writer *writer);

/* file_reader.c */
struct file_reader {
	int fd;
	const char *path;
	uint64_t left; /* that may still be read */
	bool has_holes_ahead; /* or may have */
	uint64_t position, data_end, size; /* if so */
	struct error *error;
};

void file_reader_init(struct file_reader *reader, int fd, const char *path,
		      uint64_t most_bytes, struct error *error);
/* @room is for the data. A hole is a multiple of @unit. */
int file_read(struct file_reader *reader, struct piece room, size_t unit,
	      struct piece *piece);

/* file_writer.c */
struct file_writer {
	int fd;
	const char *path;
	bool can_seek, is_regular;
	uint64_t position, old_size;
	uint64_t dirty; /* bytes that the disk has not been told to write */
	uint64_t zeroes; /* that are due at the position */
	struct error *error;
};

void file_writer_init(struct file_writer *writer, int fd, const char *path,
		      struct error *error);
int file_write(struct file_writer *writer, struct piece piece);
/* Writes a hole at the end. It does not flush. */
int file_finish(struct file_writer *writer);

#endif
