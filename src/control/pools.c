// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "control/pools.h"
#include "control/postponed.h"
#include "control/volume_list.h"
#include "volume/status.h"

static bool is_uuid_of(const char *text, const uuid_t uuid)
{
	uuid_t parsed;

	return !uuid_parse(text, parsed) && !uuid_compare(parsed, uuid);
}

static struct volume *find_pool(struct control *control, const char *name)
{
	struct volume *volume;

	TAILQ_FOREACH(volume, &control->pools, pool_link) {
		if (!strcmp(volume->config.name, name) ||
		    !strcmp(packed_pool_name(volume), name) ||
		    is_uuid_of(name, volume->uuid))
			break;
	}
	return volume;
}

struct volume *control_get_pool(struct control *control, const char *name,
				struct error *error)
{
	struct volume *pool = find_pool(control, name);

	if (!pool)
		fail(error, ENODEV, "No such device: there is no pool %s",
		     name);
	return pool;
}

struct volume *control_pool_of(struct volume *volume)
{
	return volume->config.kind == &packed_kind ? volume : volume->pool;
}

static struct volume *find_open(struct control *control, struct volume *pool,
				const uuid_t uuid)
{
	struct volume *volume;

	VOLUMES_FOREACH_WITH(volume, control, uuid) {
		if (!memcmp(volume->uuid, uuid, sizeof(uuid_t)) &&
		    control_pool_of(volume) == pool)
			break;
	}
	return volume;
}

/* This changes nothing that is saved, so it needs no transaction. */
static struct volume *open_configured(struct control *control,
				      const struct volume_config *config,
				      struct error *error)
{
	struct volume *volume = volume_open(config, error);

	if (volume &&
	    volume_start_meters(volume, control->target->group_count, error)) {
		volume_close(volume, &(struct error){});
		return NULL;
	}
	if (volume)
		volume_list_add(control, volume);
	return volume;
}

static struct volume *open_member(struct control *control, struct volume *pool,
				  const struct packed_member *member,
				  struct error *error)
{
	struct volume *volume = find_open(control, pool, member->uuid);
	struct volume_config config = { &lvol_kind };

	/* The main volume of a pool that was opened by itself is not served. */
	if (volume || !*member->name)
		return volume;
	uuid_unparse_lower(member->uuid, config.name);
	lvol_config(&config)->pool = pool;
	uuid_copy(lvol_config(&config)->uuid, member->uuid);
	return open_configured(control, &config, error);
}

static void close_member(struct control *control, struct volume *volume)
{
	volume_list_remove(control, volume);
	volume_close(volume, &(struct error){});
}

struct volume *control_find_member(struct control *control, const uuid_t uuid)
{
	struct packed_member member;
	struct volume *pool;

	TAILQ_FOREACH(pool, &control->pools, pool_link) {
		if (packed_find_member(pool, uuid, &member))
			return open_member(control, pool, &member,
					   &(struct error){});
	}
	return NULL;
}

static struct volume *find_by_uuid(struct control *control, const uuid_t uuid)
{
	struct volume *volume;

	VOLUMES_FOREACH_WITH(volume, control, uuid) {
		const uint8_t *known = uuid_is_null(volume->config.uuid) ?
					       volume->uuid :
					       volume->config.uuid;

		if (control_is_disk(volume) &&
		    !memcmp(known, uuid, sizeof(uuid_t)))
			return volume;
	}
	return control_find_member(control, uuid);
}

static struct volume *find_by_alias(struct control *control, const char *alias)
{
	const char *slash = strrchr(alias, '/');
	char pool_name[CONTROL_ALIAS_SIZE];
	struct packed_member member;
	struct volume *pool;

	if (!slash)
		return NULL;
	snprintf(pool_name, sizeof(pool_name), "%.*s", (int)(slash - alias),
		 alias);
	pool = find_pool(control, pool_name);
	if (!pool || !packed_find_named(pool, slash + 1, &member))
		return NULL;
	return open_member(control, pool, &member, &(struct error){});
}

