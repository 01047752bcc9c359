// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Setting a connection up.
 *
 *   client                                server
 *   offer            -- control socket -->
 *                    <-- control socket -- answer
 *   hello            ------- fabric ----->
 *                    <------ fabric ------ hello
 *
 * A hello lands in a segment that only the claimed fabric address can reach,
 * under a tag that only the socket's peer has seen. So it proves that address,
 * the VNI, and that both belong to the socket's peer.
 */

#include <linux/module.h>
#include <linux/net.h>
#include <linux/sched/mm.h>
#include <net/sock.h>

#include "link/conn/conn.h"

#define KFL_PATIENT_BRANCHES (KFL_MAX_HANDSHAKES * 3 / 8)
#define KFL_CROWDED_BRANCH_TIME (HZ / 4)
#define KFL_HELLO_SIZE sizeof(__be64)
#define KFL_HANDSHAKE_TIME (3 * HZ)
/* Outlasts ARP's 3 s, or an absent host would never be reported as one. */
#define KFL_ANSWER_TIME (7 * HZ / 2)
/*
 * Hellos queue behind data. The server hangs up when its own time is over, so
 * the client can wait well past that, and not drop what the server has taken.
 * A whole attempt still ends within 10 s.
 */
#define KFL_HELLO_TIME (6 * HZ)
/* What a server of link version 2 takes, with nfsd's max_block_size at 1 MiB. */
#define KFL_OLD_TRANSFER_MAX (SZ_1M + SZ_4K)
#define KFL_COMPLAINT_INTERVAL (60 * HZ)

static void kfl_hello_retired(struct kfl_segment *hello)
{
	complete(&container_of(hello, struct kfl_conn, hello)->hello_retired);
}

/* Takes the peer's terms, and gets ready for its hello. */
static int kfl_expect_hello(struct kfl_conn *conn)
{
	const struct kfw_handshake *ours = &conn->ours, *theirs = &conn->theirs;
	struct kfl_nic *nic = conn->lane->nic;
	struct kcxi_addr address = { .qw = 0 };
	kfi_addr_t peer;

	conn->terms.version = theirs->version;
	conn->terms.inline_size = min(ours->inline_size, theirs->inline_size);
	conn->terms.longest_transfer = theirs->version < KFW_LARGE_VERSION ?
					       KFL_OLD_TRANSFER_MAX :
					       KFL_TRANSFER_MAX;
	conn->terms.credits = min(ours->credits, theirs->credits);
	conn->terms.first_window =
		min(ours->first_window, theirs->first_window);

	address.nic = theirs->nic;
	address.pid = theirs->pid;
	if (kfi_av_insert(nic->av, &address, 1, &peer, 0, NULL) != 1)
		return -ENOMEM;
	conn->peer = kfi_rx_addr(peer, theirs->rx_index, KFW_RX_INDEX_BITS);
	if (kfl_buf_alloc(&conn->hello.buf, conn, KFL_HELLO_SIZE, GFP_NOIO))
		return -ENOMEM;

	/* The peer could read it instead, and the page has been used before. */
	kfl_buf_wipe(&conn->hello.buf);
	kfl_segment_init(&conn->hello, conn, kfl_hello_retired);
	conn->hello.handle = KFL_HELLO_HANDLE;
	/* A hello may exceed the budget of segments, so that a busy NIC reconnects. */
	atomic_inc(&nic->segments);
	atomic_inc(&conn->segment_count);
	kfl_segment_expose(&conn->hello);
	return 0;
}

void kfl_send_hello(struct kfl_conn *conn)
{
	struct kfl_op *op = kfl_op_new(KFL_HELLO, KFL_HELLO_HANDLE, GFP_NOIO);

	if (!op || kfl_buf_alloc(&op->buf, conn, KFL_HELLO_SIZE, GFP_NOIO)) {
		kfl_op_free(op);
		kfl_conn_fail(conn, "out of memory");
		return;
	}
	*(__be64 *)page_address(op->buf.pages[0]) =
		cpu_to_be64(conn->theirs.secret);
	kfl_submit_one(conn, op);
}

