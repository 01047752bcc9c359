/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where kernels' sockets differ. Kbuild derives probed.h from probes/. */
#ifndef COMPAT_SOCKET_H
#define COMPAT_SOCKET_H

#include <net/sock.h>

#include "probed.h"

/* Without it, a socket copies. */
#ifdef MSG_SPLICE_PAGES
#define COMPAT_MSG_SPLICE_PAGES MSG_SPLICE_PAGES
#else
#define COMPAT_MSG_SPLICE_PAGES 0
#endif

/*
 * A TCP socket that holds its namespace, as do those accepted from it. Without
 * that, closing stops its timers, and one whose peer is gone is never freed.
 */
static inline int compat_tcp_socket(struct net *net, int family,
				    struct socket **sock)
{
	int err = sock_create_kern(net, family, SOCK_STREAM, IPPROTO_TCP, sock);

	if (err)
		return err;
#ifdef HAVE_NET_REFCNT_UPGRADE
	sk_net_refcnt_upgrade((*sock)->sk);
#else
#ifdef HAVE_KERNEL_SOCKET_TRACKER
	__netns_tracker_free(net, &(*sock)->sk->ns_tracker, false);
#endif
	(*sock)->sk->sk_net_refcnt = 1;
	get_net_track(net, &(*sock)->sk->ns_tracker, GFP_KERNEL);
	sock_inuse_add(net, 1);
#endif
	return 0;
}

/* Kernels disagree on the type of the address, but not on its bytes. */
static inline int compat_bind(struct socket *sock, void *address, int len)
{
	return kernel_bind(sock, address, len);
}

static inline int compat_connect(struct socket *sock, void *address, int len)
{
	return kernel_connect(sock, address, len, 0);
}

#endif
