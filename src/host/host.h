/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The inside of libslingstone. Only this folder includes this header.
 *
 * A device owns an admin queue and an I/O queue, and each queue owns its requests
 * and its connection. A request belongs to the transport from host_submit() until
 * host_finish(), and so does its data. When a queue breaks, the transport is
 * disconnected before any callback runs, so no buffer is touched after its
 * callback. Nothing is locked, because one thread at a time uses a device.
 */
#ifndef HOST_HOST_H
#define HOST_HOST_H

#include <poll.h>
#include <slingstone.h>
#include <uuid/uuid.h>

#include "base/address.h"
#include "host/find.h"
#include "proto/identify.h"
#include "proto/log_page.h"
#include "proto/psk.h"
#include "ring/fabric.h"

#define HOST_CONNECT_PATIENCE_MS 10000
#define HOST_INTERRUPT_MS 50
/* Looking for news costs a system call, so a busy device does it only this often. */
#define HOST_LOOK_EVERY_NS (200 * NS_PER_US)
#define HOST_MAX_DEPTH 4096
#define HOST_QUEUES 2
#define HOST_LIST_LENGTH (NVME_PAGE / sizeof(uint32_t))

/* Where to connect, and as whom. */
struct host_config {
	const struct host_transport *transport;
	struct address address;
	struct host_failover failover;
	char subsystem_nqn[NVME_NQN_FIELD], host_nqn[NVME_NQN_FIELD];
	uuid_t host_id;
	unsigned int namespace_id; /* 0: the first */
	bool header_digest, data_digest;
	struct host_keys keys;
	enum psk_form psk_form; /* to try first */
	struct fabric_options fabric;
	unsigned int depth, timeout_ms, patience_ms;
	unsigned int more_queues; /* to ask for; see host_add_queue() */
	/* For a user that calls host_keep_alive(). */
	unsigned int keep_alive_ms;
	/* Optional. While we wait on TCP, it is asked whether to give up. */
	bool (*interrupted)(void *context);
	void *context;
};

/* Memory that the application allocated from us, or registered. */
struct host_buffer {
	struct fabric_memory memory;
	bool ours; /* to unmap */
	struct fabric_region region; /* on a fabric */
	size_t window_offset; /* in a window, or else 0 */
	LIST_ENTRY(host_buffer) link;
};

/* Its index in the queue is the command's ID. */
struct host_request {
	struct nvme_command command;
	void *data;
	uint32_t length;
	const struct host_buffer *buffer; /* that holds the data, or NULL */
	struct nvme_range range; /* the data of a discard */
	struct nvme_completion completion;
	slingstone_callback *done;
	void *context;
	STAILQ_ENTRY(host_request) link; /* the transport's while it has it */
};

STAILQ_HEAD(host_request_list, host_request);

struct host_queue {
	const struct host_config *config;
	bool admin;
	void *connection; /* the transport's */
	LIST_HEAD(, host_buffer) buffers;
	uint32_t capsule_data; /* how much may travel with a command */
	enum psk_form psk_form; /* that the target has accepted */
	struct host_request *requests;
	unsigned int depth, in_flight;
	struct host_request_list free, finished;
	struct error *error; /* the device's, for any failure */
	struct error broken; /* once its code is set, for good */
	enum nvme_status status; /* of the request that is being called back */
	uint64_t silent_since; /* 0: not waiting */
	bool has_napped; /* its caller sleeps between polls, so they are rare */
	struct host_descriptor *watcher; /* of its socket, for these events */
	short watched_events;
};

struct host_transport {
	const char *scheme;
	uint32_t max_transfer; /* 0: as the target says */
	/* Sets the address and, if the URI has it or can do without, the NQN. */
	int (*locate)(struct host_config *config, const struct uri *uri,
		      struct error *error);
	/* For the options that not every transport has. */
	int (*option)(struct host_config *config, const char *name,
		      const char *value, struct error *error);
	int (*connect)(struct host_queue *queue, struct error *error);
	void (*disconnect)(struct host_queue *queue);
	void (*submit)(struct host_queue *queue, struct host_request *request);
	/*
	 * Moves what it can, sleeping up to @timeout_ms if that is nothing.
	 * Calls host_finish() for each request that it no longer touches.
	 * Returns 1 if the target showed life, 0 if not, or fails.
	 */
	int (*progress)(struct host_queue *queue, int timeout_ms,
			struct error *error);

	/* Optional. Gives what to wait for before calling progress() again. */
	struct pollfd (*awaits)(const struct host_queue *queue);
	/* Optional. Maps a buffer of its length, or leaves its base NULL. */
	void (*allocate)(struct host_queue *queue, struct host_buffer *buffer);
	/* Optional, without which only host memory is taken. */
	int (*enrol)(struct host_queue *queue, struct host_buffer *buffer,
		     struct error *error);
	void (*withdraw)(struct host_queue *queue, struct host_buffer *buffer);
};

extern const struct host_transport host_tcp, host_ofi, host_bar;

struct slingstone_device {
	struct host_config config;
	struct host_queue admin, io;
	struct slingstone_info info;
	uuid_t nguid;
	uuid_t run; /* from a Slingstone target, and otherwise zeroes */
	bool has_cache; /* which a power loss would empty */
	uint16_t controller_id, optional_commands;
	uint16_t more_queues; /* that the target has granted */
	uint32_t optional_events, capsule_data;
	bool keeping_alive; /* that command is in flight */
	bool changed; /* the target has announced a change of namespaces or paths */
	uint64_t next_look; /* for such news, by slingstone_poll(); 0: never */
	struct session *session; /* if it reconnects; see reconnecting.c */
	struct host_descriptor *descriptor; /* NULL until it is asked for */
	struct error error;
};

