/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* NVMe commands, completions and registers, with the Fabrics additions. */
#ifndef PROTO_NVME_H
#define PROTO_NVME_H

#include <assert.h>

#include "base/error.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	      "wire structures are used in place");

#define NVME_DEFAULT_PORT "4420"
#define NVME_DISCOVERY_NQN "nqn.2014-08.org.nvmexpress.discovery"
#define NVME_NQN_MAX 223
#define NVME_NQN_FIELD 256
#define NVME_ALL_NAMESPACES 0xffffffffu
#define NVME_ANY_CONTROLLER 0xffff
#define NVME_MAX_CONTROLLER_ID 0xffef
#define NVME_ADMIN_DEPTH 32
#define NVME_PAGE 4096u

enum nvme_admin_opcode {
	NVME_DELETE_SQ = 0x00,
	NVME_CREATE_SQ = 0x01,
	NVME_GET_LOG_PAGE = 0x02,
	NVME_DELETE_CQ = 0x04,
	NVME_CREATE_CQ = 0x05,
	NVME_IDENTIFY = 0x06,
	NVME_ABORT = 0x08,
	NVME_SET_FEATURES = 0x09,
	NVME_GET_FEATURES = 0x0a,
	NVME_EVENT_REQUEST = 0x0c,
	NVME_KEEP_ALIVE = 0x18,
	NVME_DOORBELL_BUFFERS = 0x7c,
	NVME_FABRICS = 0x7f, /* on I/O queues too */
};

enum nvme_io_opcode {
	NVME_FLUSH = 0x00,
	NVME_WRITE = 0x01,
	NVME_READ = 0x02,
	NVME_COMPARE = 0x05,
	NVME_WRITE_ZEROES = 0x08,
	NVME_DATASET = 0x09,
	NVME_VERIFY = 0x0c,
	NVME_RESERVATION_REGISTER = 0x0d,
	NVME_RESERVATION_REPORT = 0x0e,
	NVME_RESERVATION_ACQUIRE = 0x11,
	NVME_RESERVATION_RELEASE = 0x15,
	NVME_COPY = 0x19,
	NVME_DATA_MAP = 0x82, /* our own; see below */
};

/*
 * Our own result for a Flush that has failed only because the storage is away. The
 * writes are not lost, and a later Flush covers them.
 */
#define NVME_FLUSH_STORAGE_AWAY 0x59415741

/*
 * Data Map gives a bit for each granule of a namespace, the lowest bit of a byte
 * first. If it is clear, the whole granule reads as zeroes. The command has the first
 * block, at the start of a granule, where Read has it. Dword 12 is the map's length
 * in bytes, a multiple of 4.
 */
#define NVME_MAP_GRANULE 65536u
#define NVME_LONGEST_MAP 4096u

enum nvme_fabrics_type {
	NVME_PROPERTY_SET = 0x00,
	NVME_CONNECT = 0x01,
	NVME_PROPERTY_GET = 0x04,
	NVME_AUTH_SEND = 0x05,
	NVME_AUTH_RECEIVE = 0x06,
};

enum nvme_direction {
	NVME_NO_DATA,
	NVME_TO_CONTROLLER,
	NVME_TO_HOST,
	NVME_BOTH_WAYS,
};

