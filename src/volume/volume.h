/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A volume is an array of blocks. The control thread opens, grows and closes
 * it, and may block; any poll group submits I/O, and never does.
 */
#ifndef VOLUME_VOLUME_H
#define VOLUME_VOLUME_H

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <uuid/uuid.h>

#include "base/loop.h"

#define VOLUME_NAME_MAX 63
#define VOLUME_DEFAULT_BLOCK 512

enum volume_kind { VOLUME_MEM, VOLUME_NULL, VOLUME_FILE, VOLUME_PACKED };
enum volume_caching {
	VOLUME_CACHING_AUTO, /* direct for a device */
	VOLUME_CACHED,
	VOLUME_DIRECT,
	VOLUME_DIRECT_IF_ABLE, /* opening settles it as one of the two */
};

/* What to open. Zero stands for the default throughout. */
struct volume_config {
	enum volume_kind kind;
	char name[VOLUME_NAME_MAX + 1];
	char path[PATH_MAX];
	uint64_t size; /* a file is created or extended to it */
	bool keep_length; /* of a file that exists; size is only for a new one */
	uint32_t block_size;
	bool read_only;
	enum volume_caching caching;
	uuid_t uuid;
	struct volume *base; /* under a packed volume, which claims it */
};

enum volume_action {
	VOLUME_READ,
	VOLUME_WRITE,
	VOLUME_FLUSH,
	VOLUME_ZERO,
	VOLUME_DISCARD, /* a hint: the blocks may keep their data */
};

/* Whole blocks inside the volume; data is aligned to a block. */
struct volume_io {
	enum volume_action action;
	bool durable; /* on stable storage before done() */
	uint64_t offset, length;
	char *data;
	/*
	 * A read may then point lent at the blocks themselves, which are mapped
	 * until done() returns, and change only by writes to them.
	 */
	bool may_lend;
	const char *lent;
	struct loop *loop;
	/* With 0 or -errno, on that loop, maybe before submitting returns. */
	void (*done)(struct volume_io *io, int result);

	/* The volume's, until then. */
	struct volume *volume;
	struct ring_op op;
	struct task task;
	uint64_t progress;
	unsigned int parts;
	int result;
	STAILQ_ENTRY(volume_io) link;
};

struct volume_ops {
	void (*submit)(struct volume_io *io);
	/* Optional: makes room for a larger size. */
	int (*grow)(struct volume *volume, uint64_t size, struct error *error);
	/* Optional: the storage's size now, which others may have changed. */
	int (*measure)(struct volume *volume, uint64_t *size,
		       struct error *error);
	/* Flushes and frees, even if it fails. */
	int (*close)(struct volume *volume, struct error *error);
};

struct volume {
	const struct volume_ops *ops;
	_Atomic uint64_t size; /* never shrinks */
	/* Set while a namespace or layer has it, or may still have I/O running on it. */
	atomic_bool claimed;
	bool frozen; /* read-only because of damage, whatever was asked */
	bool elastic; /* a layer above may write past the size */
	uuid_t uuid; /* its own, if it has one */
	uint64_t birth; /* tells a file from an earlier one of its name; or 0 */
	struct volume_config config; /* with the block size settled */
	TAILQ_ENTRY(volume) link; /* for its owner */
};

/* The layers of a volume on the command line, from the bottom up. */
struct volume_stack {
	struct volume_config layers[4];
	unsigned int count;
};

/* KIND:ARGUMENT[,OPTION...], where a packed volume's argument may be another. */
int volume_parse(const char *text, struct volume_stack *stack,
		 struct error *error);
int volume_parse_block_size(const char *text, uint32_t *size,
			    struct error *error);
/* Makes the path absolute, and the same however its directory was spelled. */
int volume_set_path(struct volume_config *config, const char *path,
		    struct error *error);
const char *volume_kind_name(enum volume_kind kind);

struct volume *volume_open(const struct volume_config *config,
			   struct error *error);
int volume_close(struct volume *volume, struct error *error);
/* Checks a new size and makes room for it; the caller then publishes it. */
int volume_reserve(struct volume *volume, uint64_t size, struct error *error);

int volume_check_size(const struct volume_config *config, uint64_t size,
		      struct error *error);
/* The whole blocks that its storage has now, in bytes. */
int volume_measure(struct volume *volume, uint64_t *size, struct error *error);
/* Takes note of growth in a volume that no host sees. */
int volume_refresh(struct volume *volume, struct error *error);
/* Submits, and runs io->loop, which no other thread does, until it is done. */
int volume_run(struct volume *volume, struct volume_io *io);
/* For volumes, from any thread: calls io->done() on its loop. */
void volume_finish_later(struct volume_io *io, int result);

/* What a message calls it. */
static inline const char *volume_label(const struct volume_config *config)
{
	return *config->path ? config->path : config->name;
}

static inline bool volume_is_read_only(const struct volume *volume)
{
	return volume->config.read_only || volume->frozen;
}

static inline bool means_full(int result)
{
	return result == -ENOSPC || result == -EDQUOT || result == -EFBIG;
}

static inline void volume_submit(struct volume *volume, struct volume_io *io)
{
	io->volume = volume;
	io->lent = NULL;
	io->progress = 0;
	io->task.queued = false;
	volume->ops->submit(io);
}

#endif
