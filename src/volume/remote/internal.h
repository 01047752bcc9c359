/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef VOLUME_REMOTE_INTERNAL_H
#define VOLUME_REMOTE_INTERNAL_H

#include "host/session.h"
#include "volume/loss.h"
#include "volume/network.h"
#include "volume/remote/remote.h"

/*
 * The volume's thread owns the session, the complaint and what concerns a loss,
 * until it ends. Other threads may only lift the session's fence.
 */
struct remote {
	struct network_volume network;
	struct session *session;
	char name[VOLUME_NAME_MAX + 1];
	char complaint[sizeof(((struct error *)NULL)->text)]; /* last logged */
	uuid_t notes_key;
	struct loss loss;
	bool fails_flushes; /* since one has failed */
	atomic_uint current_path;
	/* The control thread leaves new paths here, under the network's lock. */
	struct host_path new_paths;
	atomic_bool has_new_paths;
};

static inline struct remote *to_remote(const struct volume *volume)
{
	return container_of(volume, struct remote, network.volume);
}

/* A flush that the back end never ran leaves the writes for a later one. */
static inline bool remote_means_loss(int flush_result)
{
	return flush_result && flush_result != -ETIMEDOUT &&
	       flush_result != -ECANCELED && flush_result != -EBADE;
}

/* open.c */
struct volume *remote_open(struct volume_config *config, struct error *error);

/* find.c */
void remote_wanted(const struct volume_config *config,
		   struct host_namespace *wanted);

/* peek.c */
int remote_peek(struct volume *volume, uint64_t offset, uint64_t length,
		void *data);

/* io.c */
int remote_create_session(struct remote *remote,
			  const struct volume_config *config,
			  struct error *error);
void *remote_run(void *remote);

#endif
