/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A volume as a vhost-user-blk device. The control thread makes every call. */
#ifndef FRONTEND_VHOST_H
#define FRONTEND_VHOST_H

#include "nvme/target.h"

#define VHOST_NAME_MAX 63

struct vhost_config {
	char name[VHOST_NAME_MAX + 1];
	char path[PATH_MAX]; /* of the socket */
	struct volume *volume;
	bool read_only;
};

struct vhost_device {
	struct vhost_config config;
	TAILQ_ENTRY(vhost_device) link; /* for its owner */
};

#endif
