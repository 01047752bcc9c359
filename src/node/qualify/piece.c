// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writing a file of known bytes, and reading it back between guards. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/qualify/trial.h"

#define POISON 0xa5

/* Whole pages, with the bytes to move well inside them. */
struct buffer {
	unsigned char *start, *data, *end;
};

uint64_t scramble(uint64_t number)
{
	for (int round = 0; round < 3; round++)
		number = (number ^ number >> 29) * 0x9e3779b97f4a7c15 + round;
	return number ^ number >> 32;
}

/* No two words are alike, so a misplaced page shows too. */
static void fill(unsigned char *bytes, const struct piece *piece)
{
	uint64_t base = scramble(piece->seed);

	for (size_t at = 0; at < piece->size; at += sizeof(base)) {
		uint64_t word = htole64(scramble(base + at));

		if (piece->size - at >= sizeof(word))
			memcpy(bytes + at, &word, sizeof(word));
		else
			memcpy(bytes + at, &word, piece->size - at);
	}
}

static bool buffer_allocate(struct buffer *buffer, const struct piece *piece)
{
	size_t page = getpagesize();
	size_t size = roundup(piece->skew + piece->size + piece->excess, page) +
		      2 * page;

	buffer->start = aligned_alloc(page, size);
	if (!buffer->start)
		return false;
	memset(buffer->start, POISON, size);
	buffer->data = buffer->start + page + piece->skew;
	buffer->end = buffer->start + size;
	return true;
}

static int open_piece(int folder, const struct piece *piece, int flags)
{
	return openat(folder, piece->name,
		      flags | O_NOFOLLOW | O_CLOEXEC |
			      (piece->cached ? 0 : O_DIRECT),
		      0600);
}

int piece_write(int folder, const struct piece *piece, struct error *error)
{
	struct buffer buffer;
	int fd, result = 0;

	if (!buffer_allocate(&buffer, piece))
		return fail_memory(error);
	fill(buffer.data, piece);
	errno = 0; /* a short write sets none */
	fd = open_piece(folder, piece, O_WRONLY | O_CREAT | O_TRUNC);
	if (fd < 0 ||
	    write(fd, buffer.data, piece->size) != (ssize_t)piece->size ||
	    fsync(fd))
		result = fail_errno(error, "cannot write %zu bytes to %s",
				    piece->size, piece->name);
	if (fd >= 0)
		close(fd);
	free(buffer.start);
	return result;
}

static bool is_poison(const unsigned char *from, const unsigned char *to)
{
	return *from == POISON && !memcmp(from, from + 1, to - from - 1);
}

static int compare(const struct buffer *buffer, const unsigned char *expected,
		   const struct piece *piece, struct error *error)
{
	size_t tail = MIN(piece->size, CACHE_LINE), first = 0, wrong = 0;
	size_t rest = piece->size - tail;

	if (!memcmp(buffer->data + rest, expected + rest, tail) &&
	    !memcmp(buffer->data, expected, rest)) {
		if (is_poison(buffer->start, buffer->data) &&
		    is_poison(buffer->data + piece->size + piece->excess,
			      buffer->end))
			return 0;
		return fail(error, EILSEQ,
			    "reading %s changed memory outside the buffer",
			    piece->name);
	}
	for (size_t at = 0; at < piece->size; at++) {
		if (buffer->data[at] != expected[at] && !wrong++)
			first = at;
	}
	if (!wrong)
		return fail(error, EILSEQ,
			    "%s reached memory after its read had returned",
			    piece->name);
	return fail(error, EILSEQ,
		    "%zu of the %zu bytes of %s are wrong, the first at %zu",
		    wrong, piece->size, piece->name, first);
}

static int read_piece(int fd, const struct piece *piece,
		      const struct buffer *buffer, unsigned char *expected,
		      struct error *error)
{
	ssize_t got;

	/* Beforehand, so that the comparison follows the read at once. */
	fill(expected, piece);
	if (piece->cached)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	got = read(fd, buffer->data, piece->size + piece->excess);
	if (got < 0)
		return fail_errno(error, "cannot read %s", piece->name);
	if ((size_t)got != piece->size)
		return fail(error, EILSEQ, "%s gave %zd bytes, not %zu",
			    piece->name, got, piece->size);
	return compare(buffer, expected, piece, error);
}

int piece_verify(int folder, const struct piece *piece, struct error *error)
{
	int fd = open_piece(folder, piece, O_RDONLY), result;
	struct buffer buffer = {};
	unsigned char *expected;

	if (fd < 0)
		return fail_errno(error, "cannot open %s", piece->name);
	expected = malloc(piece->size + 1);
	result = expected && buffer_allocate(&buffer, piece) ?
			 read_piece(fd, piece, &buffer, expected, error) :
			 fail_memory(error);
	free(buffer.start);
	free(expected);
	close(fd);
	return result;
}
