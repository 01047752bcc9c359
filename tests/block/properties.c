// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Seeded properties of the parts that have no thread or socket. */
#include "base/parse.h"
#include "base/pool.h"
#include "cli/histogram.h"
#include "proto/pdu.h"
#include "check.h"

static void pool_buffers_never_overlap_and_all_merge_again(void)
{
	struct {
		unsigned char *bytes;
		size_t length;
	} held[64] = {};
	struct pool pool;

	CHECK(!pool_init(&pool, 4 * POOL_LARGEST, &(struct error){}));
	for (int step = 0; step < 20000 + 64; step++) {
		size_t i = step < 20000 ? random() % 64 : step - 20000;

		if (held[i].bytes) {
			for (size_t at = 0; at < held[i].length;
			     at += POOL_UNIT)
				CHECK(held[i].bytes[at] == i);
			pool_put(&pool, held[i].bytes);
			held[i].bytes = NULL;
		} else if (step < 20000) {
			held[i].length =
				1 + random() % (POOL_LARGEST >> random() % 9);
			held[i].bytes = pool_get(&pool, held[i].length);
			CHECK(!((uintptr_t)held[i].bytes % POOL_UNIT));
			for (size_t at = 0;
			     held[i].bytes && at < held[i].length;
			     at += POOL_UNIT)
				held[i].bytes[at] = i;
		}
	}
	CHECK(pool.available == pool.size);
	for (int i = 0; i < 4; i++)
		CHECK(pool_get(&pool, POOL_LARGEST));
	CHECK(!pool_get(&pool, 1));
	pool_destroy(&pool);
}

static void percentiles_are_within_one_percent(void)
{
	static struct histogram histogram;

	for (int round = 0; round < 200; round++) {
		uint64_t unit = 1 + (random() >> random() % 31);

		histogram = (struct histogram){};
		for (uint64_t i = 1; i <= 1000; i++)
			histogram_add(&histogram, i * unit);
		for (int percent = 1; percent <= 100; percent++) {
			double ratio =
				histogram_percentile(&histogram, percent) /
				(10.0 * percent * unit);

			CHECK(ratio > 0.99 && ratio < 1.01);
		}
	}
}

static void sizes_read_as_people_type_them(void)
{
	static const char *const gibibyte[] = {
		"1G",	      "1g",	     "1GiB", "1gib",  "1GB",
		"1Gi",	      "1 GiB",	     " 1G",  "1024M", "1.0G",
		"1073741824", "1073741824B", "01G"
	};
	static const char *const bad[] = {
		"",    "G",	 "-1G", "1X",	"1GG",
		"1e3", "0x10",	 "nan", "inf",	"1,5G",
		"1.5", "1.2.3G", "8E",	"1G 2", "99999999999999999999999"
	};
	struct error error;
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(gibibyte); i++)
		CHECK(!parse_size(gibibyte[i], &bytes, &error) &&
		      bytes == 1u << 30);
	CHECK(!parse_size("1.5k", &bytes, &error) && bytes == 1536);
	CHECK(!parse_size("9223372036854775807", &bytes, &error) &&
	      bytes == INT64_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK(parse_size(bad[i], &bytes, &error) &&
		      strstr(error.text, bad[i]));
}

/* The check value that every CRC-32C gives. */
static void the_digest_is_crc32c(void)
{
	CHECK(pdu_digest("123456789", 9) == 0xe3069283);
}

static const struct test_case cases[] = {
	CASE(pool_buffers_never_overlap_and_all_merge_again),
	CASE(percentiles_are_within_one_percent),
	CASE(sizes_read_as_people_type_them),
	CASE(the_digest_is_crc32c),
	{},
};

int main(int argc, char **argv)
{
	srandom(1);
	return run_case(cases, argv[1]);
}
