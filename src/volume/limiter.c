// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An operation passes first and pays afterwards, so no size is too large. */
#include "volume/limiter.h"

static bool applies(enum volume_limit limit, bool write)
{
	if (write)
		return limit != LIMIT_READ_IOS && limit != LIMIT_READ_BYTES;
	return limit != LIMIT_WRITE_IOS && limit != LIMIT_WRITE_BYTES;
}

void limiter_set(struct limiter *limiter, const struct volume_limits *limits,
		 uint64_t now)
{
	for (int i = 0; i < LIMIT_COUNT; i++) {
		/* Setting a limit again does not forgive its debt. */
		if (limiter->allowances[i].per_second != limits->per_second[i])
			limiter->allowances[i] =
				(struct allowance){ limits->per_second[i],
						    now };
	}
}

uint64_t limiter_ready_at(const struct limiter *limiter, bool write)
{
	uint64_t latest = 0;

	for (int i = 0; i < LIMIT_COUNT; i++) {
		if (limiter->allowances[i].per_second && applies(i, write))
			latest = MAX(latest, limiter->allowances[i].paid_at);
	}
	return latest;
}

static void spend(struct allowance *allowance, uint32_t amount, uint64_t now)
{
	uint64_t cost = amount * NS_PER_S + allowance->fraction;

	if (allowance->paid_at + LIMITER_CREDIT_NS < now)
		allowance->paid_at = now - LIMITER_CREDIT_NS;
	allowance->paid_at += cost / allowance->per_second;
	allowance->fraction = cost % allowance->per_second;
}

void limiter_charge(struct limiter *limiter, bool write, uint32_t bytes,
		    uint64_t now)
{
	for (int i = 0; i < LIMIT_COUNT; i++) {
		if (limiter->allowances[i].per_second && applies(i, write))
			spend(&limiter->allowances[i],
			      i >= LIMIT_READ_BYTES ? bytes : 1, now);
	}
}
