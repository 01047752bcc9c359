// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/pool.h"
#include "volume/packed/internal.h"

#define CLOSE_GRACE_MS 5000
/* A file is extended ahead of its data once it has grown by this many blocks. */
#define GROWTH_BEFORE_EXTENDING (16 * MIB / BLOCK)

static const struct volume_ops packed_ops,
	chore_ops = { .submit = chore_submit };

struct packed_memory {
	struct slice_memory slices[SLICES + 1];
	char scratch[SCRATCH_BLOCKS * BLOCK];
	struct record record;
};

static void free_loaded(struct packed *packed)
{
	lease_destroy(&packed->lease);
	members_destroy(packed);
	map_destroy(&packed->map);
	space_destroy(&packed->space);
	run_list_clear(&packed->catalog);
	run_list_clear(&packed->backlog);
	bytes_clear(&packed->journal.changes);
}

void packed_unload(struct packed *packed)
{
	free_loaded(packed);
	lease_init(&packed->lease, packed->base);
	memset(&packed->super, 0, sizeof(packed->super));
	packed->space = (struct space){};
	packed->bad_copies = 0;
	packed->lost_list_copy = false;
	packed->failed = 0;
	packed->outage = 0;
	packed->writable = false;
	packed->volume.frozen = false;
}

void packed_free(struct packed *packed)
{
	free_loaded(packed);
	pages_unmap(packed->memory, sizeof(*packed->memory));
	if (packed->loop)
		loop_destroy(packed->loop);
	pthread_cond_destroy(&packed->compactor.wake);
	pthread_cond_destroy(&packed->wake);
	pthread_mutex_destroy(&packed->lock);
	free(packed);
}

struct packed *packed_allocate(struct volume *base, struct error *error)
{
	struct packed *packed = calloc(1, sizeof(*packed));

	if (!packed) {
		fail_memory(error);
		return NULL;
	}
	packed->volume.ops = &packed_ops;
	packed->volume.needs_vetting = true;
	packed->chores.ops = &chore_ops;
	packed->base = base;
	lease_init(&packed->lease, base);
	pthread_mutex_init(&packed->lock, NULL);
	pthread_cond_init(&packed->wake, NULL);
	pthread_cond_init(&packed->compactor.wake, NULL);
	STAILQ_INIT(&packed->compactor.awaited_by);
	STAILQ_INIT(&packed->waiting_chores);
	STAILQ_INIT(&packed->journal.waiting);
	STAILQ_INIT(&packed->journal.writing);
	STAILQ_INIT(&packed->undivided);
	STAILQ_INIT(&packed->flushing);
	STAILQ_INIT(&packed->gathering);
	STAILQ_INIT(&packed->starved);
	STAILQ_INIT(&packed->roomless);
	TAILQ_INIT(&packed->idle);
	TAILQ_INIT(&packed->active);
	packed->memory = pages_map(sizeof(*packed->memory));
	if (packed->memory)
		packed->loop = loop_create(error);
	else
		fail_memory(error);
	if (!packed->loop) {
		packed_free(packed);
		return NULL;
	}
	packed->scratch = packed->memory->scratch;
	packed->journal.record = &packed->memory->record;
	for (int i = 0; i <= SLICES; i++) {
		packed->slices[i].packed = packed;
		packed->slices[i].memory = &packed->memory->slices[i];
		if (i < SLICES)
			TAILQ_INSERT_TAIL(&packed->idle, &packed->slices[i],
					  link);
	}
	return packed;
}

/* It is NULL until the pool has been loaded. */
static struct member *main_member(struct packed *packed)
{
	return packed->loaded ? packed->members[MAIN_MEMBER] : NULL;
}

static void packed_submit_main(struct volume_io *io)
{
	packed_submit(to_packed(io->volume), io);
}

static int packed_measure_size(struct volume *volume, uint64_t *size,
			       struct error *error)
{
	struct packed *packed = to_packed(volume);
	const struct member *member = main_member(packed);

	/* Nobody is given a bare pool, but no volume may be empty. */
	if (volume->config.kind == &lvstore_kind)
		*size = BLOCK;
	else
		*size = member ? member->stored.size : packed->saved.size;
	return 0;
}

