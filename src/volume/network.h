/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What remote and Ceph volumes share. Such a volume has a thread of its own, which
 * does all the talking to the storage. Poll groups leave I/O in its inbox. The I/O
 * then belongs to that thread until network_finish() posts it back to its loop,
 * which happens within the volume's patience, whatever the storage does.
 */
#ifndef VOLUME_NETWORK_H
#define VOLUME_NETWORK_H

#include "volume/kind.h"
#include "volume/threads.h"

struct network_volume {
	struct volume volume;
	pthread_t thread;
	int doorbell; /* an eventfd, for the thread to wait on */
	atomic_bool closing, connected;
	/* How many writes have succeeded, and how many a flush has covered. */
	_Atomic uint64_t writes, flushed_writes;
	_Atomic uint64_t measured; /* the storage's size as last seen */

	pthread_mutex_t lock; /* for this group */
	struct volume_io_list gathered; /* until a poll group ends its round */
	struct volume_io_list inbox;
	uint64_t asked_grace_ns, asked_at;

	/* The thread's own. */
	struct volume_io_list waiting; /* oldest first */
	uint64_t patience_ns, grace_ns, draining_since;
	/* 0 while the storage answers. Other threads may read it. */
	_Atomic uint64_t down_since;
};

static inline struct network_volume *to_network(const struct volume *volume)
{
	return container_of(volume, struct network_volume, volume);
}

/* After a failure there is nothing to destroy. */
int network_init(struct network_volume *network,
		 const struct volume_config *config, struct error *error);
void network_destroy(struct network_volume *network);
/* Flushes, then sets closing and waits for the thread to end. */
int network_stop(struct network_volume *network, struct error *error);
void network_wake(struct network_volume *network);
/* From any thread, for a volume of any kind. */
bool network_is_down(const struct volume *volume);

/* Takes wait=SECONDS, for the table of kinds. */
int network_parse_option(struct volume_config *config, const char *name,
			 const char *value, struct error *error);

/* For the operations table. */
void network_submit(struct volume_io *io);
void network_drain(struct volume *volume, unsigned int grace_ms);
int network_measure(struct volume *volume, uint64_t *size, struct error *error);

/*
 * Only the volume's thread calls the rest. This one empties the inbox, and fails
 * what is overdue.
 */
void network_collect(struct network_volume *network, uint64_t now);
/* When something that began at @since has taken too long. */
uint64_t network_deadline(const struct network_volume *network, uint64_t since);
/* When the first of those waiting has waited too long. */
uint64_t network_overdue_at(const struct network_volume *network);
/* For poll(): until @wake, or until the first of those waiting is overdue. */
int network_sleep_ms(const struct network_volume *network, uint64_t wake);
/* Fails abandoned I/O at the head of the line. Returns whether any is left. */
bool network_has_waiting(struct network_volume *network);
/*
 * Takes the first of those waiting, to send it. The caller must leave a flush's
 * progress alone, since it holds the number of writes that the flush covers.
 */
struct volume_io *network_take(struct network_volume *network);
void network_finish(struct network_volume *network, struct volume_io *io,
		    int result);

#endif
