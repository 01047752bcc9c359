// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The map on the base. A node's extent, with its checksum, is in its parent. */
#include <errno.h>
#include <string.h>

#include "volume/packed/internal.h"

static const struct extent nowhere[MAP_FANOUT];

static bool read_node(struct packed *packed, struct node *node,
		      struct extent extent)
{
	if (extent_length(extent) != BLOCK || extent_offset(extent) % BLOCK ||
	    !extent_is_plausible(packed, extent) ||
	    space_is_taken(&packed->space, extent_offset(extent) / BLOCK) ||
	    base_run(packed, VOLUME_READ, extent_offset(extent), BLOCK,
		     packed->scratch) ||
	    packed_checksum(0, packed->scratch, BLOCK) != extent.checksum)
		return false;
	memcpy(node->entries, packed->scratch, sizeof(node->entries));
	return true;
}

/* Fails only for lack of memory. */
static bool load_node(struct packed *packed, struct node *node,
		      unsigned int level, struct extent extent)
{
	node->damaged = !read_node(packed, node, extent);
	packed->map.bad_nodes += node->damaged;
	if (node->damaged)
		return true;
	packed->map.loaded_nodes++;
	if (!space_mark(&packed->space, extent_blocks(extent)))
		return false;
	for (int i = 0; level && i < MAP_FANOUT; i++) {
		struct node **child = &node_children(node)[i];

		if (!extent_length(node->entries[i]))
			continue;
		*child = map_new_node(&packed->map, level - 1);
		if (!*child ||
		    !load_node(packed, *child, level - 1, node->entries[i]))
			return false;
	}
	return true;
}

int map_load(struct packed *packed, struct error *error)
{
	struct map *map = &packed->map;

	map->nodes = 1;
	map->root_extent = packed->super.root;
	if (extent_length(map->root_extent) &&
	    !load_node(packed, &map->root.node, MAP_LEVELS - 1,
		       map->root_extent))
		return fail_memory(error);
	return 0;
}

/*
 * The last checkpoint's copy stays until the next is complete. A copy from an
 * attempt that failed is in no checkpoint, so its block is simply used again.
 */
static int place_locked(struct packed *packed, struct node *node,
			struct extent *extent)
{
	bool empty = !memcmp(node->entries, nowhere, sizeof(nowhere));
	uint64_t block = extent_offset(*extent) / BLOCK;

	if (empty || !block || node->written_for != packed->checkpoints + 1) {
		block = empty ? 0 :
				space_take(&packed->space, 1,
					   base_blocks(packed->base));
		if (!empty && !block)
			return -ENOSPC;
		run_list_add(&packed->old_nodes, extent_blocks(*extent));
		node->written_for = packed->checkpoints + 1;
	}
	memset(packed->scratch, 0, BLOCK);
	memcpy(packed->scratch, node->entries, sizeof(node->entries));
	*extent = empty ? *nowhere :
			  extent_at(block * BLOCK, BLOCK,
				    packed_checksum(0, packed->scratch, BLOCK));
	return 0;
}

/* Drops the lock for each write, so the map may change as it is stored. */
static int store_node_locked(struct packed *packed, struct node *node,
			     unsigned int level, struct extent *extent)
{
	int result = 0;

	if (!node || !node->dirty)
		return 0;
	node->dirty = false;
	for (int i = 0; level && !result && i < MAP_FANOUT; i++)
		result = store_node_locked(packed, node_children(node)[i],
					   level - 1, &node->entries[i]);
	result = result ?: place_locked(packed, node, extent);
	if (!result && extent_length(*extent)) {
		pthread_mutex_unlock(&packed->lock);
		result = base_run(packed, VOLUME_WRITE, extent_offset(*extent),
				  BLOCK, packed->scratch);
		pthread_mutex_lock(&packed->lock);
	}
	if (result)
		node->dirty = true;
	return result;
}

int map_store_locked(struct packed *packed)
{
	struct map *map = &packed->map;

	return store_node_locked(packed, &map->root.node, MAP_LEVELS - 1,
				 &map->root_extent);
}