static bool kfl_await_hello(struct kfl_conn *conn, unsigned long deadline)
{
	struct kfl_segment *hello = &conn->hello;
	__be64 *secret = page_address(hello->buf.pages[0]);

	if (!wait_for_completion_timeout(&conn->hello_retired,
					 kfl_time_left(deadline))) {
		kfl_conn_fail(conn,
			      "no hello came from NIC %#x, PID %u, on VNI %u",
			      conn->theirs.nic, conn->theirs.pid,
			      conn->ours.vni);
		return false;
	}
	if (hello->outcome != KFL_WAS_SENT_TO ||
	    hello->moved != KFL_HELLO_SIZE ||
	    be64_to_cpu(*secret) != conn->ours.secret)
		kfl_conn_reject(conn, "hello", "wrong secret");
	kfl_buf_free(&hello->buf);
	return !kfl_conn_is_dead(conn);
}

static void kfl_log_other_version(struct kfl_conn *conn)
{
	kfl_conn_fail(conn,
		      "the peer speaks link versions %u to %u, and we %u to %u",
		      conn->theirs.lowest_version, conn->theirs.highest_version,
		      KFW_OLDEST_VERSION, KFW_LINK_VERSION);
}

static void kfl_log_other_vni(struct kfl_conn *conn)
{
	kfl_conn_fail(conn, "the peer uses VNI %u, and we VNI %u",
		      conn->theirs.vni, conn->ours.vni);
}

static void kfl_log_no_fabric(struct kfl_conn *conn, long err)
{
	if (err == -ENODATA)
		kfl_conn_fail(conn, "no kfabric provider offers a NIC");
	else if (err == -ESTALE)
		kfl_conn_fail(conn, "our NIC has changed, and is closing");
	else if (err == -EINPROGRESS)
		kfl_conn_fail(conn, "our NIC is still opening");
	else if (err == -ENOMEM)
		kfl_conn_fail(conn, "too little memory to open our NIC yet");
	else if (err == -ENOSPC)
		kfl_conn_fail(conn, "others have taken our NIC's resources");
	else
		kfl_conn_fail(conn, "cannot open PID %u on VNI %u: error %ld",
			      kfl_config.pid, conn->ours.vni, err);
}

/* Before the connection ends, which shuts the socket. */
static void kfl_refuse(struct kfl_conn *conn, enum kfw_verdict verdict,
		       unsigned long deadline)
{
	conn->ours.verdict = verdict;
	kfl_control_send(conn, deadline);
}

/*
 * If one of our NICs goes silent, every busy client dials a branch to it, and each
 * of those handshakes lasts until its deadline. So that they leave places for others,
 * only some may wait that long. A NIC that works needs far less time.
 */
static bool kfl_await_branch(struct kfl_conn *conn, unsigned long deadline)
{
	static atomic_t count;
	bool greeted;

	if (atomic_inc_return(&count) > KFL_PATIENT_BRANCHES)
		deadline = jiffies + KFL_CROWDED_BRANCH_TIME;
	greeted = kfl_await_hello(conn, deadline);
	atomic_dec(&count);
	return greeted;
}

static bool kfl_greet(struct kfl_conn *conn, unsigned long deadline)
{
	struct kfl_lane *lane =
		kfl_lane_get(kfl_home_address(conn->control->sk),
			     conn->theirs.rail, conn->ours.vni, true);

	if (IS_ERR(lane)) {
		kfl_refuse(conn, KFW_REFUSED_NO_FABRIC, deadline);
		kfl_log_no_fabric(conn, PTR_ERR(lane));
		return false;
	}

	conn->terms.lineage = conn->theirs.lineage;
	conn->number = conn->theirs.path;
	if (conn->theirs.version >= KFW_BRANCH_VERSION)
		conn->ours.rail = kfl_rail_count(lane->nic->name);
	if (kfl_conn_join_lane(conn, lane) || kfl_expect_hello(conn) ||
	    kfl_control_send(conn, deadline))
		return false;
	kfl_control_watch(conn);
	if (conn->number ? kfl_await_branch(conn, deadline) :
			   kfl_await_hello(conn, deadline))
		return true;
	/* We may have answered with an address that our NIC has lost. */
	kfl_nics_suspect();
	return false;
}

