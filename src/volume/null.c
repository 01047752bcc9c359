// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Drops writes and reads as zeroes, for measuring the layers above. */
#include <stdlib.h>
#include <string.h>

#include "volume/kinds.h"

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

static int null_close(struct volume *volume, struct error *error)
{
	free(volume);
	return 0;
}

static const struct volume_ops null_ops = {
	.submit = null_submit,
	.takes_vectors = true,
	.close = null_close,
};

struct volume *volume_open_null(struct volume_config *config,
				struct error *error)
{
	struct volume *volume = calloc(1, sizeof(*volume));

	if (!volume) {
		fail_memory(error);
		return NULL;
	}
	volume->ops = &null_ops;
	return volume;
}
