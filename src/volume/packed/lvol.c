// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A member of a pool as a volume. It is not vetted before hosts get it, since only
 * its own hosts have written it, and nothing that they store may lock them out.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "volume/gate.h"
#include "volume/loss.h"
#include "volume/packed/internal.h"

static void lvol_submit(struct volume_io *io)
{
	struct lvol *lvol = to_lvol(io->volume);

	/* The gate lets only flushes by while the pool is being loaded. */
	if (lvol->packed->loaded && !lvol->member)
		io->done(io, -EIO);
	else
		packed_submit(lvol->packed, io);
}

static int lvol_grow(struct volume *volume, uint64_t size, struct error *error)
{
	struct lvol *lvol = to_lvol(volume);

	if (size <= lvol->saved_size)
		return 0;
	return member_grow(lvol->packed, lvol->member, size, error);
}

static int lvol_measure(struct volume *volume, uint64_t *size,
			struct error *error)
{
	struct lvol *lvol = to_lvol(volume);
	const struct member *member = lvol->member;

	*size = member ? member->stored.size : lvol->saved_size;
	return 0;
}

static void lvol_usage(struct volume *volume, struct volume_usage *usage)
{
	member_get_usage(to_lvol(volume)->packed, to_lvol(volume)->member,
			 usage);
}

static uint64_t lvol_next_data(struct volume *volume, uint64_t offset,
			       uint64_t end)
{
	return packed_next_data(to_lvol(volume)->packed, volume, offset);
}

static void lvol_forget_loss(struct volume *volume)
{
	member_forget_loss(to_lvol(volume)->member);
}

/* The pool commits within a second, and when it closes, so this need not. */
static int lvol_close(struct volume *volume, struct error *error)
{
	struct lvol *lvol = to_lvol(volume);

	pthread_mutex_lock(&lvol->packed->lock);
	LIST_REMOVE(lvol, link);
	pthread_mutex_unlock(&lvol->packed->lock);
	free(lvol);
	return 0;
}

static const struct volume_ops lvol_ops = {
	.submit = lvol_submit,
	.grow = lvol_grow,
	.measure = lvol_measure,
	.usage = lvol_usage,
	.next_data = lvol_next_data,
	.forget_loss = lvol_forget_loss,
	.close = lvol_close,
};

static void attach_locked(struct lvol *lvol)
{
	struct packed *packed = lvol->packed;

	lvol->member = member_find(packed, lvol->volume.uuid);
	if (lvol->member && lvol->member->stored.size < lvol->saved_size)
		lvol->member = NULL;
	lvol->volume.frozen = packed->volume.frozen;
	lvol->volume.inherited_loss = lvol->member && lvol->member->lost_writes;
}

void lvols_attach_locked(struct packed *packed)
{
	struct lvol *lvol;

	LIST_FOREACH(lvol, &packed->lvols, link) {
		attach_locked(lvol);
		if (!lvol->member)
			log_line("%s no longer holds one of its volumes",
				 packed->volume.config.name);
		gate_shut(lvol->volume.gate, 0);
	}
}

static int wait_for_pool_locked(struct lvol *lvol,
				const struct volume_config *config,
				struct error *error)
{
	if (!config->size || !config->block_size)
		return packed_check_loaded(lvol->packed, error);
	if (gate_create(&lvol->volume, error))
		return error->code;
	gate_shut(lvol->volume.gate, packed_patience_ns(lvol->packed->base));
	lvol->saved_size = config->size;
	lvol->volume.inherited_loss = !config->read_only &&
				      loss_recall(lvol->volume.uuid, NULL);
	return 0;
}

static int settle_locked(struct lvol *lvol, struct volume_config *config,
			 struct error *error)
{
	struct packed *packed = lvol->packed;

	if (!packed->loaded)
		return wait_for_pool_locked(lvol, config, error);
	attach_locked(lvol);
	if (!lvol->member)
		return fail(error, ENODEV, "the pool has no volume %s",
			    lvol_config(config)->name);
	config->size = 0;
	config->block_size = lvol->member->stored.block_size;
	config->read_only |= member_is_snapshot(lvol->member);
	return 0;
}

static struct volume *lvol_open(struct volume_config *config,
				struct error *error)
{
	struct volume *pool = lvol_config(config)->pool;
	struct lvol *lvol = calloc(1, sizeof(*lvol));
	struct packed *packed = to_packed(pool);
	int result;

