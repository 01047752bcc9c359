// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading a file, without reading its holes. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/copy/ends.h"

/* Standard input need not be at the start of its file. */
void file_reader_init(struct file_reader *reader, int fd, const char *path,
		      uint64_t most_bytes, struct error *error)
{
	off_t position = lseek(fd, 0, SEEK_CUR);
	struct stat status;

	*reader = (struct file_reader){ fd, path, most_bytes, .error = error };
	if (position < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return;
	reader->has_holes_ahead = true;
	reader->position = position;
	reader->size = status.st_size;
}

/* Returns the length of the hole at the position, and notes where the data after it ends. */
static uint64_t find_hole(struct file_reader *reader, size_t unit)
{
	off_t data = lseek(reader->fd, reader->position, SEEK_DATA), end = 0;
	uint64_t hole;

	if (data < 0 && errno == ENXIO)
		data = MAX(reader->size, reader->position);
	else if (data >= 0)
		end = lseek(reader->fd, data, SEEK_HOLE);
	hole = data < 0 ? 0 :
			  rounddown(MIN(data - reader->position, reader->left),
				    unit);
	/* The rest is read, as it is in a file that has no true size. */
	reader->has_holes_ahead = end > 0 && (uint64_t)end < reader->size;
	/* The data may have become a hole between the two calls. Some is read anyway. */
	reader->data_end = MAX(end, data + 1);
	if (lseek(reader->fd, reader->position + hole, SEEK_SET) < 0)
		fail_errno(reader->error, "cannot seek in %s", reader->path);
	return hole;
}

/* It fills the room unless the file ends. */
static int read_fully(struct file_reader *reader, struct piece room,
		      struct piece *piece)
{
	*piece = (struct piece){ room.data };
	while (piece->length < room.length) {
		ssize_t got = TEMP_FAILURE_RETRY(
			read(reader->fd, room.data + piece->length,
			     room.length - piece->length));

		if (got < 0)
			return fail_errno(reader->error, "cannot read %s",
					  reader->path);
		if (!got) {
			/* A terminal, or a file that is growing, could yet give more. */
			reader->left = piece->length;
			break;
		}
		piece->length += got;
	}
	return 0;
}

int file_read(struct file_reader *reader, struct piece room, size_t unit,
	      struct piece *piece)
{
	*piece = (struct piece){};
	if (reader->has_holes_ahead && reader->position >= reader->data_end)
		piece->length = find_hole(reader, unit);
	if (reader->has_holes_ahead)
		room.length =
			MIN(room.length,
			    roundup(reader->data_end - reader->position, unit));
	room.length = MIN(room.length, reader->left);
	if (!piece->length && !reader->error->code)
		read_fully(reader, room, piece);
	reader->position += piece->length;
	reader->left -= piece->length;
	return reader->error->code;
}
