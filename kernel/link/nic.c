// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* NICs: one endpoint on each, opened for its first user and shared by all. */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "link/internal.h"

/* Held over opening and closing too, since both ends of that use one PID. */
static DEFINE_MUTEX(kfl_nics_mutex);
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

static int kfl_nic_open_endpoint(struct kfl_nic *nic)
{
	struct kfi_av_attr av_attr = { .rx_ctx_bits = KFW_RX_INDEX_BITS };
	int err;

	/* Discovery names objects that were open then, and may not be now. */
	nic->info->fabric_attr->fabric = NULL;
	nic->info->domain_attr->domain = NULL;
	err = kfi_fabric(nic->info->fabric_attr, &nic->fabric, NULL);
	if (err)
		return err;
	err = kfi_domain(nic->fabric, nic->info, &nic->domain, NULL);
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
	nic->serves = false;
	kfl_dialers_leave(nic);
	kfl_conns_leave(nic);
}

/* NULL if it is not open. */
static struct kfl_nic *kfl_nic_find(const struct kfi_info *info)
{
	const struct kcxi_addr *address = info->src_addr;
	struct kfl_nic *nic, *stale = NULL;

	list_for_each_entry(nic, &kfl_nics, entry) {
		if (nic->address.nic == address->nic)
			return nic;
		if (!strcmp(nic->info->domain_attr->name,
			    info->domain_attr->name))
			stale = nic;
	}
	if (!stale)
		return NULL;
	kfl_nic_retire(stale);
	return ERR_PTR(-ESTALE);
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
	err = kfl_nic_open_endpoint(nic);
	if (err) {
		kfl_nic_close(nic);
		return ERR_PTR(err);
	}
	list_add(&nic->entry, &kfl_nics);
	return nic;
}

static struct kfl_lane *kfl_nic_next_lane(struct kfl_nic *nic, bool serving)
{
	unsigned int limit = min3(kfl_config.contexts,
				  cpumask_weight(&kfl_config.cpus),
				  serving ? UINT_MAX : KFL_CLIENT_LANES);
	unsigned int index = nic->next_lane++ % limit;
	struct kfl_lane *lane = nic->lanes[index] ?: kfl_lane_open(nic, index);

	/* A NIC that others have filled may still spare us one. */
	if (IS_ERR(lane))
		return nic->lanes[0] ?: lane;
	nic->lanes[index] = lane;
	return lane;
}

static void kfl_close_unused_nics(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();
	struct kfl_nic *nic, *next;

	mutex_lock(&kfl_nics_mutex);
	list_for_each_entry_safe(nic, next, &kfl_nics, entry) {
		if (atomic_read_acquire(&nic->users) ||
		    (nic->serves && kfl_listeners))
			continue;
		list_del(&nic->entry);
		kfl_nic_close(nic);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
}

/* A work item, because closing from a completion handler deadlocks. */
static DECLARE_WORK(kfl_close_work, kfl_close_unused_nics);

struct kfl_lane *kfl_lane_get(const struct sockaddr_storage *local,
			      bool serving)
{
	struct kfi_info *info = kfl_discover(local);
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
		nic->serves |= serving;
		kfl_lane_hold(lane);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
	return lane;
}

static void kfl_nics_check(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();
	struct kfl_nic *nic;

	mutex_lock(&kfl_nics_mutex);
	list_for_each_entry(nic, &kfl_nics, entry) {
		struct kfi_info *now =
			kfl_describe(nic->info->domain_attr->name);

		if (IS_ERR(now))
			continue;
		if (((struct kcxi_addr *)now->src_addr)->nic !=
		    nic->address.nic)
			kfl_nic_retire(nic);
		kfi_freeinfo(now);
	}
	mutex_unlock(&kfl_nics_mutex);
	memalloc_noio_restore(noio);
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
