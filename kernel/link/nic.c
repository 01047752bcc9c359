// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * NICs: one endpoint on each, shared by all its users. With reserve_early it
 * opens at load, or as soon after as the NIC is found, and stays open.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "link/internal.h"

/* With its header, kfi_cxi's table then fills 512 contiguous KiB exactly. */
#define KFL_PEER_SLOTS 65534
#define KFL_SHORTAGE_TIME (60 * HZ)

/* Held over opening and closing too, since both ends of that use one PID. */
static DEFINE_MUTEX(kfl_nics_mutex);
/*
 * Lets kfl_lane_share() do without that. Changing the list, or a listed NIC's
 * lanes or shortage, takes both; next_lane needs only this.
 */
static DEFINE_SPINLOCK(kfl_nics_lock);
static LIST_HEAD(kfl_nics);
static unsigned int kfl_listeners;

static void kfl_nic_close(struct kfl_nic *nic)
{
	int i;

	for (i = 0; i < KFL_MAX_LANES; i++)
		if (nic->lanes[i])
			kfl_lane_close(nic->lanes[i]);
	kfl_close_object(nic->endpoint);
	kfl_close_object(nic->av);
	kfl_close_object(nic->domain);
	kfl_close_object(nic->fabric);
	kfi_freeinfo(nic->info);
	kfree(nic);
}

static void kfl_nic_remove(struct kfl_nic *nic)
{
	spin_lock(&kfl_nics_lock);
	list_del(&nic->entry);
	spin_unlock(&kfl_nics_lock);
	kfl_nic_close(nic);
}

static int kfl_nic_open_endpoint(struct kfl_nic *nic)
{
	struct kfi_av_attr av_attr = {
		.rx_ctx_bits = KFW_RX_INDEX_BITS,
		.count = KFL_PEER_SLOTS,
	};
	int err;

	/* Discovery names objects that were open then, and may not be now. */
	nic->info->fabric_attr->fabric = NULL;
	nic->info->domain_attr->domain = NULL;
	err = kfi_fabric(nic->info->fabric_attr, &nic->fabric, NULL);
	if (err)
		return err;
	err = kfl_reserve_domain(nic);
	if (err)
		return err;
	err = kfi_av_open(nic->domain, &av_attr, &nic->av, NULL);
	if (err)
		return err;
	err = kfi_scalable_ep(nic->domain, nic->info, &nic->endpoint, NULL);
	if (err)
		return err;
	err = kfi_scalable_ep_bind(nic->endpoint, &nic->av->fid, 0);
	return err ?: kfi_enable(nic->endpoint);
}

/*
 * Nothing announces that a NIC's address has changed, and the old endpoint
 * keeps our PID: all its users must go before a new one opens.
 */
static void kfl_nic_retire(struct kfl_nic *nic)
{
	WRITE_ONCE(nic->retired, true);
	kfl_dialers_leave(nic);
	kfl_conns_leave(nic);
}

/* NULL if it is not open. */
static struct kfl_nic *kfl_nic_find(const struct kfi_info *info)
{
	const struct kcxi_addr *address = info->src_addr;
	struct kfl_nic *nic, *stale = NULL;

	list_for_each_entry(nic, &kfl_nics, entry) {
		if (nic->address.nic == address->nic) {
			WRITE_ONCE(nic->retired, false);
			return nic;
		}
		if (!strcmp(kfl_nic_name(nic), info->domain_attr->name))
			stale = nic;
	}
	if (!stale)
		return NULL;
	kfl_nic_retire(stale);
	if (atomic_read_acquire(&stale->users))
		return ERR_PTR(-ESTALE);
	kfl_nic_remove(stale);
	return NULL;
}

/* Consumes info. */
static struct kfl_nic *kfl_nic_for(struct kfi_info *info)
{
	const struct kcxi_addr *address = info->src_addr;
	struct kfl_nic *nic = kfl_nic_find(info);
	int err;

	if (nic) {
		kfi_freeinfo(info);
		return nic;
	}

