/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef VOLUME_FILE_H
#define VOLUME_FILE_H

#include "volume/kinds.h"

struct file_volume {
	struct volume volume;
	int fd;
	bool device, direct;
	/*
	 * Linux reports a failed write-back once and drops the data, so a later
	 * flush would succeed and lie. None does after this is set.
	 */
	atomic_bool lost_writes;
};

static inline struct file_volume *to_file(struct volume *volume)
{
	return container_of(volume, struct file_volume, volume);
}

void file_submit(struct volume_io *io);

#endif