	if (!lvol) {
		fail_memory(error);
		return NULL;
	}
	lvol->packed = packed;
	lvol->volume.ops = &lvol_ops;
	lvol->volume.pool = pool;
	lvol->volume.starts_empty = pool->starts_empty;
	lvol->volume.may_be_away = pool->may_be_away;
	uuid_copy(lvol->volume.uuid, lvol_config(config)->uuid);
	config->read_only |= pool->config.read_only;
	pthread_mutex_lock(&packed->lock);
	result = settle_locked(lvol, config, error);
	if (!result)
		LIST_INSERT_HEAD(&packed->lvols, lvol, link);
	pthread_mutex_unlock(&packed->lock);
	if (!result)
		return &lvol->volume;
	free(lvol);
	return NULL;
}

/* The pool has the last word, since it may have been renamed while we were stopped. */
const char *packed_member_name(const struct volume *volume)
{
	const struct member *member = to_lvol((struct volume *)volume)->member;

	return member ? member->stored.name :
			lvol_config(&volume->config)->name;
}

static const char *describe(const struct volume *volume,
			    struct json_object *params)
{
	const struct lvol_config *own = lvol_config(&volume->config);

	put_text(params, "lvs_name", own->pool->config.name);
	put_text(params, "lvol_name", packed_member_name(volume));
	put_uuid(params, "uuid", volume->uuid);
	put_number(params, "size_bytes",
		   MAX(volume->config.size, (uint64_t)volume->size));
	return "bdev_lvol_open";
}

static void make_alias(char alias[2 * PACKED_NAME_SIZE], struct volume *pool,
		       const char *name)
{
	const char *pool_name = packed_pool_name(pool);

	snprintf(alias, 2 * PACKED_NAME_SIZE, "%.63s%s%.63s", pool_name,
		 *pool_name ? "/" : "", name);
}

/* The names are SPDK's, as far as it has them. */
static void report_member(struct json_object *entry,
			  const struct packed_member *member)
{
	put_flag(entry, "is_thin_provisioned", true);
	put_flag(entry, "is_snapshot", member->is_snapshot);
	put_flag(entry, "is_clone", *member->origin);
	put_text_if_any(entry, "base_snapshot", member->origin);
	put_number(entry, "size_bytes", member->size);
	put_number(entry, "logical_bytes", member->logical_bytes);
	put_number(entry, "stored_bytes", member->stored_bytes);
	put_number(entry, "creation_time", member->created);
}

void packed_report_members(struct json_object *list, struct volume *pool)
{
	char alias[2 * PACKED_NAME_SIZE];
	struct packed_member member;

	for (unsigned int position = 0;
	     packed_next_member(pool, &position, &member);) {
		struct json_object *entry, *store;

		if (!*member.name)
			continue;
		entry = append_object(list);
		make_alias(alias, pool, member.name);
		put_text(entry, "alias", alias);
		put_uuid(entry, "uuid", member.uuid);
		put_text(entry, "name", member.name);
		report_member(entry, &member);
		store = put_object(entry, "lvs");
		put_text(store, "name", packed_pool_name(pool));
		put_uuid(store, "uuid", pool->uuid);
	}
}

static void report(const struct volume *volume, struct json_object *entry)
{
	const struct lvol_config *own = lvol_config(&volume->config);
	char alias[2 * PACKED_NAME_SIZE];
	struct packed_member member;

	make_alias(alias, own->pool, packed_member_name(volume));
	json_object_array_add(put_array(entry, "aliases"),
			      json_object_new_string(alias));
	entry = put_object(put_object(entry, "driver_specific"), "lvol");
	put_uuid(entry, "lvol_store_uuid", own->pool->uuid);
	put_text(entry, "base_bdev", own->pool->config.base->config.name);
	if (!packed_find_member(own->pool, own->uuid, &member))
		return;
	put_flag(entry, "thin_provision", true);
	put_flag(entry, "snapshot", member.is_snapshot);
	put_flag(entry, "clone", *member.origin);
	put_text_if_any(entry, "base_snapshot", member.origin);
}

const struct volume_kind lvol_kind = {
	.name = "lvol",
	.open = lvol_open,
	.describe = describe,
	.report = report,
};
