// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Choosing a provider and one of its domains. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "ring/fabric_library.h"

/*
 * This has the same structures as 1.17, which we also accept. But efa takes a
 * request for 1.17 as a wish for no RDMA on its first two devices.
 */
#define API_VERSION FI_VERSION(1, 18)
/* Before libfabric 2.2, cxi sends no longer message without the peer's help. */
#define EARLY_CXI_PIECE (4 * KIB)
/* rxm sizes its queues on verbs by FI_UNIVERSE_SIZE, which may be this small. */
#define VERBS_SHARE 16
#define TCP_SHARE 32
/* cxi's queues are as long as we ask. Each peer gets this much of them. */
#define CXI_QUOTA 32
#define CXI_USUAL_QUEUE 1024
/* A larger quota would only make the completion queue larger. */
#define LARGEST_QUOTA 128

/* The layout of cxi's authorisation key. */
struct service_key {
	uint32_t service;
	uint16_t vni;
};

/* What cxi tells of a NIC, in its prov_attr. */
struct cxi_nic {
	uint32_t version, address;
	/* The service that it has found for this user, or 0, and a VNI of that. */
	uint32_t service, vni;
};

static const char *const usual_providers[] = { "cxi", "efa", "verbs", "tcp" };

/* Before 2.2, lnx puts its links first, as in "shm+tcp;ofi_rxm:lnx". */
const char *fabric_provider(const struct fi_info *info)
{
	const char *name = info->fabric_attr->prov_name;
	const char *colon = strrchr(name, ':');

	return colon && !strcmp(colon, ":lnx") ? colon + 1 : name;
}

bool fabric_is(const struct fi_info *info, const char *provider)
{
	const char *name = fabric_provider(info);

	return strcspn(name, ";") == strlen(provider) &&
	       !strncasecmp(name, provider, strlen(provider));
}

bool fabric_uses_ip(const struct fi_info *info)
{
	/* lnx reports its link's format, but has one of its own. */
	if (fabric_is(info, "lnx"))
		return false;
	return info->addr_format == FI_SOCKADDR ||
	       info->addr_format == FI_SOCKADDR_IN ||
	       info->addr_format == FI_SOCKADDR_IN6;
}

static bool is_before(unsigned int major, unsigned int minor)
{
	return FI_VERSION_LT(libfabric.version(), FI_VERSION(major, minor));
}

/*
 * Before 1.18, tcp frees an RMA read twice if its connection ends while the
 * data arrives. So we make none, and keep messages short enough that rxm makes
 * none either.
 */
static bool reads_are_unsafe(const char *provider)
{
	return !strncasecmp(provider, "tcp", strlen("tcp")) && is_before(1, 18);
}

/*
 * On verbs, rxm sends a message that is longer than a piece in segments. It crashes
 * or hangs if a connection ends when only some of those have come. So we send none,
 * unless a peer that does not know of pieces expects its tagged data whole.
 */
static bool segments_are_unsafe(const char *provider)
{
	return !strncasecmp(provider, "verbs", strlen("verbs"));
}

/*
 * Before 2.2, lnx claims the RMA of its links, but gives out one link's key for
 * all of them.
 */
static bool lacks_rma(const char *provider)
{
	return !strcasecmp(provider, "lnx");
}

/* Returns what the provider offers, its first choice first, or NULL. */
static struct fi_info *query(const char *provider, const char *domain,
			     const char *node, uint64_t capabilities,
			     unsigned int share)
{
	struct fi_info *hints = libfabric.dupinfo(NULL), *found = NULL;

	if (!hints)
		return NULL;
	hints->caps = capabilities;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	if (reads_are_unsafe(provider) || segments_are_unsafe(provider)) {
		hints->tx_attr->msg_order = FI_ORDER_SAS;
		hints->rx_attr->msg_order = FI_ORDER_SAS;
	}
	if (!strcasecmp(provider, "cxi") &&
	    share * CXI_QUOTA > CXI_USUAL_QUEUE) {
		hints->tx_attr->size = share * CXI_QUOTA;
		hints->rx_attr->size = share * CXI_QUOTA;
	}
	hints->fabric_attr->prov_name = strdup(provider);
	hints->domain_attr->name = *domain ? strdup(domain) : NULL;
	hints->domain_attr->av_type = FI_AV_TABLE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY | FI_MR_ENDPOINT |
				      FI_MR_HMEM;
	/*
	 * shm must use offsets. Given addresses, it writes into the host's
	 * process without checking a key, and so even after the host has
	 * revoked it.
	 */
	if (strcasecmp(provider, "shm"))
		hints->domain_attr->mr_mode |= FI_MR_VIRT_ADDR;
	if (capabilities & FI_RMA)
		hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	libfabric.getinfo(MIN(API_VERSION, libfabric.version()), node, NULL,
			  node ? FI_SOURCE : 0, hints, &found);
	libfabric.freeinfo(hints);
	return found;
}

