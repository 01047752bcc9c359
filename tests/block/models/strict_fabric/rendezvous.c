// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Messages that are over their sender's eager limit. The first bytes of one are
 * copied when it is matched, and the NIC fetches the rest.
 *
 * Before 2.6, cancelling a receive that was matched in software succeeds at once.
 * cxi frees its request, to which the NIC later reports, and gives up its mapping.
 * The fetch goes on, to an I/O address that the next mapping can get.
 */
#include "strict.h"

void *place_of_arrival(struct pending *op)
{
	if (!op->arrival && getenv("STRICT_FETCH"))
		op->arrival = malloc(op->data.iov_len);
	return op->arrival ?: op->data.iov_base;
}

bool begin_fetch(struct nic *nic, struct pending *op, size_t length)
{
	size_t eager = strtoul(getenv("STRICT_EAGER") ?: "2048", NULL, 10);

	if (!op || !op->arrival)
		return false;
	if (!file_holds("STRICT_FETCH", length)) {
		memcpy(op->data.iov_base, op->arrival, length);
		return false;
	}
	memcpy(op->data.iov_base, op->arrival, MIN(length, eager));
	op->arrived = length;
	move(op, &nic->running, &nic->fetching);
	fprintf(stderr, "cxi is fetching a batch to %p\n", op->data.iov_base);
	return true;
}

bool end_fetch(struct nic *nic, struct fi_cq_msg_entry *entry)
{
	struct op_list *fetching = &nic->fetching;

	for (unsigned int i = 0; i < fetching->count; i++) {
		struct pending *op = &fetching->ops[i];
		bool fetched_into_registered_memory = op->region;

		RULE(fetched_into_registered_memory);
		if (file_holds("STRICT_FETCH", op->arrived))
			continue;
		memcpy(op->data.iov_base, op->arrival, op->arrived);
		fprintf(stderr, "cxi has fetched a batch\n");
		if (op->is_cancelled) {
			fprintf(stderr,
				"cxi has used a request that it had freed\n");
			free(op->arrival);
			*op = fetching->ops[--fetching->count];
			return false;
		}
		*entry = (struct fi_cq_msg_entry){ op->context,
						   FI_RECV | FI_TAGGED,
						   op->arrived };
		move(op, fetching, &nic->running);
		return true;
	}
	return false;
}

ssize_t cancel_fetch(struct nic *nic, struct pending *op)
{
	if (!is_before(2, 6) || op->is_cancelled)
		return -FI_ENOENT;
	op->is_cancelled = true;
	nic->cancelled.ops[nic->cancelled.count++] =
		(struct pending){ FI_RECV, .context = op->context };
	fprintf(stderr, "cxi has cancelled a receive that it is filling\n");
	return 0;
}

/* Regions close just before their endpoint too, which is then not polled again. */
void unmap_fetches(const struct region *region)
{
	struct op_list *fetching = &region->nic->fetching;

	for (unsigned int i = 0; i < fetching->count; i++) {
		if (fetching->ops[i].region == region)
			fetching->ops[i].region = NULL;
	}
}
