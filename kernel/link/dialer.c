// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Dialers. Each keeps its lane from one connection to the next, so that
 * reconnecting opens nothing, unless the lane's NIC has to close.
 */

#include <linux/module.h>
#include <linux/random.h>

#include "link/internal.h"

static DEFINE_SPINLOCK(kfl_dialers_lock); /* the list, and each one's lane */
static LIST_HEAD(kfl_dialers); /* those that have a lane */

void kfl_dialer_init(struct kfl_dialer *dialer, struct net *net,
		     const struct kfl_ops *ops, void *user)
{
	*dialer = (struct kfl_dialer){
		.net = net,
		.ops = ops,
		.user = user,
		.lineage = get_random_u64(),
	};
}
EXPORT_SYMBOL_GPL(kfl_dialer_init);

/* Under the lock. */
static void kfl_dialer_drop_lane(struct kfl_dialer *dialer)
{
	list_del(&dialer->entry);
	kfl_lane_put(dialer->lane);
	dialer->lane = NULL;
}

void kfl_dialer_destroy(struct kfl_dialer *dialer)
{
	spin_lock(&kfl_dialers_lock);
	if (dialer->lane)
		kfl_dialer_drop_lane(dialer);
	spin_unlock(&kfl_dialers_lock);
}
EXPORT_SYMBOL_GPL(kfl_dialer_destroy);

void kfl_dialers_leave(const struct kfl_nic *nic)
{
	struct kfl_dialer *dialer, *next;

	spin_lock(&kfl_dialers_lock);
	list_for_each_entry_safe(dialer, next, &kfl_dialers, entry)
		if (dialer->lane->nic == nic)
			kfl_dialer_drop_lane(dialer);
	spin_unlock(&kfl_dialers_lock);
}

/* Returns a reference. A dialer makes one attempt at a time. */
struct kfl_lane *kfl_dialer_lane(struct kfl_dialer *dialer,
				 const struct sockaddr_storage *local)
{
	struct kfl_lane *lane;

	spin_lock(&kfl_dialers_lock);
	lane = dialer->lane;
	if (lane)
		kfl_lane_hold(lane);
	spin_unlock(&kfl_dialers_lock);
	if (lane)
		return lane;

	lane = kfl_lane_get(local, false);
	if (IS_ERR(lane))
		return lane;
	kfl_lane_hold(lane);
	spin_lock(&kfl_dialers_lock);
	dialer->lane = lane;
	list_add(&dialer->entry, &kfl_dialers);
	spin_unlock(&kfl_dialers_lock);
	return lane;
}