	nic = kzalloc(sizeof(*nic), GFP_KERNEL);
	if (!nic) {
		kfi_freeinfo(info);
		return ERR_PTR(-ENOMEM);
	}
	nic->info = info;
	nic->address = *address;
	kfl_rail_cpus(kfl_nic_name(nic), &nic->cpus);
	err = kfl_nic_open_endpoint(nic);
	if (err) {
		kfl_nic_close(nic);
		return ERR_PTR(err);
	}
	spin_lock(&kfl_nics_lock);
	list_add(&nic->entry, &kfl_nics);
	spin_unlock(&kfl_nics_lock);
	return nic;
}

/* NULL if it is to be opened. Trying is slow, so a shortage is remembered. */
static struct kfl_lane *kfl_nic_ready_lane(const struct kfl_nic *nic,
					   unsigned int index)
{
	if (!nic->lanes[index] && nic->short_until &&
	    time_before(jiffies, nic->short_until))
		return nic->lanes[0];
	return nic->lanes[index];
}

/* Opens it if need be. */
static struct kfl_lane *kfl_nic_lane(struct kfl_nic *nic, unsigned int index)
{
	struct kfl_lane *lane = kfl_nic_ready_lane(nic, index);

	if (lane)
		return lane;
	lane = kfl_lane_open(nic, index);
	if (!IS_ERR(lane)) {
		spin_lock(&kfl_nics_lock);
		nic->lanes[index] = lane;
		spin_unlock(&kfl_nics_lock);
		return lane;
	}

	pr_warn_ratelimited("%s: cannot open context pair %u: %s (error %ld)\n",
			    kfl_nic_name(nic), index,
			    PTR_ERR(lane) == -ENOSPC ?
				    "others are using all of the NIC's queues" :
				    "the provider refuses",
			    PTR_ERR(lane));
	if (!nic->lanes[0])
		return lane;
	spin_lock(&kfl_nics_lock);
	nic->short_until = jiffies + KFL_SHORTAGE_TIME;
	spin_unlock(&kfl_nics_lock);
	return nic->lanes[0];
}

/* Under the lock. */
static unsigned int kfl_nic_next_index(const struct kfl_nic *nic, bool serving)
{
	unsigned int limit =
		min(nic->lane_limit, serving ? UINT_MAX : KFL_CLIENT_LANES);

	return nic->next_lane % limit;
}

static struct kfl_lane *kfl_nic_next_lane(struct kfl_nic *nic, bool serving)
{
	unsigned int index;

	spin_lock(&kfl_nics_lock);
	if (!nic->lanes[0])
		nic->next_lane = 0;
	index = kfl_nic_next_index(nic, serving);
	nic->next_lane++;
	spin_unlock(&kfl_nics_lock);
	return kfl_nic_lane(nic, index);
}

/*
 * Consumes info. The driver lets others open queues that are reserved but
 * unused, so only an open lane is sure to be there when a mount comes.
 */
static void kfl_nic_claim(struct kfi_info *info)
{
	struct kfl_nic *nic = kfl_nic_for(info);

	if (!IS_ERR(nic))
		kfl_nic_lane(nic, 0);
	else if (PTR_ERR(nic) != -ENOSPC && PTR_ERR(nic) != -ESTALE)
		pr_warn("cannot open PID %u on VNI %u in advance: error %ld\n",
			kfl_config.pid, kfl_config.vni, PTR_ERR(nic));
}

