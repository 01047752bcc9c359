// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Operations that were still running when their endpoint closed. */
#include "strict.h"

/* The memory of the latest messages among them. */
static struct {
	void *page;
	uint64_t in_use_until;
} abandoned[USUAL_QUEUE];
static atomic_uint abandoned_count;

/* The NIC may still use such an address, so nothing else must have it. */
__attribute__((destructor)) static void check_abandoned(void)
{
	for (unsigned int i = 0; i < MIN(abandoned_count, USUAL_QUEUE); i++) {
		void *page = abandoned[i].page;

		if (now_ns() < abandoned[i].in_use_until)
			RULE(!msync(page, 1, MS_ASYNC) && !is_writable(page));
	}
}

static void note_abandoned(const struct pending *op)
{
	unsigned int index = abandoned_count++ % USUAL_QUEUE;
	void *page = (void *)rounddown((uintptr_t)op->data.iov_base, 4 * KIB);

	abandoned[index].page = page;
	abandoned[index].in_use_until = now_ns() + RETRIES_NS;
	if (is_stalled(op))
		fprintf(stderr, "cxi has given up on the message at %p\n",
			page);
}

bool abandon(const struct op_list *list)
{
	bool is_stuck = false;

	for (unsigned int i = 0; i < list->count; i++) {
		const struct pending *op = &list->ops[i];

		is_stuck |= is_stalled(op);
		/* This does not abort, because a process that is exiting may do it. */
		if (is_rma(op))
			fprintf(stderr, "cxi may still use a buffer\n");
		else if (op->is_on_device)
			RULE(op->access == FI_SEND);
		else if (op->access == FI_SEND || op->tag & DATA_TAG ||
			 op->arrived)
			note_abandoned(op);
	}
	return is_stuck;
}
