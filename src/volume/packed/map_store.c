// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The map on the base. A node's extent, with its checksum, is in its parent. */
#include <errno.h>
#include <string.h>

#include "volume/packed/internal.h"

static const struct extent nowhere[MAP_FANOUT];

static bool read_node(struct packed *packed, struct node *node,
		      struct extent extent)
{
	struct run blocks = extent_blocks(extent);
	unsigned int good = 0, copies = blocks.end - blocks.first;

	if (extent_length(extent) != copies * BLOCK || copies > 2 ||
	    blocks.first < first_data_block(packed))
		return false;
	for (uint64_t block = blocks.first; block < blocks.end; block++) {
		if (space_is_taken(&packed->space, block))
			return false;
		if (block >= packed->base->size / BLOCK ||
		    base_run(packed, VOLUME_READ, block * BLOCK, BLOCK,
			     packed->scratch) ||
		    packed_checksum(0, packed->scratch, BLOCK) !=
			    extent.checksum)
			continue;
		memcpy(node->entries, packed->scratch, sizeof(node->entries));
		good++;
	}
	node->dirty = good && good < copies;
	packed->bad_copies += node->dirty;
	return good;
}

/* Fails only for lack of memory. */
static bool load_node(struct packed *packed, struct node *node,
		      unsigned int level, struct extent extent)
{
	node->damaged = !read_node(packed, node, extent);
	packed->map.bad_nodes += node->damaged;
	if (node->damaged)
		return true;
	packed->map.loaded_blocks += extent_length(extent) / BLOCK;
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
		node->dirty |= (*child)->dirty;
	}
	return true;
}

int map_load(struct packed *packed, struct error *error)
{
	struct map *map = &packed->map;

	map->blocks = node_copies(MAP_LEVELS - 1);
	map->root_extent = packed->super.root;
	if (extent_length(map->root_extent) &&
	    !load_node(packed, &map->root.node, MAP_LEVELS - 1,
		       map->root_extent))
		return fail_memory(error);
	return 0;
}

/*
 * What the last checkpoint has stays until the next is complete. What an attempt
 * that failed has written is in no checkpoint, and is free at once.
 */
static void retire_locked(struct packed *packed, struct node *node,
			  struct extent *extent)
{
	if (node->written_for == packed->checkpoints + 1)
		space_free(&packed->space, extent_blocks(*extent), false);
	else
		run_list_add(&packed->old_nodes, extent_blocks(*extent));
	node->written_for = packed->checkpoints + 1;
	*extent = *nowhere;
}

static int write_node_locked(struct packed *packed, struct node *node,
			     unsigned int copies, struct extent *extent)
{
	uint64_t block =
		space_take(&packed->space, copies, base_blocks(packed->base));
	int result;

	/* Only single blocks are sure to be left. */
	if (!block)
		return copies > 1 ? write_node_locked(packed, node, 1, extent) :
				    -ENOSPC;
	memset(packed->scratch, 0, copies * BLOCK);
	for (unsigned int i = 0; i < copies; i++)
		memcpy(packed->scratch + i * BLOCK, node->entries,
		       sizeof(node->entries));
	*extent = extent_at(block * BLOCK, copies * BLOCK,
			    packed_checksum(0, packed->scratch, BLOCK));
	pthread_mutex_unlock(&packed->lock);
	result = base_run(packed, VOLUME_WRITE, block * BLOCK, copies * BLOCK,
			  packed->scratch);
	pthread_mutex_lock(&packed->lock);
	if (result) {
		retire_locked(packed, node, extent);
		space_note_refusal(&packed->space, result);
	}
	return result;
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
	if (!result)
		retire_locked(packed, node, extent);
	if (!result && memcmp(node->entries, nowhere, sizeof(nowhere)))
		result = write_node_locked(packed, node, node_copies(level),
					   extent);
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
