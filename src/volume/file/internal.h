/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef VOLUME_FILE_INTERNAL_H
#define VOLUME_FILE_INTERNAL_H

#include "base/worker.h"
#include "volume/file/file.h"
#include "volume/io_workers.h"
#include "volume/loss.h"

struct file_volume {
	struct volume volume;
	int fd;
	bool device, direct;
	bool in_memory; /* on tmpfs, so that a transfer waits for no disk */
	bool writes_may_block; /* the thread that submits them */
	struct io_workers *workers;
	struct worker discarder; /* of a device */
	/* As they were when it was last measured, since asking may block. */
	_Atomic uint64_t allocated_bytes, free_bytes;
	atomic_bool
		unflushed; /* a write has ended since the last flush began */

	pthread_mutex_t sync_lock; /* for the rest */
	STAILQ_HEAD(, volume_io) syncing, awaiting_sync;
	bool lost_writes;
	struct loss loss;
};

static inline struct file_volume *to_file(struct volume *volume)
{
	return container_of(volume, struct file_volume, volume);
}

static inline struct volume_io *io_of_op(struct ring_op *op)
{
	return container_of(op, struct volume_io, op);
}

struct volume *file_open(struct volume_config *config, struct error *error);
void file_submit(struct volume_io *io);
/* From any thread. */
void file_finish_later(struct volume_io *io, int result);
/* Flushes, then finishes @io. */
void file_sync(struct volume_io *io);

#endif
