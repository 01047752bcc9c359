// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Lanes: a context pair, and the handler that empties its completion queue. */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include <kfi_errno.h>

#include "link/internal.h"

#define KFL_CQ_BATCH 8
#define KFL_UNMATCHED_ATTEMPTS 4096

/* Overflow is fatal on hardware, so count everything that could be pending. */
#define KFL_CQ_SIZE                                                        \
	(KFL_RECEIVE_BUFFERS * KFL_RECEIVE_BUFFER_SIZE / KFW_MESSAGE_MIN + \
	 KFL_LANE_TRANSMITS + KFL_SEGMENT_BUDGET + KFL_MAX_HANDSHAKES +    \
	 KFL_UNMATCHED_ATTEMPTS)

static void kfl_dispatch(struct kfl_context *context, u64 flags, size_t len,
			 void *data, int err)
{
	struct kfl_event event = { flags, len, data, err };

	context->complete(context, &event);
}

/* Only a read that finds the queue empty re-arms the handler. */
static void kfl_lane_drain(struct kfl_lane *lane)
{
	struct kfi_cq_tagged_entry batch[KFL_CQ_BATCH];
	struct kfi_cq_err_entry failed = {};
	ssize_t count, i;

	for (;;) {
		count = kfi_cq_read(lane->cq, batch, ARRAY_SIZE(batch));
		for (i = 0; i < count; i++)
			kfl_dispatch(batch[i].op_context, batch[i].flags,
				     batch[i].len, batch[i].buf, 0);
		if (count > 0)
			continue;
		if (count != -KFI_EAVAIL)
			break;
		if (kfi_cq_readerr(lane->cq, &failed, 0) == 1)
			kfl_dispatch(failed.op_context, failed.flags,
				     failed.len, NULL, failed.err);
	}
	if (count != -EAGAIN)
		pr_err_ratelimited("cannot read completions: error %zd\n",
				   count);
}

/*
 * Errors overtake successes, so a buffer that an error retired may still hold
 * messages until the queue reads empty. Only then is it safe to post again.
 */
static void kfl_lane_service(struct kfl_lane *lane, bool drain)
{
	unsigned int noio = memalloc_noio_save();

	mutex_lock(&lane->mutex);
	if (!lane->closing) {
		if (drain)
			kfl_lane_drain(lane);
		kfl_inboxes_post(lane);
	}
	mutex_unlock(&lane->mutex);
	memalloc_noio_restore(noio);
}

/* Only here has the provider finished with all that it has reported. */
static void kfl_lane_handler(struct kfid_cq *cq, void *lane)
{
	kfl_lane_service(lane, true);
}

static void kfl_lane_repost(struct work_struct *work)
{
	kfl_lane_service(container_of(work, struct kfl_lane, repost_work.work),
			 false);
}

static int kfl_lane_open_contexts(struct kfl_lane *lane)
{
	struct kfi_cq_attr cq_attr = {
		.size = KFL_CQ_SIZE,
		.flags = KFI_AFFINITY,
		.format = KFI_CQ_FORMAT_TAGGED,
		.wait_obj = KFI_WAIT_NONE,
		.signaling_vector = lane->cpu,
	};
	struct kfid_ep *endpoint = lane->nic->endpoint;
	size_t longest = kfl_longest_message();
	int err;

	err = kfi_cq_open(lane->nic->domain, &cq_attr, &lane->cq,
			  kfl_lane_handler, lane);
	if (err)
		return err;
	err = kfi_tx_context(endpoint, lane->index, NULL, &lane->tx, NULL);
	if (err)
		return err;
	err = kfi_rx_context(endpoint, lane->index, NULL, &lane->rx, NULL);
	if (err)
		return err;
	err = kfi_ep_bind(lane->tx, &lane->cq->fid, KFI_TRANSMIT);
	if (err)
		return err;
	err = kfi_ep_bind(lane->rx, &lane->cq->fid, KFI_RECV);
	if (err)
		return err;
	err = kfi_setopt(&lane->rx->fid, KFI_OPT_ENDPOINT,
			 KFI_OPT_MIN_MULTI_RECV, &longest, sizeof(longest));
	if (err)
		return err;
	return kfi_enable(lane->tx) ?: kfi_enable(lane->rx);
}

/* Spreads a NIC's lanes evenly over its CPUs, and each NIC's from another. */
static int kfl_lane_cpu(const struct kfl_nic *nic, unsigned int index)
{
	unsigned int near = cpumask_weight(&nic->cpus), number;
	unsigned int skip = index * near / min(near, kfl_config.contexts);
	int cpu = cpumask_first(&nic->cpus);

	if (sscanf(kfl_nic_name(nic), "cxi%u", &number) == 1)
		skip += number * KFL_CLIENT_LANES;
	for (skip %= near; skip; skip--)
		cpu = cpumask_next(cpu, &nic->cpus);
	return cpu;
}

struct kfl_lane *kfl_lane_open(struct kfl_nic *nic, unsigned int index)
{
	int cpu = kfl_lane_cpu(nic, index), node = cpu_to_node(cpu), err;
	struct kfl_lane *lane = kzalloc_node(sizeof(*lane), GFP_KERNEL, node);

	if (!lane)
		return ERR_PTR(-ENOMEM);
	lane->nic = nic;
	lane->index = index;
	lane->cpu = cpu;
	mutex_init(&lane->mutex);
	INIT_DELAYED_WORK(&lane->repost_work, kfl_lane_repost);

	err = kfl_pool_init(&lane->pool, node);
	if (!err)
		err = kfl_inboxes_init(lane, node);
	if (!err)
		err = kfl_lane_open_contexts(lane);
	if (err) {
		kfl_lane_close(lane);
		return ERR_PTR(err);
	}
	kfl_lane_service(lane, false);
	return lane;
}

/* Closing the receive context is the only safe way to take back its buffers. */
void kfl_lane_close(struct kfl_lane *lane)
{
	mutex_lock(&lane->mutex);
	lane->closing = true;
	mutex_unlock(&lane->mutex);
	cancel_delayed_work_sync(&lane->repost_work);

	kfl_close_object(lane->tx);
	if (kfl_close_object(lane->rx) || kfl_close_object(lane->cq))
		return; /* leak what the NIC may still reach */
	kfl_inboxes_free(lane);
	kfl_pool_destroy(&lane->pool);
	kfree(lane);
}
