// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The limiter's arithmetic, on a clock of our own. */
#include "check.h"
#include "volume/limiter.h"

#define START (1000 * NS_PER_S)

static uint64_t random_below(uint64_t limit)
{
	return (uint64_t)random() % limit;
}

static struct limiter limited(enum volume_limit limit, uint64_t per_second)
{
	struct volume_limits limits = {};
	struct limiter limiter = {};

	limits.per_second[limit] = per_second;
	limiter_set(&limiter, &limits, START);
	return limiter;
}

/* A caller that always has more, and wakes up to @lateness late. */
static void check_rate(enum volume_limit limit, uint64_t per_second,
		       uint64_t lateness)
{
	struct limiter limiter = limited(limit, per_second);
	bool reads = limit == LIMIT_READ_IOS || limit == LIMIT_READ_BYTES;
	bool both = limit == LIMIT_IOS || limit == LIMIT_BYTES;
	uint64_t now = START, passed = 0, ready = 0;

	for (int i = 0; i < 5000; i++) {
		bool write = both ? random_below(2) : !reads;
		uint32_t bytes = 512 << random_below(12);

		ready = limiter_ready_at(&limiter, write);
		if (ready > now)
			now = ready + random_below(lateness + 1);
		/* Never ahead of the limit, and lateness does not add up. */
		CHECK((__uint128_t)passed * NS_PER_S / per_second ==
		      ready - START);
		limiter_charge(&limiter, write, bytes, now);
		passed += limit >= LIMIT_READ_BYTES ? bytes : 1;
	}
}

static void any_rate_is_exact(void)
{
	srandom(1);
	for (int round = 0; round < 300; round++) {
		enum volume_limit limit = round % LIMIT_COUNT;
		uint64_t rate = 1 + random_below(1ull << random_below(24));

		check_rate(limit, limit >= LIMIT_READ_BYTES ? rate * MIB : rate,
			   random_below(LIMITER_CREDIT_NS));
	}
	check_rate(LIMIT_BYTES, LIMIT_MOST, 0);
}

static void idleness_earns_only_a_short_burst(void)
{
	struct limiter limiter = limited(LIMIT_IOS, 10000);
	uint64_t now = START + 3600 * NS_PER_S;
	unsigned int burst = 0;

	for (; limiter_ready_at(&limiter, false) <= now; burst++)
		limiter_charge(&limiter, false, 512, now);
	/* Under 5% of a second's worth. */
	CHECK(burst == 201);
}

static void the_tightest_limit_of_a_direction_decides(void)
{
	struct volume_limits limits = {
		{ [LIMIT_IOS] = 1000, [LIMIT_WRITE_BYTES] = MIB }
	};
	struct limiter limiter = {};

	limiter_set(&limiter, &limits, START);
	limiter_charge(&limiter, true, MIB, START);
	CHECK(limiter_ready_at(&limiter, true) == START + NS_PER_S);
	CHECK(limiter_ready_at(&limiter, false) == START + NS_PER_MS);
	limiter_charge(&limiter, false, MIB, START + NS_PER_MS);
	CHECK(limiter_ready_at(&limiter, true) == START + NS_PER_S);
	CHECK(limiter_ready_at(&limiter, false) == START + 2 * NS_PER_MS);
}

static void only_a_changed_limit_forgets_its_debt(void)
{
	struct volume_limits limits = { { [LIMIT_BYTES] = MIB } };
	struct limiter limiter = limited(LIMIT_BYTES, MIB);

	limiter_charge(&limiter, true, MIB, START);
	limiter_set(&limiter, &limits, START + 1);
	CHECK(limiter_ready_at(&limiter, true) == START + NS_PER_S);
	limits.per_second[LIMIT_BYTES] *= 2;
	limiter_set(&limiter, &limits, START + 2);
	CHECK(limiter_ready_at(&limiter, true) == START + 2);
	limiter_set(&limiter, &(struct volume_limits){}, START + 3);
	limiter_charge(&limiter, true, MIB, START + 3);
	CHECK(!limiter_ready_at(&limiter, true));
}

int main(int count, char **arguments)
{
	static const struct test_case cases[] = {
		CASE(any_rate_is_exact),
		CASE(idleness_earns_only_a_short_burst),
		CASE(the_tightest_limit_of_a_direction_decides),
		CASE(only_a_changed_limit_forgets_its_debt),
		{},
	};

	CHECK(count == 2);
	return run_case(cases, arguments[1]);
}