/* The server's half, up to its own hello. */
bool kfl_answer(struct kfl_conn *conn)
{
	unsigned long deadline = jiffies + KFL_HANDSHAKE_TIME;
	int err = kfl_control_receive(conn, deadline);

	conn->ours.vni = kfl_vni_for(conn);
	if (err == -EPROTONOSUPPORT) {
		kfl_refuse(conn, KFW_REFUSED_VERSION, deadline);
		kfl_log_other_version(conn);
	}
	if (err)
		return false;
	conn->ours.highest_version = conn->theirs.version;
	if (conn->theirs.verdict != KFW_ACCEPTED) {
		kfl_conn_reject(conn, "handshake", "an offer with a verdict");
		return false;
	}
	if (conn->theirs.vni != conn->ours.vni) {
		kfl_refuse(conn, KFW_REFUSED_VNI, deadline);
		kfl_log_other_vni(conn);
		return false;
	}
	return kfl_greet(conn, deadline);
}

static int kfl_read_answer(struct kfl_conn *conn, unsigned long deadline)
{
	int err = kfl_control_receive(conn, deadline);

	if (err == -EPROTONOSUPPORT) {
		kfl_log_other_version(conn);
		return -EPROTO;
	}
	if (err)
		return err;

	switch (conn->theirs.verdict) {
	case KFW_ACCEPTED:
		return 0;
	case KFW_REFUSED_VNI:
		kfl_log_other_vni(conn);
		return -EPROTO;
	case KFW_REFUSED_NO_FABRIC:
		kfl_conn_fail(conn, "the server cannot use its fabric NIC");
		return -ECONNREFUSED;
	default:
		kfl_conn_fail(conn, "the server refused us, with verdict %u",
			      conn->theirs.verdict);
		return -EPROTO;
	}
}

static bool kfl_is_not_ready(long err)
{
	return err == -ENODATA || err == -ESTALE || err == -ENOSPC ||
	       err == -ENOMEM || err == -EINPROGRESS;
}

/* The client's half. It consumes lane. The deadline is for the answer. */
static int kfl_offer(struct kfl_conn *conn, struct kfl_lane *lane,
		     unsigned long deadline)
{
	int err;

	if (IS_ERR(lane)) {
		kfl_log_no_fabric(conn, PTR_ERR(lane));
		/* mount.nfs waits out the first, and gives up at the second. */
		return kfl_is_not_ready(PTR_ERR(lane)) ? -EHOSTUNREACH :
							 -ENETDOWN;
	}
	err = kfl_conn_join_lane(conn, lane);
	if (!err)
		err = kfl_control_send(conn, deadline);
	if (!err)
		err = kfl_read_answer(conn, deadline);
	if (!err)
		err = kfl_expect_hello(conn);
	if (err)
		return err;

	kfl_control_watch(conn);
	kfl_send_hello(conn);
	if (!kfl_await_hello(conn, jiffies + KFL_HELLO_TIME))
		return -EHOSTUNREACH;
	return 0;
}

static int kfl_offer_main(struct kfl_dialer *dialer, struct kfl_conn *conn,
			  unsigned long deadline)
{
	__be32 home = kfl_home_address(conn->control->sk);
	struct kfl_lane *lane;
	int err;

	conn->ours.vni = kfl_vni_for(conn);
	conn->ours.rail = dialer->peer_rail;
	conn->own_rail = dialer->own_rail;
	conn->ours.lineage = dialer->lineage;
	conn->terms.lineage = dialer->lineage;
	lane = kfl_dialer_lane(dialer, home, conn->ours.vni, deadline);
	err = kfl_offer(conn, lane, deadline);
	if (!err && !kfl_conn_start(conn, dialer->user))
		err = -EHOSTUNREACH;
	return err;
}

/*
 * Only for work on kfl_setup_wq. The connection works without this branch, so
 * nobody waits for it. It needs no reserved port, because conn's secret ties it
 * to a connection whose port the server has checked already.
 */