/* Returns the name of a pool whose members are not known yet, or NULL. */
static const char *find_absent_pool(struct control *control)
{
	struct postponed *postponed;
	struct volume *pool;

	TAILQ_FOREACH(pool, &control->pools, pool_link) {
		if (!packed_is_loaded(pool))
			return packed_pool_name(pool);
	}
	TAILQ_FOREACH(postponed, &control->postponed, link) {
		const char *method = json_object_get_string(
			json_object_object_get(postponed->call, "method"));

		if (!postponed->running && method && strstr(method, "_lvstore"))
			return postponed->volume;
	}
	return NULL;
}

/* A rehearsal does not look inside pools, so any member may be there. */
static struct volume *assume_member(struct control *control, const char *name,
				    struct error *error)
{
	struct volume_config config = { &lvol_kind };

	snprintf(config.name, sizeof(config.name), "%s", name);
	return control_create_volume(control, &config, error);
}

/*
 * spdk-csi takes "No such device" to mean that a volume has been deleted, so those
 * words are kept from one that may only be out of reach.
 */
struct volume *control_get_member(struct control *control, const char *name,
				  struct error *error)
{
	uuid_t uuid;
	bool is_uuid = !uuid_parse(name, uuid) && !uuid_is_null(uuid);
	struct volume *volume = is_uuid ? find_by_uuid(control, uuid) :
					  find_by_alias(control, name);
	bool may_be_member = is_uuid || strchr(name, '/');
	const char *absent;

	if (volume)
		return volume;
	if (may_be_member && control->is_rehearsal)
		return assume_member(control, name, error);
	absent = may_be_member ? find_absent_pool(control) : NULL;
	if (absent)
		fail(error, ENODEV,
		     "%s may be in the pool %s, which waits for its storage",
		     name, absent);
	else
		fail(error, ENODEV, "No such device: there is no volume %s",
		     name);
	return NULL;
}

/* Saved state can name a deleted volume, which shows only once its pool has loaded. */
static void close_deleted_members(struct control *control)
{
	struct volume *volume, *next;

	TAILQ_FOREACH_SAFE(volume, &control->volumes, link, next) {
		if (volume->config.kind == &lvol_kind &&
		    packed_is_loaded(volume->pool) &&
		    !control_is_removed(control, volume) && !volume->claims &&
		    !volume_has_limits(&volume->config.limits) &&
		    !packed_find_member(volume->pool, volume->uuid,
					&(struct packed_member){}))
			close_member(control, volume);
	}
}

void control_open_members(struct control *control)
{
	struct packed_member member;
	struct volume *pool;

	close_deleted_members(control);
	TAILQ_FOREACH(pool, &control->pools, pool_link) {
		for (unsigned int position = 0;
		     packed_next_member(pool, &position, &member);)
			open_member(control, pool, &member, &(struct error){});
	}
}

int control_restore_member(struct control *control,
			   struct volume_config *config, struct error *error)
{
	struct lvol_config *own = lvol_config(config);
	struct packed_member member = { .size = config->size,
					.block_size = config->block_size };

	if (find_open(control, own->pool, own->uuid))
		return 0;
	if (packed_is_loaded(own->pool) &&
	    !packed_find_member(own->pool, own->uuid, &member)) {
		/* It was deleted while the target was stopped. */
		if (!own->pool->starts_empty)
			return 0;
		/* With a new UUID, hosts do not take it for the disk that they had. */
		memcpy(member.name, own->name, sizeof(member.name));
		if (packed_add_member(own->pool, &member, NULL, error))
			return error->code;
		uuid_copy(own->uuid, member.uuid);
	}
	return open_configured(control, config, error) ? 0 : error->code;
}

bool control_saves_volume(const struct control *control,
			  const struct volume *volume)
{
	if (control_is_removed(control, volume))
		return false;
	if (volume->config.kind != &lvol_kind)
		return true;
	return !control_is_removed(control, volume->pool) &&
	       (volume->claims || volume->starts_empty ||
		volume_has_limits(&volume->config.limits));
}

struct volume *control_create_pool(struct control *control,
				   const struct volume_config *config,
				   struct error *error)
{
	struct volume *pool, *other;

