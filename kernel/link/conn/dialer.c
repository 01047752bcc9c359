// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Dialers. Each keeps its lane from one connection to the next, so that
 * reconnecting opens nothing, unless the lane's NIC has to close, another is due,
 * or the route has moved. The client chooses the rail at both ends: consecutive
 * dialers take consecutive ones, and a failure moves only the dialer that met it.
 */

#include <linux/module.h>
#include <linux/once.h>
#include <linux/random.h>
#include <linux/wait_bit.h>

#include "link/conn/conn.h"

#define KFL_CHANGE_PATIENCE HZ

static DEFINE_SPINLOCK(kfl_dialers_lock); /* the list, and each one's lane */
static LIST_HEAD(kfl_dialers); /* those that have a lane */

static void kfl_dialer_change_work(struct work_struct *work);

void kfl_dialer_init(struct kfl_dialer *dialer, struct net *net,
		     const struct kfl_ops *ops, void *user)
{
	static atomic_t count;
	static u32 first;
	u32 rail;

	/* Random, so that single mounts spread over a server's NICs. */
	get_random_once(&first, sizeof(first));
	rail = first + atomic_inc_return(&count);
	*dialer = (struct kfl_dialer){
		.net = net,
		.ops = ops,
		.user = user,
		.lineage = get_random_u64(),
		.own_rail = rail,
		.peer_rail = rail,
	};
	INIT_WORK(&dialer->change_work, kfl_dialer_change_work);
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
	cancel_work_sync(&dialer->change_work);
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

/*
 * IP works and the fabric does not, and nothing says at which end. One step at
 * both ends avoids any single lost NIC; past that, chance finds a good pair.
 */
void kfl_dialer_move(struct kfl_dialer *dialer)
{
	bool first = !dialer->moves++;

	WRITE_ONCE(dialer->own_rail,
		   dialer->own_rail + (first ? 1 : get_random_u32()));
	dialer->peer_rail += first ? 1 : get_random_u32();
}

/* Returns a reference, or NULL unless the dialer has a lane on that VNI. */
static struct kfl_lane *kfl_dialer_kept_lane(struct kfl_dialer *dialer, u16 vni)
{
	struct kfl_lane *lane;

	spin_lock(&kfl_dialers_lock);
	lane = dialer->lane && dialer->lane->nic->vni == vni ? dialer->lane :
							       NULL;
	if (lane)
		kfl_lane_hold(lane);
	spin_unlock(&kfl_dialers_lock);
	return lane;
}

/* Consumes a hold on lane, and keeps it in place of any that the dialer had. */
static void kfl_dialer_keep(struct kfl_dialer *dialer, struct kfl_lane *lane)
{
	spin_lock(&kfl_dialers_lock);
	if (dialer->lane)
		kfl_dialer_drop_lane(dialer);
	dialer->lane = lane;
	WRITE_ONCE(dialer->lane_home, dialer->home);
	list_add(&dialer->entry, &kfl_dialers);
	spin_unlock(&kfl_dialers_lock);
}

static void kfl_dialer_change_work(struct work_struct *work)
{
	struct kfl_dialer *dialer =
		container_of(work, struct kfl_dialer, change_work);
	struct kfl_lane *lane = kfl_lane_get(
		dialer->home, READ_ONCE(dialer->own_rail), dialer->vni, false);

	dialer->change_err = PTR_ERR_OR_ZERO(lane);
	if (!IS_ERR(lane))
		kfl_dialer_keep(dialer, lane);
	/* This hands home, vni and change_err back to kfl_dialer_change(). */
	smp_store_release(&dialer->changing, false);
	smp_mb(); /* the waiter sees that, or we see the waiter */
	wake_up_var(&dialer->changing);
}

/* Pairs with the work's release. */
static bool kfl_dialer_is_changing(struct kfl_dialer *dialer)
{
	return smp_load_acquire(&dialer->changing); /* see above */
}

/*
 * Finding a lane can block on RTNL, and opening one needs memory that only
 * compaction can find. Our caller may be reconnecting on behalf of reclaim, and
 * can do neither. So a work item does it, and we wait only so long.
 */
static int kfl_dialer_change(struct kfl_dialer *dialer, __be32 home, u16 vni,
			     long patience)
{
	if (!kfl_dialer_is_changing(dialer)) {
		dialer->changing = true;
		dialer->home = home;
		dialer->vni = vni;
		queue_work(kfl_setup_wq, &dialer->change_work);
	}
	if (!wait_var_event_timeout(&dialer->changing,
				    !kfl_dialer_is_changing(dialer), patience))
		return -EINPROGRESS;
	return dialer->change_err;
}

/* Returns a lane, with a hold on its NIC. A dialer makes one attempt at a time. */
struct kfl_lane *kfl_dialer_lane(struct kfl_dialer *dialer, __be32 home,
				 u16 vni, unsigned long deadline)
{
	struct kfl_lane *lane = kfl_dialer_kept_lane(dialer, vni);
	int err;

	if (lane && home == READ_ONCE(dialer->lane_home) &&
	    !kfl_rail_is_outdated(lane->nic->name, dialer->own_rail))
		return lane;
	kfl_lane_put(lane);
	err = kfl_dialer_change(dialer, home, vni,
				lane ? KFL_CHANGE_PATIENCE :
				       kfl_time_left(deadline));
	return kfl_dialer_kept_lane(dialer, vni) ?: ERR_PTR(err ?: -ESTALE);
}
