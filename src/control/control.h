/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The operations on a running target, for the control thread. Those that change
 * the configuration need an open transaction; see transaction.h. If one fails,
 * the caller aborts.
 */
#ifndef CONTROL_CONTROL_H
#define CONTROL_CONTROL_H

#include "control/transaction.h"

#define CONTROL_MAX_VOLUMES 4096
/* Room for a volume's name or UUID, or for POOL/NAME, with the zero at its end. */
#define CONTROL_ALIAS_SIZE (2 * (VOLUME_NAME_MAX + 1))

/* Every name from KIND0 up to this number, exclusive, is known to be taken. */
struct name_hint {
	char kind[16];
	unsigned int number;
};

struct control {
	struct nvme_target *target;
	/* See volume_list.h for these. */
	TAILQ_HEAD(volume_list, volume) volumes, pools;
	struct lookup volume_lookup;
	unsigned int volume_count,
		member_count; /* the first includes the second */
	struct name_hint name_hints[16];

	struct transaction *transaction; /* NULL unless one is open */
	/* Optional. Stores everything for which control_is_removed() is false. */
	int (*save)(struct control *control, struct error *error);
	struct state *state; /* for save() */
	bool restoring; /* from saved state */
	bool is_rehearsal; /* see rehearsal.h */
	TAILQ_HEAD(storage_records, storage_record) history;
	struct lookup history_lookup;
	unsigned int history_count;
	TAILQ_HEAD(, storage_record) unsaved_history;
	TAILQ_HEAD(postponed_list, postponed) postponed;
	unsigned int postponed_count;
	LIST_HEAD(, named_key) keys; /* never saved */
	TAILQ_HEAD(, nvme_key_file) key_files; /* see access.h */
	struct lookup key_file_lookup;
	unsigned int key_file_count;
	uint64_t last_key_serial;
	struct vhost_devices *vhost; /* NULL until there is one */
};

int control_start(struct control *control,
		  const struct nvme_target_config *config, struct error *error);
/* Disconnects hosts and flushes volumes. Fails if a flush did. */
int control_stop(struct control *control);

/* Wipes the keys that were created with a name. Volumes keep their own copies. */
void control_forget_keys(struct control *control);

/* These fail if there is no such thing. */
struct nvme_host *control_get_host(struct nvme_subsystem *subsystem,
				   const char *nqn, struct error *error);
struct nvme_namespace *control_get_namespace(struct nvme_subsystem *subsystem,
					     uint32_t id, struct error *error);
struct volume *control_get_volume(struct control *control, const char *name,
				  struct error *error);
struct nvme_subsystem *control_get_subsystem(struct control *control,
					     const char *nqn,
					     struct error *error);

/* Without a name, it is called after its kind: mem0, file1. */
struct volume *control_create_volume(struct control *control,
				     const struct volume_config *config,
				     struct error *error);
/* Creates each layer on the one before it, and returns the top one. */
struct volume *control_create_stack(struct control *control,
				    struct volume_stack *stack,
				    struct error *error);
int control_create_volumes(struct control *control,
			   const struct volume_config *configs,
			   unsigned int count, struct error *error);
/* Fails if a namespace, a device or a layer has it, or its I/O is still running. */
int control_check_unused(const struct volume *volume, struct error *error);
int control_delete_volume(struct control *control, struct volume *volume,
			  struct error *error);
int control_resize_volume(struct control *control, struct volume *volume,
			  uint64_t size, struct error *error);
int control_delete_volumes(struct control *control, struct volume **volumes,
			   unsigned int count, struct error *error);
/* Replaces all of volume->config.limits. */
int control_limit_volume(struct control *control, struct volume *volume,
			 const struct volume_limits *limits,
			 struct error *error);
/* Before a namespace or a device gives it to hosts. */
int control_check_export(struct control *control, struct volume *volume,
			 struct error *error);
/* Follows storage that someone else has enlarged. */
int control_rescan_volume(struct control *control, struct volume *volume,
			  struct error *error);

struct nvme_subsystem *
control_create_subsystem(struct control *control,
			 const struct nvme_subsystem_config *config,
			 struct error *error);
int control_delete_subsystem(struct control *control,
			     struct nvme_subsystem *subsystem,
			     struct error *error);

struct nvme_namespace *
control_add_namespace(struct control *control, struct nvme_subsystem *subsystem,
		      struct volume *volume,
		      const struct nvme_namespace_config *config,
		      struct error *error);
int control_remove_namespace(struct control *control,
			     struct nvme_subsystem *subsystem, uint32_t id,
			     struct error *error);

int control_add_host(struct control *control, struct nvme_subsystem *subsystem,
		     const char *nqn, struct error *error);
int control_remove_host(struct control *control,
			struct nvme_subsystem *subsystem, const char *nqn,
			struct error *error);
int control_allow_any_host(struct control *control,
			   struct nvme_subsystem *subsystem, bool allow,
			   struct error *error);

struct endpoint {
	const struct nvme_transport *transport;
	struct address address;
};

/* Finds the transport, and has it put endpoint->address in its own form. */
int control_resolve(struct control *control, struct endpoint *endpoint,
		    const char *transport, int family, struct error *error);
/* Fails if there is none. */
struct nvme_listener *control_get_listener(struct nvme_subsystem *subsystem,
					   const struct endpoint *endpoint,
					   struct error *error);
int control_add_listener(struct control *control,
			 struct nvme_subsystem *subsystem,
			 const struct endpoint *endpoint, struct error *error);
int control_remove_listener(struct control *control,
			    struct nvme_subsystem *subsystem,
			    const struct endpoint *endpoint,
			    struct error *error);

#endif
