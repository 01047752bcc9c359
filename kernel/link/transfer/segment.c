// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Segments: tagged receives, directed at the peer, that it reads or writes by
 * tagged RMA. Unlike a memory region, one needs no sleeping close, and its
 * completion tells this side that the data is really there.
 *
 * Posting may sleep, and the completion handler must not wait for that. So a
 * thread posts without the lock, and marks the segment meanwhile. Others then
 * only record what has happened, and that thread acts on it when it returns.
 */

#include <linux/module.h>
#include <linux/sched/mm.h>

#include <kfi_tagged.h>

#include "link/conn/conn.h"
#include "link/trace.h"

#define KFL_STARVED_DELAY_MS 10
#define KFL_SEGMENT_SHARE 16

/*
 * A stalled server keeps its segments, and may have many connections. So beyond
 * its first call, a connection may hold only a part of what is still free.
 */
bool kfl_reserve_segments(struct kfl_conn *conn, unsigned int count)
{
	struct kfl_nic *nic = conn->lane->nic;
	int held = atomic_read(&conn->segment_count), left;

	if (!count)
		return true;
	left = nic->segment_budget - atomic_add_return(count, &nic->segments);
	if (left >= 0 && held <= left / KFL_SEGMENT_SHARE) {
		atomic_add(count, &conn->segment_count);
		return true;
	}
	atomic_sub(count, &nic->segments);
	return false;
}
EXPORT_SYMBOL_GPL(kfl_reserve_segments);

/* The segment is off its connection's list, and no lock is held. */
static void kfl_segment_retire(struct kfl_segment *segment)
{
	struct kfl_conn *conn = segment->conn;

	trace_kfl_retire(segment);
	atomic_dec(&conn->lane->nic->segments);
	atomic_dec(&conn->segment_count);
	if (segment->substitute)
		put_page(segment->substitute);
	kfl_count(segments_cancelled, segment->outcome == KFL_UNTOUCHED);
	segment->retired(segment);
	kfl_conn_put(conn);
}

static ssize_t kfl_post_receive(struct kfl_segment *segment,
				struct page *substitute)
{
	struct kfl_conn *conn = segment->conn;
	struct kfi_msg_tagged post = {
		.type = KFI_BVEC,
		.addr = conn->peer,
		.tag = kfl_tag(&conn->ours, segment->handle),
		.context = &segment->context,
	};
	unsigned int noio = memalloc_noio_save();
	struct kfl_vector vector;
	ssize_t err;

	kfl_vector_map(&vector, &segment->buf, substitute);
	post.msg_biov = vector.vec;
	post.iov_count = vector.count;
	err = kfi_trecvmsg(conn->lane->rx, &post, KFI_COMPLETION);
	kfl_vector_unmap(&vector);
	memalloc_noio_restore(noio);
	return err;
}

static void kfl_segment_refused(struct kfl_segment *segment, ssize_t err)
{
	kfl_note_refusal(segment->conn, err, segment->buf.len,
			 &segment->refused_since);
	kfl_retry_later(segment->conn, 1);
}

/* Under the lock. */
static bool kfl_segment_is_wanted(const struct kfl_segment *segment)
{
	return !segment->unwanted && !kfl_conn_is_dead(segment->conn);
}

/* Under the lock, which it drops meanwhile. */
static void kfl_segment_post(struct kfl_segment *segment)
{
	struct page *substitute = segment->substitute;
	struct kfl_conn *conn = segment->conn;
	ssize_t err;

	segment->state = KFL_POSTED;
	segment->buf_is_posted = !substitute;
	segment->posting = true;
	spin_unlock(&conn->segment_lock);
	err = kfl_post_receive(segment, substitute);
	spin_lock(&conn->segment_lock);
	segment->posting = false;
	if (err) {
		segment->state = KFL_UNPOSTED;
		segment->buf_is_posted = false;
	}

	if (kfl_is_transient(err))
		kfl_segment_refused(segment, err);
	else if (err)
		kfl_conn_fail(conn, "cannot expose memory: error %zd", err);
	else if (segment->state == KFL_UNPOSTED) /* it has come back already */
		kfl_retry_later(conn, msecs_to_jiffies(KFL_STARVED_DELAY_MS));
}

