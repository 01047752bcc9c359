/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The arithmetic of rate limits. Its user brings the clock and the lock. */
#ifndef VOLUME_LIMITER_H
#define VOLUME_LIMITER_H

#include "volume/config.h"

/* Unused allowance is kept this long, which makes up for waking late. */
#define LIMITER_CREDIT_NS (20 * NS_PER_MS)

struct limiter {
	struct allowance {
		uint64_t per_second;
		uint64_t paid_at; /* when what has passed so far is paid for */
		uint64_t fraction; /* of a nanosecond, in 1/per_second */
	} allowances[LIMIT_COUNT];
};

void limiter_set(struct limiter *limiter, const struct volume_limits *limits,
		 uint64_t now);
/* When the next read or write may pass, whatever its size. */
uint64_t limiter_ready_at(const struct limiter *limiter, bool write);
void limiter_charge(struct limiter *limiter, bool write, uint32_t bytes,
		    uint64_t now);

#endif
