// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Drops writes and reads as zeroes, for measuring the layers above. */
#include <stdlib.h>
#include <string.h>

#include "volume/kind.h"

static void null_submit(struct volume_io *io)
{
	static char zeroes[MIB];

	if (io->action == VOLUME_READ && io->may_lend &&
	    io->length <= sizeof(zeroes))
		io->lent = zeroes;
	else if (io->action == VOLUME_READ && io->data)
		memset(io->data, 0, io->length);
	else if (io->action == VOLUME_READ)
		for (unsigned int i = 0; i < io->vector_count; i++)
			memset(io->vector[i].iov_base, 0,
			       io->vector[i].iov_len);
	io->done(io, 0);
}

static uint64_t null_next_data(struct volume *volume, uint64_t offset,
			       uint64_t end)
{
	return end;
}

static int null_close(struct volume *volume, struct error *error)
{
	free(volume);
	return 0;
}

static const struct volume_ops null_ops = {
	.submit = null_submit,
	.takes_vectors = true,
	.next_data = null_next_data,
	.close = null_close,
};

static struct volume *null_open(struct volume_config *config,
				struct error *error)
{
	struct volume *volume = calloc(1, sizeof(*volume));

	if (!volume) {
		fail_memory(error);
		return NULL;
	}
	volume->ops = &null_ops;
	volume->starts_empty = true;
	return volume;
}

static const char *describe(const struct volume *volume,
			    struct json_object *params)
{
	volume_describe_size(volume, params);
	return "bdev_null_create";
}

static const struct volume_method methods[] = {
	{ "bdev_null_create", VOLUME_METHOD_CREATE },
	{ "bdev_null_delete", VOLUME_METHOD_DELETE },
	{ "bdev_null_resize", VOLUME_METHOD_RESIZE },
	{},
};

const struct volume_kind null_kind = {
	.name = "null",
	.open = null_open,
	.prefix = "null:",
	.usage = "null:SIZE",
	.parse = volume_parse_size,
	.methods = methods,
	.read = volume_read_size,
	.describe = describe,
};
