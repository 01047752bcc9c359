// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reading all of a pool's data. It goes through the members side by side, a leaf at
 * a time, so that what they share is read only once.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "volume/packed/internal.h"
#include "volume/threads.h"

/* A chunk that hosts write for this many milliseconds on end is passed over. */
#define MAX_TRIES 100

struct scrub {
	struct packed *packed;
	struct loop *loop;
	packed_reporter *report;
	void *context;
	pthread_t thread;
	atomic_bool stopping;
	struct packed_scrub status; /* under the pool's lock */
	/* For each entry of the current leaf, the last that was found intact. */
	struct layout intact[MAP_FANOUT];
};

/* Copies of what the lock covers, since the member may be deleted meanwhile. */
struct position {
	struct stored_member member;
	uint64_t chunk;
	uint64_t damaged_chunks; /* that a damaged node spans, from chunk on */
	struct layout layout;
};

/* Returns false if the member has nothing more in this leaf. */
static bool look_locked(const struct member *member, struct position *at,
			uint64_t end)
{
	struct node *node;
	uint64_t span;

	at->member = member->stored;
	at->chunk = map_next(member->root, at->chunk, false);
	/* A damaged node may span more than the member, or than any member. */
	if (at->chunk >= howmany(member->stored.size, CHUNK))
		at->chunk = NO_CHUNK;
	if (at->chunk >= end)
		return false;
	node = map_find(member->root, at->chunk);
	span = chunks_of_entry(node->level + 1);
	at->damaged_chunks = node->damaged ? span : 0;
	memset(&at->layout, 0, sizeof(at->layout));
	if (!node->damaged)
		leaf_describe(to_leaf(node), at->chunk % MAP_FANOUT,
			      &at->layout);
	return true;
}

static void report_chunks(struct scrub *scrub, const struct position *at,
			  uint64_t count)
{
	uint64_t size = at->member.size, offset = MIN(at->chunk * CHUNK, size);

	scrub->report(at->member.name, offset,
		      MIN(count * CHUNK, size - offset), scrub->context);
}

/* Whether the chunk is still where it was, so that the chore has read just that. */
static bool is_unchanged_locked(const struct packed *packed,
				const struct position *at)
{
	const struct member *member = packed->members[at->member.number];
	struct position now = { .chunk = at->chunk };

	return member && look_locked(member, &now, at->chunk + 1) &&
	       !memcmp(&now.layout, &at->layout, sizeof(now.layout));
}

static int verify_chunk(struct scrub *scrub, const struct position *at)
{
	struct layout *intact = &scrub->intact[at->chunk % MAP_FANOUT];
	struct chore chore = { CHORE_VERIFY,
			       { .member = at->member.number,
				 .chunk = at->chunk } };
	struct packed *packed = scrub->packed;
	int result, tries = 0;

	if (!memcmp(intact, &at->layout, sizeof(*intact)))
		return 0;
	while ((result = chore_run(packed, scrub->loop, &chore)) == -EBUSY &&
	       ++tries < MAX_TRIES)
		usleep(1000);
	if (result == -ENOMEM || means_away(result) || packed->lease.lost)
		return result;
	if (result && result != -EBUSY && result != -ENODEV)
		report_chunks(scrub, at, 1);
	pthread_mutex_lock(&packed->lock);
	if (!result && is_unchanged_locked(packed, at))
		memcpy(intact, &at->layout, sizeof(*intact));
	scrub->status.checked_bytes += CHUNK;
	pthread_mutex_unlock(&packed->lock);
	return 0;
}

/* Lowers *@next to the member's first chunk after this leaf. */
static int verify_leaf(struct scrub *scrub, unsigned int number, uint64_t first,
		       uint64_t *next)
{
	struct packed *packed = scrub->packed;
	struct position at = { .chunk = first };
	int result = 0;

	for (; !result && !scrub->stopping; at.chunk++) {
		const struct member *member;
		bool found;

		pthread_mutex_lock(&packed->lock);
		member = packed->members[number];
		found = member && look_locked(member, &at, first + MAP_FANOUT);
		pthread_mutex_unlock(&packed->lock);
		if (!found) {
			*next = member ? MIN(*next, at.chunk) : *next;
			break;
		}
		if (!at.damaged_chunks) {
			result = verify_chunk(scrub, &at);
			continue;
		}
		if (at.chunk % at.damaged_chunks == 0)
			report_chunks(scrub, &at, at.damaged_chunks);
		at.chunk = roundup(at.chunk + 1, at.damaged_chunks) - 1;
	}
	return result;
}

