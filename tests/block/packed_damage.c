// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A packed volume whose blocks are damaged or stale. */
#include "packed_rig.h"

static void any_damaged_block_gives_an_error_or_the_right_data(void)
{
	unsigned int refused = 0, failed = 0, spared = 0;
	char *image;

	for (unsigned int i = 0; i < 24; i++)
		CHECK(!write_chunk(i % 6 * 200, i, 3000));
	CHECK(!volume_close(volume, &error));
	volume = open_packed(0, false);
	for (unsigned int i = 24; i < 27; i++)
		CHECK(!write_chunk(i % 6 * 200, i, 3000));
	image = flushed_image();

	for (size_t block = 0; block < DISK / BLOCK; block++) {
		if (is_zero(image + block * BLOCK, BLOCK))
			continue;
		memcpy(disk.cache, image, DISK);
		disk.cache[block * BLOCK + 20 + random() % 80] ^=
			1 << random() % 8;
		volume = open_packed(0, true);
		refused += !volume;
		for (unsigned int i = 21; volume && i < 27; i++) {
			bool right = holds(i % 6 * 200, i, 3000);

			CHECK(right ||
			      run(VOLUME_READ, i % 6 * 200, 1) == -EIO);
			CHECK(right ||
			      block >= first_data_block(to_packed(volume)));
			failed += !right;
			spared += right;
		}
		CHECK(!volume || !volume_close(volume, &error));
	}
	CHECK(refused == 3 && failed && spared);
	volume = NULL;
	free(image);
}

static void a_lost_write_does_not_bring_old_data_back(void)
{
	char *before = malloc(DISK);
	size_t start = first_data_block(to_packed(volume)) * BLOCK;

	/* Until the same chunk is in the same place again. */
	for (unsigned int i = 0; i < 40; i++) {
		CHECK(!write_chunk(0, i, CHUNK) && !run(VOLUME_FLUSH, 0, 0));
		if (i == 20)
			memcpy(before, disk.cache, DISK);
	}
	committer_stop(to_packed(volume));
	memcpy(disk.cache + start, before + start, DISK - start);
	CHECK(run(VOLUME_READ, 0, 1) == -EIO);
	CHECK(!write_chunk(0, 1, 100) && holds(0, 1, 100));
	free(before);
}

static void either_copy_of_the_catalog_and_backlog_is_enough(void)
{
	struct packed_member snapshot = add_copy(volume->uuid, true);
	struct packed *packed = to_packed(volume);
	char *image = malloc(DISK);
	struct superblock super;

	committer_stop(packed);
	CHECK(!packed_commit(packed, COMMIT_CHECKPOINT));
	for (unsigned int leaf = 0; leaf < 20; leaf++)
		CHECK(!write_chunk(leaf * MAP_FANOUT, leaf, 100));
	CHECK(!packed_commit(packed, COMMIT_EMPTYING_JOURNAL));
	super = packed->super;
	CHECK(extent_length(*super.backlog));
	memcpy(image, disk.cache, DISK);
	CHECK(!volume_close(volume, &error));
	for (int copy = 0; copy < LIST_COPIES; copy++) {
		memcpy(disk.cache, image, DISK);
		disk.cache[extent_offset(super.catalog[copy])] ^= 1;
		disk.cache[extent_offset(super.backlog[copy])] ^= 1;
		for (unsigned int bad = 2, round = 0; round < 2;
		     round++, bad = 0) {
			volume = open_packed(0, false);
			CHECK(usage_now().bad_copies == bad);
			CHECK(holds(19 * MAP_FANOUT, 19, 100) &&
			      packed_find_member(volume, snapshot.uuid,
						 &snapshot));
			CHECK(!volume_close(volume, &error));
		}
	}
	volume = NULL;
	free(image);
}

static void a_deleted_member_with_a_damaged_leaf_frees_nothing_else(void)
{
	struct packed_member snapshot;
	struct extent leaf;
	char *image;

	CHECK(!write_chunk(0, 0, 100));
	snapshot = add_copy(volume->uuid, true);
	CHECK(!write_chunk(0, 1, 100) && !volume_close(volume, &error));
	volume = open_packed(0, false);
	leaf = map_find(to_packed(volume)->members[1]->root, 0)->stored;
	CHECK(!packed_delete_member(volume, snapshot.uuid, &error));
	image = flushed_image();
	image[extent_offset(leaf)] ^= 1;
	memcpy(disk.cache, image, DISK);
	free(image);
	volume = open_packed(0, false);
	committer_stop(to_packed(volume));
	CHECK(!volume->frozen);
	for (uint64_t i = 0; i < to_packed(volume)->map.retired.count; i++)
		CHECK(space_is_taken(
			&to_packed(volume)->space,
			to_packed(volume)->map.retired.runs[i].first));
}

static const struct test_case cases[] = {
	CASE(any_damaged_block_gives_an_error_or_the_right_data),
	CASE(a_lost_write_does_not_bring_old_data_back),
	CASE(either_copy_of_the_catalog_and_backlog_is_enough),
	CASE(a_deleted_member_with_a_damaged_leaf_frees_nothing_else),
	{},
};

int main(int argc, char **argv)
{
	return run_packed_case(cases, argc, argv);
}
