/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A volume is an array of blocks. The control thread opens, grows and closes
 * it, and may block. Any poll group submits I/O to it, and never blocks.
 *
 * A struct volume_io and its data belong to the volume from volume_submit() until
 * done() is called. Whoever submits holds a claim on the volume until the last of
 * its I/O is done, and a volume that has a claim on it is never closed.
 */
#ifndef VOLUME_VOLUME_H
#define VOLUME_VOLUME_H

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "base/lookup.h"
#include "base/loop.h"
#include "base/relay.h"
#include "volume/config.h"
#include "volume/origin.h"

/* A back end gets this long to finish its I/O when a volume is taken from a host. */
#define VOLUME_DRAIN_MS 500

enum volume_action {
	VOLUME_READ,
	VOLUME_WRITE,
	VOLUME_FLUSH,
	VOLUME_ZERO,
	VOLUME_DISCARD, /* a hint: the blocks may keep their data */
};

#define VOLUME_ACTIONS (VOLUME_DISCARD + 1)

/* Whole blocks inside the volume; data is aligned to a block. */
struct volume_io {
	enum volume_action action;
	bool durable; /* on stable storage before done() */
	bool may_free; /* for VOLUME_ZERO: the blocks need not keep their storage */
	uint64_t offset, length;
	char *data;
	/*
	 * In place of data, which is then NULL, if the volume takes vectors: parts
	 * that are aligned whole blocks too. The volume may use the array up.
	 */
	struct iovec *vector;
	unsigned int vector_count;
	/*
	 * A read may then point lent at the blocks themselves, which are mapped
	 * until done() returns, and change only by writes to them.
	 */
	bool may_lend;
	const char *lent;
	/*
	 * Optional, with may_lend. A read may instead leave all of its data in this
	 * relay, and set relayed, if it then calls done() at once.
	 */
	struct relay *relay;
	bool relayed;
	/*
	 * Optional. Set once nobody waits for the result. The host may by then
	 * have written newer data through another target, so a volume that has
	 * not yet passed the operation on to its storage fails it instead, with
	 * -ECANCELED.
	 */
	const atomic_bool *abandoned;
	/*
	 * Optional. Set while the host may leave without looking at the result.
	 * The operation still runs, but its failure does not count as reported.
	 */
	const atomic_bool *may_go_unseen;
	bool is_internal; /* the target's own, so no host sees its result */
	struct loop *loop;
	/* This runs on that loop with 0 or -errno, maybe before submitting returns. */
	void (*done)(struct volume_io *io, int result);

	/* While it is being timed, done points elsewhere; see meter.c. */
	struct {
		void (*done)(struct volume_io *io, int result);
		struct volume_meter *meter;
		uint64_t start;
	} metered;

	/* The rest is for the volume's own use until done() is called. */
	struct volume *volume;
	struct ring_op op;
	struct task task;
	struct {
		struct loop *loop;
		void (*done)(struct ring_op *op, int result);
	} away; /* while op runs on another thread; see io_workers.h */
	uint64_t progress;
	unsigned int parts;
	int result;
	uint64_t since; /* when it began to wait */
	STAILQ_ENTRY(volume_io) link;
};

STAILQ_HEAD(volume_io_list, volume_io);

static inline bool volume_io_changes(const struct volume_io *io)
{
	return io->action != VOLUME_READ && io->action != VOLUME_FLUSH;
}

static inline bool volume_io_is_abandoned(const struct volume_io *io)
{
	return io->abandoned && *io->abandoned;
}

static inline bool volume_io_reaches_host(const struct volume_io *io)
{
	return !io->is_internal && !volume_io_is_abandoned(io) &&
	       !(io->may_go_unseen && *io->may_go_unseen);
}

/* How full a volume is. What a kind cannot tell stays zero. */
struct volume_usage {
	bool thin; /* only the blocks that hold data take storage */
	uint64_t used_bytes; /* of the volume's own blocks */
	uint64_t stored_bytes; /* that those take below, after compression */
	/* What can still be stored below, if has_free_bytes says that it is known. */
	uint64_t free_bytes;
	bool has_free_bytes;
	/* I/O is fastest in aligned multiples of this many bytes. */
	uint32_t best_io_size;
};

