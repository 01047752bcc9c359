// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A submission queue's commands, from the guest's ring to their completions.
 *
 * A volume that can do so works on the guest's own pages. Other data is copied
 * within one callback, so that a pause need not wait for a back end or a key.
 */
#include "transport/pci/internal.h"

/* One request is held back, so that a register access always finds one. */
#define MOST_COMMANDS (NVME_MAX_DEPTH - 1)

/* This is mapped and not allocated, so only the requests in use cost memory. */
struct pci_sq_memory {
	char slots[NVME_MAX_DEPTH][NVME_PAGE];
	struct pci_request requests[NVME_MAX_DEPTH];
};

static const struct guest_memory *memory_of(const struct pci_sq *sq)
{
	return &sq->function->machine.memory;
}

bool pci_sq_has_room(const struct pci_sq *sq)
{
	return sq->base.active < MOST_COMMANDS;
}

/* Everything is checked in our copy of @command, which the guest cannot change. */
static struct pci_request *get_request(struct pci_sq *sq,
				       const struct nvme_command *command)
{
	struct pci_request *request = STAILQ_FIRST(&sq->free);

	if (request) {
		STAILQ_REMOVE_HEAD(&sq->free, link);
	} else {
		request = &sq->memory->requests[sq->requests_made];
		request->base.slot = sq->memory->slots[sq->requests_made++];
	}
	request->base.queue = &sq->base;
	request->base.command = *command;
	atomic_signal_fence(memory_order_seq_cst);
	request->base.data = NULL;
	request->base.length = 0;
	request->resets = sq->resets;
	return request;
}

static void leave_guest_pages(struct pci_sq *sq, struct pci_request *request)
{
	if (!request->in_place)
		return;
	request->in_place = false;
	if (--sq->in_place)
		return;
	if (sq->has_stopped)
		pci_sq_let_go(sq);
	if (sq->pause)
		pci_sq_obey(sq);
}

void pci_recycle(struct nvme_request *request)
{
	struct pci_sq *sq = to_pci_sq(request->queue);

	leave_guest_pages(sq, to_pci_request(request));
	STAILQ_INSERT_HEAD(&sq->free, to_pci_request(request), link);
	if (sq->ring.head != sq->ring.tail)
		loop_defer(sq->base.loop, &sq->poller);
}

struct nvme_completion pci_sq_run(struct pci_sq *sq,
				  const struct nvme_command *command,
				  const struct nvme_connect_data *data)
{
	struct pci_request *request = get_request(sq, command);

	request->made_up = true;
	if (data) {
		request->base.data =
			memcpy(request->base.slot, data, sizeof(*data));
		request->base.length = sizeof(*data);
	}
	/*
	 * A queue that is closing completes nothing, and this status is then
	 * the result.
	 */
	request->base.completion.status = NVME_INTERNAL_ERROR
					  << NVME_STATUS_SHIFT;
	nvme_request_submit(&request->base, NVME_SUCCESS);
	return request->base.completion;
}

static enum nvme_status screen(const struct nvme_command *command)
{
	if (command->opcode == NVME_FABRICS)
		return NVME_INVALID_OPCODE;
	return command->flags & NVME_FLAGS_NOT_PRP ? NVME_INVALID_FIELD :
						     NVME_SUCCESS;
}

static uint32_t after(const struct pci_ring *ring, uint32_t index)
{
	return index + 1 == ring->size ? 0 : index + 1;
}

bool pci_take_commands(struct pci_sq *sq, unsigned int most)
{
	struct pci_ring *ring = &sq->ring;
	const struct nvme_command *entries = ring->entries;
	unsigned int taken = 0;

	for (; taken < most && ring->head != ring->tail &&
	       pci_sq_has_room(sq) && pci_sq_may_run(sq);
	     taken++) {
		struct pci_request *request =
			get_request(sq, &entries[ring->head]);

		ring->head = after(ring, ring->head);
		request->made_up = false;
		request->base.length = nvme_implied_length(&request->base);
		nvme_request_submit(&request->base,
				    screen(&request->base.command));
	}
	return taken;
}

bool pci_gather(struct nvme_request *request, uint32_t block_size)
{
	struct pci_sq *sq = to_pci_sq(request->queue);

	if (!pci_sq_may_run(sq) ||
	    !pci_find_pages(memory_of(sq), request, block_size))
		return false;
	to_pci_request(request)->in_place = true;
	sq->in_place++;
	return true;
}

