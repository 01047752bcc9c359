/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rings' records, window and greeting: docs/internals/ring-format.md. */
#ifndef PROTO_RING_H
#define PROTO_RING_H

#include <stdalign.h>

#include "proto/nvme.h"

#define RING_MAGIC 0x474e4952474e4c53ull /* "SLNGRING" */
#define RING_VERSION 1
#define RING_RECORD 64u

/*
 * A submission is an NVMe command. Its SGL says where the data is:
 *
 * NVME_SGL_IN_CAPSULE: behind the command, or behind the completion.
 * NVME_SGL_KEYED: in the host's memory, at that address under RING_KEY.
 * NVME_SGL_TRANSPORT: in a window, at that offset into the channel's data; on a
 * fabric, in a tagged message that a RING_TRANSFER record asks for.
 */
#define RING_GENERATION(command) ((command)->reserved[0])
#define RING_KEY(command) ((command)->reserved[1])
/*
 * In a window, the host may store here, last, the doorbell's value that announces
 * this command. The target then has one cache line to wait for, and not two.
 */
#define RING_MARK(command) ((command)->reserved[1])

enum ring_record_kind { RING_COMPLETION, RING_TRANSFER, RING_CREDIT };

/* What the target sends. */
struct ring_record {
	struct nvme_completion completion;
	uint64_t generation;
	uint32_t kind;
	uint32_t length; /* of the data behind it */
	uint64_t reserved[2];
	uint64_t batches; /* taken from the host so far, with RING_CREDITS */
	uint64_t sequence; /* in a window: counts from 1, and is stored last */
};

static_assert(sizeof(struct ring_record) == RING_RECORD, "layout");

/* The room that a command or record takes in a batch. */
static inline size_t ring_span(uint32_t data_length)
{
	return RING_RECORD + roundup((size_t)data_length, RING_RECORD);
}

/* On a fabric. */

#define RING_BATCH_SIZE (64 * KIB)
#define RING_INLINE_DATA (8 * KIB)
/* An admin queue's records travel on the socket, each padded to this size. */
#define RING_FRAME_SIZE (RING_RECORD + NVME_PAGE)

/* Within the 48 bits that cxi has. */
static inline uint64_t ring_batch_tag(uint64_t generation)
{
	return (generation & 0x7fffffff) << 17;
}

static inline uint64_t ring_data_tag(uint64_t generation, uint16_t command_id)
{
	return ring_batch_tag(generation) | 1 << 16 | command_id;
}

/* A batch's tag has none of its low bits set, and any other has bit 16. */
#define RING_UNUSED_TAG 1

#define RING_ON_SOCKET 1u
#define RING_TAGGED_ONLY 2u
/* No RMA reads are made, and a message goes in ordered pieces of this size. */
#define RING_IN_PIECES 4u
/* Messages go in such pieces if the other side has this flag too. */
#define RING_PREFERS_PIECES 8u
#define RING_PIECE (16 * KIB)
/*
 * If the hello and the answer have this flag, the host sends no more than
 * RING_CREDIT_BATCHES batches beyond those that records have counted as taken.
 */
#define RING_CREDITS 16u
#define RING_CREDIT_BATCHES 8

/* Every version begins with the first two fields. */
struct ring_greeting {
	uint64_t magic;
	uint32_t version;
	uint32_t flags;
	uint64_t generation;
	uint32_t libfabric_version, protocol, protocol_version, vni;
	uint32_t address_length;
	uint32_t chosen_vni; /* by the provider, if nobody has named one */
	uint32_t reserved[4];
	char provider[64];
	char refusal[896];
	char address[1024];
};

static_assert(sizeof(struct ring_greeting) == 2048, "layout");

/* In a window. */

#define WINDOW_ENTRIES 256
#define WINDOW_SMALLEST (2 * MIB)
#define WINDOW_MAX_LANES 64
/* Neighbouring lines are fetched in pairs. */
#define WINDOW_APART 128

/* Hashes, so that a channel's owner can be recognised as gone. */
struct window_identity {
	uint64_t machine, boot, file;
};

struct window_header {
	uint64_t magic, version;
	uint64_t size;
	uint64_t serving;
	struct window_identity target;
	uint64_t reserved;
	char first_nqn[NVME_NQN_FIELD];
	char unused[NVME_PAGE - 64 - NVME_NQN_FIELD];
};

/* One queue. Each word that names a generation holds 0 for none. */
struct window_channel {
	/* The host writes these. */
	alignas(WINDOW_APART) uint64_t doorbell; /* generation + commands */
	uint64_t released;
	alignas(WINDOW_APART) uint64_t claim;
	struct window_identity claimant;

	/* The target writes these. */
	alignas(WINDOW_APART) uint64_t answered;
	uint64_t granted, closed;
	struct window_identity owner;

	alignas(NVME_PAGE) struct nvme_command commands[WINDOW_ENTRIES];
	struct ring_record records[WINDOW_ENTRIES];
	char admin_data[2 * NVME_PAGE];
};

static_assert(sizeof(struct window_header) == NVME_PAGE, "layout");
static_assert(sizeof(struct window_channel) == 44 * KIB, "layout");

#endif