struct volume_ops {
	void (*submit)(struct volume_io *io);
	/*
	 * A volume that takes vectors may be given a guest's own memory, so it must
	 * also work if the data changes while an operation runs.
	 */
	bool takes_vectors;
	/* Optional: makes room for a larger size. */
	int (*grow)(struct volume *volume, uint64_t size, struct error *error);
	/*
	 * Optional, for an elastic volume: prepares for writes up to @size, if it
	 * can. This blocks, but any thread may call it, and I/O may be running.
	 */
	void (*extend)(struct volume *volume, uint64_t size);
	/* Optional: the storage's size now, which others may have changed. */
	int (*measure)(struct volume *volume, uint64_t *size,
		       struct error *error);
	/*
	 * Optional: fills in a zeroed @usage. Poll groups call it too, at any time
	 * while the volume is open, so it reads counters and waits for no I/O.
	 */
	void (*usage)(struct volume *volume, struct volume_usage *usage);
	/*
	 * Optional: returns the first byte from @offset on that may not read as zero,
	 * or at least @end if there is none before that. @offset is always a safe
	 * answer. This may block, but any thread may call it, and I/O may be running.
	 */
	uint64_t (*next_data)(struct volume *volume, uint64_t offset,
			      uint64_t end);
	/* Optional: I/O gets only this long from now on, or as usual if 0. */
	void (*drain)(struct volume *volume, unsigned int grace_ms);
	/* Optional: does the work of volume_peek(). */
	int (*peek)(struct volume *volume, uint64_t offset, uint64_t length,
		    void *data);
	/* Needed with inherited_loss: drops the note, and lets flushes succeed. */
	void (*forget_loss)(struct volume *volume);
	/* Flushes the volume, and frees it even if the flush fails. */
	int (*close)(struct volume *volume, struct error *error);
};

struct volume {
	const struct volume_ops *ops;
	_Atomic uint64_t size; /* never shrinks */
	struct gate *_Atomic gate; /* NULL until I/O has to be held back */
	struct volume_meters *meters; /* see volume/status.h; may be NULL */
	/* The namespaces, devices and layers that have it, or I/O running on it. */
	atomic_uint claims;
	bool claims_are_shared;
	bool last_drain;
	/* These two are explained in volume/loss.h. */
	atomic_bool inherited_loss, loss_noted_above;
	atomic_bool
		frozen; /* read-only because of damage, whatever was asked */
	atomic_bool gone; /* its storage has shrunk, or cannot be measured */

	/* A kind sets these when it opens. A layer inherits the first two. */
	bool starts_empty; /* whenever it is opened, as memory does */
	bool may_be_away; /* for a while, since it needs the network or a key */
	bool has_other_paths; /* so another target may reach the same blocks */
	bool needs_vetting; /* for a layer inside it, before hosts get it */
	bool elastic; /* a layer above may write past the size */
	struct volume
		*stored_on; /* a base with its blocks at the same offsets */
	struct volume *pool; /* that it is a member of, which outlasts it */
	uuid_t uuid; /* its own, if it has one */
	struct origin origin;
	struct volume_config config; /* with the block size settled */
	/* For its owner. */
	TAILQ_ENTRY(volume) link, pool_link;
	struct lookup_entry lookup_entries[6];
	bool has_had_members;
	/*
	 * What its last namespace has left for the next one with that UUID. It is
	 * covered by the claim, and is freed with the volume.
	 */
	struct {
		uuid_t uuid;
		void *reservations;
	} kept;
};

/* The layers of a volume on the command line, from the bottom up. */
struct volume_stack {
	struct volume_config layers[5];
	unsigned int count;
};

/* KIND:ARGUMENT[,OPTION...], where a packed volume's argument may be another. */
int volume_parse(const char *text, struct volume_stack *stack,
		 struct error *error);
int volume_parse_block_size(const char *text, uint32_t *size,
			    struct error *error);

/* A layer claims its bases until it is closed. Readers share their claims. */
struct volume *volume_open(const struct volume_config *config,
			   struct error *error);
int volume_close(struct volume *volume, struct error *error);
/* Shared claims admit each other. Any other claim must be the only one. */
int volume_check_claim(const struct volume *volume, bool shared,
		       struct error *error);
/* Comes after that check, on the control thread. Any thread may release. */
void volume_claim(struct volume *volume, bool shared);
void volume_release(struct volume *volume);
/* What hosts of the subsystem @nqn know it by, unless the namespace has its own. */
void volume_derive_uuid(const struct volume *volume, const char *nqn,
			uuid_t uuid);
