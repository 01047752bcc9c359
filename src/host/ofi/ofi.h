/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef HOST_OFI_H
#define HOST_OFI_H

#include "host/host.h"
#include "ring/link.h"

struct ofi_exchange {
	struct fabric_op op; /* our half of a tagged transfer */
	struct fabric_region region; /* if the data is in no known buffer */
	void *copy; /* of data that could not be registered, or NULL */
	struct ofi_connection *connection;
	enum nvme_sgl_type path;
	bool open; /* sent and not finished */
	bool answered, asked, moving;
};

struct ofi_connection {
	struct link link;
	struct fabric fabric; /* not open for an admin queue */
	struct host_queue *queue;
	struct host_request_list unsent;
	bool has_credits;
	unsigned int exposed; /* open commands whose data travels apart */
	unsigned int idle_polls, exchange_count;
	struct ofi_exchange exchanges[]; /* by command ID */
};

size_t ofi_take_record(struct link *link, const void *bytes, size_t room);
void ofi_submit(struct host_queue *queue, struct host_request *request);
int ofi_progress(struct host_queue *queue, int timeout_ms, struct error *error);

#endif