static inline bool host_interrupted(const struct host_config *config)
{
	return config->interrupted && config->interrupted(config->context);
}

static inline int host_connect_patience_ms(const struct host_config *config)
{
	return MIN(config->timeout_ms, HOST_CONNECT_PATIENCE_MS);
}

/* config.c */
int host_configure(struct host_config *config, const char *text,
		   const struct slingstone_options *options,
		   struct error *error);

int host_set_nqn(char field[NVME_NQN_FIELD], const char *escaped,
		 struct error *error);

/* Chooses a host ID, and an NQN if there is none. */
void host_choose_name(struct host_config *config);

/* authenticate.c. @key is left empty if the host has none for that role. */
int host_read_key(const struct host_keys *keys, enum nvme_key_role role,
		  struct nvme_key *key, struct error *error);
/* Reads them all, so that a bad file is reported even if no target asks for it. */
int host_check_keys(const struct host_keys *keys, struct error *error);
/* Does what the answer to a queue's Connect demands. */
int host_authenticate(struct host_queue *queue,
		      const struct nvme_completion *connected);

/*
 * controller.c: the steps of slingstone_open(), on a device that is zeroed but
 * for its configuration. They fail into the device's error.
 */
int host_enable(struct slingstone_device *device);
int host_list_namespaces(struct slingstone_device *device, uint32_t after,
			 uint32_t ids[HOST_LIST_LENGTH]);
/* Fills in the device's info. 0 stands for the first namespace. */
int host_choose_namespace(struct slingstone_device *device, uint32_t id);
int host_start_io(struct slingstone_device *device);
/*
 * Connects another I/O queue of @first's controller, numbered from 2, as a device
 * that has no admin queue. It shares nothing, so another thread may use it.
 */
struct slingstone_device *host_add_queue(const struct slingstone_device *first,
					 uint16_t queue_id);

enum host_controller_state {
	HOST_CONTROLLER_GONE,
	HOST_CONTROLLER_EXISTS,
	HOST_CONTROLLER_IN_SERVICE, /* it exists, and is not being ended */
	HOST_CONTROLLER_SHUT_OUT, /* that address does not serve us any more */
	HOST_CONTROLLER_UNKNOWN,
};

/* Takes the place of those steps, on a device that is then only closed. */
enum host_controller_state
host_ask_after_controller(struct slingstone_device *device, uint16_t id);

/* paths.c: the values of a URI's options. */
int host_parse_failover(struct host_config *config, const char *text,
			struct error *error);
int host_parse_takeover(struct host_config *config, const char *text,
			struct error *error);

/* watch.c: for a user that polls the admin queue as well. */
int host_watch_namespaces(struct slingstone_device *device);
void host_keep_alive(struct slingstone_device *device);
/* For a transport without events. It waits for the answer, and may set @changed. */
void host_ask_for_changes(struct slingstone_device *device);
/*
 * These are for a user that polls only the I/O queue. The second breaks that queue
 * if another disk has taken the namespace's number.
 */
int host_guard_namespace(struct slingstone_device *device);
void host_check_namespace(struct slingstone_device *device);

/* reconnecting.c. The device is zeroed but for its configuration. */
int reconnecting_open(struct slingstone_device *device, const char *uri,
		      struct error *error);
void reconnecting_close(struct slingstone_device *device);

/* descriptor.c */
/* After each poll. */
void host_descriptor_update(struct slingstone_device *device);
/* After a submission, which only a poll sends. */
void host_descriptor_wake(struct host_descriptor *descriptor);
/* Before the queue's connection ends. */
void host_descriptor_forget(struct host_queue *queue);
void host_descriptor_close(struct host_descriptor *descriptor);

/* ip.c */
int host_locate_ip(struct host_config *config, const struct uri *uri,
		   struct error *error);
/* Returns a non-blocking socket whose close is abortive, or fails. */
int host_dial(const struct host_config *config, struct error *error);

/* buffers.c */
const struct host_buffer *host_buffer_find(struct host_queue *queue,
					   const void *data, size_t length);
/* After the connection has ended. */
void host_buffers_free(struct host_queue *queue);

/* queue.c. The queue starts out zeroed, except that it may be marked admin. */
int host_queue_open(struct host_queue *queue, const struct host_config *config,
		    unsigned int depth, struct error *error);
/* Also undoes an open that failed or never happened. */
void host_queue_close(struct host_queue *queue);
/* Returns NULL, and sets the device's error, if there is none to be had. */
struct host_request *host_request_get(struct host_queue *queue,
				      slingstone_callback *done, void *context);
void host_submit(struct host_queue *queue, struct host_request *request);
void host_finish(struct host_queue *queue, struct host_request *request);
/* In a callback: whether its failure says nothing about the data. */
bool host_failure_may_pass(const struct host_queue *queue);
/* How long to sleep, within @timeout_ms, if nothing can wake us. */
struct timespec host_nap(const struct host_queue *queue, int timeout_ms);
/* What to wait for before polling the queue. Its fd is -1 if there is nothing. */
struct pollfd host_queue_awaits(const struct host_queue *queue);
/* When to poll the queue even if that has not come. */
uint64_t host_queue_wake_at(struct host_queue *queue);
/* Returns a number that is not 0, and has never been used before. */
uint64_t host_new_generation(void);
int host_poll(struct host_queue *queue, int timeout_ms);
/* Runs one command and waits for it. @completion may be NULL. */
int host_call(struct host_queue *queue, struct nvme_command command, void *data,
	      uint32_t length, struct nvme_completion *completion);

#endif
