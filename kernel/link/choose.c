// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Choosing a connection's NIC, starting from its home: the NIC that discovery
 * gives for the socket's address.
 *
 * Discovery takes the provider's global mutexes, and on a busy node each waiter
 * for one also waits for a CPU. A storm of handshakes would time out in that
 * queue, so those on one interface share an answer for a second.
 */

#include <linux/inetdevice.h>

#include "link/internal.h"

#define KFL_HOME_LIFETIME HZ

struct kfl_home {
	int ifindex;
	u64 expires; /* jiffies; 0 if unused */
	char name[KFL_NAME_SIZE];
};

static DEFINE_SPINLOCK(kfl_homes_lock);
static struct kfl_home kfl_homes[4 * KFL_MAX_NICS];

/* As the provider looks an address up. 0 for those that it cannot place. */
static int kfl_ifindex_of(const struct sockaddr_storage *local)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)local;
	const struct net_device *dev;
	int ifindex;

	if (local->ss_family != AF_INET)
		return 0;
	rcu_read_lock();
	dev = __ip_dev_find(&init_net, v4->sin_addr.s_addr, false);
	ifindex = dev ? dev->ifindex : 0;
	rcu_read_unlock();
	return ifindex;
}

static void kfl_home_remember(const struct sockaddr_storage *local,
			      const char *name)
{
	int ifindex = kfl_ifindex_of(local);
	struct kfl_home *home = &kfl_homes[ifindex % ARRAY_SIZE(kfl_homes)];

	spin_lock(&kfl_homes_lock);
	home->ifindex = ifindex;
	home->expires = get_jiffies_64() + KFL_HOME_LIFETIME;
	strscpy(home->name, name, sizeof(home->name));
	spin_unlock(&kfl_homes_lock);
}

static bool kfl_home_recall(const struct sockaddr_storage *local,
			    char name[KFL_NAME_SIZE])
{
	int ifindex = kfl_ifindex_of(local);
	struct kfl_home *home = &kfl_homes[ifindex % ARRAY_SIZE(kfl_homes)];
	bool known;

	spin_lock(&kfl_homes_lock);
	known = home->ifindex == ifindex &&
		time_before64(get_jiffies_64(), home->expires);
	memcpy(name, home->name, KFL_NAME_SIZE);
	spin_unlock(&kfl_homes_lock);
	return known;
}

/* With a rail, on that NIC of the home NIC's fabric, if it will open. */
struct kfl_lane *kfl_lane_get(const struct sockaddr_storage *local,
			      const u32 *rail, bool serving)
{
	char name[KFL_NAME_SIZE], other[KFL_NAME_SIZE];
	struct kfl_lane *lane;
	struct kfi_info *home;

	if (kfl_home_recall(local, name)) {
		bool away = rail && kfl_rail_choose(name, *rail, other);

		lane = kfl_lane_share(away ? other : name, serving);
		if (lane)
			return lane;
	}

	home = kfl_discover(local);
	if (IS_ERR(home))
		return ERR_CAST(home);
	kfl_rails_survey();
	kfl_home_remember(local, home->domain_attr->name);
	if (rail && kfl_rail_choose(home->domain_attr->name, *rail, other)) {
		lane = kfl_lane_on(kfl_describe(other), serving);
		if (!IS_ERR(lane)) {
			kfi_freeinfo(home);
			return lane;
		}
	}
	return kfl_lane_on(home, serving);
}
