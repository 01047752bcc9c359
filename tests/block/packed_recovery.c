// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A packed volume after a failed flush or a crash. */
#include "packed_rig.h"

static int fail_flushes(struct volume_io *io)
{
	return io->action == VOLUME_FLUSH ? -EIO : 0;
}

static void a_failed_flush_is_never_forgotten(void)
{
	CHECK(!write_chunk(0, 1, 100) && !run(VOLUME_FLUSH, 0, 0));
	disk.fault = fail_flushes;
	write_chunk(1, 2, 100);
	CHECK(run(VOLUME_FLUSH, 0, 0) == -EIO);
	disk.fault = NULL;
	CHECK(run(VOLUME_FLUSH, 0, 0) == -EIO &&
	      write_chunk(2, 3, 100) == -EIO);
	CHECK(holds(0, 1, 100) && volume_close(volume, &error) == -EIO);
	volume = open_packed(0, false);
	CHECK(holds(0, 1, 100) && !write_chunk(2, 3, 100));
}

static void close_and_reopen_failing(bool loses_writes)
{
	char *image = malloc(DISK);

	CHECK(volume_close(volume, &error) == -EIO);
	memcpy(image, loses_writes ? disk.stable : disk.cache, DISK);
	weak_disk_destroy(&disk);
	weak_disk_init(&disk, DISK, image);
	free(image);
	volume = open_packed(0, false);
}

static void fail_last_flush(bool loses_writes)
{
	committer_stop(to_packed(volume));
	CHECK(!write_chunk(0, 1, 100));
	disk.fault = fail_flushes;
	close_and_reopen_failing(loses_writes);
}

static void writes_lost_at_closing_fail_the_next_flush(void)
{
	fail_last_flush(true);
	CHECK(!write_chunk(1, 2, 100) && volume_close(volume, &error) == -EIO);
	volume = open_packed(0, false);
	CHECK(run(VOLUME_FLUSH, 0, 0) == -EIO &&
	      volume_close(volume, &error) == -EIO);
	volume = open_packed(0, false);
	CHECK(!run(VOLUME_FLUSH, 0, 0) && holds(1, 2, 100));
}

static void a_failed_close_that_lost_nothing_fails_nothing(void)
{
	fail_last_flush(false);
	CHECK(!run(VOLUME_FLUSH, 0, 0) && holds(0, 1, 100));
}

static void opening_after_a_crash_reads_no_flushed_data(void)
{
	char *image;

	for (unsigned int i = 0; i < 90; i++)
		CHECK(!write_chunk(i, i, CHUNK));
	image = flushed_image();
	memcpy(disk.cache, image, DISK);
	disk.fault = count_reads;
	volume = open_packed(0, true);
	CHECK(bytes_read <= (SUPERBLOCKS + 2 * MAP_LEVELS + 32 + 1) * BLOCK);
	CHECK(holds(89, 89, CHUNK));
	free(image);
}

static unsigned int flushes, superblocks_written;

static int check_order_of_opening(struct volume_io *io)
{
	bool superblock = io->offset == SUPERBLOCK_AT(0) ||
			  io->offset == SUPERBLOCK_AT(1);

	flushes += io->action == VOLUME_FLUSH;
	if (io->action == VOLUME_READ || io->action == VOLUME_FLUSH)
		return 0;
	CHECK(flushes > superblocks_written);
	CHECK(superblock || superblocks_written >= SUPERBLOCKS);
	superblocks_written += superblock;
	return 0;
}

/* Even with a checkpoint overdue: a second crash would need those blocks. */
static void recovery_commits_before_it_writes_anything_else(void)
{
	char *image = malloc(DISK);

	committer_stop(to_packed(volume));
	for (unsigned int i = 0; i < 20; i++)
		CHECK(!write_chunk(0, i, 100));
	CHECK(committer_has_work_locked(to_packed(volume)));
	memcpy(image, disk.cache, DISK);
	CHECK(!volume_close(volume, &error));
	memcpy(disk.cache, image, DISK);
	disk.fault = check_order_of_opening;
	volume = open_packed(0, false);
	CHECK(holds(0, 19, 100));
	free(image);
}

static void a_snapshot_between_two_growths_is_replayed(void)
{
	struct packed_member snapshot = add_copy(volume->uuid, true);
	char *image;

	CHECK(!volume_reserve(volume, 2ull << 30, &error) &&
	      !volume_reserve(volume, 3ull << 30, &error));
	image = flushed_image();
	memcpy(disk.cache, image, DISK);
	volume = open_packed(0, false);
	CHECK(volume->size == 3ull << 30 &&
	      packed_find_member(volume, snapshot.uuid, &snapshot) &&
	      snapshot.size == 1ull << 30);
	free(image);
}

static int flush_member(const struct packed_member *member)
{
	struct volume *pool = volume;
	int result;

	volume = open_member(pool, member->uuid);
	result = run(VOLUME_FLUSH, 0, 0);
	CHECK(!volume_close(volume, &error));
	volume = pool;
	return result;
}

static void each_member_is_told_of_its_own_lost_writes(void)
{
	struct packed_member told = add_copy(volume->uuid, false),
			     untold = add_copy(volume->uuid, false),
			     idle = add_copy(volume->uuid, false);
	struct volume *pool = volume;

	committer_stop(to_packed(pool));
	for (int i = 0; i < 2; i++) {
		volume = open_member(pool, i ? told.uuid : untold.uuid);
		CHECK(!write_chunk(0, 1, 100) && !volume_close(volume, &error));
	}
	volume = pool;
	disk.fault = fail_flushes;
	CHECK(packed_commit(to_packed(pool), COMMIT_ONLY) == -EIO);
	CHECK(flush_member(&told) == -EIO);
	close_and_reopen_failing(true);
	CHECK(!flush_member(&told) && !flush_member(&idle));
	CHECK(volume_close(volume, &error) == -EIO);
	volume = open_packed(0, false);
	CHECK(flush_member(&untold) == -EIO);
	CHECK(volume_close(volume, &error) == -EIO);
	volume = open_packed(0, false);
	CHECK(!flush_member(&untold));
}

static const struct test_case cases[] = {
	CASE(a_failed_flush_is_never_forgotten),
	CASE(writes_lost_at_closing_fail_the_next_flush),
	CASE(a_failed_close_that_lost_nothing_fails_nothing),
	CASE(opening_after_a_crash_reads_no_flushed_data),
	CASE(recovery_commits_before_it_writes_anything_else),
	CASE(a_snapshot_between_two_growths_is_replayed),
	CASE(each_member_is_told_of_its_own_lost_writes),
	{},
};

int main(int argc, char **argv)
{
	return run_packed_case(cases, argc, argv);
}
