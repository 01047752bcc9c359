/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The common layer as its owner sees it. One control thread makes every call
 * here. Only that thread changes the configuration, which it does under the
 * target's lock, so it may read the configuration without the lock. No call
 * waits for a host, and none waits long for a disk.
 */
#ifndef NVME_TARGET_H
#define NVME_TARGET_H

#include <pthread.h>
#include <sched.h>

#include "base/address.h"
#include "base/worker.h"
#include "proto/key.h"
#include "proto/log_page.h"
#include "volume/volume.h"

#define NVME_MAX_GROUPS 256
#define NVME_MAX_SUBSYSTEMS 1024
#define NVME_MAX_NAMESPACES 1024 /* in a subsystem */
#define NVME_MAX_HOSTS 1024 /* in a subsystem */
#define NVME_MAX_PORTS 256
#define NVME_MAX_IO_QUEUES 128 /* of a controller */
#define NVME_MAX_DEPTH 256
#define NVME_MAX_TRANSFER MIB

struct nvme_controller;
struct nvme_generated_keys;
struct nvme_group;
struct nvme_namespace_use;
struct nvme_reservations;
struct nvme_transport;

/* What a call that takes something from hosts does about their running I/O. */
enum nvme_wait {
	NVME_WAIT, /* it waits for the I/O, for a few seconds at most */
	NVME_NO_WAIT, /* it returns at once, and does not hurry the volume */
};

struct nvme_target_config {
	const struct nvme_transport *const *transports; /* ends with NULL */
	/*
	 * Each CPU gets a poll group. If the set is empty, one group runs on
	 * any CPU.
	 */
	cpu_set_t cpus;
	size_t pool_size; /* of each poll group */
	unsigned int max_queues;
	uint64_t max_descriptors; /* for queues; 0 means no limit */
};

/* An address that one transport listens on, for any number of subsystems. */
struct nvme_port {
	struct nvme_target *target;
	const struct nvme_transport *transport;
	struct address address;
	uint32_t id; /* never reused, so queues can outlive the port */
	unsigned int listeners;
	bool closed;
	struct loop *loop; /* where it accepts */
	void *context; /* the transport's */
	TAILQ_ENTRY(nvme_port) link;
};

/* The option of a tcp:// address that shuts out connections without TLS. */
#define NVME_TLS_ONLY_OPTION "tls"

static inline bool nvme_port_is_tls_only(const struct nvme_port *port)
{
	return !strcmp(port->address.options, NVME_TLS_ONLY_OPTION);
}

struct nvme_listener {
	struct nvme_port *port;
	uint8_t ana_states[NVME_MAX_NAMESPACES]; /* see nvme_ana_state() */
	bool is_leaving; /* it takes no new controller */
	TAILQ_ENTRY(nvme_listener) link;
};

/* The target's owner keeps one, unchanged, for as long as a host has it. */
struct nvme_key_file {
	char name[NVME_KEY_PATH_SIZE], path[NVME_KEY_PATH_SIZE];
	struct nvme_key key;
	uint64_t serial; /* never reused */
	TAILQ_ENTRY(nvme_key_file) link;
	struct lookup_entry by_name;
};

struct nvme_host_keys {
	const struct nvme_key_file *of[NVME_KEY_ROLES]; /* each may be NULL */
};

/* A host that sees a masked namespace. */
struct nvme_viewer {
	char nqn[NVME_NQN_MAX + 1];
	struct nvme_namespace *ns;
	TAILQ_ENTRY(nvme_viewer) link;
};

struct nvme_host {
	char nqn[NVME_NQN_MAX + 1];
	struct nvme_host_keys keys;
	/* Other threads add these, so everyone needs the lock. It may be NULL. */
	struct nvme_generated_keys *generated_keys;
	TAILQ_ENTRY(nvme_host) link;
};

/* Identifiers left at zero are derived, the same on every start. */
struct nvme_namespace_config {
	uint32_t id;
	uuid_t uuid, nguid;
	uint64_t eui64; /* in the order of its bytes on the wire */
	bool masked; /* only its viewers see it */
	uint32_t ana_group; /* 0: the one with the namespace's ID */
	char ptpl_file[PATH_MAX]; /* in place of one in the state directory */
};

struct nvme_namespace {
	struct nvme_namespace_config config;
	bool uuid_is_derived; /* from the volume, since none was given */
	struct volume *volume;
	/* These two are for the control thread, until it removes the namespace. */
	struct nvme_subsystem *subsystem;
	struct lookup_entry lookup_entries[5];
	struct nvme_namespace_use *uses; /* one for each poll group */
	unsigned int draining_groups;
	TAILQ_HEAD(, nvme_viewer) viewers;
	/*
	 * Random for each time that it is added, so hosts can tell whether it
	 * has been served without a break.
	 */
	uuid_t run;
	/* Under the target's lock; see write_order.c. The flag is read without it. */
	atomic_bool has_blockers;
	LIST_HEAD(, nvme_write) blockers;
	TAILQ_HEAD(, nvme_request) held;
	uint64_t last_blocker;

