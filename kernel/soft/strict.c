// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a NIC does that TCP would not: calling rules, disorder and being busy. */

#include <linux/delay.h>
#include <linux/prandom.h>

#include "refused.h"
#include "soft.h"

#define SOFT_REORDER_ONE_IN 8
#define SOFT_REORDER_MAX_MS 4

static bool reorder;
module_param(reorder, bool, 0644);
MODULE_PARM_DESC(reorder, "Reorder deliveries and completions (off)");

static unsigned int busy_one_in;
module_param(busy_one_in, uint, 0644);
MODULE_PARM_DESC(
	busy_one_in,
	"Refuse about one post or cancel in so many, as a busy NIC would (0: never)");

static unsigned int queue_limit;
module_param(queue_limit, uint, 0644);
MODULE_PARM_DESC(queue_limit,
		 "Most entries in a command queue (0: as many as asked for)");

static bool handlers_paused;
module_param(handlers_paused, bool, 0644);
MODULE_PARM_DESC(handlers_paused,
		 "Let events pile up, as when their CPU is taken (off)");

static unsigned long seed = 1;
module_param(seed, ulong, 0444);
MODULE_PARM_DESC(seed, "Seed for reorder and busy_one_in (1)");

long soft_refuse(void)
{
	return -ENOSYS;
}

/* False also where the kernel keeps no count and so cannot tell. */
bool soft_can_sleep(void)
{
	return preemptible() && !rcu_preempt_depth();
}

bool soft_wrong_context(bool sleeps)
{
	if (soft_violation(!in_task(), "called from an interrupt or timer"))
		return true;
	return soft_violation(
		sleeps && IS_ENABLED(CONFIG_PREEMPT_COUNT) && !soft_can_sleep(),
		"a call that may sleep was made in atomic context");
}

static u32 soft_draw(void)
{
	static DEFINE_SPINLOCK(lock);
	static struct rnd_state state;
	static bool seeded;
	u32 draw;

	spin_lock(&lock);
	if (!seeded)
		prandom_seed_state(&state, seed);
	seeded = true;
	draw = prandom_u32_state(&state);
	spin_unlock(&lock);
	return draw;
}

/* Jiffies to hold back a transmit, a posted receive or an event; mostly 0. */
unsigned long soft_reorder_delay(void)
{
	if (!READ_ONCE(reorder) || soft_draw() % SOFT_REORDER_ONE_IN)
		return 0;
	soft_count(reordered, 1);
	return msecs_to_jiffies(1 + soft_draw() % SOFT_REORDER_MAX_MS);
}

bool soft_feigns_busy(void)
{
	unsigned int one_in = READ_ONCE(busy_one_in);

	if (!soft_storm_rages() && (!one_in || soft_draw() % one_in))
		return false;
	soft_count(feigned_busy, 1);
	return true;
}

void soft_wait_while_paused(void)
{
	while (READ_ONCE(handlers_paused))
		msleep(20);
}

size_t soft_queue_size(const struct soft_ctx *ctx)
{
	size_t limit = READ_ONCE(queue_limit);

	return min_not_zero(ctx->queue_size, limit);
}