void kfl_dial_branch(struct kfl_conn *conn, unsigned int number)
{
	struct kfl_route route = { conn->terms.remote, conn->terms.local };
	struct sock *sk = conn->control->sk;
	struct kfl_lane *lane = kfl_lane_get(kfl_home_address(sk),
					     conn->own_rail + number,
					     conn->ours.vni, false);
	unsigned long deadline = jiffies + KFL_ANSWER_TIME;
	struct kfl_conn *branch = NULL;
	struct socket *control;

	if (IS_ERR(lane))
		return;
	control = kfl_control_dial(sock_net(sk), &route, deadline);
	if (!IS_ERR(control))
		branch = kfl_conn_new(control, conn->ops);
	if (!branch) {
		kfl_lane_put(lane);
		return;
	}

	branch->number = number;
	branch->ours.lowest_version = KFW_BRANCH_VERSION;
	branch->ours.vni = conn->ours.vni;
	branch->ours.rail = conn->ours.rail + number;
	branch->ours.path = number;
	branch->ours.main_id = conn->theirs.conn_id;
	branch->ours.main_secret = conn->theirs.secret;
	if (kfl_offer(branch, lane, deadline)) {
		kfl_nics_suspect();
		kfl_conn_end(branch);
	} else {
		kfl_conn_get(conn);
		kfl_branch_attach(branch, conn);
	}
	kfl_conn_put(branch);
}

static const char *kfl_explain_dial(long err)
{
	switch (err) {
	case -ECONNREFUSED:
		return "nothing listens on that port";
	case -ECONNRESET:
		return "the server hung up";
	case -ETIMEDOUT:
		return "no answer; a firewall may be dropping that port";
	case -EADDRINUSE:
	case -EADDRNOTAVAIL:
		return "no source port or address is available";
	default:
		return "IP does not reach it";
	}
}

/* For a failure of TCP itself. A mount that waits logs it once a minute. */
static void kfl_log_failed_dial(struct kfl_dialer *dialer,
				const struct kfl_route *route, long err)
{
	if (dialer->complained_at &&
	    jiffies - dialer->complained_at < KFL_COMPLAINT_INTERVAL)
		return;
	dialer->complained_at = jiffies;
	pr_warn_ratelimited("%pISpc: cannot connect: %s (error %ld)\n",
			    &route->server, kfl_explain_dial(err), err);
}

static struct kfl_conn *kfl_dial(struct kfl_dialer *dialer,
				 const struct kfl_route *route)
{
	unsigned long deadline = jiffies + KFL_ANSWER_TIME;
	struct kfl_conn *conn;
	struct socket *control;
	int err;

	control = kfl_control_dial(dialer->net, route, deadline);
	if (IS_ERR(control)) {
		kfl_log_failed_dial(dialer, route, PTR_ERR(control));
		return ERR_CAST(control);
	}
	conn = kfl_conn_new(control, dialer->ops);
	if (!conn)
		return ERR_PTR(-ECONNABORTED);

	err = kfl_offer_main(dialer, conn, deadline);
	if (!err) {
		dialer->moves = 0;
		dialer->complained_at = 0;
		return conn;
	}
	if (err == -ECONNRESET)
		kfl_log_failed_dial(dialer, route, err);
	if (err == -EHOSTUNREACH || err == -ECONNREFUSED || err == -ENETDOWN)
		kfl_dialer_move(dialer);
	/* IP works, so our NIC's address may have changed. */
	kfl_nics_suspect();
	kfl_conn_end(conn);
	kfl_conn_put(conn);
	return ERR_PTR(err);
}

/* The caller closes the connection, and then puts it. */
struct kfl_conn *kfl_connect(struct kfl_dialer *dialer,
			     const struct kfl_route *route)
{
	unsigned int noio = memalloc_noio_save();
	struct kfl_conn *conn = kfl_dial(dialer, route);

	kfl_count(dials_failed, IS_ERR(conn));
	memalloc_noio_restore(noio);
	return conn;
}
EXPORT_SYMBOL_GPL(kfl_connect);
