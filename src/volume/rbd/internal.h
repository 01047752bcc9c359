/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A Ceph RBD image. librbd can neither cancel an operation nor give up on a
 * dead cluster. So the manager, a thread that we can leave behind, makes every
 * call that may block, and the I/O thread only starts operations.
 */
#ifndef VOLUME_RBD_INTERNAL_H
#define VOLUME_RBD_INTERNAL_H

#include "volume/network.h"
#include "volume/rbd/library.h"
#include "volume/rbd/rbd.h"

/* One call to librbd. It outlives an operation that has been failed. */
struct transfer {
	struct rbd *rbd;
	struct volume_io *io; /* NULL once that is overdue */
	char *buffer;
	size_t room;
	uint64_t length;
	bool is_taking_lock; /* by an empty write, before io's own change */
	ssize_t result;
	TAILQ_ENTRY(transfer) link;
	STAILQ_ENTRY(transfer) ended_link;
};

struct rbd {
	struct network_volume network;
	rbd_image_t image; /* set before network.connected */

	/* The I/O thread's own. */
	TAILQ_HEAD(, transfer) idle, running, abandoned;
	unsigned int transfer_count;
	uint64_t
		had_lock_at; /* when a change last succeeded, even an empty one */

	/* The manager's own, until it is connected. */
	struct volume_config wanted;
	rados_t cluster;
	rados_ioctx_t pool;
	pthread_t manager;

	pthread_mutex_t lock; /* for what follows */
	pthread_cond_t changed;
	STAILQ_HEAD(, transfer) ended;
	unsigned int in_librbd;
	struct error failure; /* of the latest attempt to open or resize */
	uint64_t asked_size; /* until the manager has tried */
	bool stopping, stopped;
	bool stray; /* nobody waits, so the manager frees all this */
};

static inline struct rbd *to_rbd(const struct volume *volume)
{
	return container_of(volume, struct rbd, network.volume);
}

/* image.c, for the manager. Opening completes rbd->wanted. */
int image_open(struct rbd *rbd, struct error *error);
void image_close(struct rbd *rbd);

/* io.c */
void *transfers_run(void *rbd);
void transfers_free(struct rbd *rbd);

#endif