	/* Whether no other target can be serving it; see reservation/setup.c. */
	bool exclusive;
	struct nvme_reservations *reservations; /* if so; see their state.h */
	char *reservation_file; /* or NULL */
};

struct nvme_subsystem_config {
	char nqn[NVME_NQN_MAX + 1];
	char serial[21], model[41];
	bool allow_any_host;
	/* Narrows allow_any_host to listeners that only this machine can reach. */
	bool local_only;
	bool ana_reporting;
	/* The administrator's promise that no other target serves its volumes. */
	bool exclusive;
	uint32_t max_namespaces;
	uint32_t first_controller_id, last_controller_id;
};

struct nvme_subsystem {
	struct nvme_target *target;
	struct nvme_subsystem_config config;
	TAILQ_HEAD(, nvme_host) hosts;
	TAILQ_HEAD(, nvme_listener) listeners;
	/*
	 * The index is the ID less one. Poll groups read these without the
	 * lock.
	 */
	_Atomic(struct nvme_namespace *) namespaces[NVME_MAX_NAMESPACES];
	/* The UUID that each ID last had. Only the control thread uses these. */
	uuid_t latest_uuids[NVME_MAX_NAMESPACES];
	/* The owner counts those that it will add once their disks are there. */
	atomic_uint missing_namespaces;
	TAILQ_ENTRY(nvme_subsystem) link;
	struct lookup_entry by_nqn;

	/* Poll groups change these, so everyone needs the lock. */
	TAILQ_HEAD(, nvme_controller) controllers;
	uint32_t next_controller_id;
	uint64_t ana_changes;
	unsigned int references;
	/*
	 * Whether two hosts have been connected since it last had no controller.
	 * This may be read without the lock.
	 */
	atomic_bool has_several_hosts;
};

struct nvme_room {
	int64_t queues, descriptors;
};

struct nvme_target {
	struct nvme_target_config config;
	struct nvme_group *groups;
	unsigned int group_count;
	struct worker reservation_thread;
	struct worker mapping_thread; /* see data_map.c */
	atomic_bool is_mapping;

	/* Covers configuration and controllers. Successful I/O never takes it. */
	pthread_mutex_t lock;
	pthread_cond_t drained; /* a queue or a namespace has gone */
	TAILQ_HEAD(, nvme_subsystem) subsystems;
	struct nvme_subsystem *discovery; /* also the first in that list */
	unsigned int subsystem_count; /* including that one */
	struct lookup subsystems_by_nqn;
	/* By volume, identifier or ptpl_file. Only the control thread uses it. */
	struct lookup namespaces;
	TAILQ_HEAD(, nvme_port) ports;
	uint32_t last_port_id;
	uint64_t discovery_generation;
	uint64_t last_fence;
	unsigned int queue_count;
	atomic_uint next_group; /* used without the lock */
	/* See room.c. The count is read without the lock. */
	struct nvme_room committed, occupied;
	atomic_uint leaving_queues;
	/* See strangers.c. */
	void *origins; /* a tree, as of tsearch() */
	TAILQ_HEAD(, nvme_origin) ranks[31];
	bool admitting;
	/* These queues were added before the target began to admit hosts. */
	TAILQ_HEAD(, nvme_queue) early_queues;
	/* They run once a host has had a key; see authenticate.c. */
	struct worker auth_workers[3];
	/* See generated_keys.c. The time is 0 if none is due, and is read without the lock. */
	LIST_HEAD(, nvme_generated_keys) generated_keys;
	uint64_t last_generated_key;
	_Atomic uint64_t next_key_expiry;
};

static inline bool nvme_is_discovery(const struct nvme_subsystem *subsystem)
{
	return subsystem == subsystem->target->discovery;
}

struct nvme_target *nvme_target_create(const struct nvme_target_config *config,
				       struct error *error);
/*
 * Connections wait until this is called. A host that met a half-restored target
 * would be told that its subsystem or namespace is gone, and give up for good.
 */
void nvme_target_admit(struct nvme_target *target);
/* Waits for running I/O however long it takes; volumes are free afterwards. */
void nvme_target_destroy(struct nvme_target *target);
struct loop *nvme_target_loop(struct nvme_target *target, unsigned int group);
/* @transports ends with NULL. */
const struct nvme_transport *
nvme_transport_among(const struct nvme_transport *const *transports,
		     const char *name, struct error *error);
const struct nvme_transport *nvme_transport_find(struct nvme_target *target,
						 const char *name,
						 struct error *error);

struct nvme_subsystem *nvme_subsystem_find(struct nvme_target *target,
					   const char *nqn);
struct nvme_subsystem *
nvme_subsystem_create(struct nvme_target *target,
		      const struct nvme_subsystem_config *config,
		      struct error *error);
void nvme_subsystem_delete(struct nvme_subsystem *subsystem,
			   enum nvme_wait wait);

/* Hosts that lose access are disconnected. */
struct nvme_host *nvme_host_find(struct nvme_subsystem *subsystem,
				 const char *nqn);
