// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <isa-l/crc.h>

#include "base/lookup.h"

uint32_t lookup_hash(const void *key, size_t length)
{
	return crc32_gzip_refl(0, key, length);
}

void lookup_add(struct lookup *table, struct lookup_entry *entry, uint32_t hash,
		void *owner)
{
	struct lookup_entry *other, *last = NULL;

	LIST_FOREACH(other, &table->buckets[hash % LOOKUP_BUCKETS], link) {
		if (other->owner == owner && other->hash == hash)
			return;
		last = other;
	}
	entry->owner = owner;
	entry->hash = hash;
	if (last)
		LIST_INSERT_AFTER(last, entry, link);
	else
		LIST_INSERT_HEAD(&table->buckets[hash % LOOKUP_BUCKETS], entry,
				 link);
}

void lookup_remove(struct lookup_entry *entries, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (entries[i].owner)
			LIST_REMOVE(&entries[i], link);
		entries[i].owner = NULL;
	}
}

struct lookup_entry *lookup_next(const struct lookup *table, uint32_t hash,
				 const struct lookup_entry *after)
{
	struct lookup_entry *entry =
		after ? LIST_NEXT(after, link) :
			LIST_FIRST(&table->buckets[hash % LOOKUP_BUCKETS]);

	while (entry && entry->hash != hash)
		entry = LIST_NEXT(entry, link);
	return entry;
}