/* The status code type is the upper byte. */
enum nvme_status {
	NVME_SUCCESS = 0x000,
	NVME_INVALID_OPCODE = 0x001,
	NVME_INVALID_FIELD = 0x002,
	NVME_TRANSFER_ERROR = 0x004,
	NVME_INTERNAL_ERROR = 0x006,
	NVME_FUSED_FAILED = 0x009,
	NVME_FUSED_MISSING = 0x00a,
	NVME_INVALID_NAMESPACE = 0x00b,
	NVME_SEQUENCE_ERROR = 0x00c,
	NVME_SGL_LENGTH_INVALID = 0x00f,
	NVME_SGL_TYPE_INVALID = 0x011,
	NVME_PRP_OFFSET_INVALID = 0x013,
	NVME_ATOMIC_UNIT_EXCEEDED = 0x014,
	NVME_SGL_OFFSET_INVALID = 0x016,
	NVME_HOST_ID_FORMAT = 0x018,
	NVME_ABORTED_BY_PREEMPT = 0x01b,
	NVME_WRITE_PROTECTED = 0x020,
	NVME_TRANSIENT_ERROR = 0x022,
	NVME_LBA_OUT_OF_RANGE = 0x080,
	NVME_CAPACITY_EXCEEDED = 0x081,
	NVME_RESERVATION_CONFLICT = 0x083,
	NVME_CQ_INVALID = 0x100,
	NVME_QUEUE_ID_INVALID = 0x101,
	NVME_QUEUE_SIZE_INVALID = 0x102,
	NVME_EVENT_LIMIT_EXCEEDED = 0x105,
	NVME_VECTOR_INVALID = 0x108,
	NVME_INVALID_LOG_PAGE = 0x109,
	NVME_QUEUE_IN_USE = 0x10c,
	NVME_FEATURE_NOT_SAVEABLE = 0x10d,
	NVME_FEATURE_NOT_CHANGEABLE = 0x10e,
	NVME_CONNECT_BAD_FORMAT = 0x180,
	NVME_CONNECT_BUSY = 0x181,
	NVME_CONNECT_BAD_PARAMETER = 0x182,
	NVME_CONNECT_BAD_HOST = 0x184,
	NVME_AUTH_REQUIRED = 0x191,
	/* These two are an I/O command's; Connect has the same range. */
	NVME_SIZE_LIMIT_EXCEEDED = 0x183,
	NVME_RANGES_OVERLAP = 0x187,
	NVME_WRITE_FAULT = 0x280,
	NVME_READ_ERROR = 0x281,
	NVME_COMPARE_FAILED = 0x285,
	NVME_PATH_ERROR = 0x300,
	NVME_PATH_INACCESSIBLE = 0x302,
};

/* Descriptor type in the upper four bits, subtype in the lower. */
enum nvme_sgl_type {
	NVME_SGL_IN_CAPSULE = 0x01,
	NVME_SGL_KEYED = 0x40,
	NVME_SGL_KEYED_INVALIDATE = 0x4f,
	NVME_SGL_TRANSPORT = 0x5a,
};

struct nvme_sgl {
	uint64_t address;
	union {
		struct {
			uint32_t length;
			uint8_t reserved[3];
			uint8_t type;
		};
		uint64_t keyed; /* 24 bits of length, 32 of key, the type */
	};
};

#define NVME_FUSED_FIRST 0x01
#define NVME_FUSED_SECOND 0x02
#define NVME_FLAGS_FUSED 0x03
#define NVME_FLAGS_SGL 0x40
#define NVME_FLAGS_NOT_PRP 0xc0

#define NVME_IO_DEALLOCATE (1u << 9) /* of Write Zeroes */
#define NVME_IO_FUA (1u << 14)
#define NVME_DATASET_DEALLOCATE (1u << 2)
#define NVME_CONNECT_NO_FLOW_CONTROL (1u << 2)
#define NVME_QUEUE_CONTIGUOUS (1u << 0)
#define NVME_QUEUE_INTERRUPTS (1u << 1)
#define NVME_COPY_LAST_RANGE(dw12) ((dw12)&0xff)
#define NVME_COPY_FORMAT(dw12) ((dw12) >> 8 & 0xf)
#define NVME_LOG_GROUPS_ONLY (1u << 0)
#define NVME_LOG_RETAIN_EVENT (1u << 7)

struct nvme_command {
	uint8_t opcode;
	uint8_t flags;
	uint16_t id;
	union {
		uint32_t nsid;
		uint8_t fabrics_type;
	};
	uint64_t reserved[2];
	union {
		struct nvme_sgl sgl;
		uint64_t prp[2];
	};
	union {
		struct {
			uint32_t dw10, dw11, dw12, dw13, dw14, dw15;
		};
		struct {
			uint64_t first_block;
			uint16_t more_blocks;
			uint16_t control;
		} io;
		struct {
			uint16_t format;
			uint16_t queue_id;
			uint16_t last_entry;
			uint8_t attributes;
			uint32_t keep_alive_ms;
		} connect;
		struct {
			uint16_t id;
			uint16_t last_entry;
			uint16_t flags;
			uint16_t link; /* a CQ's vector, or an SQ's CQ */
		} queue;
		struct {
			uint8_t size; /* 0: four bytes; 1: eight */
			uint32_t offset;
			uint64_t value;
		} property;
		struct {
			uint8_t id;
			uint8_t flags;
			uint16_t more_dwords_low;
			uint16_t more_dwords_high;
			uint64_t offset;
		} log;
	};
};

