// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which queues share an endpoint, and which NIC it opens on.
 *
 * On cxi each domain takes one of a NIC's 255 resource groups, and each endpoint
 * pins 36 MiB, so queues always share. On tcp and verbs, a transfer to a frozen
 * host may end only when the endpoint closes. So queues there get an endpoint
 * each, unless the listener's share= accepts that to save memory.
 *
 * Each endpoint has a domain to itself. A domain is for one thread at a time, so
 * this lets a worker open and close one while the poll group uses the others.
 */
#include <errno.h>

#include "base/log.h"
#include "transport/ofi/ofi.h"

/* Of an endpoint. Most are the provider's, and tcp takes the most. */
#define DESCRIPTORS 14
/*
 * Hosts leave things behind that only closing clears: an entry in the table of
 * addresses, and if they were busy, messages that nobody will receive. So an
 * endpoint wears out. It then gets no new queue, and closes after its last.
 */
#define WORN_OUT 2048
#define WEAR_OF_A_BUSY_HOST 64

/* This counts for all poll groups. */
static atomic_uint endpoints_on_nic[OFI_MAX_NICS];

/* The NIC is one of those that are not in the mask @tried. */
static int least_used_nic(const struct ofi_terms *terms, unsigned int tried)
{
	int best = -1;

	for (unsigned int i = 0; i < terms->nic_count; i++) {
		if (!(tried & 1u << i) &&
		    (best < 0 || endpoints_on_nic[i] < endpoints_on_nic[best]))
			best = i;
	}
	return best;
}

int ofi_open_on_a_nic(struct ofi_endpoint *endpoint)
{
	const struct ofi_terms *terms = &endpoint->terms;
	struct fabric_options options = terms->options;
	unsigned int tried = 0;
	int nic;

	options.share = endpoint->share;
	if (!terms->nic_count)
		return fabric_open(&endpoint->fabric, &options,
				   &endpoint->local, &endpoint->error);
	while ((nic = least_used_nic(terms, tried)) >= 0) {
		tried |= 1u << nic;
		memcpy(options.domain, terms->nics[nic],
		       sizeof(options.domain));
		endpoint->error.code = 0;
		if (!fabric_open(&endpoint->fabric, &options, &endpoint->local,
				 &endpoint->error)) {
			endpoint->nic = nic;
			endpoints_on_nic[nic]++;
			break;
		}
		fabric_close(&endpoint->fabric);
	}
	return endpoint->error.code;
}

void ofi_close_on_its_nic(struct ofi_endpoint *endpoint)
{
	if (!fabric_close(&endpoint->fabric))
		log_line(
			"leaving an endpoint open, since cxi cannot close it during flow control");
	else if (endpoint->nic >= 0)
		endpoints_on_nic[endpoint->nic]--;
	endpoint->nic = -1;
}

/* Queues of different listeners may share, if they ask for the same. */
static bool suits(const struct ofi_endpoint *endpoint,
		  const struct ofi_queue *queue)
{
	const struct fabric_options *has = &endpoint->terms.options;
	const struct fabric_options *wants = &queue->terms.options;

	return endpoint->share == queue->terms.share &&
	       !strcmp(has->provider, wants->provider) &&
	       !strcmp(has->domain, wants->domain) &&
	       has->service == wants->service && has->vni == wants->vni &&
	       has->tagged_only == wants->tagged_only &&
	       (!queue->terms.uses_local_address ||
		!strcmp(endpoint->local.host, queue->base.local.host));
}

/*
 * After a send has met an endpoint that was closing, cxi sends nothing more to that
 * address, which the next process on the host's NIC is likely to get.
 */
static bool is_blocked(const struct ofi_endpoint *endpoint,
		       const struct ofi_queue *queue)
{
	const struct ofi_queue *other;

	if (!endpoint->fabric.has_flow_control)
		return false;
	TAILQ_FOREACH(other, &endpoint->queues, endpoint_link) {
		if (other->has_stopped &&
		    !memcmp(other->hello.address, queue->hello.address,
			    MIN(queue->hello.address_length,
				sizeof(queue->hello.address))) &&
		    fabric_is_sending(&other->link.peer))
			return true;
	}
	return false;
}

