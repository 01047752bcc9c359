// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Memory regions. An access that has the wrong key, direction or bounds
 * matches nothing, so its sender retries it and then gets EREMOTEIO.
 */

#include "refused.h"
#include "soft.h"

#define SOFT_REMOTE_ACCESS (KFI_REMOTE_READ | KFI_REMOTE_WRITE)

struct soft_region {
	struct kfid_mr fid;
	struct soft_domain *domain;
	struct soft_buffer *buffer;
	u64 access;
	struct soft_ctx *rx;
	atomic_t events; /* raised or to be raised, and not yet reported */
	bool has_entry; /* a list entry of the NIC */
	bool enabling; /* until its event queue is told */

	/* Under rx->lock. Once enabled it holds its key, even if not live. */
	struct list_head entry;
	bool live;
};

static struct soft_region *to_soft_region(struct kfid *fid)
{
	return container_of(fid, struct soft_region, fid.fid);
}

/* Under rx->lock. */
static struct soft_region *soft_region_find(struct soft_ctx *rx, u64 key)
{
	struct soft_region *region;

	list_for_each_entry(region, &rx->regions, entry)
		if (region->fid.key == key)
			return region;
	return NULL;
}

static void soft_region_attach(struct soft_region *region,
			       struct soft_event *event)
{
	atomic_inc(&region->events);
	atomic_inc(&region->rx->busy);
	event->region = region;
}

/* Under rx->lock. */
bool soft_region_match(struct soft_ctx *rx, const struct soft_frame *frame,
		       struct soft_match *match)
{
	struct soft_region *region =
		soft_region_find(rx, be64_to_cpu(frame->tag));
	bool reads = frame->kind == SOFT_READ;
	u64 access = reads ? KFI_REMOTE_READ : KFI_REMOTE_WRITE;
	u64 offset = be64_to_cpu(frame->operand);
	size_t len = be32_to_cpu(frame->length);
	struct soft_event *event = match->event;

	if (!region || !region->live || !(region->access & access) ||
	    offset > region->buffer->len || len > region->buffer->len - offset)
		return false;

	soft_region_attach(region, event);
	event->silent = !(rx->caps & KFI_RMA_EVENT);
	event->len = len;
	event->result.op_context = region->fid.fid.context;
	event->result.flags = KFI_RMA | access;
	if (frame->flags & SOFT_FRAME_CQ_DATA)
		event->result.flags |= KFI_REMOTE_CQ_DATA;
	match->result = SOFT_OK;
	soft_buffer_iter(region->buffer, &match->data, reads ? WRITE : READ,
			 offset, len);
	return true;
}

static void soft_region_go_live(struct soft_region *region)
{
	spin_lock(&region->rx->lock);
	region->live = region->has_entry;
	region->enabling = false;
	spin_unlock(&region->rx->lock);
}

void soft_region_reported(struct soft_event *event)
{
	struct soft_region *region = event->region;

	if (event->links_region) {
		soft_region_go_live(region);
		soft_eq_report_region(region->domain->eq, &region->fid.fid,
				      !region->has_entry);
	}
	if (atomic_dec_and_test(&region->events))
		wake_up_var(&region->events);
}

/* kfi_cxi then waits for an event that only this handler's work can report. */
static bool soft_region_would_deadlock(const struct soft_region *region)
{
	return soft_violation(
		region->rx->cq == soft_cq_being_handled(),
		"a completion handler enabled or closed a region of its queue");
}

static bool soft_region_claim_key(struct soft_region *region)
{
	struct soft_ctx *rx = region->rx;
	bool free;

	spin_lock(&rx->lock);
	free = !soft_region_find(rx, region->fid.key);
	if (free)
		list_add_tail(&region->entry, &rx->regions);
	spin_unlock(&rx->lock);
	return free;
}

static void soft_region_disable(struct soft_region *region)
{
	spin_lock(&region->rx->lock);
	list_del_init(&region->entry);
	spin_unlock(&region->rx->lock);
	wait_var_event(&region->events, !atomic_read(&region->events));
	if (region->has_entry)
		soft_service_give(&region->domain->service,
				  region->rx->entries);
}

static int soft_region_enable(struct kfid *fid, int command, void *arg)
{
	struct soft_region *region = to_soft_region(fid);
	bool later = region->domain->eq_reports_regions;
	struct soft_event *event;

	if (command != KFI_ENABLE || soft_wrong_context(true) || !region->rx)
		return -EINVAL;
	if (!later && soft_region_would_deadlock(region))
		return -EDEADLK;
	if (!soft_region_claim_key(region))
		return -KFI_ENOKEY;
	region->has_entry = soft_service_take(&region->domain->service,
					      region->rx->entries);
	if (!later && region->has_entry) {
		soft_region_go_live(region);
		return 0;
	}
	event = later ? soft_event_new(region->rx, GFP_KERNEL) : NULL;
	if (!event) {
		soft_region_disable(region);
		return later ? -ENOMEM : -EIO;
	}
	region->enabling = true;
	event->links_region = true;
	event->silent = true;
	soft_region_attach(region, event);
	soft_event_raise(event);
	return 0;
}