bool pci_fetch_waiting(struct pci_sq *sq)
{
	struct pci_request *request;
	bool fetched = false;

	while ((request = STAILQ_FIRST(&sq->unfetched)) && pci_sq_may_run(sq)) {
		struct nvme_request *base = &request->base;

		STAILQ_REMOVE_HEAD(&sq->unfetched, link);
		nvme_request_execute(base, pci_copy(memory_of(sq), base,
						    base->length, false));
		fetched = true;
	}
	return fetched;
}

void pci_fetch(struct nvme_request *request)
{
	struct pci_sq *sq = to_pci_sq(request->queue);

	STAILQ_INSERT_TAIL(&sq->unfetched, to_pci_request(request), link);
	pci_fetch_waiting(sq);
}

static void send_data(const struct pci_sq *sq, struct nvme_request *request)
{
	enum nvme_status status;

	if (!request->reply_length || !request->data)
		return;
	status = pci_copy(memory_of(sq), request, request->reply_length, true);
	if (status)
		request->completion.status = status << NVME_STATUS_SHIFT |
					     NVME_DO_NOT_RETRY;
}

/* The guest takes an entry as whole once it sees the phase, in the last word. */
static void write_entry(struct pci_cq *cq, const struct nvme_request *request)
{
	struct nvme_completion *entries = cq->ring.entries;
	struct nvme_completion *entry = &entries[cq->ring.tail];
	const struct nvme_completion *done = &request->completion;

	entry->result = done->result;
	entry->queue_head = to_pci_sq(request->queue)->ring.head;
	entry->queue_id = done->queue_id;
	__atomic_store_n((uint32_t *)&entry->id,
			 (uint32_t)(done->status | cq->phase) << 16 | done->id,
			 __ATOMIC_RELEASE);
	cq->ring.tail = after(&cq->ring, cq->ring.tail);
	cq->phase ^= !cq->ring.tail;
	cq->unsignalled++;
}

bool pci_post_completions(struct pci_sq *sq)
{
	struct pci_cq *cq = sq->cq;
	struct pci_request *request;
	bool posted = false;

	while ((request = STAILQ_FIRST(&cq->unposted)) && pci_sq_may_run(sq) &&
	       after(&cq->ring, cq->ring.tail) != cq->ring.head) {
		STAILQ_REMOVE_HEAD(&cq->unposted, link);
		send_data(sq, &request->base);
		write_entry(cq, &request->base);
		nvme_request_release(&request->base);
		posted = true;
	}
	return posted;
}

void pci_respond(struct nvme_request *base)
{
	struct pci_request *request = to_pci_request(base);
	struct pci_sq *sq = to_pci_sq(base->queue);

	if (request->made_up || request->resets != sq->resets) {
		nvme_request_release(base);
		return;
	}
	leave_guest_pages(sq, request);
	STAILQ_INSERT_TAIL(&sq->cq->unposted, request, link);
	pci_post_completions(sq);
	loop_defer(sq->base.loop, &sq->poller);
}

static void drop_from(struct pci_request_list *list, struct pci_sq *sq)
{
	struct pci_request_list all = STAILQ_HEAD_INITIALIZER(all);
	struct pci_request *request;

	STAILQ_CONCAT(&all, list);
	while ((request = STAILQ_FIRST(&all))) {
		STAILQ_REMOVE_HEAD(&all, link);
		if (request->base.queue == &sq->base)
			nvme_request_release(&request->base);
		else
			STAILQ_INSERT_TAIL(list, request, link);
	}
}

void pci_drop_waiting(struct pci_sq *sq)
{
	drop_from(&sq->unfetched, sq);
	drop_from(&sq->cq->unposted, sq);
}

int pci_requests_init(struct pci_sq *sq)
{
	STAILQ_INIT(&sq->free);
	STAILQ_INIT(&sq->unfetched);
	sq->memory = pages_map(sizeof(*sq->memory));
	return sq->memory ? 0 : -ENOMEM;
}

void pci_requests_destroy(struct pci_sq *sq)
{
	pages_unmap(sq->memory, sizeof(*sq->memory));
}
