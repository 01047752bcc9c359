// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The life of a connection. Whatever ends it first sets KFL_CONN_DEAD and
 * queues the teardown; the memory stays until the last transfer has ended.
 */

#include <linux/module.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/xarray.h>
#include <net/sock.h>

#include "link/conn/conn.h"
#include "link/trace.h"

/* Less than the 2 s for which a peer waits for a segment to be posted. */
#define KFL_REFUSAL_PATIENCE HZ

static DEFINE_XARRAY_ALLOC1(kfl_conns);
static u32 kfl_next_conn_id; /* under the xarray's lock */

static void kfl_conn_free(struct work_struct *work)
{
	struct kfl_conn *conn = container_of(work, struct kfl_conn, free_work);
	struct module *owner = conn->ops->owner;

	/* A failing handshake may take its id after the teardown has run. */
	if (conn->ours.conn_id)
		xa_erase(&kfl_conns, conn->ours.conn_id);
	kfl_quota_refund(conn);
	kfl_control_release(conn);
	kfl_buf_free(&conn->hello.buf);
	if (conn->peer != KFI_ADDR_NOTAVAIL)
		kfi_av_remove(conn->lane->nic->av, &conn->peer, 1, 0);
	/* A sender may look at a branch's lane for as long as it is attached. */
	kfl_branch_detach(conn);
	kfl_lane_put(conn->lane);
	kfree_rcu(conn, rcu);
	module_put(owner);
}

/* Freeing sleeps, and the last reference may be the completion handler's. */
static void kfl_conn_free_later(struct kref *ref)
{
	queue_work(kfl_wq, &container_of(ref, struct kfl_conn, ref)->free_work);
}

void kfl_conn_get(struct kfl_conn *conn)
{
	kref_get(&conn->ref);
}
EXPORT_SYMBOL_GPL(kfl_conn_get);

void kfl_conn_put(struct kfl_conn *conn)
{
	kref_put(&conn->ref, kfl_conn_free_later);
}
EXPORT_SYMBOL_GPL(kfl_conn_put);

struct kfl_conn *kfl_conn_find(u32 id, u64 secret)
{
	struct kfl_conn *conn;

	rcu_read_lock();
	conn = xa_load(&kfl_conns, id);
	if (conn &&
	    (conn->ours.secret != secret || !kref_get_unless_zero(&conn->ref)))
		conn = NULL;
	rcu_read_unlock();
	return conn;
}

/* Takes a reference to the first connection after *id that is wanted, if given. */
struct kfl_conn *kfl_conn_next(unsigned long *id,
			       bool (*wanted)(const struct kfl_conn *conn))
{
	struct kfl_conn *conn;

	rcu_read_lock();
	do {
		conn = xa_find_after(&kfl_conns, id, ULONG_MAX, XA_PRESENT);
	} while (conn && ((wanted && !wanted(conn)) ||
			  !kref_get_unless_zero(&conn->ref)));
	rcu_read_unlock();
	return conn;
}

void kfl_conns_leave(const struct kfl_nic *nic)
{
	struct kfl_conn *conn;
	unsigned long id = 0;

	while ((conn = kfl_conn_next(&id, NULL))) {
		if (conn->lane->nic == nic)
			kfl_conn_fail(conn, "%s", nic->closing);
		kfl_conn_put(conn);
	}
}

void kfl_retry_later(struct kfl_conn *conn, unsigned long delay)
{
	kfl_conn_get(conn);
	if (!queue_delayed_work(kfl_wq, &conn->retry_work, delay))
		kfl_conn_put(conn);
}

/* The work runs near the NIC. */
void kfl_pump_later(struct kfl_conn *conn)
{
	kfl_conn_get(conn);
	if (!queue_work_node(kfl_path_node(conn), kfl_wq, &conn->pump_work))
		kfl_conn_put(conn);
}

/*
 * The provider has refused a post that will be tried again. A DMA mapping that
 * can never succeed looks the same, so a long run of refusals is logged.
 */
