// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* SPDK's logical volume methods. Its lvstore is our pool, and its lvol a member. */
#include <errno.h>

#include "control/pools.h"
#include "jsonrpc/methods/methods.h"

/* A call may name a pool in either of two ways. */
struct pool_choice {
	char name[PACKED_NAME_SIZE], uuid[UUID_STR_LEN];
};

#define POOL_PARAMS(choice, uuid_name)             \
	OPTIONAL("lvs_name", TEXT, (choice).name), \
		OPTIONAL(uuid_name, TEXT, (choice).uuid)

static bool is_made(const struct pool_choice *choice)
{
	return *choice->name || *choice->uuid;
}

static struct volume *chosen_pool(struct call *call,
				  const struct pool_choice *choice)
{
	if (!*choice->name == !*choice->uuid) {
		fail(call->error, EINVAL,
		     "give either lvs_name or the pool's UUID");
		return NULL;
	}
	return control_get_pool(call->control,
				*choice->name ? choice->name : choice->uuid,
				call->error);
}

static struct volume *read_pool(struct call *call)
{
	struct pool_choice choice = {};

	if (READ_PARAMS(call->params, call->error, POOL_PARAMS(choice, "uuid")))
		return NULL;
	return chosen_pool(call, &choice);
}

/* A packed volume will do as well, if @may_be_main. */
static struct volume *get_member(struct call *call, const char *name,
				 bool may_be_main)
{
	struct volume *volume =
		control_get_volume(call->control, name, call->error);

	if (!volume || volume->config.kind == &lvol_kind ||
	    (may_be_main && control_pool_of(volume)))
		return volume;
	fail(call->error, EINVAL,
	     control_pool_of(volume) ?
		     "%s is its pool's main volume, which cannot be deleted or renamed" :
		     "%s is not in a pool",
	     name);
	return NULL;
}

static int open_pool(struct call *call, struct volume_config *config,
		     const char *base_name)
{
	char uuid[UUID_STR_LEN];
	struct volume *pool;

	memcpy(packed_config(config)->pool_name, config->name,
	       sizeof(config->name));
	config->base =
		control_get_volume(call->control, base_name, call->error);
	pool = config->base ?
		       control_create_pool(call->control, config, call->error) :
		       NULL;
	if (!pool)
		return call->error->code;
	uuid_unparse_lower(pool->uuid, uuid);
	call->result = json_object_new_string(uuid);
	return 0;
}

static int create_pool(struct call *call)
{
	struct volume_config config = { &lvstore_kind };
	char base_name[CONTROL_ALIAS_SIZE];

	if (READ_PARAMS(call->params, call->error,
			NEEDED("bdev_name", TEXT, base_name),
			NEEDED("lvs_name", TEXT, config.name),
			OPTIONAL("block_size", NUMBER, config.block_size),
			IGNORED("cluster_sz"), IGNORED("clear_method"),
			IGNORED("num_md_pages_per_cluster_ratio")) ||
	    packed_check_name(config.name, call->error))
		return call->error->code;
	packed_config(&config)->makes_pool = true;
	return open_pool(call, &config, base_name);
}

static int reopen_pool(struct call *call)
{
	struct volume_config config = { &lvstore_kind };
	char base_name[CONTROL_ALIAS_SIZE];
	struct volume *base;

	if (READ_PARAMS(call->params, call->error,
			NEEDED("bdev_name", TEXT, base_name),
			NEEDED("name", TEXT, config.name),
			OPTIONAL("block_size", NUMBER, config.block_size),
			OPTIONAL("readonly", FLAG, config.read_only),
			OPTIONAL("identity", HEX,
				 packed_config(&config)->identity)) ||
	    packed_check_name(config.name, call->error))
		return call->error->code;
	base = control_get_volume(call->control, base_name, call->error);
	packed_config(&config)->makes_pool = base && base->starts_empty;
	return open_pool(call, &config, base_name);
}

static int close_pool(struct call *call)
{
	struct volume *pool = read_pool(call);

	return pool ? control_delete_volume(call->control, pool, call->error) :
		      call->error->code;
}

static int destroy_pool(struct call *call)
{
	struct volume *pool = read_pool(call);

	return pool ? control_destroy_pool(call->control, pool, call->error) :
		      call->error->code;
}