static bool has_room(const struct ofi_endpoint *endpoint,
		     const struct ofi_queue *queue)
{
	if (endpoint->queue_count >= endpoint->share)
		return false;
	if (endpoint->state != OFI_OPEN)
		return endpoint->state == OFI_OPENING;
	return !endpoint->error.code &&
	       !fabric_seems_jammed(&endpoint->fabric) &&
	       !is_blocked(endpoint, queue);
}

static unsigned int places_of(const struct ofi_queue *queue)
{
	return queue->has_credits ? 1 : queue->terms.places_without_credits;
}

/* The others are used only when no new endpoint can be opened. */
static bool is_fit(const struct ofi_endpoint *endpoint,
		   const struct ofi_queue *queue)
{
	return endpoint->wear < WORN_OUT &&
	       endpoint->load + places_of(queue) <= endpoint->share;
}

/* The fullest is chosen, so that the others can empty and close. */
static struct ofi_endpoint *find_room(const struct ofi_queue *queue,
				      bool if_unfit)
{
	const struct ofi_group *group = queue->base.group_context;
	struct ofi_endpoint *endpoint, *best = NULL;

	LIST_FOREACH(endpoint, &group->endpoints, link) {
		if (suits(endpoint, queue) && has_room(endpoint, queue) &&
		    (if_unfit || is_fit(endpoint, queue)) &&
		    (!best || endpoint->live_count > best->live_count))
			best = endpoint;
	}
	return best;
}

/*
 * Tagged data shares only on cxi, where it moves through copies. rxm never gives
 * back a long send whose host has died.
 */
static bool may_share(const struct ofi_terms *terms)
{
	return terms->share > 1 &&
	       (terms->always_shares || !terms->options.tagged_only);
}

static void join(struct ofi_endpoint *endpoint, struct ofi_queue *queue)
{
	queue->endpoint = endpoint;
	TAILQ_INSERT_TAIL(&endpoint->queues, queue, endpoint_link);
	endpoint->queue_count++;
	endpoint->live_count++;
	endpoint->load += places_of(queue);
	if (endpoint->state == OFI_OPEN)
		ofi_admit(queue);
}

/* After a failure, this returns NULL and the link has the error. */
static struct ofi_endpoint *choose_endpoint(struct ofi_queue *queue)
{
	struct ofi_endpoint *endpoint = NULL;
	unsigned int share = queue->terms.share;

	if (may_share(&queue->terms)) {
		endpoint = find_room(queue, false);
	} else if (nvme_queue_claim_descriptors(&queue->base, DESCRIPTORS)) {
		share = 1;
	} else {
		fail(&queue->link.error, EMFILE,
		     "there is no room for another endpoint (see ulimit -n)");
		return NULL;
	}
	endpoint = endpoint ?: ofi_endpoint_create(queue, share);
	if (!endpoint)
		fail_memory(&queue->link.error);
	return endpoint;
}

void ofi_place(struct ofi_queue *queue)
{
	struct ofi_endpoint *endpoint = choose_endpoint(queue);

	if (endpoint)
		join(endpoint, queue);
	else
		ofi_refuse(queue, &queue->link.error);
}

void ofi_place_again(struct ofi_queue *queue, const struct error *error)
{
	struct ofi_endpoint *endpoint =
		may_share(&queue->terms) ? find_room(queue, true) : NULL;

	ofi_give_place_up(queue);
	if (endpoint)
		join(endpoint, queue);
	else
		ofi_refuse(queue, error);
}

void ofi_note_stop(struct ofi_queue *queue)
{
	queue->endpoint->wear += queue->base.active ? WEAR_OF_A_BUSY_HOST : 1;
}

void ofi_note_parting(struct ofi_queue *queue)
{
	struct ofi_endpoint *endpoint = queue->endpoint;

	endpoint->load -= places_of(queue);
	if (!--endpoint->live_count && endpoint->state == OFI_OPEN)
		loop_defer(endpoint->group->loop, &endpoint->review);
}

void ofi_give_place_up(struct ofi_queue *queue)
{
	TAILQ_REMOVE(&queue->endpoint->queues, queue, endpoint_link);
	queue->endpoint->queue_count--;
	queue->endpoint = NULL;
}