static int packed_grow(struct volume *volume, uint64_t size,
		       struct error *error)
{
	struct packed *packed = to_packed(volume);

	if (size <= packed->saved.size)
		return 0;
	return member_grow(packed, main_member(packed), size, error);
}

static void packed_get_usage(struct volume *volume, struct volume_usage *usage)
{
	member_get_usage(to_packed(volume), main_member(to_packed(volume)),
			 usage);
}

static uint64_t packed_next_data_main(struct volume *volume, uint64_t offset,
				      uint64_t end)
{
	return packed_next_data(to_packed(volume), volume, offset);
}

static int commit_at_last(struct packed *packed)
{
	int result = packed_commit(packed, COMMIT_CHECKPOINT);

	packed_trim(packed, UINT_MAX);
	return losses_record(packed) ? result ?: -EIO : result;
}

static int packed_close(struct volume *volume, struct error *error)
{
	struct packed *packed = to_packed(volume);
	struct volume *base = packed->base;
	bool drains = base->may_be_away && base->claims == 1;
	int result = 0;

	if (drains)
		volume_begin_drain(base, packed->loaded ? CLOSE_GRACE_MS :
							  VOLUME_DRAIN_MS);
	scrub_stop(packed);
	committer_stop(packed);
	if (packed->writable)
		result = commit_at_last(packed);
	if (result)
		fail(error, -result, "cannot flush %s: %s", volume->config.name,
		     strerror(-result));
	packed_free(packed);
	if (drains)
		volume_end_drain(base);
	return result;
}

static void packed_forget_loss(struct volume *volume)
{
	member_forget_loss(main_member(to_packed(volume)));
}

static const struct volume_ops packed_ops = {
	.submit = packed_submit_main,
	.grow = packed_grow,
	.measure = packed_measure_size,
	.usage = packed_get_usage,
	.next_data = packed_next_data_main,
	.forget_loss = packed_forget_loss,
	.close = packed_close,
};

static int load(struct packed *packed, struct error *error)
{
	/* A file may have grown since it was opened, by us or its last holder. */
	if (lease_await_vacancy(&packed->lease, error) ||
	    volume_refresh(packed->base, error) ||
	    superblock_load(packed, error))
		return error->code;
	if (!space_mark(&packed->space,
			(struct run){ 0, first_data_block(packed) }))
		return fail_memory(error);
	if (map_load(packed, error) || journal_replay(packed, error))
		return error->code;
	return map_count_references(packed, error);
}

/*
 * What was replayed must be committed before any block is written, a map node
 * included: the blocks that it freed are what a second crash would go back to.
 */
static int begin_writing(struct packed *packed, struct error *error)
{
	uint64_t end = packed->base->size / BLOCK;
	int result;

	if (packed->base->elastic &&
	    !space_mark(&packed->space, (struct run){ end, end }))
		return fail_memory(error);
	if (packed->base->elastic && volume_stored(packed->base)->ops->extend)
		packed->extend_at = packed->space.end + GROWTH_BEFORE_EXTENDING;
	/* After a crash we cannot know what has been handed back. */
	if (packed->journal.next != packed->super.first_record ||
	    packed->backlog.count) {
		space_forget_trimming(&packed->space);
		packed->untrimmed = true;
	}
	losses_take_from_base(packed);
	if (lease_take(&packed->lease, ++packed->super.generation, error))
		return error->code;
	packed->writable = true;
	/* All of version 1 is valid in version 2, so this is the whole migration. */
	if (packed->super.version < PACKED_VERSION)
		log_line(
			"%s is being given format %d, which earlier releases cannot open",
			volume_label(&packed->base->config), PACKED_VERSION);
	packed->super.version = PACKED_VERSION;
	result = packed_commit(packed, COMMIT_ONLY);
	if (means_full(result)) {
		log_line(
			"%s: there is no room even for a superblock, so the volume is read-only",
			volume_label(&packed->base->config));
		packed->writable = false;
		packed->volume.frozen = true;
		lease_release(&packed->lease);
		return 0;
	}
	if (result)
		return fail(error, -result, "cannot write it: %s",
			    strerror(-result));
	losses_recall(packed);
	packed->rewrites_map = packed->lost_list_copy;
	return 0;
}