static void report_scrub(struct json_object *entry, struct volume *pool)
{
	struct packed_scrub scrub;
	struct json_object *ranges;

	packed_get_scrub(pool, &scrub);
	if (!scrub.started)
		return;
	entry = put_object(entry, "scrub");
	put_flag(entry, "running", scrub.running);
	put_number(entry, "checked_bytes", scrub.checked_bytes);
	put_number(entry, "damaged_bytes", scrub.damaged_bytes);
	put_text_if_any(entry, "error", scrub.failure.text);
	ranges = put_array(entry, "damaged");
	for (unsigned int i = 0; i < scrub.range_count; i++) {
		struct json_object *range = append_object(ranges);

		put_text(range, "name", scrub.ranges[i].member);
		put_number(range, "offset", scrub.ranges[i].offset);
		put_number(range, "length", scrub.ranges[i].length);
	}
}

static void report_pool(struct json_object *list, struct volume *pool)
{
	struct json_object *entry = append_object(list);
	struct packed_usage usage;

	packed_measure(pool, &usage);
	put_uuid(entry, "uuid", pool->uuid);
	put_text(entry, "name", packed_pool_name(pool));
	put_text(entry, "base_bdev", pool->config.base->config.name);
	put_number(entry, "block_size", pool->config.block_size);
	put_number(entry, "cluster_size", usage.chunk_size);
	put_number(entry, "total_data_clusters",
		   (usage.stored_bytes + usage.free_bytes) / usage.chunk_size);
	put_number(entry, "free_clusters", usage.free_bytes / usage.chunk_size);
	put_number(entry, "logical_bytes", usage.logical_bytes);
	put_number(entry, "stored_bytes", usage.stored_bytes);
	put_number(entry, "metadata_bytes", usage.metadata_bytes);
	put_number(entry, "free_bytes", usage.free_bytes);
	report_scrub(entry, pool);
}

/* Reports on the chosen pool, or else on all. */
static int report_pools(struct call *call, const struct pool_choice *choice,
			void (*report)(struct json_object *, struct volume *))
{
	struct volume *pool, *only = NULL;

	if (is_made(choice)) {
		only = chosen_pool(call, choice);
		if (!only)
			return call->error->code;
	}
	call->result = json_object_new_array();
	TAILQ_FOREACH(pool, &call->control->pools, pool_link) {
		if (!only || pool == only)
			report(call->result, pool);
	}
	return 0;
}

static int get_pools(struct call *call)
{
	struct pool_choice choice = {};

	return READ_PARAMS(call->params, call->error, POOL_PARAMS(choice, "uuid")) ?:
		       report_pools(call, &choice, report_pool);
}

static int get_members(struct call *call)
{
	struct pool_choice choice = {};

	return READ_PARAMS(call->params, call->error, POOL_PARAMS(choice, "lvs_uuid")) ?:
		       report_pools(call, &choice, packed_report_members);
}

static int scrub_pool(struct call *call)
{
	struct volume *pool = read_pool(call);

	return pool ? packed_start_scrub(pool, call->error) : call->error->code;
}

static int add_member(struct call *call, struct volume *pool,
		      struct packed_member *member, const uint8_t *source)
{
	struct volume *volume = control_add_member(call->control, pool, member,
						   source, call->error);

	if (!volume)
		return call->error->code;
	call->result = json_object_new_string(volume->config.name);
	return 0;
}

/* SPDK took bytes at first, and MiB since. */
static int settle_size(uint64_t *bytes, uint64_t mebibytes, struct error *error)
{
	if (!*bytes == !mebibytes)
		return fail(error, EINVAL, "give either size_in_mib or size");
	if (mebibytes > INT64_MAX / MIB)
		return fail(error, EINVAL, "size_in_mib is too large");
	*bytes = *bytes ?: mebibytes * MIB;
	return 0;
}

static int create_member(struct call *call)
{
	struct packed_member member = {};
	struct pool_choice choice = {};
	uint64_t mebibytes = 0;
	struct volume *pool;

	if (READ_PARAMS(call->params, call->error, POOL_PARAMS(choice, "uuid"),
			NEEDED("lvol_name", TEXT, member.name),
			OPTIONAL("size_in_mib", NUMBER, mebibytes),
			OPTIONAL("size", NUMBER, member.size),
			OPTIONAL("block_size", NUMBER, member.block_size),
			IGNORED("thin_provision"), IGNORED("clear_method")) ||
	    settle_size(&member.size, mebibytes, call->error))
		return call->error->code;
	pool = chosen_pool(call, &choice);
	return pool ? add_member(call, pool, &member, NULL) : call->error->code;
}

