/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The messages of vhost-user that a block device needs. */
#ifndef PROTO_VHOST_H
#define PROTO_VHOST_H

#include "base/util.h"

enum vhost_message_type {
	VHOST_GET_FEATURES = 1,
	VHOST_SET_FEATURES = 2,
	VHOST_SET_OWNER = 3,
	VHOST_RESET_OWNER = 4,
	VHOST_SET_MEM_TABLE = 5,
	VHOST_SET_VRING_NUM = 8,
	VHOST_SET_VRING_ADDR = 9,
	VHOST_SET_VRING_BASE = 10,
	VHOST_GET_VRING_BASE = 11,
	VHOST_SET_VRING_KICK = 12,
	VHOST_SET_VRING_CALL = 13,
	VHOST_SET_VRING_ERR = 14,
	VHOST_GET_PROTOCOL_FEATURES = 15,
	VHOST_SET_PROTOCOL_FEATURES = 16,
	VHOST_GET_QUEUE_NUM = 17,
	VHOST_SET_VRING_ENABLE = 18,
	VHOST_SET_BACKEND_REQ_FD = 21,
	VHOST_GET_CONFIG = 24,
	VHOST_GET_INFLIGHT_FD = 31,
	VHOST_SET_INFLIGHT_FD = 32,
};

/* The one message that we send unasked, on a socket of its own. */
#define VHOST_CONFIG_CHANGED 2

#define VHOST_VERSION 1u
#define VHOST_VERSION_MASK 3u
#define VHOST_IS_REPLY (1u << 2)
#define VHOST_NEEDS_REPLY (1u << 3)

/* Among the virtio features. */
#define VHOST_F_PROTOCOL_FEATURES 30

#define VHOST_PROTOCOL_MQ (1u << 0)
#define VHOST_PROTOCOL_REPLY_ACK (1u << 3)
#define VHOST_PROTOCOL_BACKEND_REQ (1u << 5)
#define VHOST_PROTOCOL_CONFIG (1u << 9)
#define VHOST_PROTOCOL_INFLIGHT (1u << 12)

/* In the number that comes with a queue's descriptor. */
#define VHOST_FD_QUEUE_MASK 0xffu

struct vhost_header {
	uint32_t type, flags, size;
};

struct vhost_region {
	uint64_t address, size, monitor_address, offset;
};

union vhost_payload {
	uint64_t number;
	struct {
		uint32_t index, value;
	} queue;
	struct {
		uint32_t index, flags;
		/* In the monitor's address space, not the guest's. */
		uint64_t descriptors, used, available, log;
	} rings;
	struct {
		uint32_t count, padding;
		struct vhost_region regions[8];
	} memory;
	struct {
		uint32_t offset, size, flags;
		uint8_t bytes[256];
	} config;
	struct {
		uint64_t size, offset;
		uint16_t queue_count, queue_size;
	} inflight;
};

struct vhost_message {
	uint32_t padding; /* not sent: the payload follows the header at once */
	struct vhost_header header;
	union vhost_payload payload;
};

#endif