/* A context that does not suit binds nothing, and only enable says so. */
static int soft_region_bind(struct kfid *fid, struct kfid *other, u64 flags)
{
	struct soft_region *region = to_soft_region(fid);
	u64 needed = KFI_RMA | (region->access & SOFT_REMOTE_ACCESS);
	struct soft_ctx *rx;

	if (!other || region->rx)
		return -EINVAL;
	if (other->fclass != KFI_CLASS_RX_CTX)
		return -ENOSYS;
	if (flags)
		return -KFI_EBADFLAGS;
	rx = container_of(other, struct soft_ctx, fid.fid);
	if (soft_violation(rx->endpoint->domain != region->domain,
			   "a region was bound to another domain's context"))
		return -EINVAL;
	if (rx->enabled && !(needed & ~rx->caps)) {
		atomic_inc(&rx->bound_regions);
		region->rx = rx;
	}
	return 0;
}

static int soft_region_close(struct kfid *fid)
{
	struct soft_region *region = to_soft_region(fid);

	if (soft_wrong_context(true))
		return -EINVAL;
	if (!list_empty_careful(&region->entry)) {
		if (soft_region_would_deadlock(region))
			return -EDEADLK;
		soft_violation(READ_ONCE(region->enabling),
			       "a region was closed before its enable ended");
		soft_region_disable(region);
	}
	if (region->rx)
		atomic_dec(&region->rx->bound_regions);
	atomic_dec(&region->domain->users);
	kfree(region->buffer);
	kfree(region);
	return 0;
}

static struct kfi_ops soft_region_fid_ops = {
	.close = soft_region_close,
	.bind = soft_region_bind,
	.control = soft_region_enable,
	.ops_open = SOFT_REFUSED,
};

/* memory->tag is the key. */
static int soft_region_open(struct kfid *parent,
			    const struct kfi_msg_tagged *memory, u64 access,
			    u64 offset, u64 flags, struct kfid_mr **out)
{
	struct soft_region *region;
	struct soft_buffer *buffer;

	if (soft_wrong_context(true) || !out)
		return -EINVAL;
	*out = NULL;
	if (flags && !offset)
		return -KFI_EBADFLAGS;
	if (offset || !(access & SOFT_REMOTE_ACCESS))
		return -EINVAL;
	if (memory->tag > SOFT_TAG_MAX)
		return -KFI_EKEYREJECTED;
	buffer = soft_buffer_map(memory, GFP_KERNEL);
	if (IS_ERR(buffer))
		return PTR_ERR(buffer);
	soft_count(regions_opened, 1);
	region = kzalloc(sizeof(*region), GFP_KERNEL);
	if (!region) {
		kfree(buffer);
		return -ENOMEM;
	}

	region->domain = container_of(parent, struct soft_domain, fid.fid);
	region->buffer = buffer;
	region->access = access;
	INIT_LIST_HEAD(&region->entry);
	region->fid.fid.fclass = KFI_CLASS_MR;
	region->fid.fid.context = memory->context;
	region->fid.fid.ops = &soft_region_fid_ops;
	region->fid.key = memory->tag;
	atomic_inc(&region->domain->users);
	*out = &region->fid;
	return 0;
}

static int soft_regv(struct kfid *parent, const struct kvec *vec, size_t count,
		     u64 access, u64 offset, u64 key, u64 flags,
		     struct kfid_mr **out, void *context)
{
	return soft_region_open(
		parent, SOFT_POST(KFI_KVEC, vec, count, 0, key, context),
		access, offset, flags, out);
}

static int soft_regbv(struct kfid *parent, const struct bio_vec *vec,
		      size_t count, u64 access, u64 offset, u64 key, u64 flags,
		      struct kfid_mr **out, void *context)
{
	return soft_region_open(
		parent, SOFT_POST(KFI_BVEC, vec, count, 0, key, context),
		access, offset, flags, out);
}

static int soft_regsgl(struct kfid *parent, const struct scatterlist *vec,
		       size_t count, u64 access, u64 offset, u64 key, u64 flags,
		       struct kfid_mr **out, void *context)
{
	return soft_region_open(parent,
				SOFT_POST(KFI_SGL, vec, count, 0, key, context),
				access, offset, flags, out);
}

static int soft_reg(struct kfid *parent, const void *buf, size_t len,
		    u64 access, u64 offset, u64 key, u64 flags,
		    struct kfid_mr **out, void *context)
{
	return soft_regv(parent, SOFT_KVEC(buf, len), 1, access, offset, key,
			 flags, out, context);
}

struct kfi_ops_mr soft_region_ops = {
	.reg = soft_reg,
	.regv = soft_regv,
	.regbv = soft_regbv,
	.regsgl = soft_regsgl,
	.regattr = SOFT_REFUSED,
};
