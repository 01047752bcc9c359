// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Listeners: the link runs the handshakes, and nfsd accepts finished ones. */

#include <linux/slab.h>

#include "compat/sunrpc.h"
#include "server/server.h"

/*
 * Past its limit of connections that have yet to make a valid call, nfsd evicts
 * one for each that it accepts. So accepting slows near that limit, and stops
 * just short of it, since other listeners accept too. Some connections never
 * make such a call, so once an arrival has waited too long it stops no more
 * until there is room.
 */
#define KFS_ROOM_WHEN_CROWDED 16
#define KFS_ROOM_WHEN_FULL 4
#define KFS_CROWDED_INTERVAL msecs_to_jiffies(10)
#define KFS_PATIENCE_WHEN_FULL (5 * HZ)
#define KFS_MAX_ARRIVALS 1024

static struct kfs_listener *kfs_listener(struct svc_xprt *xprt)
{
	return container_of(xprt, struct kfs_listener, xprt);
}

static int kfs_listener_room(const struct kfs_listener *listener)
{
	return compat_room_for_unproven(listener->xprt.xpt_server);
}

static bool kfs_listener_must_wait(struct kfs_listener *listener)
{
	struct kfs_conn *oldest;
	bool wait = false;

	spin_lock(&listener->lock);
	oldest = list_first_entry_or_null(&listener->arrivals, struct kfs_conn,
					  arrival);
	if (oldest && kfs_listener_room(listener) <= KFS_ROOM_WHEN_FULL) {
		if (jiffies - oldest->arrived_at >= KFS_PATIENCE_WHEN_FULL)
			listener->out_of_patience = true;
		wait = !listener->out_of_patience;
	}
	spin_unlock(&listener->lock);
	return wait;
}

static void kfs_listener_announce(struct work_struct *work)
{
	struct kfs_listener *listener =
		container_of(work, struct kfs_listener, announce_work.work);

	if (kfs_listener_must_wait(listener)) {
		queue_delayed_work(kfs_wq, &listener->announce_work,
				   KFS_CROWDED_INTERVAL);
		return;
	}
	set_bit(XPT_CONN, &listener->xprt.xpt_flags);
	svc_xprt_enqueue(&listener->xprt);
}

/* Under listener->lock. */
static void kfs_listener_pace(struct kfs_listener *listener)
{
	unsigned long delay = 0;

	if (kfs_listener_room(listener) <= KFS_ROOM_WHEN_CROWDED)
		delay = KFS_CROWDED_INTERVAL;
	else
		listener->out_of_patience = false;
	if (listener->arrival_count)
		queue_delayed_work(kfs_wq, &listener->announce_work, delay);
}

/* Those whose clients have given up must not hold memory, or a turn. */
static void kfs_listener_prune(struct kfs_listener *listener, bool all)
{
	struct kfs_conn *conn, *next;
	LIST_HEAD(unwanted);

	spin_lock(&listener->lock);
	list_for_each_entry_safe(conn, next, &listener->arrivals, arrival) {
		if (all || kfl_conn_is_dead(conn->link)) {
			list_move(&conn->arrival, &unwanted);
			listener->arrival_count--;
		}
	}
	spin_unlock(&listener->lock);
	list_for_each_entry_safe(conn, next, &unwanted, arrival)
		kfs_conn_discard(conn);
}

static void kfs_listener_arrive(void *user, struct kfl_conn *link)
{
	struct kfs_listener *listener = user;
	struct kfs_conn *conn;

	kfs_listener_prune(listener, false);
	if (READ_ONCE(listener->arrival_count) >= KFS_MAX_ARRIVALS) {
		kfl_conn_fail(link,
			      "too many connections are waiting for nfsd");
		return;
	}
	conn = kfs_conn_new(&listener->xprt, link);
	if (!conn) {
		kfl_conn_end(link);
		return;
	}
	spin_lock(&listener->lock);
	conn->arrived_at = jiffies;
	list_add_tail(&conn->arrival, &listener->arrivals);
	listener->arrival_count++;
	kfs_listener_pace(listener);
	spin_unlock(&listener->lock);
}

struct svc_xprt *kfs_listener_accept(struct svc_xprt *xprt)
{
	struct kfs_listener *listener = kfs_listener(xprt);
	struct kfs_conn *conn;

	clear_bit(XPT_CONN, &xprt->xpt_flags);
	spin_lock(&listener->lock);
	conn = list_first_entry_or_null(&listener->arrivals, struct kfs_conn,
					arrival);
	if (conn) {
		list_del(&conn->arrival);
		listener->arrival_count--;
	}
	kfs_listener_pace(listener);
	spin_unlock(&listener->lock);

	/* When an address goes, nfsd closes only what it has accepted. */
	if (conn && kfl_conn_lost_its_address(conn->link)) {
		kfs_conn_discard(conn);
		return NULL;
	}
	return conn ? &conn->xprt : NULL;
}

void kfs_listener_detach(struct svc_xprt *xprt)
{
	struct kfs_listener *listener = kfs_listener(xprt);

	kfl_listener_close(listener->link);
	cancel_delayed_work_sync(&listener->announce_work);
	kfs_listener_prune(listener, true);
}

struct svc_xprt *kfs_listener_create(struct svc_serv *serv, struct net *net,
				     struct sockaddr *address, int len,
				     int flags)
{
	struct kfs_listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	struct sockaddr_storage bound = {};
	struct kfl_listener *link;

	if (!listener)
		return ERR_PTR(-ENOMEM);
	svc_xprt_init(net, &kfs_class, &listener->xprt, serv);
	set_bit(XPT_LISTENER, &listener->xprt.xpt_flags);
	INIT_DELAYED_WORK(&listener->announce_work, kfs_listener_announce);
	spin_lock_init(&listener->lock);
	INIT_LIST_HEAD(&listener->arrivals);

	memcpy(&bound, address, len);
	link = kfl_listen(net, &bound, &kfs_link_ops, kfs_listener_arrive,
			  listener);
	if (IS_ERR(link)) {
		kfs_put_unadopted(&listener->xprt);
		return ERR_CAST(link);
	}
	listener->link = link;
	svc_xprt_set_local(&listener->xprt, (struct sockaddr *)&bound, len);
	return &listener->xprt;
}