static int copy_member(struct call *call, const char *source_param,
		       const char *name_param, bool is_snapshot)
{
	struct packed_member member = { .is_snapshot = is_snapshot };
	char name[CONTROL_ALIAS_SIZE];
	struct volume *source;

	if (READ_PARAMS(call->params, call->error,
			NEEDED(source_param, TEXT, name),
			NEEDED(name_param, TEXT, member.name)))
		return call->error->code;
	source = get_member(call, name, true);
	if (!source)
		return call->error->code;
	return add_member(call, control_pool_of(source), &member, source->uuid);
}

static int snapshot_member(struct call *call)
{
	return copy_member(call, "lvol_name", "snapshot_name", true);
}

static int clone_member(struct call *call)
{
	return copy_member(call, "snapshot_name", "clone_name", false);
}

static int resize_member(struct call *call)
{
	uint64_t size = 0, mebibytes = 0;
	char name[CONTROL_ALIAS_SIZE];
	struct volume *volume;

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name),
			OPTIONAL("size_in_mib", NUMBER, mebibytes),
			OPTIONAL("size", NUMBER, size)) ||
	    settle_size(&size, mebibytes, call->error))
		return call->error->code;
	volume = get_member(call, name, true);
	if (!volume)
		return call->error->code;
	return control_resize_volume(call->control, volume, size, call->error);
}

static int rename_member(struct call *call)
{
	char old_name[CONTROL_ALIAS_SIZE], name[PACKED_NAME_SIZE];
	struct volume *volume;

	if (READ_PARAMS(call->params, call->error,
			NEEDED("old_name", TEXT, old_name),
			NEEDED("new_name", TEXT, name)))
		return call->error->code;
	volume = get_member(call, old_name, false);
	if (!volume || packed_rename_member(control_pool_of(volume),
					    volume->uuid, name, call->error))
		return call->error->code;
	/* Only the saved state remembers the names in a pool on memory. */
	if (!volume->starts_empty)
		return 0;
	return control_record(call->control,
			      &(struct change){ volume,
						.subject = CHANGED_VOLUME },
			      call->error);
}

static int delete_member(struct call *call)
{
	char name[CONTROL_ALIAS_SIZE];
	struct volume *volume;

	if (READ_PARAMS(call->params, call->error, NEEDED("name", TEXT, name)))
		return call->error->code;
	volume = get_member(call, name, false);
	if (!volume)
		return call->error->code;
	return control_delete_member(call->control, volume, call->error);
}

static int reopen_member(struct call *call)
{
	struct volume_config config = { &lvol_kind };
	struct lvol_config *own = lvol_config(&config);
	char pool_name[PACKED_NAME_SIZE];
	uuid_t named;

	if (READ_PARAMS(call->params, call->error,
			NEEDED("name", TEXT, config.name),
			NEEDED("lvs_name", TEXT, pool_name),
			NEEDED("lvol_name", TEXT, own->name),
			NEEDED("uuid", HEX, own->uuid),
			NEEDED("size_bytes", NUMBER, config.size),
			NEEDED("block_size", NUMBER, config.block_size),
			OPTIONAL("readonly", FLAG, config.read_only)))
		return call->error->code;
	if (uuid_parse(config.name, named))
		return fail(call->error, EINVAL, "name must be a UUID");
	/* A rehearsal has no pool to look in, and assumes the volumes that are used. */
	if (call->control->is_rehearsal)
		return 0;
	own->pool = control_get_pool(call->control, pool_name, call->error);
	if (!own->pool)
		return call->error->code;
	return control_restore_member(call->control, &config, call->error);
}

const struct method lvol_methods[] = {
	{ "bdev_lvol_create_lvstore", create_pool },
	{ "bdev_lvol_open_lvstore", reopen_pool },
	{ "bdev_lvol_close_lvstore", close_pool },
	{ "bdev_lvol_delete_lvstore", destroy_pool },
	{ "bdev_lvol_get_lvstores", get_pools },
	{ "bdev_lvol_scrub_lvstore", scrub_pool },
	{ "bdev_lvol_get_lvols", get_members },
	{ "bdev_lvol_create", create_member },
	{ "bdev_lvol_snapshot", snapshot_member },
	{ "bdev_lvol_clone", clone_member },
	{ "bdev_lvol_resize", resize_member },
	{ "bdev_lvol_rename", rename_member },
	{ "bdev_lvol_delete", delete_member },
	{ "bdev_lvol_open", reopen_member },
	{},
};