	if (find_pool(control, config->name)) {
		fail(error, EEXIST, "the pool %s exists already", config->name);
		return NULL;
	}
	pool = control_create_volume(control, config, error);
	TAILQ_FOREACH(other, &control->pools, pool_link) {
		if (pool && other != pool &&
		    !uuid_compare(other->uuid, pool->uuid)) {
			fail(error, EEXIST,
			     "the pool %s has that UUID already; if this is a copy, run slingstone volume reidentify on it",
			     other->config.name);
			return NULL;
		}
	}
	return pool;
}

int control_check_members(struct control *control, struct volume *pool,
			  struct error *error)
{
	struct volume *volume;

	if (pool->config.kind == &lvol_kind)
		return fail(error, EINVAL,
			    "%s is in a pool; bdev_lvol_delete deletes it",
			    pool->config.name);
	if (!pool->has_had_members)
		return 0;
	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (volume->pool == pool && control_check_unused(volume, error))
			return error->code;
	}
	return 0;
}

void control_close_members(struct control *control, struct volume *pool)
{
	struct volume *volume, *next;

	if (!pool->has_had_members)
		return;
	TAILQ_FOREACH_SAFE(volume, &control->volumes, link, next) {
		if (volume->pool == pool)
			close_member(control, volume);
	}
}

/* Whatever is left after a failure is there again when the pool is next opened. */
static void delete_members(struct control *control, const struct change *change)
{
	struct volume *pool = change->object;
	struct packed_member member;
	struct error error;

	control_close_members(control, pool);
	for (unsigned int position = 0;
	     packed_next_member(pool, &position, &member);) {
		if (*member.name &&
		    packed_delete_member(pool, member.uuid, &error)) {
			log_line("cannot empty the pool %s: %s",
				 packed_pool_name(pool), error.text);
			return;
		}
	}
}

int control_destroy_pool(struct control *control, struct volume *pool,
			 struct error *error)
{
	const struct change emptying = { pool, .apply = delete_members };

	if (pool->config.kind != &lvstore_kind)
		return fail(
			error, EINVAL,
			"%s is a packed volume; bdev_packed_delete takes it out of the target",
			pool->config.name);
	if (packed_check_writable(pool, error) ||
	    control_record(control, &emptying, error))
		return error->code;
	return control_delete_volume(control, pool, error);
}

static int remove_member(struct control *control, struct volume *volume,
			 struct error *error)
{
	/* Nothing has a claim on it, so nothing follows its pointer to the member. */
	int result = packed_delete_member(volume->pool, volume->uuid, error);

	if (!result || !packed_find_member(volume->pool, volume->uuid,
					   &(struct packed_member){}))
		close_member(control, volume);
	return result;
}

static void drop_member(struct control *control, const struct change *change)
{
	struct error error;

	if (remove_member(control, change->object, &error))
		log_line("cannot delete a volume of a pool: %s", error.text);
}

struct volume *control_add_member(struct control *control, struct volume *pool,
				  struct packed_member *member,
				  const uint8_t *source, struct error *error)
{
	struct change addition = { .subject = CHANGED_VOLUME,
				   .undo = drop_member };

	if (packed_add_member(pool, member, source, error))
		return NULL;
	addition.object = open_member(control, pool, member, error);
	if (!addition.object) {
		packed_delete_member(pool, member->uuid, &(struct error){});
		return NULL;
	}
	if (control_saves_volume(control, addition.object) &&
	    control_record(control, &addition, error))
		return NULL;
	return addition.object;
}

int control_delete_member(struct control *control, struct volume *volume,
			  struct error *error)
{
	const struct change removal = { volume, .subject = CHANGED_VOLUME,
					.removes = true, .apply = drop_member };

	if (control_check_unused(volume, error) ||
	    packed_check_writable(volume->pool, error))
		return error->code;
	/* A restart must not find limits for a volume that has gone. */
	if (control_saves_volume(control, volume))
		return control_record(control, &removal, error);
	/* Nothing needs saving, so a full file system does not prevent this. */
	return remove_member(control, volume, error);
}
