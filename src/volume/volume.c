// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "volume/file/file.h"
#include "volume/gate.h"
#include "volume/kind.h"
#include "volume/peek.h"

int volume_check_size(const struct volume_config *config, uint64_t size,
		      struct error *error)
{
	uint32_t block_size = config->block_size ?: VOLUME_DEFAULT_BLOCK;

	if (!size || size % block_size || size > INT64_MAX)
		return fail(
			error, EINVAL,
			"the size, %" PRIu64
			" bytes, is not a positive multiple of the %u-byte block",
			size, block_size);
	return 0;
}

int volume_reserve(struct volume *volume, uint64_t size, struct error *error)
{
	if (volume_check_size(&volume->config, size, error))
		return error->code;
	if (size < volume->size)
		return fail(error, EINVAL,
			    "a volume cannot shrink, and this one has %" PRIu64
			    " bytes",
			    (uint64_t)volume->size);
	return volume->ops->grow ? volume->ops->grow(volume, size, error) : 0;
}

static int settle_size(struct volume *volume, struct error *error)
{
	const struct volume_config *config = &volume->config;
	uint64_t size = config->size, tail;

	/* A file that is about to be refused must not be extended first. */
	if (size && config->kind == &file_kind &&
	    volume_refuse_container(volume, error))
		return error->code;
	if ((size || !volume->ops->measure) &&
	    volume_reserve(volume, size, error))
		return error->code;
	if (volume->ops->measure && volume->ops->measure(volume, &size, error))
		return error->code;
	if (size < config->block_size)
		return fail(
			error, EINVAL,
			"%s is smaller than one block; give it a size first",
			config->path);
	tail = size % config->block_size;
	if (tail)
		log_line("%s: the last %" PRIu64
			 " bytes are less than a block, and are not served",
			 config->path, tail);
	volume->size = size - tail;
	return 0;
}

int volume_check_claim(const struct volume *volume, bool shared,
		       struct error *error)
{
	if (volume->claims && !(shared && volume->claims_are_shared))
		return fail(error, EBUSY, "the volume %s is in use",
			    volume->config.name);
	return 0;
}

void volume_claim(struct volume *volume, bool shared)
{
	volume->claims_are_shared = shared;
	volume->claims++;
	volume_stored(volume)->loss_noted_above = false;
}

void volume_release(struct volume *volume)
{
	volume->claims--;
}

static unsigned int count_bases(struct volume *const *bases)
{
	unsigned int count = 0;

	while (count < VOLUME_MAX_BASES && bases[count])
		count++;
	return count;
}

static void release_bases(struct volume *const *bases, unsigned int count)
{
	while (count--)
		volume_release(bases[count]);
}

/* A layer cannot write a base that is read-only, and so shares that too. */
static int claim_bases(const struct volume_config *config, struct error *error)
{
	for (unsigned int i = 0; i < count_bases(config->bases); i++) {
		struct volume *base = config->bases[i];
		bool shared = config->read_only || volume_is_read_only(base) ||
			      config->kind->shares_bases;

		if (volume_check_claim(base, shared, error)) {
			release_bases(config->bases, i);
			return error->code;
		}
		volume_claim(base, shared);
	}
	return 0;
}

static struct volume *open_on_bases(struct volume_config *config,
				    struct error *error)
{
	unsigned int count = count_bases(config->bases);
	struct volume *volume;

	if (claim_bases(config, error))
		return NULL;
	volume = config->kind->open(config, error);
	if (!volume)
		release_bases(config->bases, count);
	for (unsigned int i = 0; volume && i < count; i++) {
		volume->starts_empty |= config->bases[i]->starts_empty;
		volume->may_be_away |= config->bases[i]->may_be_away;
	}
	return volume;
}

struct volume *volume_open(const struct volume_config *config,
			   struct error *error)
{
	struct volume_config settled = *config;
	struct volume *volume;

	if (config->block_size && config->block_size != 512 &&
	    config->block_size != 4096) {
		fail(error, EINVAL,
		     "the block size must be 512 or 4096, not %u",
		     config->block_size);
		return NULL;
	}
	if (config->wait_s > VOLUME_LONGEST_WAIT_S) {
		fail(error, EINVAL, "I/O can wait at most %d seconds",
		     VOLUME_LONGEST_WAIT_S);
		return NULL;
	}
	/* The size is checked before a file can be created for it. */
	if (config->size && volume_check_size(config, config->size, error))
		return NULL;
	volume = open_on_bases(&settled, error);
	if (!volume)
		return NULL;
	settled.block_size = settled.block_size ?: VOLUME_DEFAULT_BLOCK;
	/* A layer has set this already, before its thread began to read it. */
	if (!settled.base)
		volume->config = settled;
	if (!uuid_is_null(volume->uuid))
		uuid_copy(volume->origin.storage, volume->uuid);
	if (settle_size(volume, error) ||
	    volume_prepare_limits(volume, &config->limits, error)) {
		volume_close(volume, &(struct error){});
		return NULL;
	}
	volume_apply_limits(volume);
	return volume;
}

