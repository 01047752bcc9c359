/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the packed_*.c programs share: one packed volume on a weak disk. */
#ifndef TESTS_PACKED_RIG_H
#define TESTS_PACKED_RIG_H

#include "volume/packed/internal.h"
#include "models/weak_disk.h"
#include "check.h"

#define DISK (8 * MIB)

static struct weak_disk disk;
static struct volume *volume;
static struct loop *loop;
static struct error error;
static char data[CHUNK], seen[CHUNK];

static inline struct volume *open_packed(uint64_t size, bool read_only)
{
	struct volume_config config = { &packed_kind, "packed", .size = size,
					.read_only = read_only,
					.base = &disk.volume };

	return volume_open(&config, &error);
}

static inline int run(enum volume_action action, uint64_t chunk,
		      uint64_t chunks)
{
	struct volume_io io = { action, .offset = chunk * CHUNK,
				.length = chunks * CHUNK,
				.data = action == VOLUME_READ ? seen : data,
				.loop = loop };

	return volume_run(volume, &io);
}

static inline void make_data(unsigned int seed, size_t noise)
{
	memset(data, 'x', CHUNK);
	for (size_t i = 0; i < noise; i++)
		data[i] = rand_r(&seed);
}

static inline int write_chunk(uint64_t chunk, unsigned int seed, size_t noise)
{
	make_data(seed, noise);
	return run(VOLUME_WRITE, chunk, 1);
}

static inline bool holds(uint64_t chunk, unsigned int seed, size_t noise)
{
	make_data(seed, noise);
	return !run(VOLUME_READ, chunk, 1) && !memcmp(seen, data, CHUNK);
}

/* Without closing, so the journal still matters. */
static inline char *flushed_image(void)
{
	char *image = malloc(DISK);

	CHECK(!run(VOLUME_FLUSH, 0, 0));
	committer_stop(to_packed(volume));
	memcpy(image, disk.stable, DISK);
	CHECK(!volume_close(volume, &error));
	return image;
}

static uint64_t bytes_read;

static inline int count_reads(struct volume_io *io)
{
	bytes_read += io->action == VOLUME_READ ? io->length : 0;
	return 0;
}

static inline struct packed_usage usage_now(void)
{
	struct packed_usage usage;

	packed_measure(volume, &usage);
	return usage;
}

/* Writes noise from @chunk on until there is no room, and returns how many bytes. */
static inline uint64_t fill_from(uint64_t chunk)
{
	uint64_t count = 0;
	int result;

	while (!(result = write_chunk(chunk + count, count, CHUNK)))
		count++;
	CHECK(result == -ENOSPC);
	for (uint64_t i = 0; i < count; i++)
		CHECK(holds(chunk + i, i, CHUNK));
	return count * CHUNK;
}

static inline void check_free_space_is_real(uint64_t chunk, uint64_t least)
{
	uint64_t reported = usage_now().free_bytes;

	CHECK(reported >= least && fill_from(chunk) >= reported / 10 * 9);
}

static inline int write_block(uint64_t block)
{
	struct volume_io io = { VOLUME_WRITE, .offset = block * BLOCK,
				.length = BLOCK, .data = data, .loop = loop };

	return volume_run(volume, &io);
}

/* Leaves *@added as it is if the pool is full. */
static inline void add_copy_if_room(const uuid_t source, bool is_snapshot,
				    struct packed_member *added)
{
	struct packed_member member = { .is_snapshot = is_snapshot };
	static unsigned int count;

	sprintf(member.name, "copy%u", count++);
	if (packed_add_member(volume, &member, source, &error))
		CHECK(error.code == -ENOSPC);
	else
		*added = member;
}

static inline struct packed_member add_copy(const uuid_t source,
					    bool is_snapshot)
{
	struct packed_member member = {};

	add_copy_if_room(source, is_snapshot, &member);
	CHECK(*member.name);
	return member;
}

static inline struct volume *open_member(struct volume *pool, const uuid_t uuid)
{
	struct volume_config config = { &lvol_kind, "member" };

	lvol_config(&config)->pool = pool;
	uuid_copy(lvol_config(&config)->uuid, uuid);
	return volume_open(&config, &error);
}

/* Runs the case that argv[1] names, on a new volume. argv[2] may give a seed. */
static inline int run_packed_case(const struct test_case *cases, int argc,
				  char **argv)
{
	srandom(argc > 2 ? atoi(argv[2]) : 1);
	loop = loop_create(&error);
	weak_disk_init(&disk, DISK, NULL);
	volume = open_packed(1ull << 30, false);
	run_case(cases, argv[1]);
	CHECK(!volume || !volume_close(volume, &error));
	weak_disk_destroy(&disk);
	loop_destroy(loop);
	return 0;
}

#endif
