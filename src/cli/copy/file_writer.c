// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writing a file, with holes for its zeroes if it can have them. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/copy/ends.h"

/* The disk starts on this much at a time, and so has little left at the flush. */
#define WRITE_BACK_STEP (8 * MIB)

/* Standard output may be anywhere in a file that has data, or be appending to it. */
void file_writer_init(struct file_writer *writer, int fd, const char *path,
		      struct error *error)
{
	off_t position = lseek(fd, 0, SEEK_CUR);
	struct stat status;

	*writer = (struct file_writer){ fd, path, .error = error };
	if (position < 0 || fstat(fd, &status) || fcntl(fd, F_GETFL) & O_APPEND)
		return;
	writer->is_regular = S_ISREG(status.st_mode);
	writer->can_seek = writer->is_regular || S_ISBLK(status.st_mode);
	writer->old_size = writer->is_regular ? (uint64_t)status.st_size :
						UINT64_MAX;
	writer->position = position;
}

static int write_fully(struct file_writer *writer, const char *data,
		       size_t length)
{
	while (length) {
		ssize_t put =
			TEMP_FAILURE_RETRY(write(writer->fd, data, length));

		if (put <= 0)
			return fail_errno(writer->error, "cannot write %s",
					  writer->path);
		data += put;
		length -= put;
		writer->position += put;
		writer->dirty += put;
	}
	if (writer->can_seek && writer->dirty >= WRITE_BACK_STEP) {
		sync_file_range(writer->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		writer->dirty = 0;
	}
	return 0;
}

/* A device punches a hole only if that is sure to read as zeroes. */
static bool skip_zeroes(struct file_writer *writer)
{
	if (!writer->can_seek ||
	    (writer->position < writer->old_size &&
	     fallocate(writer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       writer->position, writer->zeroes)) ||
	    lseek(writer->fd, writer->zeroes, SEEK_CUR) < 0)
		return false;
	writer->position += writer->zeroes;
	writer->zeroes = 0;
	return true;
}

static int write_zeroes(struct file_writer *writer)
{
	static char zeroes[CHUNK_SIZE];

	if (!writer->zeroes || skip_zeroes(writer))
		return 0;
	while (writer->zeroes) {
		size_t length = MIN(writer->zeroes, sizeof(zeroes));

		if (write_fully(writer, zeroes, length))
			return writer->error->code;
		writer->zeroes -= length;
	}
	return 0;
}

int file_write(struct file_writer *writer, struct piece piece)
{
	if (!writer->can_seek && piece.data)
		return write_fully(writer, piece.data, piece.length);
	if (!piece.data) {
		writer->zeroes += piece.length;
		return writer->can_seek ? 0 : write_zeroes(writer);
	}
	while (piece.length) {
		bool zero;
		size_t length = first_run(piece, SMALLEST_HOLE, &zero);

		if (zero)
			writer->zeroes += length;
		else if (write_zeroes(writer) ||
			 write_fully(writer, piece.data, length))
			return writer->error->code;
		piece.data += length;
		piece.length -= length;
	}
	return 0;
}

int file_finish(struct file_writer *writer)
{
	if (write_zeroes(writer))
		return writer->error->code;
	if (writer->is_regular && writer->position > writer->old_size &&
	    ftruncate(writer->fd, writer->position))
		return fail_errno(writer->error, "cannot extend %s",
				  writer->path);
	return 0;
}
