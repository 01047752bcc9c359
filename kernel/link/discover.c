// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Finding the NIC for an IP address. Nothing here opens one. */

#include <linux/in.h>
#include <linux/inet.h>
#include <linux/inetdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "compat/socket.h"
#include "link/internal.h"

#define KFL_CAPS                                                      \
	(KFI_MSG | KFI_TAGGED | KFI_RMA | KFI_TAGGED_RMA | KFI_SEND | \
	 KFI_RECV | KFI_READ | KFI_WRITE | KFI_REMOTE_READ |          \
	 KFI_REMOTE_WRITE | KFI_MULTI_RECV | KFI_DIRECTED_RECV |      \
	 KFI_NAMED_RX_CTX)

static struct kfi_info *kfl_hints(void)
{
	struct kfi_info *hints = kfi_allocinfo();
	u32 vni = kfl_config.vni;

	if (!hints)
		return NULL;
	hints->caps = KFL_CAPS;
	hints->ep_attr->type = KFI_EP_RDM;
	hints->ep_attr->tx_ctx_cnt = KFL_MAX_LANES;
	hints->ep_attr->rx_ctx_cnt = KFL_MAX_LANES;
	hints->tx_attr->size = KFL_LANE_TRANSMITS;
	hints->tx_attr->tclass = kfl_config.traffic_class;
	hints->rx_attr->size = KFL_RX_QUEUE_SIZE;
	hints->domain_attr->tclass = kfl_config.traffic_class;
	hints->domain_attr->auth_key_size = sizeof(vni);
	hints->domain_attr->auth_key = kmemdup(&vni, sizeof(vni), GFP_KERNEL);
	if (hints->domain_attr->auth_key)
		return hints;
	kfi_freeinfo(hints);
	return NULL;
}

/* The first entry describes node's NIC, or with no node the first NIC. */
struct kfi_info *kfl_describe(const char *node)
{
	struct kfi_info *hints = kfl_hints(), *info;
	char service[4];
	int err;

	if (!hints)
		return ERR_PTR(-ENOMEM);
	snprintf(service, sizeof(service), "%u", (u8)kfl_config.pid);
	err = kfi_getinfo(KFI_VERSION(1, 0), node, service, KFI_SOURCE, hints,
			  &info);
	kfi_freeinfo(hints);
	return err ? ERR_PTR(err) : info;
}

bool kfl_is_allowed(const struct kfi_info *info)
{
	return !kfl_config.nic_count ||
	       match_string((const char **)kfl_config.nics,
			    kfl_config.nic_count, info->domain_attr->name) >= 0;
}

/* -ENODATA unless an allowed NIC has that address. */
struct kfi_info *kfl_describe_owner(__be32 ip)
{
	char node[INET_ADDRSTRLEN];
	struct kfi_info *info;

	snprintf(node, sizeof(node), "%pI4", &ip);
	info = kfl_describe(node);
	if (IS_ERR(info) || kfl_is_allowed(info))
		return info;
	kfi_freeinfo(info);
	return ERR_PTR(-ENODATA);
}

/* The NIC that has the socket's address, or failing that the first allowed. */
struct kfi_info *kfl_discover(const struct sockaddr_storage *local)
{
	struct kfi_info *const none = ERR_PTR(-ENODATA), *info = none;
	unsigned int i;

	if (local->ss_family == AF_INET)
		info = kfl_describe_owner(
			((const struct sockaddr_in *)local)->sin_addr.s_addr);
	if (info == none && !kfl_config.nic_count)
		return kfl_describe(NULL);
	for (i = 0; info == none && i < kfl_config.nic_count; i++)
		info = kfl_describe(kfl_config.nics[i]);
	return info;
}

struct in6_addr kfl_as_ipv6(const struct sockaddr *address)
{
	struct in6_addr mapped;

	if (address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	ipv6_addr_set_v4mapped(
		((const struct sockaddr_in *)address)->sin_addr.s_addr,
		&mapped);
	return mapped;
}
EXPORT_SYMBOL_GPL(kfl_as_ipv6);

/* kfabric knows an interface only by an IPv4 address. 0 if there is none. */
static __be32 kfl_interface_address(struct sock *sk)
{
	const struct in_ifaddr *first = NULL;
	struct in_device *inet = NULL;
	struct dst_entry *route;
	__be32 ip;

	if (sk->sk_family == AF_INET)
		return inet_sk(sk)->inet_saddr;
	rcu_read_lock();
	route = __sk_dst_get(sk);
	if (route)
		inet = __in_dev_get_rcu(READ_ONCE(route->dev));
	if (inet)
		first = rcu_dereference(inet->ifa_list);
	ip = first ? first->ifa_local : 0;
	rcu_read_unlock();
	return ip;
}

/* Connecting a datagram socket finds the route, and sends nothing. */
bool kfl_is_routed_over_fabric(struct net *net, struct sockaddr *peer, int len)
{
	struct kfi_info *info;
	struct socket *sock;
	__be32 ip = 0;

	/* kfi_cxi looks addresses up in that namespace alone. */
	if (!net_eq(net, &init_net) ||
	    sock_create_kern(net, peer->sa_family, SOCK_DGRAM, 0, &sock))
		return false;
	if (!compat_connect(sock, peer, len))
		ip = kfl_interface_address(sock->sk);
	sock_release(sock);

	info = ip ? kfl_describe_owner(ip) : NULL;
	if (IS_ERR_OR_NULL(info))
		return false;
	kfi_freeinfo(info);
	return true;
}
EXPORT_SYMBOL_GPL(kfl_is_routed_over_fabric);
