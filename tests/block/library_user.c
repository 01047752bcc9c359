// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Uses libslingstone as an application would, and checks it against a model. */
#include <errno.h>
#include <slingstone.h>
#include <stdbool.h>

#include "check.h"

#define REGIONS 16
#define REGION (256 * 1024)

struct region {
	char model[REGION], buffer[REGION];
	size_t at, length;
	bool busy, reading;
};

static struct slingstone_device *device;
static struct region regions[REGIONS];

static void region_done(void *context, int result)
{
	struct region *region = context;

	CHECK(!result && region->busy);
	CHECK(!region->reading ||
	      !memcmp(region->buffer, region->model + region->at,
		      region->length));
	region->busy = false;
}

static int start_something(struct region *region)
{
	size_t block = slingstone_get_info(device)->block_size;
	unsigned int flags = random() % 8 ? 0 : SLINGSTONE_DURABLE;
	int kind = random() % 8;
	uint64_t offset;
	char *model;

	region->at = random() % (REGION / block) * block;
	region->length = (1 + (random() % ((REGION - region->at) / block) >>
			       random() % 6)) *
			 block;
	region->reading = kind < 3;
	region->busy = true;
	offset = (region - regions) * REGION + region->at;
	model = region->model + region->at;
	if (region->reading)
		return slingstone_read(device, region->buffer, offset,
				       region->length, region_done, region);
	if (kind == 3)
		return slingstone_flush(device, region_done, region);
	if (kind == 4) {
		memset(model, 0, region->length);
		return slingstone_write_zeroes(device, offset, region->length,
					       flags, region_done, region);
	}
	for (size_t i = 0; i < region->length; i += 61)
		model[i] = random();
	return slingstone_write(device, model, offset, region->length, flags,
				region_done, region);
}

static void store(void *context, int result)
{
	*(int *)context = result;
}

static void check_refusals(void)
{
	const struct slingstone_info *info = slingstone_get_info(device);
	char *buffer = regions[0].buffer;
	int result = 1;

	CHECK(slingstone_read(device, buffer, 1, 4096, store, &result) ==
	      -EINVAL);
	CHECK(strstr(slingstone_error(device), "multiples of"));
	CHECK(slingstone_read(device, buffer, 0, 0, store, &result) == -EINVAL);
	CHECK(slingstone_read(device, buffer, 0, 2 * info->max_transfer, store,
			      &result) == -EINVAL);
	CHECK(slingstone_write(device, buffer, 0, 4096, 2, store, &result) ==
	      -EINVAL);
	CHECK(slingstone_poll(device, -1) == 0 && result == 1);

	CHECK(!slingstone_read(device, buffer, info->bytes, 4096, store,
			       &result));
	CHECK(slingstone_poll(device, -1) == 1 && result == -EINVAL);
	CHECK(strstr(slingstone_error(device), "passes the end"));
	CHECK(!slingstone_discard(device, 0, info->bytes, store, &result));
	CHECK(slingstone_poll(device, -1) == 1 && !result);

	for (unsigned int i = 0; i < info->depth; i++)
		CHECK(!slingstone_flush(device, store, &result));
	CHECK(slingstone_flush(device, store, &result) == -EAGAIN);
	slingstone_close(device);
	CHECK(result == -ECANCELED);
}

int main(int argc, char **argv)
{
	struct slingstone_options options = { sizeof(options),
					      .depth = REGIONS };
	char error[SLINGSTONE_ERROR_SIZE];

	if (slingstone_open(argv[1], &options, &device, error)) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	srandom(1);
	for (int left = atoi(argv[2]); left; left--) {
		struct region *region = &regions[random() % REGIONS];

		while (region->busy)
			CHECK(slingstone_poll(device, -1) > 0);
		CHECK(!start_something(region));
	}
	while (slingstone_poll(device, -1))
		;
	check_refusals();
	return 0;
}