static void kfl_claim_ready_nics(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();
	struct kfi_info *list;

	kfl_rails_survey();
	/* Under the mutex, or an address from before a change could retire a NIC. */
	mutex_lock(&kfl_nics_mutex);
	list = kfl_config.reserve_early ? kfl_describe(NULL) : NULL;
	while (!IS_ERR_OR_NULL(list)) {
		struct kfi_info *info = list;

		list = info->next;
		info->next = NULL;
		if (kfl_is_allowed(info))
			kfl_nic_claim(info);
		else
			kfi_freeinfo(info);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
}

/* A work item, because kfi_cxi ties a domain to the user that opens it. */
static DECLARE_WORK(kfl_claim_work, kfl_claim_ready_nics);

void kfl_nics_claim(void)
{
	if (!kfl_config.reserve_early)
		return;
	queue_work(kfl_setup_wq, &kfl_claim_work);
	flush_work(&kfl_claim_work);
}

static bool kfl_nic_is_wanted(const struct kfl_nic *nic)
{
	if (atomic_read_acquire(&nic->users))
		return true;
	return !nic->retired &&
	       (kfl_config.reserve_early || (nic->serves && kfl_listeners));
}

static void kfl_close_unused_nics(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();
	struct kfl_nic *nic, *next;

	mutex_lock(&kfl_nics_mutex);
	list_for_each_entry_safe(nic, next, &kfl_nics, entry) {
		if (kfl_nic_is_wanted(nic))
			continue;
		if (nic->retired)
			queue_work(kfl_setup_wq, &kfl_claim_work);
		kfl_nic_remove(nic);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
}

/* A work item, because closing from a completion handler deadlocks. */
static DECLARE_WORK(kfl_close_work, kfl_close_unused_nics);

/* Consumes info, which may be an error. */
struct kfl_lane *kfl_lane_on(struct kfi_info *info, bool serving)
{
	struct kfl_lane *lane;
	struct kfl_nic *nic;
	unsigned int noio;

	if (IS_ERR(info))
		return ERR_CAST(info);

	noio = memalloc_noio_save();
	mutex_lock(&kfl_nics_mutex);
	nic = kfl_nic_for(info);
	lane = IS_ERR(nic) ? ERR_CAST(nic) : kfl_nic_next_lane(nic, serving);
	if (IS_ERR(lane)) {
		queue_work(kfl_setup_wq, &kfl_close_work);
	} else {
		WRITE_ONCE(nic->serves, nic->serves || serving);
		kfl_lane_hold(lane);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
	return lane;
}

/* Never sleeps. NULL unless that NIC is in such use, and its next lane open. */
struct kfl_lane *kfl_lane_share(const char *name, bool serving)
{
	struct kfl_lane *lane = NULL;
	struct kfl_nic *nic;

	spin_lock(&kfl_nics_lock);
	list_for_each_entry(nic, &kfl_nics, entry) {
		if (strcmp(kfl_nic_name(nic), name) ||
		    READ_ONCE(nic->retired) ||
		    (serving && !READ_ONCE(nic->serves)))
			continue;
		lane = kfl_nic_ready_lane(nic,
					  kfl_nic_next_index(nic, serving));
		if (lane && atomic_inc_not_zero(&nic->users))
			nic->next_lane++;
		else
			lane = NULL;
		break;
	}
	spin_unlock(&kfl_nics_lock);
	return lane;
}

static void kfl_nics_check(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();
	struct kfl_nic *nic;

	kfl_rails_survey();
	mutex_lock(&kfl_nics_mutex);
	list_for_each_entry(nic, &kfl_nics, entry) {
		struct kfi_info *now = kfl_describe(kfl_nic_name(nic));

		if (IS_ERR(now))
			continue;
		if (((struct kcxi_addr *)now->src_addr)->nic !=
		    nic->address.nic)
			kfl_nic_retire(nic);
		kfi_freeinfo(now);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
	queue_work(kfl_setup_wq, &kfl_close_work);
}

/* Apart: discovery can wait for RTNL, and reclaim for a reconnect. */
void kfl_nics_suspect(void)
{
	static DECLARE_WORK(check_work, kfl_nics_check);

	queue_work(kfl_setup_wq, &check_work);
}

void kfl_lane_hold(struct kfl_lane *lane)
{
	atomic_inc(&lane->nic->users);
}

void kfl_lane_put(struct kfl_lane *lane)
{
	if (lane && atomic_dec_and_test(&lane->nic->users))
		queue_work(kfl_setup_wq, &kfl_close_work);
}

void kfl_nics_count_listeners(int change)
{
	mutex_lock(&kfl_nics_mutex);
	kfl_listeners += change;
	mutex_unlock(&kfl_nics_mutex);
	queue_work(kfl_setup_wq, &kfl_close_work);
	if (change > 0)
		kfl_nics_claim();
}

/* At unload, before the workqueue drains. */
void kfl_nics_release(void)
{
	mutex_lock(&kfl_nics_mutex);
	kfl_config.reserve_early = false;
	mutex_unlock(&kfl_nics_mutex);
	queue_work(kfl_setup_wq, &kfl_close_work);
}

int kfl_show_nics(struct seq_file *file, void *unused)
{
	struct kfl_nic *nic;

	mutex_lock(&kfl_nics_mutex);
	list_for_each_entry(nic, &kfl_nics, entry)
		kfl_show_nic(file, nic);
	mutex_unlock(&kfl_nics_mutex);
	return 0;
}