static int settle(struct packed *packed, struct volume_config *config,
		  struct error *error)
{
	const char *where = volume_label(&packed->base->config);
	const uint8_t *identity = packed_config(config)->identity;
	const char *name = packed_config(config)->pool_name;
	const struct member *volume = packed->members[MAIN_MEMBER];

	if (!uuid_is_null(identity) &&
	    uuid_compare(identity, packed->super.uuid))
		return fail(error, ESTALE,
			    "it now holds another packed volume");
	/* An empty pool is as good as a blank base, and takes the new name. */
	if (packed_config(config)->makes_pool && !packed->member_count)
		memcpy(packed->super.name, name, PACKED_NAME_SIZE);
	if (*name && *packed->super.name && strcmp(name, packed->super.name))
		return fail(error, EEXIST, "it holds the pool %s",
			    packed->super.name);
	if (!volume && config->kind != &lvstore_kind)
		return fail(
			error, EINVAL,
			"it holds the pool %s, which has no main volume; open it with bdev_lvol_create_lvstore",
			packed->super.name);
	if (volume && volume->stored.size < packed->saved.size)
		return fail(error, ESTALE, "its packed volume has shrunk");
	if (config->block_size &&
	    config->block_size != packed->super.block_size)
		return fail(error, EINVAL, "it was made with %u-byte blocks",
			    packed->super.block_size);
	config->block_size = packed->super.block_size;
	if (config->read_only)
		return lease_follow(&packed->lease, packed->super.generation,
				    error);
	if (packed->super.features_to_write)
		return fail(
			error, EROFS,
			"it has features from a later release, so this one can only open it read-only");
	/* A damaged node's extents look free, and it may be readable again later. */
	if (packed->map.bad_nodes && !packed_config(config)->only_deletes) {
		log_line(
			"%s: part of the map is damaged, so the volume is read-only; copy out what can be read",
			where);
		packed->volume.frozen = true;
		return lease_follow(&packed->lease, packed->super.generation,
				    error);
	}
	if (packed->bad_copies)
		log_line(
			"%s: a copy of a superblock or map node was damaged, and is written again",
			where);
	return begin_writing(packed, error);
}

int packed_load(struct packed *packed, struct volume_config *config,
		struct error *error)
{
	int result = load(packed, error);

	/* What could not be read during an outage must not pass for damage. */
	if (packed->outage)
		return fail(error, -packed->outage, "cannot read it: %s",
			    strerror(-packed->outage));
	return result ?: settle(packed, config, error);
}

static struct packed *open_formatted(struct volume_config *config,
				     struct error *error)
{
	struct packed *packed = packed_allocate(config->base, error);

	if (!packed)
		return NULL;
	memcpy(packed->volume.config.name, config->name, sizeof(config->name));
	if (packed_load(packed, config, error)) {
		packed_free(packed);
		return NULL;
	}
	packed->volume.config = *config;
	uuid_copy(packed->volume.uuid, packed->super.uuid);
	packed->loaded = true;
	return packed;
}

struct volume *packed_open_unattended(struct volume_config *config,
				      struct error *error)
{
	struct volume *base = config->base;
	struct packed *packed;

	packed = open_formatted(config, error);
	if (!packed && error->code == -EMEDIUMTYPE &&
	    (config->size || packed_config(config)->makes_pool) &&
	    !config->read_only &&
	    uuid_is_null(packed_config(config)->identity) &&
	    !packed_format(base, config, error)) {
		log_line("made a packed volume on %s",
			 volume_label(&base->config));
		packed = open_formatted(config, error);
	}
	if (!packed)
		fail_within(error, "%s", volume_label(&base->config));
	return packed ? &packed->volume : NULL;
}

struct volume *packed_open(struct volume_config *config, struct error *error)
{
	struct volume *volume;

	config->read_only |= volume_is_read_only(config->base);
	if (packed_must_open_later(config))
		return packed_open_later(config, error);
	volume = packed_open_unattended(config, error);
	if (volume && to_packed(volume)->writable &&
	    committer_start(to_packed(volume), error)) {
		packed_close(volume, &(struct error){});
		return NULL;
	}
	return volume;
}
