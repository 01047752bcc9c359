// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a node and a service to a peer's address. */

#include <linux/delay.h>
#include <linux/inet.h>
#include <linux/inetdevice.h>
#include <net/arp.h>

#include "soft.h"

#define SOFT_ARP_SECONDS 5
#define SOFT_ARP_POLL_MS 10

/* As on kfi_cxi, a large number silently wraps. */
int soft_parse_pid(const char *service, int absent)
{
	u16 number;

	if (!service)
		return absent;
	return kstrtou16(service, 10, &number) ?: number % SOFT_PIDS;
}

/* Returns a reference. Routes do not count: the peer must be on the link. */
static struct net_device *soft_link_to(__be32 ip)
{
	struct net_device *dev, *found = NULL;
	const struct in_ifaddr *own;

	rcu_read_lock();
	for_each_netdev_rcu(&init_net, dev) {
		struct in_device *inet = __in_dev_get_rcu(dev);

		if (found || !inet || dev->flags & IFF_LOOPBACK)
			continue;
		in_dev_for_each_ifa_rcu(own, inet)
			if (inet_ifa_match(ip, own))
				found = dev;
	}
	if (found)
		dev_hold(found);
	rcu_read_unlock();
	return found;
}

/* kfi_cxi takes the address from the peer's MAC, so the peer has to answer. */
static int soft_await_neighbour(__be32 ip)
{
	unsigned long deadline = jiffies + SOFT_ARP_SECONDS * HZ;
	struct net_device *dev = soft_link_to(ip);
	struct neighbour *neighbour;
	bool answered;

	if (!dev)
		return -ENODEV;
	neighbour = __neigh_lookup(&arp_tbl, &ip, dev, true);
	dev_put(dev);
	if (!neighbour)
		return -ENOMEM;
	neigh_event_send(neighbour, NULL);
	while (READ_ONCE(neighbour->nud_state) & NUD_INCOMPLETE &&
	       time_before(jiffies, deadline))
		msleep(SOFT_ARP_POLL_MS);
	answered = READ_ONCE(neighbour->nud_state) & NUD_VALID;
	neigh_release(neighbour);
	return answered ? 0 : -ETIMEDOUT;
}

/* A NIC address, or an error. With no node, that of our first NIC. */
static int soft_resolve_node(const char *node)
{
	__be32 ips[SOFT_MAX_NICS], ip;
	unsigned int number;

	if (!node)
		return soft_list_nics(ips) ? soft_nic_address(ips[0]) : -ENODEV;
	ip = soft_find_nic(node);
	if (ip)
		return soft_nic_address(ip);
	if (in4_pton(node, -1, (u8 *)&ip, -1, NULL))
		return soft_await_neighbour(ip) ?: soft_nic_address(ip);
	return kstrtouint(node, 16, &number) ?: number & SOFT_NIC_MASK;
}

int soft_resolve_peer(const char *node, const char *service,
		      struct kcxi_addr *peer)
{
	int pid = soft_parse_pid(service, 0);
	int nic = pid < 0 ? pid : soft_resolve_node(node);

	if (nic < 0)
		return nic;
	peer->qw = 0;
	peer->nic = nic;
	peer->pid = pid;
	return 0;
}
