/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* NVMe/RDMA's private data in the connection manager's messages. */
#ifndef PROTO_RDMA_H
#define PROTO_RDMA_H

#include "proto/nvme.h"

struct nvme_rdma_request {
	uint16_t format, queue_id;
	uint16_t receive_entries, last_send_entry; /* the host's */
	uint8_t unused8[24];
};

struct nvme_rdma_accept {
	uint16_t format, receive_entries;
	uint8_t reserved4[28];
};

struct nvme_rdma_reject {
	uint16_t format, reason;
};

enum nvme_rdma_reason {
	NVME_RDMA_BAD_LENGTH = 1,
	NVME_RDMA_BAD_FORMAT = 2,
	NVME_RDMA_BAD_QUEUE_ID = 3,
	NVME_RDMA_BAD_SEND_SIZE = 4,
	NVME_RDMA_BAD_RECEIVE_SIZE = 5,
	NVME_RDMA_NO_RESOURCES = 6,
};

/* A discovery entry's address subtype: connected, any provider, rdma_cm. */
#define NVME_RDMA_SUBTYPE \
	{                 \
		1, 1, 1   \
	}

#endif
