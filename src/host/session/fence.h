/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A write that a session left unanswered may still be
 * running in the target, or be on its way there, and must not land on a newer
 * one. A controller lasts until its commands have ended, so the session sends no
 * I/O until the target says that the old controller is gone. The mere passing of
 * time proves nothing, because a disk can hold a write for any length of time.
 * Only the user can promise that a target which stays silent has been switched off.
 */
#ifndef HOST_FENCE_H
#define HOST_FENCE_H

#include "host/host.h"
#include "host/session.h"

/* What it takes to ask after a controller. Fence files hold it as it is. */
struct host_controller {
	struct address address;
	char nqn[NVME_NQN_FIELD], host_nqn[NVME_NQN_FIELD];
	uuid_t host_id, run;
	uint16_t id;
};

struct host_fence {
	struct host_controller controller;
	uint64_t raised_at; /* when we left it with writes unanswered, or 0 */
	bool refused; /* nothing listened there at some time since */
};

struct fence_file {
	int (*open_folder)(struct error *error);
	char name[96]; /* empty if there is none */
	int fd; /* that holds the lock, or -1 */
};

/* A session's part in the process's list of fences. */
struct fence_holder {
	uuid_t storage; /* the fences with this ID hold the session up */
	const struct session_settings *settings;
	struct fence *current; /* of its connection, or NULL */
	unsigned int takeover_s; /* see struct host_failover */
	bool has_inherited; /* the fences of earlier processes */
	/* Other threads use these two as well. */
	atomic_bool fenced;
	_Atomic uint64_t lifted_at; /* fences raised before then are void */
};

/* fence.c */
void host_describe_controller(const struct slingstone_device *device,
			      struct host_controller *controller);
/* Whether they have the same ID at the same place, so that only one can exist. */
bool host_controllers_clash(const struct host_controller *a,
			    const struct host_controller *b);
/* @device is the new connection. Fails while the old writes could still land. */
int host_fence_check(const struct host_fence *fence,
		     const struct slingstone_device *device,
		     unsigned int takeover_s, struct error *error);

/* fence_list.c */
void fence_holder_init(struct fence_holder *holder,
		       const struct host_namespace *wanted,
		       const struct session_settings *settings);
void fence_holder_destroy(struct fence_holder *holder);
/* Fails while earlier writes could still land. If not, fence_leave() follows. */
int fence_pass(struct fence_holder *holder,
	       const struct slingstone_device *device, struct error *error);
/* Writes the file of the connection that has passed, if it is to have one. */
int fence_record(struct fence_holder *holder, struct error *error);
void fence_leave(struct fence_holder *holder, bool writes_unanswered);
/* Notes that nothing listens at the target's address. */
void fence_note_refusal(const struct fence_holder *holder);

/* fence_file.c. A key names the files that concern one disk. */
int fence_file_create(struct fence_file *file, const uuid_t key,
		      const struct host_controller *controller,
		      struct error *error);
/* Leaves the file in place, for the next process to find. */
void fence_file_unlock(struct fence_file *file);
void fence_file_remove(struct fence_file *file);
/* Visits the files that nobody has locked, until @visit fails. */
int fence_files_visit(const struct session_settings *settings,
		      int (*visit)(const struct host_controller *controller,
				   const struct fence_file *file,
				   void *context),
		      void *context);

#endif
