// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Completion queues, as consumers open and read them. */

#include "refused.h"
#include "soft.h"

#define SOFT_CQ_DEFAULT_SIZE 2048

static struct soft_cq *to_soft_cq(struct kfid_cq *fid)
{
	return container_of(fid, struct soft_cq, fid);
}

bool soft_cq_is_saturated(struct soft_cq *cq)
{
	return READ_ONCE(cq->unread_count) >= cq->size ||
	       READ_ONCE(cq->hardware_count) >= cq->size;
}

/* Whether a success that is waiting to be read has its data in memory. */
bool soft_cq_points_into(struct soft_cq *cq, const void *memory, size_t len)
{
	struct soft_event *event;
	bool found = false;

	spin_lock(&cq->lock);
	list_for_each_entry(event, &cq->successes, entry)
		found |= event->result.buf >= memory &&
			 event->result.buf < memory + len;
	spin_unlock(&cq->lock);
	return found;
}

/* Returns the sender's handle. */
static kfi_addr_t soft_cq_take(struct soft_cq *cq, struct list_head *queue,
			       void *entry, size_t size)
{
	struct soft_event *event =
		list_first_entry(queue, struct soft_event, entry);
	kfi_addr_t source = event->source;

	/* A format with no room for the data does not announce it. */
	if (size < offsetofend(struct kfi_cq_err_entry, data))
		event->result.flags &= ~KFI_REMOTE_CQ_DATA;
	memcpy(entry, &event->result, size);
	list_del(&event->entry);
	cq->unread_count--;
	kfree(event);
	return source;
}

static ssize_t soft_cq_fetch(struct soft_cq *cq, void *entries, size_t count,
			     kfi_addr_t *sources)
{
	kfi_addr_t source;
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
		source = soft_cq_take(cq, &cq->successes,
				      entries + taken * cq->entry_size,
				      cq->entry_size);
		if (sources)
			sources[taken] = source;
	}
	spin_unlock(&cq->lock);
	return taken || !count ? taken : none;
}

static ssize_t soft_cq_read(struct kfid_cq *fid, void *entries, size_t count)
{
	return soft_cq_fetch(to_soft_cq(fid), entries, count, NULL);
}

static ssize_t soft_cq_readfrom(struct kfid_cq *fid, void *entries,
				size_t count, kfi_addr_t *sources)
{
	if (!sources)
		return -EINVAL;
	return soft_cq_fetch(to_soft_cq(fid), entries, count, sources);
}

/* Cassini's return code for err. Many give EIO; we report a dropped request. */
static int soft_return_code(int err)
{
	switch (err) {
	case EMSGSIZE:
	case ECANCELED:
		return 1;
	case EHOSTUNREACH:
		return 2;
	case EAGAIN:
		return 16;
	case EREMOTEIO:
		return 18;
	case ENOTCONN:
		return 25;
	default:
		return 4;
	}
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
		entry->buf = NULL; /* not valid */
		entry->prov_errno = soft_return_code(entry->err);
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

	cancel_delayed_work_sync(&cq->linger);
	cancel_work_sync(&cq->work);
	soft_service_give(&cq->domain->service, SOFT_EVENT_QUEUES);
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
	.readfrom = soft_cq_readfrom,
	.readerr = soft_cq_readerr,
	.strerror = soft_cq_strerror,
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
	if (!soft_service_take(&cq->domain->service, SOFT_EVENT_QUEUES)) {
		kfree(cq);
		return -ENOSPC;
	}
	cq->size = attr->size ?: SOFT_CQ_DEFAULT_SIZE;
	cq->entry_size = soft_cq_entry_size(attr->format);
	cq->cpu = attr->signaling_vector;
	cq->armed = true;
	INIT_WORK(&cq->work, soft_cq_work);
	INIT_DELAYED_WORK(&cq->linger, soft_cq_stop_lingering);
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
