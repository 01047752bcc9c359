/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef VOLUME_REMOTE_INTERNAL_H
#define VOLUME_REMOTE_INTERNAL_H

#include "host/host.h"
#include "volume/courier.h"
#include "volume/remote/remote.h"

#define REMOTE_DEPTH 128
/* After this long without a word from us, a target ends our controller. */
#define REMOTE_KEEP_ALIVE_MS 5000

/* One attempt to reach a namespace. */
struct search {
	struct volume_config *wanted; /* is told where it was found */
	struct host_config host; /* all but the address and the subsystem */
	struct error problem; /* the first, or else -ENOENT */
	bool elsewhere; /* looks in the subsystems that were not asked for */
	struct slingstone_device *found; /* with no I/O queue yet */
};

/* The latest controller that we sent I/O to. */
struct fence {
	uuid_t identity;
	bool in_use;
	struct address address;
	char nqn[NVME_NQN_FIELD], host_nqn[NVME_NQN_FIELD];
	uint16_t controller_id;
	uuid_t host_id;
	bool gone;
	bool refused; /* nothing listened there at some time since */
	uint64_t raised_at; /* when we left it with writes unanswered, or 0 */
	TAILQ_ENTRY(fence) link;
};

/* Past its courier, all of this is its thread's. */
struct remote {
	struct courier courier;
	struct volume_config wanted;
	struct slingstone_device *device; /* NULL between connections */
	struct volume_io_list sent; /* oldest first */
	struct volume_io *unsent_rest; /* the last of those, if not whole */
	struct error lost; /* why this connection must end, once it is set */
	uint64_t keep_alive_at;
	struct fence *fence;
	char complaint[sizeof(((struct error *)NULL)->text)]; /* last logged */
};

static inline struct remote *to_remote(const struct volume *volume)
{
	return container_of(volume, struct remote, courier.volume);
}

/* find.c */
void search_begin(struct search *search, struct volume_config *wanted,
		  unsigned int silence_ms, bool (*interrupted)(void *),
		  void *context);
/* Sets search->found, or fails with search->problem. */
int search_run(struct search *search);
void search_note(struct search *search, const struct address *where,
		 const struct error *error);
/* These two return NULL after taking note of why. */
struct slingstone_device *search_new_device(struct search *search,
					    const struct address *address,
					    const char *nqn);
struct slingstone_device *search_connect(struct search *search,
					 const struct address *address,
					 const char *nqn);
void search_subsystem(struct search *search, const struct address *address,
		      const char *nqn);
int remote_check(const struct volume_config *config, struct error *error);

/* discover.c */
void search_discovery(struct search *search, const struct address *endpoint);
bool host_is_numeric(const char *host);

/* fence.c */
/* One that is put while raised passes to the next volume of that namespace. */
struct fence *fence_get(const uuid_t identity);
void fence_put(struct fence *fence);
/* Fails while earlier writes could still land. Else follows search->found. */
int fence_pass(struct fence *fence, struct search *search, struct error *error);

/* io.c: runs remote->device until it is lost or outdated, and closes it. */
void remote_serve(struct remote *remote);

/* connect.c: the thread. */
void *remote_run(void *remote);

#endif