#define NVME_STATUS_SHIFT 1
#define NVME_STATUS_MASK 0x7ff
#define NVME_DO_NOT_RETRY (1u << 15)
#define NVME_NO_FLOW_CONTROL_HEAD 0xffff

struct nvme_completion {
	uint64_t result;
	uint16_t queue_head;
	uint16_t queue_id;
	uint16_t id;
	uint16_t status;
};

/* A refused Connect's result: the bad field's offset, and this if in data. */
#define NVME_CONNECT_IN_DATA (1u << 16)
/* A successful one's: the controller's ID, and what the host must do next. */
#define NVME_CONNECT_AUTHENTICATE (1u << 17)
#define NVME_CONNECT_THEN_TLS (1u << 18)

struct nvme_connect_data {
	uint8_t host_id[16];
	uint16_t controller_id;
	uint8_t reserved18[238];
	char subsystem_nqn[NVME_NQN_FIELD];
	char host_nqn[NVME_NQN_FIELD];
	uint8_t reserved768[256];
};

struct nvme_range {
	uint32_t attributes;
	uint32_t blocks;
	uint64_t first_block;
};

struct nvme_copy_range {
	uint8_t reserved0[8];
	uint64_t first_block;
	uint16_t more_blocks;
	uint8_t unused18[14];
};

static_assert(sizeof(struct nvme_command) == 64, "layout");
static_assert(sizeof(struct nvme_completion) == 16, "layout");
static_assert(sizeof(struct nvme_connect_data) == 1024, "layout");

enum nvme_register {
	NVME_CAP = 0x00,
	NVME_VS = 0x08,
	NVME_INTMS = 0x0c,
	NVME_INTMC = 0x10,
	NVME_CC = 0x14,
	NVME_CSTS = 0x1c,
	NVME_AQA = 0x24,
	NVME_ASQ = 0x28,
	NVME_ACQ = 0x30,
	NVME_DOORBELLS = 0x1000,
};

#define NVME_CAP_LAST_ENTRY(cap) ((cap)&0xffff)
#define NVME_CAP_CONTIGUOUS (1ull << 16)
#define NVME_CAP_TIMEOUT_SHIFT 24 /* in half seconds */
#define NVME_CAP_NVM (1ull << 37)
#define NVME_CAP_PAGE_SHIFT(cap) (12 + ((cap) >> 48 & 0xf))

#define NVME_CC_ENABLE 1u
#define NVME_CC_CHOICES 0x3ff0u /* command set, page size, arbitration */
#define NVME_CC_PAGE(shift) (((shift)-12) << 7)
#define NVME_CC_SHUTDOWN 0xc000u
#define NVME_CC_ENTRY_SIZES (6u << 16 | 4u << 20)

#define NVME_CSTS_READY 1u
#define NVME_CSTS_FATAL 2u
#define NVME_CSTS_SHUTTING_DOWN 4u
#define NVME_CSTS_SHUT_DOWN 8u

static inline enum nvme_direction
nvme_direction(const struct nvme_command *command)
{
	if (command->opcode == NVME_FABRICS)
		return command->fabrics_type & 3;
	return command->opcode & 3;
}

static inline enum nvme_status nvme_status(const struct nvme_completion *done)
{
	return done->status >> NVME_STATUS_SHIFT & NVME_STATUS_MASK;
}

/* Such a command may succeed later, or on another path. */
static inline bool nvme_is_path_error(enum nvme_status status)
{
	return (status & 0x700) == NVME_PATH_ERROR;
}

const char *nvme_status_text(enum nvme_status status);
/* Reads at most NVME_NQN_MAX + 1 bytes, so it may check a peer's field. */
bool nvme_nqn_is_text(const char *nqn);
/* For a name that a user gives us. */
int nvme_check_nqn(const char *nqn, struct error *error);

#endif