static struct fi_info *find(const char *provider,
			    const struct fabric_options *options,
			    const struct address *local, uint64_t capabilities)
{
	struct fi_info *any = query(provider, options->domain, NULL,
				    capabilities, options->share);

	if (!any || !fabric_uses_ip(any) || *options->domain ||
	    address_is_wildcard(local))
		return any;
	libfabric.freeinfo(any);
	return query(provider, "", local->host, capabilities, options->share);
}

static struct fi_info *find_best(const char *provider,
				 const struct fabric_options *options,
				 const struct address *local)
{
	uint64_t needed = FI_TAGGED | (options->device_memory ? FI_HMEM : 0) |
			  (options->share > 1 ? FI_DIRECTED_RECV : 0);
	struct fi_info *info = NULL;

	if (!options->tagged_only && !lacks_rma(provider))
		info = find(provider, options, local, needed | FI_RMA);
	return info ?: find(provider, options, local, needed);
}

static int explain_absence(const struct fabric_options *options,
			   const struct address *local, struct error *error)
{
	struct fabric_options plain = *options;
	struct fi_info *without = NULL;
	uint32_t version = libfabric.version();

	plain.device_memory = false;
	if (options->device_memory)
		without = find_best(options->provider, &plain, local);
	if (without) {
		libfabric.freeinfo(without);
		return fail(
			error, EOPNOTSUPP,
			"the provider %s of this libfabric cannot use device memory (FI_HMEM)",
			options->provider);
	}
	return fail(error, ENODEV,
		    "libfabric %u.%u has no provider %s for %s (see fi_info)",
		    FI_MAJOR(version), FI_MINOR(version),
		    *options->provider ? options->provider :
					 "cxi, efa, verbs or tcp",
		    *options->domain ? options->domain : local->host);
}

static bool replace_key(uint8_t **field, size_t *size,
			const struct fabric_options *options)
{
	struct service_key *key = calloc(1, sizeof(*key));

	if (!key)
		return false;
	key->service = options->service;
	key->vni = options->vni;
	free(*field);
	*field = (uint8_t *)key;
	*size = sizeof(*key);
	return true;
}

/* What the options and the job leave open is as the provider would choose it. */
static int adopt_defaults(struct fabric *fabric, struct fabric_options *options)
{
	const struct fid_nic *nic = fabric->info->nic;
	const struct cxi_nic *found = nic ? nic->prov_attr : NULL;

	fabric->is_vni_named = options->vni;
	if (!options->service && (!found || !found->service))
		return fail(
			fabric->error, EACCES,
			"%s has no CXI service for this user; enable one, or give service= and vni=",
			fabric->info->domain_attr->name);
	fabric->service = options->service = options->service ?: found->service;
	fabric->vni = options->vni = options->vni ?: found->vni;
	return 0;
}

static int authorise(struct fabric *fabric, struct fabric_options options)
{
	struct fi_domain_attr *domain = fabric->info->domain_attr;
	struct fi_ep_attr *endpoint = fabric->info->ep_attr;

	if (!fabric_is(fabric->info, "cxi") && (options.vni || options.service))
		return fail(fabric->error, EINVAL,
			    "vni= and service= are for cxi, not %s",
			    fabric->info->fabric_attr->prov_name);
	if (!fabric_is(fabric->info, "cxi"))
		return 0;
	if (fabric_complete_key(&options, domain->name, fabric->error) ||
	    adopt_defaults(fabric, &options))
		return fabric->error->code;
	if (!replace_key(&domain->auth_key, &domain->auth_key_size, &options) ||
	    !replace_key(&endpoint->auth_key, &endpoint->auth_key_size,
			 &options))
		return fail_memory(fabric->error);
	return 0;
}

/*
 * On cxi the peer must fetch a message that is longer than a piece, and closing
 * the endpoint would wait for it to do so.
 */
size_t fabric_longest_batch(const struct fabric *fabric, uint32_t version)
{
	bool is_early = is_before(2, 2) ||
			FI_VERSION_LT(version, FI_VERSION(2, 2));

	if (is_early && fabric_is(fabric->info, "cxi"))
		return EARLY_CXI_PIECE;
	return fabric->piece_flags ? RING_PIECE : fabric->longest_batch;
}

size_t fabric_longest_message(const struct fabric *fabric,
			      const struct ring_greeting *peer)
{
	return fabric->piece_flags & peer->flags ? RING_PIECE : SIZE_MAX;
}

/*
 * On shm and lnx, a peer that stops can hold a lock of the whole endpoint's. On
 * efa, a peer that claims another's address takes its place in the table.
 */
