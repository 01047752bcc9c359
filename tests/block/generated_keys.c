// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The lifetime of generated TLS keys, which is too long for a test to wait. */
#include <malloc.h>

#include "nvme/internal.h"
#include "check.h"

#define HOUR_NS (3600 * NS_PER_S)

static struct nvme_target target = { .lock = PTHREAD_MUTEX_INITIALIZER };
static const struct nvme_key_file source = { .serial = 1 };
static struct nvme_host host = { .keys.of[NVME_HOST_KEY] = &source };

static uint64_t add(const struct nvme_key *key)
{
	uint64_t serial = 0;

	CHECK(!nvme_generated_key_add_locked(&target, &host, key, source.serial,
					     &serial, &(struct error){}));
	return serial;
}

static bool is_in_memory(const struct nvme_key *key)
{
	return memmem(host.generated_keys,
		      malloc_usable_size(host.generated_keys), key->bytes,
		      key->length);
}

static void each_key_is_wiped_after_its_own_hour(void)
{
	const struct nvme_key older = { true, DIGEST_NONE, 32,
					"the older key" },
			      newer = { true, DIGEST_NONE, 32,
					"the newer key" };
	uint64_t start = now_ns(), first = add(&older), between = now_ns(),
		 second;

	while (now_ns() == between)
		;
	second = add(&newer);
	nvme_generated_keys_tick(&target, start + HOUR_NS - 1);
	CHECK(nvme_generated_key_is_usable_locked(&host, first) &&
	      is_in_memory(&older));
	nvme_generated_keys_tick(&target, between + HOUR_NS);
	CHECK(!nvme_generated_key_is_usable_locked(&host, first) &&
	      !is_in_memory(&older));
	CHECK(nvme_generated_key_is_usable_locked(&host, second));
	nvme_generated_keys_tick(&target, now_ns() + HOUR_NS);
	CHECK(!nvme_generated_key_is_usable_locked(&host, second) &&
	      !is_in_memory(&newer));
	nvme_generated_keys_free_locked(&host);
}

static const struct test_case cases[] = {
	CASE(each_key_is_wiped_after_its_own_hour),
	{},
};

int main(int argc, char **argv)
{
	return run_case(cases, argv[1]);
}
