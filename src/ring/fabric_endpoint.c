// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An endpoint's life, and meeting its peers. */
#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <sys/random.h>

#include "ring/fabric_library.h"

/*
 * This allows two operations for each command of the deepest queue, and its
 * batches.
 */
#define COMPLETIONS 1024

/*
 * These numbers come from cxi's extensions, whose header is installed only by
 * builds that have cxi.
 */
#define CXI_CONTROL(number) (-(0xccc << 16) + (number))
#define CXI_SET_MR_MATCH_EVENTS CXI_CONTROL(3)
#define CXI_SET_OPTIMIZED_MRS CXI_CONTROL(5)

static int open_domain(struct fabric *fabric)
{
	struct fi_info *info = fabric->info;
	struct fid *domain;
	int result = libfabric.fabric(info->fabric_attr, &fabric->fabric, NULL);

	result = result ?:
			  fi_domain(fabric->fabric, info, &fabric->domain, NULL);
	if (result || !fabric_is(info, "cxi"))
		return result;
	/*
	 * Without both of these settings, a key that was closed can still reach
	 * memory.
	 */
	domain = &fabric->domain->fid;
	return fi_control(domain, CXI_SET_MR_MATCH_EVENTS, &(bool){ true }) ?:
		       fi_control(domain, CXI_SET_OPTIMIZED_MRS,
				  &(bool){ false });
}

static int open_completions(struct fabric *fabric)
{
	struct fi_cq_attr wanted = {
		.size = fabric->share > 1 ?
				2 * fabric->share * fabric_quota(fabric) :
				COMPLETIONS,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = FI_WAIT_FD,
	};

	if (fabric->can_wait &&
	    !fi_cq_open(fabric->domain, &wanted, &fabric->cq, NULL)) {
		if (fi_control(&fabric->cq->fid, FI_GETWAIT, &fabric->wait_fd))
			fabric->wait_fd = -1;
		return 0;
	}
	wanted.wait_obj = FI_WAIT_NONE;
	return fi_cq_open(fabric->domain, &wanted, &fabric->cq, NULL);
}

static int open_endpoint(struct fabric *fabric)
{
	struct fi_av_attr table = { .type = FI_AV_TABLE,
				    .count = fabric->share };
	struct fid_ep **endpoint = &fabric->endpoint;
	int result = fi_av_open(fabric->domain, &table, &fabric->av, NULL);

	result = result ?: open_completions(fabric);
	result = result ?:
			  fi_endpoint(fabric->domain, fabric->info, endpoint,
				      NULL);
	result = result ?: fi_ep_bind(*endpoint, &fabric->av->fid, 0);
	result = result ?:
			  fi_ep_bind(*endpoint, &fabric->cq->fid,
				     FI_TRANSMIT | FI_RECV);
	return result ?: fi_enable(*endpoint);
}

int fabric_open(struct fabric *fabric, const struct fabric_options *options,
		const struct address *local, struct error *error)
{
	struct saved_signals saved;
	int result;

	*fabric = (struct fabric){ error, .wait_fd = -1 };
	TAILQ_INIT(&fabric->waiting);
	TAILQ_INIT(&fabric->due);
	fabric_reclaim_addresses();
	/*
	 * Keys start at a random number, so that a late transfer for an earlier
	 * endpoint at this address matches none.
	 */
	if (getrandom(&fabric->next_key, sizeof(fabric->next_key), 0) < 0)
		return fail_errno(error, "cannot get a random number");
	if (fabric_load(error))
		return error->code;
	/*
	 * This also keeps other threads from making a query. Before 2.2, that would
	 * free what lnx has noted of ours, and needs until the domain is open.
	 */
	fabric_save_signals(&saved);
	result = fabric_choose(fabric, options, local);
	if (result) {
		fabric_restore_signals(&saved);
		return result;
	}
	result =
		fabric_check(error, open_domain(fabric), "cannot open its domain") ?:
			fabric_check(error, open_endpoint(fabric),
				     "cannot open an endpoint");
	fabric_restore_signals(&saved);
	if (result == -EINVAL && fabric_is(fabric->info, "verbs"))
		return fail_within(
			error, "the provider verbs (try FI_UNIVERSE_SIZE=16)");
	if (result && !fabric->domain && fabric->service)
		return fail_within(
			error,
			"the provider cxi, with service %u and VNI %u on %s",
			fabric->service, fabric->vni,
			fabric->info->domain_attr->name);
	if (result)
		return fail_within(error, "the provider %s",
				   fabric->info->fabric_attr->prov_name);
	return 0;
}