/* Checks a new size and makes room for it; the caller then publishes it. */
int volume_reserve(struct volume *volume, uint64_t size, struct error *error);

int volume_check_size(const struct volume_config *config, uint64_t size,
		      struct error *error);
/* The whole blocks that its storage has now, in bytes. */
int volume_measure(struct volume *volume, uint64_t *size, struct error *error);
/*
 * From any thread. A volume that is not thin uses and stores all of its size. A
 * layer without the operation answers for the base that it is stored on.
 */
struct volume_usage volume_get_usage(struct volume *volume);
/* Takes note of growth in a volume that no host sees. */
int volume_refresh(struct volume *volume, struct error *error);
/* Checks the limits and prepares for them, so that applying cannot fail. */
int volume_prepare_limits(struct volume *volume,
			  const struct volume_limits *limits,
			  struct error *error);
/* Puts volume->config.limits into effect. */
void volume_apply_limits(struct volume *volume);
/*
 * Whoever must wait for a volume's I/O to end calls these two, which do not block.
 * Between them, I/O waits for no limit, and waits only @grace_ms more for a key or
 * for storage on the network.
 */
void volume_begin_drain(struct volume *volume, unsigned int grace_ms);
void volume_end_drain(struct volume *volume);
/* For a layer: passes a drain on to the bases that no other layer is using. */
void volume_drain_bases(struct volume *volume, unsigned int grace_ms);
/* Begins a drain that nobody can end, for a volume that is about to be closed. */
void volume_begin_last_drain(struct volume *volume, unsigned int grace_ms);
/* Submits, and runs io->loop, which no other thread does, until it is done. */
int volume_run(struct volume *volume, struct volume_io *io);
/* For volumes, from any thread: calls io->done() on its loop. */
void volume_finish_later(struct volume_io *io, int result);

/* Returns what a message calls the volume. */
static inline const char *volume_label(const struct volume_config *config)
{
	return *config->path ? config->path : config->name;
}

static inline const char *volume_origin_label(const struct volume *volume)
{
	return *volume->origin.label ? volume->origin.label :
				       volume_label(&volume->config);
}

/* The volume under all the layers, by way of each one's first base. */
static inline const struct volume *volume_bottom(const struct volume *volume)
{
	while (volume->config.base)
		volume = volume->config.base;
	return volume;
}

static inline bool volume_is_read_only(const struct volume *volume)
{
	return volume->config.read_only || volume->frozen;
}

/*
 * A read-only volume may not. Its file's lock is shared, so the next target would
 * not wait for a killed one's reads, and those could land in pages that the guest
 * has reused.
 */
static inline bool volume_may_use_guest_pages(const struct volume *volume)
{
	return volume->ops->takes_vectors && !volume->config.read_only;
}

/* The lowest volume that has @volume's blocks at the same offsets. */
static inline struct volume *volume_stored(struct volume *volume)
{
	while (volume->stored_on)
		volume = volume->stored_on;
	return volume;
}

static inline bool volume_has_limits(const struct volume_limits *limits)
{
	return !is_zero((const char *)limits, sizeof(*limits));
}

static inline uint64_t volume_patience_ns(const struct volume_config *config)
{
	return (config->wait_s ?: VOLUME_DEFAULT_WAIT_S) * NS_PER_S;
}

/* The operation has waited in vain for storage on the network, or for a key. */
static inline bool means_away(int result)
{
	return result == -ETIMEDOUT || result == -ENOKEY;
}

static inline bool means_full(int result)
{
	return result == -ENOSPC || result == -EDQUOT || result == -EFBIG;
}

/* If it returns false, the gate submits or fails @io later. */
bool gate_admit(struct gate *gate, struct volume_io *io);
void meter_begin(struct volume_io *io);

/* Returns false if a limit or a missing key has made it wait. */
static inline bool volume_submit(struct volume *volume, struct volume_io *io)
{
	struct gate *gate = volume->gate;

	io->volume = volume;
	io->lent = NULL;
	io->relayed = false;
	io->progress = 0;
	io->task.queued = false;
	if (volume->meters)
		meter_begin(io);
	if (gate && !gate_admit(gate, io))
		return false;
	volume->ops->submit(io);
	return true;
}

#endif
