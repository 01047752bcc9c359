// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Completion queues, in kfi_cxi's two stages. Events first wait in a model of
 * the NIC's queue; a work item then sorts them into successes and errors and,
 * if a read has found the queue empty since last time, calls the handler.
 */

#include "refused.h"
#include "soft.h"

#define SOFT_CQ_DEFAULT_SIZE 2048

static struct soft_cq *to_soft_cq(struct kfid_cq *fid)
{
	return container_of(fid, struct soft_cq, fid);
}

static void soft_event_arrive(struct soft_event *event)
{
	struct soft_cq *cq = event->ctx->cq;
	bool overflow;

	spin_lock(&cq->lock);
	list_add_tail(&event->entry, &cq->hardware);
	overflow = ++cq->hardware_count == 2 * cq->size + 1;
	/* Under the lock: once the work has the event, cq may be closed. */
	queue_work_on(cq->cpu, soft_cq_wq, &cq->work);
	spin_unlock(&cq->lock);
	soft_violation(overflow, "a hardware event queue overflowed");
}

static void soft_event_release(struct work_struct *work)
{
	struct soft_event *event =
		container_of(work, struct soft_event, hold.work);
	unsigned long wait = soft_fault_wait(&event->fault);

	if (wait)
		queue_delayed_work(soft_net_wq, &event->hold, wait);
	else
		soft_event_arrive(event);
}

/* Until raised, the event may simply be freed. */
struct soft_event *soft_event_new(struct soft_ctx *ctx, gfp_t gfp)
{
	struct soft_event *event = kzalloc(sizeof(*event), gfp);

	if (event)
		event->ctx = ctx;
	return event;
}

void soft_event_raise(struct soft_event *event)
{
	unsigned long delay = soft_reorder_delay();

	event->fault = soft_fault_draw(SOFT_AT_EVENT, event->len);
	if (!delay && !event->fault.kind) {
		soft_event_arrive(event);
		return;
	}
	INIT_DELAYED_WORK(&event->hold, soft_event_release);
	queue_delayed_work(soft_net_wq, &event->hold, delay);
}

/* Moves one event to where reads find it; false if there was none. */
static bool soft_cq_report_next(struct soft_cq *cq, bool *visible)
{
	struct soft_event *event;
	struct soft_ctx *ctx;

	spin_lock(&cq->lock);
	event = list_first_entry_or_null(&cq->hardware, struct soft_event,
					 entry);
	if (event) {
		list_del(&event->entry);
		cq->hardware_count--;
	}
	spin_unlock(&cq->lock);
	if (!event)
		return false;

	ctx = event->ctx;
	if (event->recv)
		soft_receive_reported(event);
	if (event->silent && !event->result.err) {
		kfree(event);
	} else {
		spin_lock(&cq->lock);
		list_add_tail(&event->entry,
			      event->result.err ? &cq->errors : &cq->successes);
		cq->unread_count++;
		spin_unlock(&cq->lock);
		*visible = true;
	}
	/* Last, so that as on kfi_cxi a close may still find ctx busy. */
	if (atomic_dec_and_test(&ctx->busy))
		wake_up_var(&ctx->busy);
	return true;
}

static void soft_cq_work(struct work_struct *work)
{
	struct soft_cq *cq = container_of(work, struct soft_cq, work);
	bool visible = false, fire;

	mutex_lock(&cq->event_mutex);
	while (soft_cq_report_next(cq, &visible))
		;

	spin_lock(&cq->lock);
	fire = visible && cq->armed && cq->fid.comp_handler;
	if (fire)
		cq->armed = false;
	spin_unlock(&cq->lock);
	if (fire)
		cq->fid.comp_handler(&cq->fid, cq->fid.fid.context);
	mutex_unlock(&cq->event_mutex);
}

struct soft_cq *soft_cq_being_handled(void)
{
	struct work_struct *work = current_work();

	if (!work || work->func != soft_cq_work)
		return NULL;
	return container_of(work, struct soft_cq, work);
}

bool soft_cq_is_saturated(struct soft_cq *cq)
{
	return READ_ONCE(cq->unread_count) >= cq->size ||
	       READ_ONCE(cq->hardware_count) >= cq->size;
}

static void soft_cq_take(struct soft_cq *cq, struct list_head *queue,
			 void *entry, size_t size)
{
	struct soft_event *event =
		list_first_entry(queue, struct soft_event, entry);

	memcpy(entry, &event->result, size);
	list_del(&event->entry);
	cq->unread_count--;
	kfree(event);
}

static ssize_t soft_cq_read(struct kfid_cq *fid, void *entries, size_t count)
{
	struct soft_cq *cq = to_soft_cq(fid);
	ssize_t none = -EAGAIN;
	size_t taken;

	if (soft_wrong_context(false) || !entries)
		return -EINVAL;

	spin_lock(&cq->lock);
	for (taken = 0; taken < count; taken++) {
		if (!list_empty(&cq->errors)) {
			none = -KFI_EAVAIL;
			break;
		}
		if (list_empty(&cq->successes)) {
			cq->armed = true;
			break;
		}
		soft_cq_take(cq, &cq->successes,
			     entries + taken * cq->entry_size, cq->entry_size);
	}
	spin_unlock(&cq->lock);
	return taken || !count ? taken : none;
}

