// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Replaying the journal. A committed record must be there. A later one may have
 * reached the disk without its data, so it counts only if that data is intact,
 * and the first that does not count ends the journal.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "volume/packed/internal.h"

static bool is_next(const struct packed *packed, const struct record *record)
{
	uint64_t chunks = howmany(packed->super.size, CHUNK);

	if (record->checksum != record_checksum(record) ||
	    record->link != packed->journal.link ||
	    record->sequence != packed->journal.next ||
	    record->count > ARRAY_SIZE(record->changes))
		return false;
	for (uint32_t i = 0; i < record->count; i++) {
		const struct change *change = &record->changes[i];

		if (change->count > MAX_CHANGE_CHUNKS ||
		    (uint64_t)change->chunk + change->count > chunks ||
		    (extent_length(change->extent) && change->count != 1))
			return false;
	}
	return true;
}

static int verify_uncommitted(struct packed *packed, struct isal_engine *engine,
			      const struct record *record)
{
	int result = record->generation == packed->super.generation ? 0 :
								      -EBADMSG;

	for (uint32_t i = 0; !result && i < record->count; i++) {
		const struct change *change = &record->changes[i];

		if (extent_length(change->extent))
			result = chunk_verify(packed, engine, change->chunk,
					      change->extent);
	}
	return result;
}

/* Returns -EBADMSG if the next record does not count. */
static int replay_next(struct packed *packed, struct isal_engine *engine)
{
	struct journal *journal = &packed->journal;
	struct record *record = journal->record;
	int result = base_run(packed, VOLUME_READ,
			      journal_offset(packed, journal->next), BLOCK,
			      record);

	if (!result && !is_next(packed, record))
		result = -EBADMSG;
	if (!result && journal->next >= packed->super.first_uncommitted)
		result = verify_uncommitted(packed, engine, record);
	if (result)
		return result;
	for (uint32_t i = 0; i < record->count; i++) {
		const struct change *change = &record->changes[i];

		if (extent_length(change->extent) &&
		    !map_prepare_locked(&packed->map, change->chunk))
			return -ENOMEM;
		map_apply_locked(&packed->map, change, NULL);
	}
	journal->link = record->checksum;
	journal->next++;
	return 0;
}

int journal_replay(struct packed *packed, struct error *error)
{
	struct journal *journal = &packed->journal;
	struct isal_engine *engine = isal_create();
	int result = engine ? 0 : -ENOMEM;

	journal->next = packed->super.first_record;
	journal->link = packed->super.first_link;
	while (!result)
		result = replay_next(packed, engine);
	free(engine);
	/* An error in reading says nothing about where the journal ends. */
	if (result != -EBADMSG)
		return fail(error, -result, "cannot replay its journal: %s",
			    strerror(-result));
	if (journal->next < packed->super.first_uncommitted)
		return fail(
			error, EIO,
			"record %" PRIu64
			" of its journal is damaged, so any block may be out of date",
			journal->next);
	return 0;
}