struct nvme_host *nvme_host_add(struct nvme_subsystem *subsystem,
				const char *nqn,
				const struct nvme_host_keys *keys,
				struct error *error);
/* This disconnects nobody until nvme_review_access() is called. */
int nvme_host_set_keys(struct nvme_subsystem *subsystem, struct nvme_host *host,
		       const struct nvme_host_keys *keys, struct error *error);
void nvme_review_access(struct nvme_subsystem *subsystem, enum nvme_wait wait);
void nvme_host_remove(struct nvme_subsystem *subsystem, struct nvme_host *host,
		      enum nvme_wait wait);
/* Sets allow_any_host and local_only. */
void nvme_set_access(struct nvme_subsystem *subsystem, bool any_host,
		     bool local_only, enum nvme_wait wait);

/* These take the address in the form that the transport's resolve() gives. */
struct nvme_listener *nvme_listener_find(struct nvme_subsystem *subsystem,
					 const struct nvme_transport *transport,
					 const struct address *address);
struct nvme_listener *nvme_listener_add(struct nvme_subsystem *subsystem,
					const struct nvme_transport *transport,
					const struct address *address,
					struct error *error);
void nvme_listener_remove(struct nvme_subsystem *subsystem,
			  struct nvme_listener *listener, enum nvme_wait wait);

/* ANA groups are numbered from 1, and begin as optimized. */
enum nvme_ana_state nvme_ana_state(const struct nvme_listener *listener,
				   uint32_t group);
int nvme_check_ana_group(const struct nvme_subsystem *subsystem, uint32_t group,
			 struct error *error);
/* Replaces listener->ana_states, and tells the hosts that came by it. */
void nvme_ana_set(struct nvme_subsystem *subsystem,
		  struct nvme_listener *listener,
		  const uint8_t states[NVME_MAX_NAMESPACES]);

static inline uint32_t nvme_ana_group(const struct nvme_namespace *ns)
{
	return ns->config.ana_group ?: ns->config.id;
}

static inline struct nvme_namespace *
nvme_namespace_find(struct nvme_subsystem *subsystem, uint32_t id)
{
	if (!id || id > NVME_MAX_NAMESPACES)
		return NULL;
	return atomic_load_explicit(&subsystem->namespaces[id - 1],
				    memory_order_acquire);
}

/* The one with the lowest ID above @id, or NULL. */
struct nvme_namespace *nvme_namespace_after(struct nvme_subsystem *subsystem,
					    uint32_t id);

/* The namespace that has @volume, or NULL. */
struct nvme_namespace *nvme_namespace_of(struct nvme_target *target,
					 const struct volume *volume);

#define nvme_for_each_namespace(ns, subsystem)                               \
	for (struct nvme_namespace *ns = nvme_namespace_after(subsystem, 0); \
	     ns; ns = nvme_namespace_after(subsystem, ns->config.id))

struct nvme_namespace *
nvme_namespace_add(struct nvme_subsystem *subsystem, struct volume *volume,
		   const struct nvme_namespace_config *config,
		   struct error *error);
/* If the disk is stuck, or with NVME_NO_WAIT, the volume may stay claimed. */
void nvme_namespace_remove(struct nvme_subsystem *subsystem,
			   struct nvme_namespace *ns, enum nvme_wait wait);
/* Hosts are told of these changes. Commands that are running already go on. */
struct nvme_viewer *nvme_viewer_find(struct nvme_namespace *ns,
				     const char *nqn);
struct nvme_viewer *nvme_viewer_add(struct nvme_subsystem *subsystem,
				    struct nvme_namespace *ns, const char *nqn,
				    struct error *error);
void nvme_viewer_remove(struct nvme_subsystem *subsystem,
			struct nvme_viewer *viewer);
/* Publishes a size that the volume has made room for, and tells hosts. */
void nvme_volume_grew(struct nvme_target *target, struct volume *volume,
		      uint64_t size);

/* What a poll group has done since the target started. */
struct nvme_group_totals {
	uint64_t admin_queues, io_queues; /* that have connected */
	uint64_t io_commands, failed_commands;
};

struct nvme_group_report {
	struct nvme_group_totals totals;
	unsigned int admin_queues, io_queues, unconnected_queues;
	unsigned int executing; /* I/O commands */
};

struct nvme_group_report nvme_report_group(struct nvme_target *target,
					   unsigned int index);

struct nvme_queue_report {
	uint16_t controller_id, queue_id;
	unsigned int io_queues; /* of the controller */
	uint64_t
		last_scan; /* when its host last asked about namespaces, or 0 */
	unsigned int group;
	const char *host_nqn, *transport;
	const uint8_t *host_id;
	const struct address *local, *peer;
};

/* Calls @report for each connected queue, with the target's lock held. */
void nvme_report_queues(struct nvme_subsystem *subsystem,
			void (*report)(const struct nvme_queue_report *queue,
				       void *context),
			void *context);

#endif