static void deregister_all(struct fabric *fabric)
{
	while (!LIST_EMPTY(&fabric->regions))
		fabric_deregister(fabric, LIST_FIRST(&fabric->regions));
}

/*
 * rxm closes a connection before it takes that connection's last completions, and
 * crashes when it posts a receive there again. So they are taken first, and dropped.
 * A read can take as few as one of them, and need not report it. On Soft-RoCE
 * more can come while it closes, for which the program sets FI_OFI_RXM_USE_SRX.
 */
static void drain_verbs(struct fabric *fabric)
{
	struct fi_cq_err_entry failure = {};
	struct fi_cq_msg_entry entry;

	/* An endpoint with no region has had no traffic, and may not be enabled. */
	if (LIST_EMPTY(&fabric->regions) || !fabric_is(fabric->info, "verbs"))
		return;
	for (int i = 0; i < COMPLETIONS; i++) {
		if (fi_cq_read(fabric->cq, &entry, 1) == -FI_EAVAIL)
			fi_cq_readerr(fabric->cq, &failure, 0);
		failure.err_data_size = 0;
	}
}

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

bool fabric_close(struct fabric *fabric)
{
	bool can_close;

	if (!fabric->info)
		return true;
	/*
	 * Regions that are bound to the endpoint must close before it. Other
	 * regions must close after it, since its operations may still use them.
	 */
	if (fabric->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		deregister_all(fabric);
	drain_verbs(fabric);
	can_close = fabric_can_close(fabric);
	if (can_close)
		CLOSE(fabric->endpoint);
	deregister_all(fabric);
	fabric_cut_peers_off(fabric);
	if (can_close) {
		CLOSE(fabric->cq);
		CLOSE(fabric->av);
		CLOSE(fabric->domain);
		CLOSE(fabric->fabric);
	}
	fabric_close_turn(fabric);
	fabric_reclaim_addresses();
	libfabric.freeinfo(fabric->info);
	*fabric = (struct fabric){ fabric->error, .wait_fd = -1 };
	return can_close;
}

int fabric_describe(struct fabric *fabric, struct ring_greeting *greeting)
{
	size_t length = sizeof(greeting->address);
	int result =
		fi_getname(&fabric->endpoint->fid, greeting->address, &length);

	snprintf(greeting->provider, sizeof(greeting->provider), "%s",
		 fabric_provider(fabric->info));
	greeting->flags = (fabric->has_rma ? 0 : RING_TAGGED_ONLY) |
			  fabric->piece_flags;
	greeting->libfabric_version = libfabric.version();
	greeting->protocol = fabric->info->ep_attr->protocol;
	greeting->protocol_version = fabric->info->ep_attr->protocol_version;
	greeting->vni = fabric->is_vni_named ? fabric->vni : 0;
	greeting->chosen_vni = fabric->is_vni_named ? 0 : fabric->vni;
	greeting->address_length = length;
	return fabric_check(fabric->error, result,
			    "cannot get the endpoint's address");
}

int fabric_meet(struct fabric *fabric, struct fabric_peer *peer,
		const struct ring_greeting *greeting,
		const struct address *expected, struct error *error)
{
	struct address claimed;
	fi_addr_t address;

	/*
	 * The endpoint must be on the peer's own machine. Otherwise a peer
	 * could make us connect to anyone.
	 */
	if (expected && fabric_uses_ip(fabric->info)) {
		address_from_socket(&claimed, (const void *)greeting->address);
		if (strcmp(claimed.host, expected->host))
			return fail(
				error, EPROTO,
				"the endpoint is at '%s', not at %s; to use a second network, give domain= on both sides",
				claimed.host, expected->host);
	}
	if (fi_av_insert(fabric->av, greeting->address, 1, &address, 0, NULL) !=
	    1)
		return fail(error, EHOSTUNREACH,
			    "the provider %s cannot reach the peer's address",
			    greeting->provider);
	*peer = (struct fabric_peer){
		fabric, error, address,
		fabric_longest_batch(fabric, greeting->libfabric_version),
		fabric_longest_message(fabric, greeting)
	};
	TAILQ_INIT(&peer->refused_receives);
	TAILQ_INIT(&peer->refused_transmits);
	TAILQ_INIT(&peer->running);
	TAILQ_INIT(&peer->finished);
	LIST_INSERT_HEAD(&fabric->peers, peer, link);
	fabric->has_had_peers = true;
	return 0;
}
