/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A hash table whose entries lie inside the objects that it finds, so that adding
 * one cannot fail. An object may have several entries, one for each of its keys.
 * The table keeps only the keys' hashes: it offers candidates, and the caller
 * compares them. A table and an entry start out zeroed, and have no lock.
 */
#ifndef BASE_LOOKUP_H
#define BASE_LOOKUP_H

#include "base/util.h"

/* A target's limits keep each table to a few entries for each bucket. */
#define LOOKUP_BUCKETS 4096

struct lookup_entry {
	LIST_ENTRY(lookup_entry) link;
	void *owner; /* NULL while it is in no table */
	uint32_t hash;
};

struct lookup {
	LIST_HEAD(, lookup_entry) buckets[LOOKUP_BUCKETS];
};

uint32_t lookup_hash(const void *key, size_t length);

static inline uint32_t lookup_text(const char *text)
{
	return lookup_hash(text, strlen(text));
}

static inline uint32_t lookup_uuid(const uint8_t *uuid)
{
	return lookup_hash(uuid, 16);
}

/* If @owner is listed under that hash already, @entry is left unused. */
void lookup_add(struct lookup *table, struct lookup_entry *entry, uint32_t hash,
		void *owner);
/* Takes out those of the @count entries that are in a table. */
void lookup_remove(struct lookup_entry *entries, size_t count);
/* The next entry with that hash, or the first if @after is NULL. */
struct lookup_entry *lookup_next(const struct lookup *table, uint32_t hash,
				 const struct lookup_entry *after);

/* Visits the candidates, the oldest first. @item is NULL once they run out. */
#define LOOKUP_FOREACH(item, table, key_hash)                               \
	for (struct lookup_entry *at_ = lookup_next(table, key_hash, NULL); \
	     ((item) = at_ ? at_->owner : NULL);                            \
	     at_ = lookup_next(NULL, at_->hash, at_))

#endif
