// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Each poll group has a meter for each volume. Only that group writes it, so the
 * counters need no locked instruction. A meter times an operation by standing in
 * for its done() until the volume calls that.
 */
#include <stdlib.h>

#include "volume/status.h"

struct action_meter {
	_Atomic uint64_t bytes, total_ns, longest_ns, errors;
	_Atomic uint64_t buckets[LATENCY_BUCKETS];
};

struct volume_meter {
	alignas(CACHE_LINE) _Atomic uint64_t running;
	_Atomic uint64_t media_errors;
	struct volume_meters *shared;
	struct action_meter of[VOLUME_ACTIONS];
};

struct volume_meters {
	unsigned int count;
	atomic_int failures[VOLUME_ACTIONS]; /* each action's latest result */
	struct volume_meter of_loop[];
};

int volume_start_meters(struct volume *volume, unsigned int loops,
			struct error *error)
{
	struct volume_meters *meters = aligned_alloc(
		CACHE_LINE, sizeof(*meters) + loops * sizeof(*meters->of_loop));

	if (!meters)
		return fail_memory(error);
	*meters = (struct volume_meters){ .count = loops };
	for (unsigned int i = 0; i < loops; i++)
		meters->of_loop[i] = (struct volume_meter){ .shared = meters };
	volume->meters = meters;
	return 0;
}

static uint64_t get(const _Atomic uint64_t *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

static void set(_Atomic uint64_t *counter, uint64_t value)
{
	atomic_store_explicit(counter, value, memory_order_relaxed);
}

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
	set(counter, get(counter) + amount);
}

static unsigned int bucket_of(uint64_t latency_ns)
{
	uint64_t steps = latency_ns >> FIRST_LATENCY_SHIFT;

	return steps ? MIN(64 - __builtin_clzll(steps), LATENCY_BUCKETS - 1) :
		       0;
}

static void count_success(struct action_meter *action,
			  const struct volume_io *io)
{
	uint64_t latency_ns = loop_clock(io->loop, 0) - io->metered.start;

	add(&action->bytes, io->length);
	add(&action->buckets[bucket_of(latency_ns)], 1);
	add(&action->total_ns, latency_ns);
	if (latency_ns > get(&action->longest_ns))
		set(&action->longest_ns, latency_ns);
}

static void count_failure(struct volume_meter *meter,
			  const struct volume_io *io, int result)
{
	add(&meter->of[io->action].errors, 1);
	add(&meter->media_errors, !means_full(result) && result != -ENXIO);
}

/* Waiting in vain for a key or for the network says nothing about the disk. */
static bool blames_storage(int result)
{
	return result != -ECANCELED && !means_away(result);
}

static void meter_done(struct volume_io *io, int result)
{
	struct volume_meter *meter = io->metered.meter;
	atomic_int *failure = &meter->shared->failures[io->action];

	add(&meter->running, -1);
	if (!result)
		count_success(&meter->of[io->action], io);
	else if (result != -ECANCELED)
		count_failure(meter, io, result);
	/* Looking first keeps the poll groups from fighting over a cache line. */
	if (*failure != result && blames_storage(result))
		*failure = result;
	io->done = io->metered.done;
	io->done(io, result);
}

void meter_begin(struct volume_io *io)
{
	struct volume_meters *meters = io->volume->meters;
	unsigned int index = loop_index(io->loop);

	/* An operation that a layer passes on as it is counts for the layer alone. */
	if (index >= meters->count || io->done == meter_done)
		return;
	io->metered.meter = &meters->of_loop[index];
	io->metered.start = loop_clock(io->loop, io->length);
	io->metered.done = io->done;
	io->done = meter_done;
	add(&io->metered.meter->running, 1);
}

static void add_action(struct action_totals *totals,
		       const struct action_meter *action)
{
	totals->bytes += get(&action->bytes);
	totals->errors += get(&action->errors);
	totals->total_ns += get(&action->total_ns);
	totals->longest_ns = MAX(totals->longest_ns, get(&action->longest_ns));
	for (int i = 0; i < LATENCY_BUCKETS; i++) {
		uint64_t count = get(&action->buckets[i]);

		totals->buckets[i] += count;
		totals->operations += count;
	}
}

void volume_read_meters(const struct volume *volume,
			struct volume_totals *totals)
{
	const struct volume_meters *meters = volume->meters;

	for (unsigned int i = 0; meters && i < meters->count; i++) {
		const struct volume_meter *meter = &meters->of_loop[i];

		totals->running += get(&meter->running);
		totals->media_errors += get(&meter->media_errors);
		for (int action = 0; action < VOLUME_ACTIONS; action++)
			add_action(&totals->of[action], &meter->of[action]);
	}
}

int volume_latest_failure(const struct volume *volume)
{
	int failure = 0;

	for (int i = 0; volume->meters && i < VOLUME_ACTIONS; i++)
		failure = failure ?: volume->meters->failures[i];
	return failure;
}
