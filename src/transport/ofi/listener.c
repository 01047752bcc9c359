// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a listener offers, and how it admits a host to the fabric. */
#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "transport/ofi/ofi.h"

static int read_options(const struct address *address,
			struct fabric_options *options, struct error *error)
{
	if (uri_apply_query(address->options, fabric_option, options, error))
		return error->code;
	if (options->device_memory)
		return fail(error, EINVAL, "hmem is an option for hosts");
	return 0;
}

int ofi_resolve(struct address *address, int family, struct error *error)
{
	/*
	 * libfabric is loaded here, on the control thread, because loading is
	 * too slow for a poll group.
	 */
	return read_options(address, &(struct fabric_options){}, error) ?:
		       ip_resolve_host(address, family, error)		?:
		       fabric_load(error);
}

static int note_terms(struct ofi_terms *terms, struct fabric *trial)
{
	struct ring_greeting *offer = &terms->offer;
	unsigned int most = fabric_most_share(trial);

	if (fabric_describe(trial, offer))
		return trial->error->code;
	if (terms->options.share > most)
		return fail(trial->error, EINVAL,
			    "share= can be at most %u with the provider %s",
			    most, offer->provider);
	memset(offer->address, 0, sizeof(offer->address));
	offer->address_length = 0;
	memcpy(terms->options.provider, offer->provider,
	       sizeof(offer->provider));
	/* Hosts learn one VNI from the offer, so every NIC must use that. */
	terms->options.vni = trial->vni;
	terms->always_shares = trial->outlives_close;
	terms->gives_credits = trial->has_flow_control;
	terms->places_without_credits = fabric_places_without_credits(trial);
	terms->share = terms->options.share ?: terms->always_shares ? most : 1;
	terms->uses_local_address = fabric_has_ip_address(trial) &&
				    !*terms->options.domain;
	return 0;
}

/*
 * Opens a trial endpoint, so that options which cannot work are refused now and
 * not when a host connects. The first that opens settles the terms.
 */
static int try_domain(struct ofi_terms *terms, const char *domain,
		      const struct address *address, struct error *error)
{
	struct fabric_options options = terms->options;
	struct fabric trial = {};

	*error = (struct error){};
	memcpy(options.domain, domain, sizeof(options.domain));
	options.share = 1;
	if (!fabric_open(&trial, &options, address, error) && !terms->share)
		note_terms(terms, &trial);
	fabric_close(&trial);
	return error->code;
}

/* A NIC that does not work is left out, unless none does. */
static int draw_up(struct ofi_terms *terms, const struct address *address,
		   struct error *error)
{
	unsigned int found;

	if (read_options(address, &terms->options, error))
		return error->code;
	found = fabric_list_nics(&terms->options, terms->nics, OFI_MAX_NICS);
	if (found < 2)
		return try_domain(terms, terms->options.domain, address, error);
	for (unsigned int i = 0; i < found; i++) {
		if (try_domain(terms, terms->nics[i], address, error))
			log_line("not using %s: %s", terms->nics[i],
				 error->text);
		else
			memmove(terms->nics[terms->nic_count++], terms->nics[i],
				sizeof(terms->nics[i]));
	}
	return terms->nic_count ? 0 : error->code;
}

int ofi_prepare_listen(struct nvme_port *port, struct error *error)
{
	struct ofi_terms *terms = calloc(1, sizeof(*terms));
	struct error outcome = {};

	if (!terms)
		return fail_memory(error);
	if (draw_up(terms, &port->address, &outcome) ||
	    ofi_start_workers(&outcome)) {
		free(terms);
		*error = outcome;
		return error->code;
	}
	port->context = terms;
	return 0;
}

int ofi_listen(struct nvme_port *port, struct error *error)
{
	struct ofi_terms *terms = port->context;
	int result = ip_listen(port, ofi_adopt, terms, error);

	if (result)
		free(terms);
	return result;
}

void ofi_stop_listen(struct nvme_port *port)
{
	free(ip_listener_context(port));
	ip_stop_listen(port);
}

void ofi_refuse(struct ofi_queue *queue, const struct error *error)
{
	queue->link.error = *error;
	link_refuse(&queue->link);
	ofi_close_if_failed(queue);
}

static void answer(struct ofi_queue *queue, struct ring_greeting greeting)
{
	struct link *link = &queue->link;

	if (queue->has_credits)
		greeting.flags |= RING_CREDITS;
	if (link->error.code || link_start(link))
		link_refuse(link);
	else
		queue->greeted = !link_send_greeting(link, &greeting);
	ofi_close_if_failed(queue);
}

/*
 * A receive takes only what comes from its host's address with its queue's tag.
 * A host can claim any address, so one that had another's tag as well could have
 * that host's messages put into its own buffers.
 */
static int check_tag(struct ofi_queue *queue)
{
	uint64_t tag = ring_batch_tag(queue->link.generation);
	struct ofi_queue *other;

	TAILQ_FOREACH(other, &queue->endpoint->queues, endpoint_link) {
		if (other->link.peer.fabric &&
		    ring_batch_tag(other->link.generation) == tag)
			return fail(
				&queue->link.error, EEXIST,
				"another connection has that generation; connect again");
	}
	return 0;
}

void ofi_admit(struct ofi_queue *queue)
{
	struct fabric *fabric = &queue->endpoint->fabric;
	struct link *link = &queue->link;

	link->fabric = fabric;
	/* The batches are part of the quota. */
	queue->most_transfers =
		MAX(fabric_quota(fabric), LINK_SENDS + 1) - LINK_SENDS;
	if (!check_tag(queue) &&
	    !fabric_open_turn(fabric, link->generation, false, &link->error))
		fabric_meet(fabric, &link->peer, &queue->hello,
			    *queue->terms.options.domain ? NULL :
							   &queue->base.peer,
			    &link->error);
	answer(queue, queue->endpoint->answer);
	ofi_queue_rouse(queue);
}

void ofi_greet(struct ofi_queue *queue)
{
	struct ring_greeting *hello = &queue->hello;
	struct link *link = &queue->link;

	if (!link_read_greeting(link, hello, "host"))
		return;
	link->generation = hello->generation;
	queue->terms.options.tagged_only |= hello->flags & RING_TAGGED_ONLY;
	if (hello->flags & RING_ON_SOCKET ||
	    link_check_providers(link, hello, &queue->terms.offer)) {
		answer(queue, (struct ring_greeting){});
		return;
	}
	queue->has_credits = queue->terms.gives_credits &&
			     hello->flags & RING_CREDITS;
	ofi_place(queue);
}