/*
 * kfi_cxi reports a receive before it unlists it, and a cancel takes the first one
 * with our context. That can be the segment's last post, so we cancel them all.
 */
static bool kfl_cancel_receive(struct kfl_segment *segment)
{
	ssize_t err;

	do
		err = kfi_cancel(&segment->conn->lane->rx->fid,
				 &segment->context);
	while (!err);
	return err != -EAGAIN;
}

/* Under the lock. Whatever a cancel finds, exactly one completion follows. */
static void kfl_segment_cancel_if_due(struct kfl_segment *segment)
{
	bool is_diverting = segment->substitute && segment->buf_is_posted;

	if (segment->state != KFL_POSTED || segment->posting ||
	    (kfl_segment_is_wanted(segment) && !is_diverting))
		return;
	if (kfl_cancel_receive(segment))
		segment->state = KFL_CANCELLING;
	else
		kfl_segment_refused(segment, -EAGAIN);
}

/* Cancels or retires the segment if that is due, and releases the lock. */
static void kfl_segment_settle_unlock(struct kfl_segment *segment)
	__releases(&segment->conn->segment_lock)
{
	bool done = !segment->posting && (segment->state == KFL_COMPLETED ||
					  (segment->state == KFL_UNPOSTED &&
					   !kfl_segment_is_wanted(segment)));

	if (done)
		list_del_init(&segment->entry);
	else
		kfl_segment_cancel_if_due(segment);
	if (!done && segment->substitute && !segment->buf_is_posted)
		segment->diverted(segment);
	spin_unlock(&segment->conn->segment_lock);
	if (done)
		kfl_segment_retire(segment);
}

/* The same, but it first posts the segment if that is due, and so may sleep. */
static void kfl_segment_advance_unlock(struct kfl_segment *segment)
	__releases(&segment->conn->segment_lock)
{
	if (segment->state == KFL_UNPOSTED && !segment->posting &&
	    kfl_segment_is_wanted(segment))
		kfl_segment_post(segment);
	kfl_segment_settle_unlock(segment);
}

void kfl_segment_expose(struct kfl_segment *segment)
{
	struct kfl_conn *conn = segment->conn;

	trace_kfl_expose(segment);
	kfl_count(segments_exposed, 1);
	kfl_conn_get(conn);
	spin_lock(&conn->segment_lock);
	list_add_tail(&segment->entry, &conn->segments);
	kfl_segment_advance_unlock(segment);
}
EXPORT_SYMBOL_GPL(kfl_segment_expose);

/* Harmless before exposure and after retirement. A transfer under way goes on. */
void kfl_segment_cancel(struct kfl_segment *segment)
{
	spin_lock(&segment->conn->segment_lock);
	segment->unwanted = true;
	if (list_empty(&segment->entry))
		spin_unlock(&segment->conn->segment_lock);
	else
		kfl_segment_settle_unlock(segment);
}
EXPORT_SYMBOL_GPL(kfl_segment_cancel);

/*
 * Takes buf back from an exposed segment, but lets the peer's write succeed all
 * the same. It then lands in *substitute, which the segment takes if it has
 * none yet. Returns whether the NIC has let go of buf. If not, diverted() or
 * retired() will run when it has; the first runs under our lock. Never sleeps.
 */
bool kfl_segment_divert(struct kfl_segment *segment, struct page **substitute)
{
	bool released;

	spin_lock(&segment->conn->segment_lock);
	if (!segment->substitute && !list_empty(&segment->entry)) {
		swap(segment->substitute, *substitute);
		kfl_segment_cancel_if_due(segment);
	}
	released = !segment->buf_is_posted;
	spin_unlock(&segment->conn->segment_lock);
	return released;
}
EXPORT_SYMBOL_GPL(kfl_segment_divert);