void kfl_note_refusal(struct kfl_conn *conn, ssize_t err, u32 len,
		      unsigned long *since)
{
	kfl_count(busy_retries, 1);
	atomic64_inc(&conn->retries);
	if (err != -ENOMEM) {
		kfl_lane_nudge(conn->lane);
		return;
	}
	if (!*since) {
		*since = jiffies;
	} else if (time_after(jiffies, *since + KFL_REFUSAL_PATIENCE)) {
		*since = jiffies;
		pr_warn_ratelimited(
			"%pISpc: the NIC keeps failing to map %u bytes\n",
			&conn->terms.remote, len);
	}
}

static void kfl_conn_retry(struct work_struct *work)
{
	struct kfl_conn *conn =
		container_of(work, struct kfl_conn, retry_work.work);

	kfl_segments_advance(conn);
	kfl_transmits_retry(conn);
	kfl_conn_put(conn);
}

static void kfl_conn_pump(struct work_struct *work)
{
	struct kfl_conn *conn = container_of(work, struct kfl_conn, pump_work);

	kfl_transmits_pump(conn);
	kfl_conn_put(conn);
}

static void kfl_conn_teardown(struct work_struct *work)
{
	struct kfl_conn *conn =
		container_of(work, struct kfl_conn, teardown_work);
	unsigned int noio = memalloc_noio_save();
	void *user;

	trace_kfl_end(conn);
	kernel_sock_shutdown(conn->control, SHUT_RDWR);

	spin_lock(&conn->deliver_lock);
	user = conn->user;
	conn->user = NULL;
	spin_unlock(&conn->deliver_lock);

	kfl_branches_end(conn);
	kfl_budget_leave(conn);
	kfl_transmits_flush(conn);
	kfl_segments_advance(conn);
	if (user) {
		kfl_count(connections_closed, 1);
		conn->ops->down(user, conn);
	}
	complete_all(&conn->torn_down);
	kfl_conn_put(conn);
	memalloc_noio_restore(noio);
}

bool kfl_conn_is_dead(const struct kfl_conn *conn)
{
	return test_bit(KFL_CONN_DEAD, &conn->flags);
}
EXPORT_SYMBOL_GPL(kfl_conn_is_dead);

bool kfl_conn_lost_its_address(const struct kfl_conn *conn)
{
	return conn->had_address && !kfl_control_has_address(conn);
}
EXPORT_SYMBOL_GPL(kfl_conn_lost_its_address);

/* For whoever has set KFL_CONN_DEAD. */
static void kfl_conn_start_teardown(struct kfl_conn *conn)
{
	if (test_bit(KFL_CONN_IS_USED_BRANCH, &conn->flags))
		kfl_conn_end(conn->main);
	queue_work(kfl_wq, &conn->teardown_work);
}

void kfl_conn_end(struct kfl_conn *conn)
{
	if (!test_and_set_bit(KFL_CONN_DEAD, &conn->flags))
		kfl_conn_start_teardown(conn);
}
EXPORT_SYMBOL_GPL(kfl_conn_end);

void kfl_conn_fail(struct kfl_conn *conn, const char *why, ...)
{
	va_list args;
	struct va_format text = { why, &args };

	if (test_and_set_bit(KFL_CONN_DEAD, &conn->flags))
		return;
	kfl_count(connections_failed, 1);
	va_start(args, why);
	pr_warn_ratelimited("%pISpc: %pV\n", &conn->terms.remote, &text);
	va_end(args);
	kfl_conn_start_teardown(conn);
}
EXPORT_SYMBOL_GPL(kfl_conn_fail);

void kfl_conn_reject(struct kfl_conn *conn, const char *what, const char *why)
{
	kfl_count(protocol_errors, !kfl_conn_is_dead(conn));
	kfl_conn_fail(conn, "bad %s: %s", what, why);
}
EXPORT_SYMBOL_GPL(kfl_conn_reject);

void kfl_conn_close(struct kfl_conn *conn)
{
	kfl_conn_end(conn);
	wait_for_completion(&conn->torn_down);
}
EXPORT_SYMBOL_GPL(kfl_conn_close);

