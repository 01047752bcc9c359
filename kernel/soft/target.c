// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An arriving request's way to a context, and there to a receive or a region. */

#include "soft.h"

/* Under nic->lock. Returns NULL with the reason in match->result. */
static struct soft_ctx *soft_find_target(struct soft_nic *nic,
					 const struct soft_frame *frame,
					 struct soft_match *match)
{
	unsigned int index = be16_to_cpu(frame->target_rx);
	struct soft_endpoint *ep;

	match->result = SOFT_NO_VNI;
	list_for_each_entry(ep, &nic->endpoints, entry) {
		if (ep->vni != be16_to_cpu(frame->vni))
			continue;
		match->result = SOFT_FAILED;
		if (ep->pid == frame->target_pid && index < ep->rx_count &&
		    ep->rx[index] && ep->rx[index]->enabled)
			return ep->rx[index];
	}
	return NULL;
}

/* Under rx->lock. */
static bool soft_match_in(struct soft_ctx *rx, u32 source_nic,
			  const struct soft_frame *frame,
			  struct soft_match *match)
{
	if (frame->kind == SOFT_SEND || frame->flags & SOFT_FRAME_TAGGED)
		return soft_receive_match(rx, source_nic, frame, match);
	return soft_region_match(rx, frame, match);
}

/* Under nic->lock. Whether the sender's completion is due on rx's queue. */
static bool soft_sent_to_itself(const struct soft_ctx *rx, u32 source_nic,
				const struct soft_frame *frame)
{
	const struct soft_endpoint *ep = rx->endpoint;
	size_t i;

	if (source_nic != soft_nic_address(ep->domain->nic->ip) ||
	    frame->source_pid != ep->pid)
		return false;
	for (i = 0; i < ep->tx_count; i++)
		if (ep->tx[i] && ep->tx[i]->cq == rx->cq &&
		    atomic_read(&ep->tx[i]->busy))
			return true;
	return false;
}

/*
 * The caller moves match->data, if any, and then raises match->event, if any.
 * An unmatched request is invisible to the consumer, but its event still
 * takes room in the hardware queue.
 */
void soft_match_request(struct soft_nic *nic, u32 source_nic,
			const struct soft_frame *frame,
			struct soft_match *match)
{
	struct soft_event *event = soft_event_new(NULL, GFP_NOIO);
	struct soft_ctx *rx;

	*match = (struct soft_match){ .result = SOFT_FAILED };
	if (!event)
		return;

	spin_lock(&nic->lock);
	rx = soft_find_target(nic, frame, match);
	if (rx) {
		event->ctx = rx;
		match->event = event;
		spin_lock(&rx->lock);
		if (soft_match_in(rx, source_nic, frame, match)) {
			event->lingers =
				soft_sent_to_itself(rx, source_nic, frame);
		} else {
			atomic_inc(&rx->busy);
			event->silent = true;
			match->result = SOFT_NO_MATCH;
			soft_count(unmatched, 1);
		}
		spin_unlock(&rx->lock);
	}
	spin_unlock(&nic->lock);
	if (!rx)
		kfree(event);
}
