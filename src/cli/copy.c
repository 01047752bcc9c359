// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Copying between files and namespaces. The two ends are in copy/. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <slingstone.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/parse.h"
#include "cli/cli.h"
#include "cli/copy/ends.h"
#include "cli/draft.h"
#include "cli/image_format.h"
#include "cli/progress.h"

static const char help[] =
	"Usage: slingstone copy [OPTION]... SOURCE DESTINATION\n"
	"Copies a file or a namespace to the start of a namespace, or a namespace to a\n"
	"file, and flushes. The file may be a device, or - for standard input or\n"
	"output. To copy a snapshot, make it with slingstone volume snapshot --export.\n"
	"Zeroes become holes. A file is replaced only once its copy is whole.\n" URI_HELP
	"\n"
	"  --size SIZE  copy no more than this\n"
	"  --raw        upload even a qcow2, VMDK or other such image, byte for byte\n"
	"  --quiet      show no progress\n"
	"\n"
	"Example:\n"
	"  slingstone copy disk.img tcp://127.0.0.1:4420/nqn.2026-01.org.example:disk\n";

static const struct option options[] = {
	{ "size", required_argument, NULL, 's' },
	{ "raw", no_argument, NULL, 'r' },
	{ "quiet", no_argument, NULL, 'q' },
	{},
};

static uint64_t size_limit = UINT64_MAX;
static bool quiet, raw;

struct copy {
	/* The namespace that is read and the one that is written, or NULL. */
	struct slingstone_device *from, *to;
	/* Closing a device calls back into these, so they last as long. */
	struct namespace_reader reader;
	struct namespace_writer writer;
	const char *path; /* of the file, or else the URI that is read */
	int fd;
	/*
	 * Set if the file may block for long. No operation is then left in
	 * flight while we use it.
	 */
	bool stream;
	bool fixed_size;
	struct progress progress;
	struct error *error; /* the first failure */
};

static int too_large(struct copy *copy)
{
	return fail(copy->error, ENOSPC,
		    "%s is larger than the namespace's %" PRIu64 " bytes; %s",
		    copy->path, slingstone_get_info(copy->to)->bytes,
		    copy->progress.done ? "the namespace is overwritten" :
					  "nothing was written");
}

/* The bytes from here to the end, or 0 if that cannot be known. */
static uint64_t file_size(int fd)
{
	off_t here = lseek(fd, 0, SEEK_CUR), end = lseek(fd, 0, SEEK_END);

	lseek(fd, here, SEEK_SET);
	return here >= 0 && end > here ? end - here : 0;
}

static int read_from_namespace(struct copy *copy, char *room,
			       struct piece *piece)
{
	if (namespace_read(&copy->reader, piece))
		return copy->error->code;
	if (piece->data)
		piece->data = memcpy(room, piece->data, piece->length);
	return 0;
}

static int read_from_file(struct copy *copy, struct file_reader *file,
			  char *room, struct piece *piece)
{
	struct namespace_writer *writer = &copy->writer;

	if ((copy->stream && chunks_await(&writer->chunks)) ||
	    file_read(file, (struct piece){ room, writer->chunks.size },
		      writer->unit, piece))
		return copy->error->code;
	if (writer->offset || raw || !piece->data)
		return 0;
	return image_check_raw(copy->path, piece->data, piece->length,
			       copy->error);
}

static int upload(struct copy *copy)
{
	struct namespace_writer *writer = &copy->writer;
	uint64_t room = writer->chunks.info->bytes;
	uint64_t total = copy->from ? copy->reader.total :
				      MIN(file_size(copy->fd), size_limit);
	struct file_reader file;
	struct piece piece;

	if (total > room)
		return too_large(copy);
	file_reader_init(&file, copy->fd, copy->path, size_limit, copy->error);
	progress_start(&copy->progress, total, quiet);
	for (;;) {
		char *buffer = namespace_buffer(writer);

		if (!buffer ||
		    (copy->from ? read_from_namespace(copy, buffer, &piece) :
				  read_from_file(copy, &file, buffer, &piece)))
			return copy->error->code;
		if (!piece.length)
			return namespace_flush(writer);
		if (piece.length > room - writer->offset)
			return too_large(copy);
		if (namespace_write(writer, piece))
			return copy->error->code;
		progress_add(&copy->progress, piece.length);
	}
}

static int download(struct copy *copy)
{
	struct namespace_reader *reader = &copy->reader;
	struct file_writer file;
	struct piece piece;

	if (copy->fixed_size && file_size(copy->fd) < reader->total)
		return fail(copy->error, ENOSPC,
			    "%s is smaller than the namespace", copy->path);
	file_writer_init(&file, copy->fd, copy->path, copy->error);
	progress_start(&copy->progress, reader->total, quiet);
	while (!namespace_read(reader, &piece) && piece.length) {
		if ((copy->stream && chunks_await(&reader->chunks)) ||
		    file_write(&file, piece))
			break;
		progress_add(&copy->progress, piece.length);
	}
	return copy->error->code ?: file_finish(&file);
}

