// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Liveness. The fabric reports no peer's death, and a completed send proves
 * only that its NIC is up. So while anyone waits for the peer and it is silent,
 * we send echoes, which its link answers without a credit or an nfsd thread.
 */

#include <linux/module.h>

#include "link/internal.h"

void kfl_wait_begin(struct kfl_conn *conn)
{
	if (atomic_inc_return(&conn->waiters) == 1 &&
	    !delayed_work_pending(&conn->watchdog) && !kfl_conn_is_dead(conn))
		kfl_conn_defer(conn, &conn->watchdog, HZ);
}
EXPORT_SYMBOL_GPL(kfl_wait_begin);

void kfl_wait_end(struct kfl_conn *conn)
{
	atomic_dec(&conn->waiters);
}
EXPORT_SYMBOL_GPL(kfl_wait_end);

/* Counts its own runs, not time, so that a stall here blames no peer. */
void kfl_watchdog(struct work_struct *work)
{
	struct kfl_conn *conn =
		container_of(work, struct kfl_conn, watchdog.work);
	bool heard = test_and_clear_bit(KFL_CONN_HEARD, &conn->flags);
	bool waiting = atomic_read(&conn->waiters) && !kfl_conn_is_dead(conn);

	if (heard || !waiting)
		conn->silent_seconds = 0;
	else if (++conn->silent_seconds < kfl_config.peer_timeout)
		kfl_send_echo(conn, KFW_ECHO);
	else
		kfl_conn_fail(conn, "no answer over the fabric for %u s",
			      conn->silent_seconds);

	if (waiting && !kfl_conn_is_dead(conn))
		kfl_conn_defer(conn, &conn->watchdog, HZ);
	kfl_conn_put(conn);
}