unsigned int fabric_most_share(const struct fabric *fabric)
{
	if (fabric_is(fabric->info, "cxi"))
		return FABRIC_MAX_SHARE;
	if (fabric_is(fabric->info, "tcp"))
		return TCP_SHARE;
	return fabric_is(fabric->info, "verbs") ? VERBS_SHARE : 1;
}

unsigned int fabric_quota(const struct fabric *fabric)
{
	size_t room =
		MIN(fabric->info->tx_attr->size, fabric->info->rx_attr->size);

	if (fabric->share == 1)
		return UINT_MAX;
	return MAX(MIN(room / fabric->share, LARGEST_QUOTA), 1);
}

/*
 * Between two polls, cxi's overflow buffers are sure to hold 24 MiB, and before 2.2
 * only 4 MiB. With credits, 128 hosts fit. Without them, one host can send a whole
 * queue of commands with their data, which is 2 MiB, or 1 MiB in the shorter batches.
 */
unsigned int fabric_places_without_credits(const struct fabric *fabric)
{
	if (!fabric->has_flow_control)
		return 1;
	return FABRIC_MAX_SHARE / (is_before(2, 2) ? 4 : 11);
}

bool fabric_has_ip_address(const struct fabric *fabric)
{
	return fabric_uses_ip(fabric->info);
}

static bool is_listed(char names[][FABRIC_DOMAIN_SIZE], unsigned int count,
		      const char *name)
{
	while (count--) {
		if (!strcmp(names[count], name))
			return true;
	}
	return false;
}

unsigned int fabric_list_nics(const struct fabric_options *options,
			      char names[][FABRIC_DOMAIN_SIZE],
			      unsigned int most)
{
	unsigned int count = 0;
	struct fi_info *all;

	if (*options->domain ||
	    (*options->provider && strcasecmp(options->provider, "cxi")))
		return 0;
	all = query("cxi", "", NULL, FI_TAGGED, 1);
	/* A NIC is there once for each of its modes. */
	for (struct fi_info *info = all; info && count < most;
	     info = info->next) {
		if (!is_listed(names, count, info->domain_attr->name))
			snprintf(names[count++], FABRIC_DOMAIN_SIZE, "%s",
				 info->domain_attr->name);
	}
	libfabric.freeinfo(all);
	return count;
}

int fabric_choose(struct fabric *fabric, const struct fabric_options *options,
		  const struct address *local)
{
	bool cautious;

	if (*options->provider)
		fabric->info = find_best(options->provider, options, local);
	for (size_t i = 0; !*options->provider && !fabric->info &&
			   i < ARRAY_SIZE(usual_providers);
	     i++)
		fabric->info = find_best(usual_providers[i], options, local);
	if (!fabric->info)
		return explain_absence(options, local, fabric->error);
	fabric->has_rma = fabric->info->caps & FI_RMA &&
			  !options->tagged_only &&
			  !lacks_rma(fabric_provider(fabric->info));
	cautious = reads_are_unsafe(fabric->info->fabric_attr->prov_name);
	fabric->has_rma_reads = fabric->has_rma && !cautious;
	if (cautious)
		fabric->piece_flags = RING_IN_PIECES;
	else if (segments_are_unsafe(fabric->info->fabric_attr->prov_name))
		fabric->piece_flags = RING_PREFERS_PIECES;
	fabric->longest_batch = cautious || fabric_is(fabric->info, "cxi") ?
					RING_PIECE :
					RING_BATCH_SIZE;
	fabric->share = options->share ?: 1;
	fabric->shares_memory = fabric_is(fabric->info, "shm") ||
				fabric_is(fabric->info, "lnx");
	fabric->outlives_close = fabric_is(fabric->info, "cxi");
	fabric->cancels_blindly = fabric_is(fabric->info, "cxi") &&
				  is_before(2, 6);
	fabric->has_flow_control = fabric_is(fabric->info, "cxi");
	fabric->in_software = fabric->shares_memory ||
			      fabric_is(fabric->info, "tcp");
	/*
	 * Providers that share memory are polled. lnx would offer a descriptor
	 * even when one of its links has none, and before 2.1 that of cxi is
	 * always ready.
	 */
	fabric->can_wait = !fabric->shares_memory &&
			   !(fabric_is(fabric->info, "cxi") && is_before(2, 1));
	fabric->inject_size = fabric->info->tx_attr->inject_size;
	/*
	 * Only RMA writes need to complete on delivery, and each asks for that
	 * itself.
	 */
	fabric->info->tx_attr->op_flags &= ~FI_DELIVERY_COMPLETE;
	return authorise(fabric, *options);
}

bool fabric_has_provider(const char *provider)
{
	const struct address anywhere = { "0.0.0.0" };
	struct fabric_options options = {};
	struct error error;
	struct fabric fabric = { &error };

	snprintf(options.provider, sizeof(options.provider), "%s", provider);
	fabric_choose(&fabric, &options, &anywhere);
	libfabric.freeinfo(fabric.info);
	return fabric.info;
}
