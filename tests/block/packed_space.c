// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A packed volume whose disk or file system fills up. */
#include "packed_rig.h"

static void a_full_disk_still_reads_and_discards(void)
{
	for (unsigned int round = 0; round < 3; round++) {
		unsigned int chunks = 0;
		int result;

		while (!(result = write_chunk(chunks * 50, chunks, CHUNK)))
			chunks++;
		CHECK(result == -ENOSPC && chunks > 100);
		CHECK(write_chunk(0, 999, CHUNK) == -ENOSPC);
		CHECK(!volume_close(volume, &error));
		volume = open_packed(0, false);
		for (unsigned int i = 0; i < chunks; i++)
			CHECK(holds(i * 50, i, CHUNK));
		CHECK(!run(VOLUME_DISCARD, 0, chunks * 50));
	}
}

static bool allocated[DISK / BLOCK];
static atomic_int spare_blocks;

/* A thin disk, or a file on a file system that is filling up. */
static int run_out(struct volume_io *io)
{
	bool *blocks = allocated + io->offset / BLOCK,
	     writes = io->action == VOLUME_WRITE;
	int more = 0;

	if (!writes && io->action != VOLUME_DISCARD)
		return 0;
	if (io->offset < (JOURNAL_START + 32) * BLOCK)
		return 0;
	for (size_t i = 0; i < io->length / BLOCK; i++)
		more += writes - blocks[i];
	if (more > spare_blocks)
		return -ENOSPC;
	spare_blocks -= more;
	memset(blocks, writes, io->length / BLOCK);
	return 0;
}

static void fill_file_system(void)
{
	unsigned int chunks = 0;

	spare_blocks = 40 * CHUNK / BLOCK;
	disk.fault = run_out;
	while (!write_chunk(chunks, chunks, CHUNK))
		chunks++;
	/* Now not even the map can be written, and the journal fills up. */
	while (!write_chunk(1000 + random() % 10000, 0, 0))
		;
	spare_blocks = 0;
	CHECK(write_chunk(99, 0, CHUNK) == -ENOSPC && !run(VOLUME_FLUSH, 0, 0));
	CHECK(chunks > 30 && holds(chunks - 1, chunks - 1, CHUNK));
}

static void a_full_file_system_still_reads_and_discards(void)
{
	fill_file_system();
	CHECK(!run(VOLUME_DISCARD, 0, 20));
	for (unsigned int i = 0; i < 100; i++)
		CHECK(!write_chunk(i % 5, i, CHUNK));
	CHECK(holds(20, 20, CHUNK) && holds(4, 99, CHUNK));
}

static void store_result(struct volume_io *io, int result)
{
	io->result = result;
	io->done = NULL;
}

/* The committer has handed the space back, but has not yet stored the map. */
static void a_write_waits_for_a_checkpoint_that_now_has_room(void)
{
	struct packed *packed = to_packed(volume);
	struct volume_io io = { VOLUME_WRITE, .length = CHUNK, .data = data,
				.loop = loop, .done = store_result };

	fill_file_system();
	committer_stop(packed);
	packed_trim(packed, UINT_MAX);
	spare_blocks = 0;
	/* A few last blocks may have let the backlog empty the journal. */
	for (unsigned int chunk = 0;
	     packed->journal.next - packed->super.first_record <
	     packed->super.journal_blocks * 13 / 16;
	     chunk++)
		CHECK(!run(VOLUME_DISCARD, chunk, 1));
	CHECK(!run(VOLUME_DISCARD, 0, 30) &&
	      !packed_commit(packed, COMMIT_EMPTYING_JOURNAL));
	packed_trim(packed, UINT_MAX);
	CHECK(packed->checkpoint_stuck);
	make_data(7, CHUNK);
	volume_submit(volume, &io);
	while (io.done) {
		loop_turn(loop, false);
		if (!STAILQ_EMPTY(&packed->roomless))
			committer_work(packed);
	}
	CHECK(!io.result && holds(0, 7, CHUNK));
}

static void small_holes_take_whole_chunks(void)
{
	unsigned int chunks = 0;

	while (!write_chunk(chunks, chunks, CHUNK / 4))
		chunks++;
	for (unsigned int i = 0; i < chunks; i++)
		CHECK(i % 4 == 0 || !run(VOLUME_DISCARD, i, 1));
	check_free_space_is_real(1000, 4 * MIB);
	CHECK(!volume_close(volume, &error));
	volume = open_packed(0, false);
	CHECK(holds(1010, 10, CHUNK) && holds(4, 4, CHUNK / 4));
}

static void emptied_leaves_are_freed(void)
{
	uint64_t empty = usage_now().free_bytes;

	for (unsigned int leaf = 0; leaf < 48; leaf++)
		CHECK(!write_chunk(leaf * MAP_FANOUT, leaf, 100));
	CHECK(!run(VOLUME_DISCARD, 0, volume->size / CHUNK));
	CHECK(!run(VOLUME_FLUSH, 0, 0));
	committer_stop(to_packed(volume));
	CHECK(!packed_commit(to_packed(volume), COMMIT_ONLY));
	CHECK(!to_packed(volume)->map.blocks &&
	      usage_now().free_bytes == empty);
}

/* As patches, these writes would need three times the disk. */
static void small_writes_wait_for_compaction(void)
{
	make_data(1, 100);
	for (unsigned int block = 1; block < 10; block++) {
		for (unsigned int chunk = 0; chunk < 600; chunk++)
			CHECK(!write_block(chunk * CHUNK_BLOCKS + block));
	}
	CHECK(!run(VOLUME_READ, 599, 1) && is_zero(seen, BLOCK));
	for (unsigned int block = 1; block < 10; block++)
		CHECK(!memcmp(seen + block * BLOCK, data, BLOCK));
}

static void a_member_can_be_deleted_on_a_full_file_system(void)
{
	struct packed_member snapshot = add_copy(volume->uuid, true);

	fill_file_system();
	for (unsigned int chunk = 1000;
	     !run(VOLUME_DISCARD, chunk, 1) && chunk < 11000; chunk++)
		spare_blocks = 0;
	CHECK(!packed_delete_member(volume, snapshot.uuid, &error));
	spare_blocks = 1000;
}

/* No discard frees a block, and the file system has too few left for the maps. */
static void discards_go_on_when_only_the_backlog_fits(void)
{
	spare_blocks = 10000;
	disk.fault = run_out;
	for (unsigned int chunk = 0; chunk < 400; chunk++)
		CHECK(!write_chunk(chunk % 40 * MAP_FANOUT + chunk / 40, 0, 0));
	add_copy(volume->uuid, true);
	CHECK(!volume_close(volume, &error));
	volume = open_packed(0, false);
	spare_blocks = 20;
	for (unsigned int chunk = 0; chunk < 100; chunk++)
		CHECK(!run(VOLUME_DISCARD, chunk % 40 * MAP_FANOUT + chunk / 40,
			   1));
}

static const struct test_case cases[] = {
	CASE(a_full_disk_still_reads_and_discards),
	CASE(a_full_file_system_still_reads_and_discards),
	CASE(a_write_waits_for_a_checkpoint_that_now_has_room),
	CASE(small_holes_take_whole_chunks),
	CASE(emptied_leaves_are_freed),
	CASE(small_writes_wait_for_compaction),
	CASE(a_member_can_be_deleted_on_a_full_file_system),
	CASE(discards_go_on_when_only_the_backlog_fits),
	{},
};

int main(int argc, char **argv)
{
	return run_packed_case(cases, argc, argv);
}