static int verify_all(struct scrub *scrub, struct error *error)
{
	int result = 0;

	scrub->loop = loop_create(error);
	if (!scrub->loop)
		return error->code;
	for (uint64_t first = 0, next = 0;
	     !result && next != NO_CHUNK && !scrub->stopping;
	     first = rounddown(next, MAP_FANOUT)) {
		next = NO_CHUNK;
		memset(scrub->intact, 0, sizeof(scrub->intact));
		for (unsigned int number = 0; !result && number < MAX_MEMBERS;
		     number++)
			result = verify_leaf(scrub, number, first, &next);
	}
	loop_destroy(scrub->loop);
	if (scrub->packed->lease.lost)
		return fail(
			error, EBUSY,
			"a target began to write it meanwhile, so the check is void");
	return result ? fail(error, -result, "cannot read it: %s",
			     strerror(-result)) :
			0;
}

int packed_verify(struct volume *pool, packed_reporter *report, void *context,
		  struct error *error)
{
	struct scrub *scrub = calloc(1, sizeof(*scrub));
	int result;

	if (!scrub)
		return fail_memory(error);
	scrub->packed = to_packed(pool);
	scrub->report = report;
	scrub->context = context;
	result = verify_all(scrub, error);
	free(scrub);
	return result;
}

static void note_damage(const char *member, uint64_t offset, uint64_t length,
			void *context)
{
	struct scrub *scrub = context;
	struct packed_scrub *status = &scrub->status;

	log_limited("%s: a scrub found %" PRIu64 " damaged bytes at %" PRIu64
		    " of %s",
		    scrub->packed->volume.config.name, length, offset,
		    *member ? member : "the main volume");
	pthread_mutex_lock(&scrub->packed->lock);
	status->damaged_bytes += length;
	if (status->range_count < SCRUB_RANGES) {
		typeof(*status->ranges) *range =
			&status->ranges[status->range_count++];

		memcpy(range->member, member, sizeof(range->member));
		range->offset = offset;
		range->length = length;
	}
	pthread_mutex_unlock(&scrub->packed->lock);
}

/*
 * The maps in memory are whole, so storing them anew repairs whatever has happened
 * to their blocks since they were loaded, and costs no more than reading those.
 */
static int rewrite_maps(struct packed *packed, struct error *error)
{
	struct volume_io flush = { VOLUME_FLUSH, .is_internal = true,
				   .loop = loop_create(error) };
	int result;

	if (!flush.loop)
		return error->code;
	pthread_mutex_lock(&packed->lock);
	packed->rewrites_map = true;
	/* A commit that is under way may answer the flush without having done it. */
	do {
		pthread_mutex_unlock(&packed->lock);
		result = volume_run(&packed->chores, &flush);
		pthread_mutex_lock(&packed->lock);
	} while (!result && packed->rewrites_map);
	if (!result && packed->maps_do_not_fit)
		result = -ENOSPC;
	pthread_mutex_unlock(&packed->lock);
	loop_destroy(flush.loop);
	return result ? fail(error, -result, "cannot store its maps: %s",
			     strerror(-result)) :
			0;
}

static void *run_scrub(void *argument)
{
	struct scrub *scrub = argument;
	struct packed *packed = scrub->packed;
	struct error error = {};

	if (!verify_all(scrub, &error) && packed->writable && !scrub->stopping)
		rewrite_maps(packed, &error);
	pthread_mutex_lock(&packed->lock);
	scrub->status.failure = error;
	scrub->status.running = false;
	pthread_mutex_unlock(&packed->lock);
	return NULL;
}

void scrub_stop(struct packed *packed)
{
	if (!packed->scrub)
		return;
	packed->scrub->stopping = true;
	pthread_join(packed->scrub->thread, NULL);
	free(packed->scrub);
	packed->scrub = NULL;
}

void packed_get_scrub(struct volume *pool, struct packed_scrub *status)
{
	struct packed *packed = to_packed(pool);

	pthread_mutex_lock(&packed->lock);
	*status = packed->scrub ? packed->scrub->status :
				  (struct packed_scrub){};
	pthread_mutex_unlock(&packed->lock);
}

int packed_start_scrub(struct volume *pool, struct error *error)
{
	struct packed *packed = to_packed(pool);
	struct packed_scrub status;
	struct scrub *scrub;

	packed_get_scrub(pool, &status);
	if (status.running)
		return 0;
	if (packed_check_loaded(packed, error))
		return error->code;
	scrub_stop(packed);
	scrub = calloc(1, sizeof(*scrub));
	if (!scrub)
		return fail_memory(error);
	scrub->packed = packed;
	scrub->report = note_damage;
	scrub->context = scrub;
	scrub->status.started = scrub->status.running = true;
	if (thread_start(&scrub->thread, run_scrub, scrub, error)) {
		free(scrub);
		return error->code;
	}
	packed->scrub = scrub;
	return 0;
}
