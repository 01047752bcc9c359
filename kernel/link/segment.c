// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Segments: tagged receives, directed at the peer, that it reads or writes by
 * tagged RMA. Unlike a memory region, one needs no sleeping close, and its
 * completion tells this side that the data is really there.
 */

#include <linux/module.h>
#include <linux/sched/mm.h>

#include <kfi_tagged.h>

#include "link/internal.h"
#include "link/trace.h"

#define KFL_STARVED_DELAY_MS 10

bool kfl_reserve_segments(struct kfl_conn *conn, unsigned int count)
{
	unsigned int budget = conn->lane->nic->segment_budget;
	atomic_t *segments = &conn->lane->nic->segments;

	if (!count || atomic_add_return(count, segments) <= budget)
		return true;
	atomic_sub(count, segments);
	return false;
}
EXPORT_SYMBOL_GPL(kfl_reserve_segments);

/* The segment is off its connection's list, and no lock is held. */
static void kfl_segment_retire(struct kfl_segment *segment)
{
	struct kfl_conn *conn = segment->conn;

	trace_kfl_retire(segment);
	atomic_dec(&conn->lane->nic->segments);
	kfl_count(segments_cancelled, segment->outcome == KFL_UNTOUCHED);
	segment->retired(segment);
	kfl_conn_put(conn);
}

static ssize_t kfl_segment_post(struct kfl_segment *segment)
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

	kfl_vector_map(&vector, &segment->buf);
	post.msg_biov = vector.vec;
	post.iov_count = vector.count;
	err = kfi_trecvmsg(conn->lane->rx, &post, KFI_COMPLETION);
	kfl_vector_unmap(&vector);
	memalloc_noio_restore(noio);
	return err;
}

/*
 * Under segment_mutex: posts or cancels, whichever is due. Returns true if the
 * NIC never had the segment and now never will, so that it can retire.
 */
static bool kfl_segment_advance(struct kfl_segment *segment)
{
	struct kfl_conn *conn = segment->conn;
	ssize_t err = 0;

	if (segment->unwanted || kfl_conn_is_dead(conn)) {
		if (!segment->posted)
			return true;
		/* Whatever this finds, exactly one completion is coming. */
		if (!segment->cancelled)
			err = kfi_cancel(&conn->lane->rx->fid,
					 &segment->context);
		segment->cancelled = err != -EAGAIN;
	} else if (!segment->posted) {
		err = kfl_segment_post(segment);
		segment->posted = !err;
		if (err && !kfl_is_transient(err)) {
			kfl_conn_fail(conn, "cannot expose memory: error %zd",
				      err);
			return true;
		}
	}

	if (kfl_is_transient(err)) {
		kfl_note_refusal(conn, err, segment->buf.len,
				 &segment->refused_since);
		kfl_retry_later(conn, 1);
	}
	return false;
}

/* Releases segment_mutex. */
static void kfl_segment_advance_unlock(struct kfl_segment *segment)
{
	bool done = kfl_segment_advance(segment);

	if (done)
		list_del_init(&segment->entry);
	mutex_unlock(&segment->conn->segment_mutex);
	if (done)
		kfl_segment_retire(segment);
}

void kfl_segment_expose(struct kfl_segment *segment)
{
	struct kfl_conn *conn = segment->conn;

	trace_kfl_expose(segment);
	kfl_count(segments_exposed, 1);
	kfl_conn_get(conn);
	mutex_lock(&conn->segment_mutex);
	list_add_tail(&segment->entry, &conn->segments);
	kfl_segment_advance_unlock(segment);
}
EXPORT_SYMBOL_GPL(kfl_segment_expose);

/* Harmless before exposure and after retirement. A transfer under way goes on. */
void kfl_segment_cancel(struct kfl_segment *segment)
{
	mutex_lock(&segment->conn->segment_mutex);
	segment->unwanted = true;
	if (list_empty(&segment->entry))
		mutex_unlock(&segment->conn->segment_mutex);
	else
		kfl_segment_advance_unlock(segment);
}
EXPORT_SYMBOL_GPL(kfl_segment_cancel);

/* For retries, and for the teardown, when every segment is unwanted. */
void kfl_segments_advance(struct kfl_conn *conn)
{
	struct kfl_segment *segment, *next;

	for (;;) {
		mutex_lock(&conn->segment_mutex);
		next = NULL;
		list_for_each_entry(segment, &conn->segments, entry) {
			if (kfl_segment_advance(segment)) {
				next = segment;
				list_del_init(&next->entry);
				break;
			}
		}
		mutex_unlock(&conn->segment_mutex);
		if (!next)
			return;
		kfl_segment_retire(next);
	}
}

static enum kfl_outcome kfl_outcome_of(const struct kfl_event *event)
{
	if (event->err == ECANCELED)
		return KFL_UNTOUCHED;
	if (event->err)
		return KFL_BROKEN;
	if (!(event->flags & KFI_RMA))
		return KFL_WAS_SENT_TO;
	return event->flags & KFI_WRITE ? KFL_WAS_WRITTEN : KFL_WAS_READ;
}

static void kfl_segment_complete(struct kfl_context *context,
				 const struct kfl_event *event)
{
	struct kfl_segment *segment =
		container_of(context, struct kfl_segment, context);
	struct kfl_conn *conn = segment->conn;

	mutex_lock(&conn->segment_mutex);
	segment->posted = false;
	if (event->err == EAGAIN) {
		/* The NIC had no room for it after all. */
		kfl_count(busy_retries, 1);
		atomic64_inc(&conn->retries);
		kfl_retry_later(conn, msecs_to_jiffies(KFL_STARVED_DELAY_MS));
		mutex_unlock(&conn->segment_mutex);
		return;
	}
	list_del_init(&segment->entry);
	mutex_unlock(&conn->segment_mutex);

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
	kfl_segment_retire(segment);
}

/* Leaves buf alone. A handle recurs only after 2^32 others have retired. */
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
	segment->posted = false;
	segment->unwanted = false;
	segment->cancelled = false;
}
EXPORT_SYMBOL_GPL(kfl_segment_init);