static int download_in_place(struct copy *copy)
{
	if (download(copy))
		return copy->error->code;
	if (fsync(copy->fd) && errno != EINVAL)
		return fail_errno(copy->error, "cannot flush %s", copy->path);
	return 0;
}

static int download_and_replace(struct copy *copy)
{
	struct draft draft;

	if (!draft_open(&draft, copy->path, copy->error)) {
		copy->fd = draft.fd;
		if (!download(copy))
			draft_publish(&draft, copy->error);
	}
	draft_close(&draft);
	return copy->error->code;
}

static int open_file(struct copy *copy, bool inward)
{
	bool named = strcmp(copy->path, "-");
	struct stat status;

	copy->fd = inward ? STDOUT_FILENO : STDIN_FILENO;
	if (named && inward)
		copy->fd =
			open_claimed(copy->path, O_WRONLY, true, copy->error);
	else if (named)
		copy->fd = open(copy->path, O_RDONLY);
	if (copy->fd < 0 || fstat(copy->fd, &status))
		return copy->error->code ?:
			       fail_errno(copy->error, "cannot open %s",
					  copy->path);
	if (S_ISDIR(status.st_mode))
		return fail(copy->error, EISDIR, "%s is a directory",
			    copy->path);
	copy->stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
		       isatty(copy->fd);
	copy->fixed_size = S_ISBLK(status.st_mode);
	return 0;
}

static int copy_to_file(struct copy *copy)
{
	if (namespace_reader_init(&copy->reader, copy->from, size_limit,
				  CHUNK_SIZE, copy->error))
		return copy->error->code;
	if (strcmp(copy->path, "-") && draft_is_possible(copy->path))
		return download_and_replace(copy);
	return open_file(copy, true) ?: download_in_place(copy);
}

/* A piece that is smaller than a block of the destination would pass for the last. */
static int prepare_source(struct copy *copy)
{
	const struct slingstone_info *from = slingstone_get_info(copy->from);
	const struct slingstone_info *to = slingstone_get_info(copy->to);

	if (!is_zero((const char *)to->uuid, sizeof(to->uuid)) &&
	    !memcmp(to->uuid, from->uuid, sizeof(to->uuid)))
		return fail(copy->error, EINVAL,
			    "the two are the same namespace");
	if (from->max_transfer < to->block_size ||
	    to->max_transfer < from->block_size)
		return fail(
			copy->error, EOPNOTSUPP,
			"one namespace's blocks are larger than the other's transfers");
	return namespace_reader_init(&copy->reader, copy->from, size_limit,
				     copy->writer.chunks.size, copy->error);
}

static int copy_to_namespace(struct copy *copy)
{
	if (namespace_writer_init(&copy->writer, copy->to, copy->error) ||
	    (copy->from ? prepare_source(copy) : open_file(copy, false)))
		return copy->error->code;
	return upload(copy);
}

static int open_if_uri(const char *name, struct slingstone_device **device,
		       struct error *error)
{
	if (strstr(name, "://"))
		error->code = slingstone_open(name, NULL, device, error->text);
	return error->code;
}

static int copy_data(char **operands, struct error *error)
{
	struct copy copy = { .fd = -1, .error = error };

	error->code = 0;
	if (!open_if_uri(operands[1], &copy.to, error) &&
	    !open_if_uri(operands[0], &copy.from, error)) {
		if (!copy.from && !copy.to) {
			fail(error, EINVAL,
			     "at least one of the two must be like tcp://HOST:PORT/NQN");
			return EXIT_USAGE;
		}
		copy.path = operands[!copy.to];
		if (copy.to)
			copy_to_namespace(&copy);
		else
			copy_to_file(&copy);
		progress_end(&copy.progress, !error->code);
	}
	slingstone_close(copy.from);
	slingstone_close(copy.to);
	return error->code;
}

static int option(int key, const char *value, struct error *error)
{
	if (key != 's') {
		quiet |= key == 'q';
		raw |= key == 'r';
		return 0;
	}
	if (parse_size(value, &size_limit, error))
		return error->code;
	if (!size_limit)
		return fail(error, EINVAL, "leave it out to copy everything");
	return 0;
}

const struct command copy_command = {
	.name = "copy",
	.summary = "copy between files and namespaces",
	.help = help,
	.options = options,
	.least_operands = 2,
	.most_operands = 2,
	.option = option,
	.run = copy_data,
};
