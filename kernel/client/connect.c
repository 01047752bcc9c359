// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Connecting and closing. An attempt runs without SUNRPC's write lock, so that
 * an interrupted mount need not wait for it.
 */

#include <linux/module.h>
#include <linux/random.h>

#include "client/client.h"

#define KFC_MIN_BACKOFF (HZ / 10)
#define KFC_MAX_BACKOFF (3 * HZ)

static void kfc_down(void *user, struct kfl_conn *conn)
{
	struct kfc_transport *transport = user;

	spin_lock(&transport->lock);
	if (transport->conn == conn)
		xprt_force_disconnect(&transport->xprt);
	spin_unlock(&transport->lock);
}

static const struct kfl_ops kfc_link_ops = {
	.owner = THIS_MODULE,
	.receive = kfc_receive,
	.down = kfc_down,
};

/* SUNRPC retries after these; any other would fail I/O on a hard mount. */
static int kfc_connect_status(const struct kfc_transport *transport, int err)
{
	switch (err) {
	case -ECONNREFUSED:
	case -EHOSTUNREACH:
	case -ENETDOWN:
	case -ENETUNREACH:
	case -ETIMEDOUT:
		return err;
	case -ECONNRESET:
		return -ECONNREFUSED; /* which mount.nfs, too, tries again */
	case -EPROTO:
		/* Fails a mount at once; but mounted, we wait for a remedy. */
		return transport->generation ? -ECONNREFUSED : err;
	default:
		return -ECONNABORTED;
	}
}

/* Under transport->lock, so that nothing is sent before the waiters are woken. */
static void kfc_install(struct kfc_transport *transport, struct kfl_conn *conn)
{
	struct rpc_xprt *xprt = &transport->xprt;

	transport->conn = conn;
	transport->generation++;
	transport->window = kfl_conn_terms(conn)->first_window;

	spin_lock(&xprt->transport_lock);
	xprt->connect_cookie++;
	xprt->stat.connect_count++;
	xprt->stat.connect_time += jiffies - xprt->stat.connect_start;
	xprt_set_connected(xprt);
	spin_unlock(&xprt->transport_lock);

	/* If it died just now, kfc_down() did not recognise it. */
	if (kfl_conn_is_dead(conn))
		xprt_force_disconnect(xprt);
}

/* From the start of the last attempt, and jittered against boot storms. */
static void kfc_back_off(struct kfc_transport *transport, unsigned long started)
{
	unsigned long limit =
		min_t(unsigned long, KFC_MAX_BACKOFF,
		      KFC_MIN_BACKOFF << min(transport->failed_connects, 5U));

	transport->next_connect =
		started + limit - get_random_u32() % (limit / 2);
}

static void kfc_connect_work(struct work_struct *work)
{
	struct kfc_transport *transport =
		container_of(work, struct kfc_transport, connect_work.work);
	struct rpc_xprt *xprt = &transport->xprt;
	/* A copy, read each time: sysfs can rewrite the address. */
	struct sockaddr_storage server = xprt->addr;
	unsigned long started = jiffies;
	struct kfl_conn *conn;
	int status = -EAGAIN;

	conn = kfl_connect(&transport->dialer, &server, xprt->resvport);
	transport->failed_connects =
		IS_ERR(conn) ? transport->failed_connects + 1 : 0;
	kfc_back_off(transport, started);

	spin_lock(&transport->lock);
	if (IS_ERR(conn))
		status = kfc_connect_status(transport, PTR_ERR(conn));
	else
		kfc_install(transport, conn);
	xprt_clear_connecting(xprt);
	xprt_wake_pending_tasks(xprt, status);
	spin_unlock(&transport->lock);
}

void kfc_connect(struct rpc_xprt *xprt, struct rpc_task *task)
{
	struct kfc_transport *transport = kfc_transport(xprt);

	queue_delayed_work(kfc_connect_wq, &transport->connect_work,
			   clamp_t(long, transport->next_connect - jiffies, 0,
				   KFC_MAX_BACKOFF));
}

/* Tasks wake, and so resend, only once every segment has retired. */
void kfc_close(struct rpc_xprt *xprt)
{
	struct kfc_transport *transport = kfc_transport(xprt);
	struct kfl_conn *conn;

	spin_lock(&transport->lock);
	conn = transport->conn;
	transport->conn = NULL;
	spin_unlock(&transport->lock);

	if (conn) {
		kfl_conn_close(conn);
		kfc_calls_drain(transport);
		kfl_conn_put(conn);
	}

	/* With nothing to close, an attempt may have succeeded meanwhile. */
	spin_lock(&transport->lock);
	if (!transport->conn)
		xprt_disconnect_done(xprt);
	spin_unlock(&transport->lock);
}

void kfc_connect_init(struct kfc_transport *transport)
{
	kfl_dialer_init(&transport->dialer, transport->xprt.xprt_net,
			&kfc_link_ops, transport);
	INIT_DELAYED_WORK(&transport->connect_work, kfc_connect_work);
	transport->next_connect = jiffies;
}
