/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef HOST_HOST_H
#define HOST_HOST_H

#include <slingstone.h>
#include <uuid/uuid.h>

#include "base/address.h"
#include "proto/identify.h"

/* Where to connect, and as whom. */
struct host_config {
	const struct host_transport *transport;
	struct address address;
	char subsystem_nqn[NVME_NQN_FIELD], host_nqn[NVME_NQN_FIELD];
	uuid_t host_id;
	unsigned int namespace_id; /* 0: the first */
	bool header_digest, data_digest;
	unsigned int depth, timeout_ms;
};

/* Its index in the queue is the command's ID. */
struct host_request {
	struct nvme_command command;
	void *data;
	uint32_t length;
	struct nvme_range range; /* the data of a discard */
	struct nvme_completion completion;
	slingstone_callback *done;
	void *context;
	STAILQ_ENTRY(host_request) link;
};

STAILQ_HEAD(host_request_list, host_request);

struct host_queue {
	const struct host_config *config;
	void *connection; /* the transport's */
	uint32_t capsule_data; /* how much may travel with a command */
	struct host_request *requests;
	unsigned int depth, in_flight;
	struct host_request_list free, finished;
	struct error *error; /* the device's, for any failure */
	struct error broken; /* once its code is set, for good */
	uint64_t silent_since; /* 0: not waiting */
};

struct host_transport {
	const char *scheme;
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
};

extern const struct host_transport host_tcp;

struct slingstone_device {
	struct host_config config;
	struct host_queue admin, io;
	struct slingstone_info info;
	uint16_t optional_commands;
	struct error error;
};

/* config.c */
int host_configure(struct host_config *config, const char *text,
		   const struct slingstone_options *options,
		   struct error *error);

/* queue.c */
int host_queue_open(struct host_queue *queue, const struct host_config *config,
		    unsigned int depth, struct error *error);
/* Also undoes an open that failed or never happened. */
void host_queue_close(struct host_queue *queue);
/* Returns NULL, and sets the device's error, if there is none to be had. */
struct host_request *host_request_get(struct host_queue *queue,
				      slingstone_callback *done, void *context);
void host_submit(struct host_queue *queue, struct host_request *request);
void host_finish(struct host_queue *queue, struct host_request *request);
int host_poll(struct host_queue *queue, int timeout_ms);
/* Runs one command on an idle queue. @completion may be NULL. */
int host_call(struct host_queue *queue, struct nvme_command command, void *data,
	      uint32_t length, struct nvme_completion *completion);

#endif