/*
 * For retries, and for the teardown, when no segment is wanted. The list can
 * change whenever the lock drops, so this rotates it instead of walking it.
 */
void kfl_segments_advance(struct kfl_conn *conn)
{
	struct kfl_segment *segment;
	unsigned int left = 0;

	spin_lock(&conn->segment_lock);
	list_for_each_entry(segment, &conn->segments, entry)
		left++;
	while (left-- && !list_empty(&conn->segments)) {
		segment = list_first_entry(&conn->segments, struct kfl_segment,
					   entry);
		list_move_tail(&segment->entry, &conn->segments);
		kfl_segment_advance_unlock(segment);
		spin_lock(&conn->segment_lock);
	}
	spin_unlock(&conn->segment_lock);
}

static enum kfl_outcome kfl_outcome_of(const struct kfl_event *event)
{
	if (event->err)
		return KFL_BROKEN;
	if (!(event->flags & KFI_RMA))
		return KFL_WAS_SENT_TO;
	return event->flags & KFI_WRITE ? KFL_WAS_WRITTEN : KFL_WAS_READ;
}

static void kfl_segment_record(struct kfl_segment *segment,
			       const struct kfl_event *event)
{
	struct kfl_conn *conn = segment->conn;

	segment->outcome = kfl_outcome_of(event);
	segment->moved = event->err ? 0 : event->len;
	if (segment->outcome == KFL_BROKEN) {
		kfl_conn_fail(conn, "a transfer by the peer failed: error %d",
			      event->err);
	} else if (segment->outcome == KFL_WAS_WRITTEN) {
		kfl_count(segment_bytes_written, segment->moved);
		kfl_count_traffic(conn, bulk_bytes_in, segment->moved);
	} else if (segment->outcome == KFL_WAS_READ) {
		kfl_count(segment_bytes_read, segment->moved);
		kfl_count_traffic(conn, bulk_bytes_out, segment->moved);
	}
}

/* An untouched segment that is still wanted is posted again. */
static void kfl_segment_complete(struct kfl_context *context,
				 const struct kfl_event *event)
{
	struct kfl_segment *segment =
		container_of(context, struct kfl_segment, context);
	bool had_no_room = event->err == EAGAIN;
	struct kfl_conn *conn = segment->conn;

	if (had_no_room) {
		kfl_count(busy_retries, 1);
		atomic64_inc(&conn->retries);
	}
	spin_lock(&conn->segment_lock);
	segment->buf_is_posted = false;
	if (had_no_room || event->err == ECANCELED) {
		segment->state = KFL_UNPOSTED;
		if (kfl_segment_is_wanted(segment))
			kfl_retry_later(conn,
					msecs_to_jiffies(KFL_STARVED_DELAY_MS));
	} else {
		segment->state = KFL_COMPLETED;
		kfl_segment_record(segment, event);
	}
	kfl_segment_settle_unlock(segment);
}

/* Leaves buf and diverted alone. A handle recurs only after 2^32 others have retired. */
void kfl_segment_init(struct kfl_segment *segment, struct kfl_conn *conn,
		      void (*retired)(struct kfl_segment *segment))
{
	do {
		segment->handle = atomic_inc_return(&conn->last_handle);
	} while (segment->handle == KFL_HELLO_HANDLE);
	segment->retired = retired;
	segment->outcome = KFL_UNTOUCHED;
	segment->moved = 0;
	segment->context.complete = kfl_segment_complete;
	INIT_LIST_HEAD(&segment->entry);
	segment->conn = conn;
	segment->refused_since = 0;
	segment->state = KFL_UNPOSTED;
	segment->substitute = NULL;
	segment->posting = false;
	segment->unwanted = false;
	segment->buf_is_posted = false;
}
EXPORT_SYMBOL_GPL(kfl_segment_init);