static ssize_t soft_cq_readerr(struct kfid_cq *fid,
			       struct kfi_cq_err_entry *entry, u64 flags)
{
	struct soft_cq *cq = to_soft_cq(fid);
	ssize_t taken = -EAGAIN;

	if (soft_wrong_context(false) || !entry)
		return -EINVAL;

	spin_lock(&cq->lock);
	if (!list_empty(&cq->errors)) {
		soft_cq_take(cq, &cq->errors, entry,
			     offsetof(struct kfi_cq_err_entry, err_data));
		entry->buf = ZERO_SIZE_PTR; /* not valid: fault on use */
		entry->err_data_size = 0;
		taken = 1;
	}
	spin_unlock(&cq->lock);
	return taken;
}

static const char *soft_cq_strerror(struct kfid_cq *fid, int prov_errno,
				    const void *err_data, char *text,
				    size_t len)
{
	return NULL;
}

static int soft_cq_close(struct kfid *fid)
{
	struct soft_cq *cq = container_of(fid, struct soft_cq, fid.fid);
	struct soft_event *event, *next;

	if (soft_wrong_context(true) ||
	    soft_violation(soft_cq_being_handled(),
			   "a completion handler closed a completion queue"))
		return -EDEADLK;
	flush_workqueue(soft_cq_wq);
	if (atomic_read(&cq->users))
		return -EBUSY;

	list_splice(&cq->errors, &cq->successes);
	list_for_each_entry_safe(event, next, &cq->successes, entry)
		kfree(event);
	atomic_dec(&cq->domain->users);
	kfree(cq);
	return 0;
}

static struct kfi_ops soft_cq_fid_ops = {
	.close = soft_cq_close,
	.bind = SOFT_REFUSED,
	.control = SOFT_REFUSED,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_cq soft_cq_ops = {
	.read = soft_cq_read,
	.readerr = soft_cq_readerr,
	.strerror = soft_cq_strerror,
	.readfrom = SOFT_REFUSED,
	.sread = SOFT_REFUSED,
	.sreadfrom = SOFT_REFUSED,
	.signal = SOFT_REFUSED,
};

static size_t soft_cq_entry_size(enum kfi_cq_format format)
{
	switch (format) {
	case KFI_CQ_FORMAT_CONTEXT:
		return offsetofend(struct kfi_cq_tagged_entry, op_context);
	case KFI_CQ_FORMAT_MSG:
		return offsetofend(struct kfi_cq_tagged_entry, len);
	case KFI_CQ_FORMAT_UNSPEC:
	case KFI_CQ_FORMAT_DATA:
		return offsetofend(struct kfi_cq_tagged_entry, data);
	case KFI_CQ_FORMAT_TAGGED:
		return sizeof(struct kfi_cq_tagged_entry);
	}
	return 0;
}

int soft_cq_open(struct kfid_domain *parent, struct kfi_cq_attr *attr,
		 struct kfid_cq **out, kfi_comp_handler handler, void *context)
{
	struct kfi_cq_attr defaults = {};
	struct soft_cq *cq;

	attr = attr ?: &defaults;
	if (soft_wrong_context(true) || !out)
		return -EINVAL;
	if (attr->flags & ~KFI_AFFINITY || attr->wait_obj != KFI_WAIT_NONE ||
	    attr->wait_cond != KFI_CQ_COND_NONE || attr->wait_set ||
	    !soft_cq_entry_size(attr->format))
		return -ENOSYS;
	if (soft_violation((unsigned int)attr->signaling_vector >= nr_cpu_ids,
			   "a completion queue's CPU does not exist"))
		return -EINVAL;
	cq = kzalloc(sizeof(*cq), GFP_KERNEL);
	if (!cq)
		return -ENOMEM;

	cq->domain = container_of(parent, struct soft_domain, fid);
	cq->size = attr->size ?: SOFT_CQ_DEFAULT_SIZE;
	cq->entry_size = soft_cq_entry_size(attr->format);
	cq->cpu = attr->signaling_vector;
	cq->armed = true;
	INIT_WORK(&cq->work, soft_cq_work);
	mutex_init(&cq->event_mutex);
	spin_lock_init(&cq->lock);
	INIT_LIST_HEAD(&cq->hardware);
	INIT_LIST_HEAD(&cq->successes);
	INIT_LIST_HEAD(&cq->errors);
	cq->fid.fid.fclass = KFI_CLASS_CQ;
	cq->fid.fid.context = context;
	cq->fid.fid.ops = &soft_cq_fid_ops;
	cq->fid.ops = &soft_cq_ops;
	cq->fid.comp_handler = handler;
	atomic_inc(&cq->domain->users);
	*out = &cq->fid;
	return 0;
}
