// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The space that snapshots and clones share in a pool, and what they cost. */
#include "packed_rig.h"

static void a_full_pool_discards_shared_data(void)
{
	struct volume *pool = volume;
	struct packed_member clone;

	for (unsigned int leaf = 0; leaf < 40; leaf++)
		CHECK(!write_chunk(leaf * MAP_FANOUT, leaf, CHUNK) &&
		      !write_chunk(leaf * MAP_FANOUT + 1, leaf, 100));
	clone = add_copy(pool->uuid, false);
	check_free_space_is_real(47 * MAP_FANOUT, MIB);
	for (int round = 0; round < 2; round++) {
		for (unsigned int leaf = 0; leaf < 40; leaf++) {
			CHECK(holds(leaf * MAP_FANOUT, leaf, CHUNK));
			CHECK(!run(VOLUME_DISCARD, leaf * MAP_FANOUT, 1));
			CHECK(!run(VOLUME_READ, leaf * MAP_FANOUT, 1) &&
			      is_zero(seen, CHUNK));
		}
		volume = round ? volume : open_member(pool, clone.uuid);
	}
	CHECK(!volume_close(volume, &error));
	volume = pool;
	/* Of the 2.5 MiB that were discarded, the copied leaves have taken some. */
	check_free_space_is_real(2, 3 * MIB / 2);
}

static void one_discard_may_span_many_shared_leaves(void)
{
	for (unsigned int leaf = 0; leaf < 40; leaf++)
		CHECK(!write_chunk(leaf * MAP_FANOUT, leaf, 100));
	add_copy(volume->uuid, true);
	CHECK(!volume_close(volume, &error));
	volume = open_packed(0, false);
	fill_from(47 * MAP_FANOUT);
	CHECK(!run(VOLUME_DISCARD, 0, 40 * MAP_FANOUT));
}

/* The snapshots' nodes are only in the backlog until the pool has filled up. */
static void a_checkpoint_leaves_the_room_for_discards(void)
{
	struct volume *pool = volume;
	struct packed_member clone;

	CHECK(!write_chunk(0, 0, 100));
	clone = add_copy(pool->uuid, false);
	add_copy(pool->uuid, true);
	for (unsigned int i = 0; i < 30; i++) {
		CHECK(!write_chunk(1, i, 100));
		add_copy(pool->uuid, true);
	}
	fill_from(2);
	CHECK(!volume_close(pool, &error));
	pool = open_packed(0, false);
	volume = open_member(pool, clone.uuid);
	CHECK(!run(VOLUME_DISCARD, 0, 1) && !volume_close(volume, &error));
	volume = pool;
}

#define HISTORY_MEMBERS 12
#define HISTORY_LEAVES 24

/* Whole chunks or single blocks, close together or scattered, until it is full. */
static void write_at_random(void)
{
	unsigned int leaves = 1 + random() % HISTORY_LEAVES,
		     near = 1 + random() % 40;
	bool small = random() % 2;
	int result = 0;

	for (unsigned int left = random() % 400; !result && left; left--) {
		uint64_t chunk =
			random() % leaves * MAP_FANOUT + random() % near;

		make_data(left, random() % 2 ? CHUNK : random() % CHUNK);
		result = small ? write_block(chunk * CHUNK_BLOCKS +
					     random() % CHUNK_BLOCKS) :
				 run(VOLUME_WRITE, chunk, 1);
	}
	CHECK(!result || result == -ENOSPC);
}

static void take_random_step(struct volume *pool, struct packed_member *members)
{
	struct packed_member
		*member = &members[random() % HISTORY_MEMBERS],
		*other = &members[1 + random() % (HISTORY_MEMBERS - 1)];
	uint64_t all = HISTORY_LEAVES * MAP_FANOUT, first = random() % all;

	member = uuid_is_null(member->uuid) ? members : member;
	if (uuid_is_null(other->uuid)) {
		add_copy_if_room(member->uuid, random() % 2, other);
	} else if (random() % 4 == 0) {
		CHECK(!packed_delete_member(pool, other->uuid, &error));
		uuid_clear(other->uuid);
		return;
	}
	if (member->is_snapshot)
		return;
	volume = open_member(pool, member->uuid);
	if (random() % 2)
		write_at_random();
	else
		CHECK(!run(VOLUME_DISCARD, first,
			   1 + random() % (all - first)));
	CHECK(!volume_close(volume, &error));
	volume = pool;
}