void volume_derive_uuid(const struct volume *volume, const char *nqn,
			uuid_t uuid)
{
	uuid_copy(uuid, volume->config.uuid);
	if (uuid_is_null(uuid))
		uuid_copy(uuid, volume->uuid);
	if (uuid_is_null(uuid))
		origin_derive_uuid(&volume->origin, volume_origin_label(volume),
				   volume->config.block_size, nqn, uuid);
}

int volume_measure(struct volume *volume, uint64_t *size, struct error *error)
{
	*size = volume->size;
	if (volume->ops->measure && volume->ops->measure(volume, size, error))
		return error->code;
	*size = rounddown(*size, volume->config.block_size);
	return 0;
}

struct volume_usage volume_get_usage(struct volume *volume)
{
	struct volume_usage usage = {};
	uint64_t size = volume->size;

	if (volume->ops->usage)
		volume->ops->usage(volume, &usage);
	else if (volume->stored_on)
		usage = volume_get_usage(volume->stored_on);
	if (!usage.thin)
		usage.used_bytes = usage.stored_bytes = size;
	usage.used_bytes = MIN(usage.used_bytes, size);
	return usage;
}

int volume_refresh(struct volume *volume, struct error *error)
{
	uint64_t size;

	if ((volume->stored_on && volume->elastic &&
	     volume_refresh(volume->stored_on, error)) ||
	    volume_measure(volume, &size, error))
		return error->code;
	volume->size = MAX(volume->size, size);
	return 0;
}

int volume_prepare_limits(struct volume *volume,
			  const struct volume_limits *limits,
			  struct error *error)
{
	if (!volume_has_limits(limits))
		return 0;
	for (int i = 0; i < LIMIT_COUNT; i++) {
		if (limits->per_second[i] > LIMIT_MOST)
			return fail(
				error, EINVAL,
				"a limit is at most 2^50 operations or bytes a second");
	}
	return gate_create(volume, error);
}

void volume_apply_limits(struct volume *volume)
{
	if (volume->gate)
		gate_set_limits(volume->gate, &volume->config.limits);
}

void volume_begin_drain(struct volume *volume, unsigned int grace_ms)
{
	if (volume->last_drain)
		return;
	if (volume->gate)
		gate_drain(volume->gate, grace_ms);
	if (volume->ops->drain)
		volume->ops->drain(volume, grace_ms);
}

void volume_end_drain(struct volume *volume)
{
	volume_begin_drain(volume, 0);
}

void volume_drain_bases(struct volume *volume, unsigned int grace_ms)
{
	struct volume *const *bases = volume->config.bases;

	for (unsigned int i = 0; i < count_bases(bases); i++) {
		if (bases[i]->claims == 1 || !grace_ms)
			volume_begin_drain(bases[i], grace_ms);
	}
}

void volume_begin_last_drain(struct volume *volume, unsigned int grace_ms)
{
	volume_begin_drain(volume, grace_ms);
	volume->last_drain = true;
}

struct waiter {
	struct volume_io io;
	bool done;
	int result;
};

static void wake_waiter(struct volume_io *io, int result)
{
	struct waiter *waiter = container_of(io, struct waiter, io);

	waiter->done = true;
	waiter->result = result;
}

int volume_run(struct volume *volume, struct volume_io *io)
{
	struct waiter waiter = { *io };

	waiter.io.done = wake_waiter;
	volume_submit(volume, &waiter.io);
	while (!waiter.done)
		loop_turn(io->loop, true);
	return waiter.result;
}

static void finish_task(struct task *task)
{
	struct volume_io *io = container_of(task, struct volume_io, task);

	io->done(io, io->result);
}

void volume_finish_later(struct volume_io *io, int result)
{
	io->result = result;
	io->task.run = finish_task;
	loop_post(io->loop, &io->task);
}

int volume_close(struct volume *volume, struct error *error)
{
	struct volume_meters *meters = volume->meters;
	struct gate *gate = volume->gate;
	struct volume *bases[VOLUME_MAX_BASES];
	int result;

	memcpy(bases, volume->config.bases, sizeof(bases));
	free(volume->kept.reservations);
	result = volume->ops->close(volume, error);
	gate_destroy(gate);
	free(meters);
	release_bases(bases, count_bases(bases));
	return result;
}
