// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Event queues. All that they report here is that a region has been enabled. */

#include "refused.h"
#include "soft.h"

#define SOFT_EQ_SIZE 65536

struct soft_eq {
	struct kfid_eq fid;
	struct soft_fabric *fabric;
	size_t size;
	atomic_t users;

	spinlock_t lock; /* everything below */
	struct list_head successes, errors;
	size_t count;
	bool armed, overrun; /* an overrun is for good */
};

struct soft_notice {
	struct list_head entry;
	struct kfi_eq_err_entry body; /* a success is a prefix of this */
};

static struct soft_eq *to_soft_eq(struct kfid *fid)
{
	return container_of(fid, struct soft_eq, fid.fid);
}

struct soft_eq *soft_eq_get(struct kfid *fid)
{
	atomic_inc(&to_soft_eq(fid)->users);
	return to_soft_eq(fid);
}

void soft_eq_put(struct soft_eq *eq)
{
	atomic_dec(&eq->users);
}

/* The handler fires once, and again only after a read has found nothing. */
void soft_eq_report_region(struct soft_eq *eq, struct kfid *region, bool failed)
{
	struct soft_notice *notice = kzalloc(sizeof(*notice), GFP_NOIO);
	bool fire;

	spin_lock(&eq->lock);
	eq->overrun |= !notice || eq->count == eq->size;
	if (eq->overrun) {
		kfree(notice);
	} else {
		notice->body.fid = region;
		notice->body.context = region->context;
		list_add_tail(&notice->entry,
			      failed ? &eq->errors : &eq->successes);
		eq->count++;
	}
	fire = eq->armed && eq->fid.event_handler;
	eq->armed = false;
	spin_unlock(&eq->lock);
	if (fire)
		eq->fid.event_handler(&eq->fid, eq->fid.fid.context);
}

/* Under the lock. */
static ssize_t soft_eq_take(struct soft_eq *eq, struct list_head *queue,
			    void *entry, size_t size, u64 flags)
{
	struct soft_notice *notice =
		list_first_entry_or_null(queue, struct soft_notice, entry);

	if (!notice)
		return eq->overrun ? -KFI_EOVERRUN : -EAGAIN;
	memcpy(entry, &notice->body, size);
	if (!(flags & KFI_PEEK)) {
		list_del(&notice->entry);
		eq->count--;
		kfree(notice);
	}
	return size;
}

static ssize_t soft_eq_read(struct kfid_eq *fid, u32 *type, void *entry,
			    size_t len, u64 flags)
{
	const size_t size = sizeof(struct kfi_eq_entry);
	struct soft_eq *eq = to_soft_eq(&fid->fid);
	ssize_t got;

	if (soft_wrong_context(false) || !type || !entry)
		return -EINVAL;
	spin_lock(&eq->lock);
	if (!list_empty(&eq->errors))
		got = -KFI_EAVAIL;
	else if (!list_empty(&eq->successes) && len < size)
		got = -KFI_ETOOSMALL;
	else
		got = soft_eq_take(eq, &eq->successes, entry, size, flags);
	eq->armed |= got == -EAGAIN;
	spin_unlock(&eq->lock);
	if (got > 0)
		*type = KFI_MR_COMPLETE;
	return got;
}

static ssize_t soft_eq_readerr(struct kfid_eq *fid,
			       struct kfi_eq_err_entry *entry, u64 flags)
{
	struct soft_eq *eq = to_soft_eq(&fid->fid);
	ssize_t got;

	if (soft_wrong_context(false) || !entry)
		return -EINVAL;
	spin_lock(&eq->lock);
	got = soft_eq_take(eq, &eq->errors, entry, sizeof(*entry), flags);
	spin_unlock(&eq->lock);
	return got;
}

static const char *soft_eq_strerror(struct kfid_eq *fid, int prov_errno,
				    const void *err_data, char *text,
				    size_t len)
{
	return NULL;
}

static int soft_eq_close(struct kfid *fid)
{
	struct soft_eq *eq = to_soft_eq(fid);
	struct soft_notice *notice, *next;

	if (atomic_read(&eq->users))
		return -EBUSY;
	list_splice(&eq->errors, &eq->successes);
	list_for_each_entry_safe(notice, next, &eq->successes, entry)
		kfree(notice);
	atomic_dec(&eq->fabric->users);
	kfree(eq);
	return 0;
}

static struct kfi_ops soft_eq_fid_ops = {
	.close = soft_eq_close,
	.bind = SOFT_REFUSED,
	.control = SOFT_REFUSED,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_eq soft_eq_ops = {
	.read = soft_eq_read,
	.readerr = soft_eq_readerr,
	.strerror = soft_eq_strerror,
	.write = SOFT_REFUSED,
	.sread = SOFT_REFUSED,
};

int soft_eq_open(struct kfid_fabric *parent, struct kfi_eq_attr *attr,
		 struct kfid_eq **out, kfi_event_handler handler, void *context)
{
	struct soft_eq *eq;

	if (soft_wrong_context(true) || !out)
		return -EINVAL;
	if (attr && (attr->size > SOFT_EQ_SIZE || attr->flags & ~KFI_WRITE ||
		     attr->wait_obj != KFI_WAIT_NONE || attr->wait_set))
		return -ENOSYS;
	eq = kzalloc(sizeof(*eq), GFP_KERNEL);
	if (!eq)
		return -ENOMEM;

	eq->fabric = container_of(parent, struct soft_fabric, fid);
	eq->size = attr ? attr->size : SOFT_EQ_SIZE; /* 0 is not the default */
	eq->armed = true;
	spin_lock_init(&eq->lock);
	INIT_LIST_HEAD(&eq->successes);
	INIT_LIST_HEAD(&eq->errors);
	eq->fid.fid.fclass = KFI_CLASS_EQ;
	eq->fid.fid.context = context;
	eq->fid.fid.ops = &soft_eq_fid_ops;
	eq->fid.ops = &soft_eq_ops;
	eq->fid.event_handler = handler;
	atomic_inc(&eq->fabric->users);
	*out = &eq->fid;
	return 0;
}