static void free_space_is_real_after_any_history(void)
{
	struct packed_member members[HISTORY_MEMBERS] = {};
	uint64_t spare = HISTORY_LEAVES * MAP_FANOUT, reported;

	uuid_copy(members->uuid, volume->uuid);
	for (unsigned int round = 0; round < 12; round++) {
		for (unsigned int step = 0; step < 10; step++)
			take_random_step(volume, members);
		if (round % 3 == 0) {
			CHECK(!volume_close(volume, &error));
			volume = open_packed(0, false);
		}
		/* Only whole chunks are written, so the last part of one is left. */
		reported = rounddown(usage_now().free_bytes, CHUNK);
		CHECK(fill_from(spare) >= reported / 10 * 9);
		CHECK(!run(VOLUME_DISCARD, spare, MAP_FANOUT));
	}
}

static void members_go_in_any_order_and_their_space_returns(void)
{
	uint64_t empty = usage_now().free_bytes;
	struct packed_member members[12];
	struct volume *pool = volume;
	unsigned int count = ARRAY_SIZE(members);

	for (unsigned int i = 0; i < count; i++) {
		CHECK(!write_chunk(i, i, CHUNK) && !write_chunk(99, i, 5000));
		members[i] = add_copy(pool->uuid, i % 2);
		members[i].created = i;
	}
	fill_from(100);
	CHECK(!run(VOLUME_DISCARD, 0, pool->size / CHUNK));
	fill_from(100);
	while (count) {
		unsigned int index = random() % count,
			     age = members[index].created;

		volume = open_member(pool, members[index].uuid);
		CHECK(holds(0, 0, CHUNK) && holds(age, age, CHUNK) &&
		      holds(99, age, 5000));
		CHECK(!volume_close(volume, &error));
		CHECK(!packed_delete_member(pool, members[index].uuid, &error));
		members[index] = members[--count];
	}
	volume = pool;
	CHECK(!run(VOLUME_DISCARD, 0, pool->size / CHUNK));
	CHECK(!run(VOLUME_FLUSH, 0, 0));
	check_free_space_is_real(0, empty);
}

static uint64_t bytes_written;

static int count_transfers(struct volume_io *io)
{
	bytes_written += io->action == VOLUME_WRITE ? io->length : 0;
	return count_reads(io);
}

static void a_thousand_snapshots_add_nothing_to_a_read(void)
{
	struct packed_member last;
	struct volume *pool;

	CHECK(!volume_close(volume, &error));
	weak_disk_destroy(&disk);
	weak_disk_init(&disk, 16 * DISK, NULL);
	pool = volume = open_packed(1ull << 30, false);
	CHECK(!write_chunk(0, 0, CHUNK));
	disk.fault = count_transfers;
	for (unsigned int i = 0; i < 1000; i++) {
		CHECK(!write_chunk(1, i, 100));
		last = add_copy(pool->uuid, true);
	}
	CHECK(bytes_written < 1000 * 24 * BLOCK);
	CHECK(!volume_close(pool, &error));
	pool = open_packed(0, false);
	volume = open_member(pool, last.uuid);
	bytes_read = 0;
	CHECK(holds(0, 0, CHUNK) && holds(1, 999, 100));
	CHECK(bytes_read == CHUNK + BLOCK);
	CHECK(!volume_close(volume, &error));
	volume = pool;
}

static const struct test_case cases[] = {
	CASE(a_full_pool_discards_shared_data),
	CASE(one_discard_may_span_many_shared_leaves),
	CASE(a_checkpoint_leaves_the_room_for_discards),
	CASE(free_space_is_real_after_any_history),
	CASE(members_go_in_any_order_and_their_space_returns),
	CASE(a_thousand_snapshots_add_nothing_to_a_read),
	{},
};

int main(int argc, char **argv)
{
	return run_packed_case(cases, argc, argv);
}