bool kfl_conn_start(struct kfl_conn *conn, void *user)
{
	bool alive;

	spin_lock(&conn->deliver_lock);
	alive = !kfl_conn_is_dead(conn);
	if (alive) {
		conn->user = user;
		kfl_count(connections_opened, 1);
		trace_kfl_open(conn);
	}
	spin_unlock(&conn->deliver_lock);
	return alive;
}
EXPORT_SYMBOL_GPL(kfl_conn_start);

const struct kfl_terms *kfl_conn_terms(const struct kfl_conn *conn)
{
	return &conn->terms;
}
EXPORT_SYMBOL_GPL(kfl_conn_terms);

u32 kfl_conn_id(const struct kfl_conn *conn)
{
	return conn->ours.conn_id;
}

/* Consumes a reference to lane. From here on, messages can find conn. */
int kfl_conn_join_lane(struct kfl_conn *conn, struct kfl_lane *lane)
{
	struct kfw_handshake *ours = &conn->ours;
	u32 id;
	int err;

	conn->lane = lane;
	ours->nic = lane->nic->address.nic;
	ours->pid = lane->nic->address.pid;
	ours->rx_index = lane->index;
	err = xa_alloc_cyclic(&kfl_conns, &id, conn, xa_limit_31b,
			      &kfl_next_conn_id, GFP_KERNEL);
	if (err < 0)
		return err;
	ours->conn_id = id;
	/* A change of VNIs since we chose ours could not find this connection. */
	kfl_conn_check_vni(conn);
	return 0;
}

static void kfl_conn_init(struct kfl_conn *conn)
{
	kref_init(&conn->ref);
	conn->peer = KFI_ADDR_NOTAVAIL;
	init_completion(&conn->hello_retired);
	INIT_WORK(&conn->teardown_work, kfl_conn_teardown);
	init_completion(&conn->torn_down);
	INIT_DELAYED_WORK(&conn->retry_work, kfl_conn_retry);
	INIT_WORK(&conn->pump_work, kfl_conn_pump);
	INIT_WORK(&conn->branch_work, kfl_branches_dial);
	INIT_WORK(&conn->free_work, kfl_conn_free);
	INIT_LIST_HEAD(&conn->budget_entry);
	spin_lock_init(&conn->deliver_lock);
	spin_lock_init(&conn->segment_lock);
	INIT_LIST_HEAD(&conn->segments);
	spin_lock_init(&conn->lock);
	INIT_LIST_HEAD(&conn->backlog);
	INIT_LIST_HEAD(&conn->unmatched);
	INIT_LIST_HEAD(&conn->unsent);
	conn->path_count = 1;

	/*
	 * With 52 random bits behind every tag, a late operation from an
	 * earlier connection or boot has nothing to hit.
	 */
	conn->ours = (struct kfw_handshake){
		.lowest_version = KFW_OLDEST_VERSION,
		.highest_version = KFW_LINK_VERSION,
		.secret = get_random_u64(),
		.tag_base = get_random_u64(),
		.inline_size = kfl_config.inline_size,
		.credits = kfl_config.credits,
		.first_window =
			min_t(u32, kfl_config.credits, KFL_FIRST_WINDOW),
	};
}

/* Consumes control. The caller must end the connection, and then put it. */
struct kfl_conn *kfl_conn_new(struct socket *control, const struct kfl_ops *ops)
{
	struct kfl_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);

	if (!conn ||
	    kernel_getsockname(control, (struct sockaddr *)&conn->terms.local) <
		    0 ||
	    kernel_getpeername(control,
			       (struct sockaddr *)&conn->terms.remote) < 0) {
		kfree(conn);
		sock_release(control);
		return NULL;
	}
	kfl_conn_init(conn);
	__module_get(ops->owner);
	conn->ops = ops;
	conn->control = control;
	conn->had_address = kfl_control_has_address(conn);
	kfl_conn_get(conn);
	return conn;
}
