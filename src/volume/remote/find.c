// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Finding a namespace by what it is, since its number may pass to another. */
#include <stdio.h>
#include <stdlib.h>

#include "base/parse.h"
#include "volume/remote/internal.h"

#define MOST_LISTED 1024

void search_begin(struct search *search, struct volume_config *wanted,
		  unsigned int silence_ms, bool (*interrupted)(void *),
		  void *context)
{
	struct remote_config *remote = &wanted->remote;

	*search = (struct search){ wanted };
	search->host = (struct host_config){
		.transport = &host_tcp,
		.header_digest = remote->header_digest,
		.data_digest = remote->data_digest,
		.depth = REMOTE_DEPTH,
		.timeout_ms = silence_ms,
		.keep_alive_ms = REMOTE_KEEP_ALIVE_MS,
		.interrupted = interrupted,
		.context = context,
	};
	memcpy(search->host.host_nqn, remote->host_nqn, NVME_NQN_FIELD);
	host_choose_name(&search->host);
	memcpy(remote->host_nqn, search->host.host_nqn, NVME_NQN_FIELD);
}

void search_note(struct search *search, const struct address *where,
		 const struct error *error)
{
	char text[ADDRESS_TEXT];

	if (search->problem.code)
		return;
	search->problem = *error;
	fail_within(&search->problem, "%s", address_format(where, text));
}

struct slingstone_device *search_new_device(struct search *search,
					    const struct address *address,
					    const char *nqn)
{
	struct slingstone_device *device = calloc(1, sizeof(*device));

	if (!device) {
		fail_memory(&search->problem);
		return NULL;
	}
	device->config = search->host;
	device->config.address = *address;
	snprintf(device->config.subsystem_nqn, NVME_NQN_FIELD, "%s", nqn);
	return device;
}

struct slingstone_device *search_connect(struct search *search,
					 const struct address *address,
					 const char *nqn)
{
	struct slingstone_device *device =
		search_new_device(search, address, nqn);

	if (!device)
		return NULL;
	if (host_enable(device)) {
		search_note(search, address, &device->error);
		slingstone_close(device);
		return NULL;
	}
	/* From now on no name is resolved, which could take any time. */
	addresses_of_socket(host_tcp_awaits(&device->admin).fd,
			    &(struct address){}, &device->config.address);
	return device;
}

/* Visits the namespaces that can be read, until @visit returns other than 0. */
static int visit_namespaces(struct slingstone_device *device,
			    int (*visit)(struct slingstone_device *, void *),
			    void *context)
{
	uint32_t ids[HOST_LIST_LENGTH], last = 0;
	int result = 0;
	size_t i;

	do {
		if (host_list_namespaces(device, last, ids))
			return device->error.code;
		for (i = 0; !result && i < HOST_LIST_LENGTH && ids[i] > last;
		     i++) {
			last = ids[i];
			result = host_choose_namespace(device, last) ?
					 device->admin.broken.code :
					 visit(device, context);
		}
	} while (!result && i == HOST_LIST_LENGTH);
	return result;
}

static int has_identity(struct slingstone_device *device, void *identity)
{
	return !uuid_compare(device->info.uuid, identity) ||
	       !uuid_compare(device->nguid, identity);
}

/* Returns 1 if the device is now on the wanted namespace, 0 if there is none. */
static int choose(struct slingstone_device *device,
		  struct volume_config *wanted)
{
	uint32_t id = wanted->remote.namespace_id;

	if (uuid_is_null(wanted->identity))
		return host_choose_namespace(device, id) ?: 1;
	if (id && !host_choose_namespace(device, id) &&
	    has_identity(device, wanted->identity))
		return 1;
	return visit_namespaces(device, has_identity, wanted->identity);
}

void search_subsystem(struct search *search, const struct address *address,
		      const char *nqn)
{
	struct slingstone_device *device = search_connect(search, address, nqn);
	int result;

	if (!device)
		return;
	/* Watching comes first, so that no change slips in between. */
	result = host_watch_namespaces(device) ?:
						 choose(device, search->wanted);
	if (result > 0) {
		search->found = device;
		return;
	}
	if (result)
		search_note(search, address, &device->error);
	slingstone_close(device);
}

static int describe(struct volume_config *config,
		    const struct slingstone_device *device, struct error *error)
{
	const struct slingstone_info *info = &device->info;
	uint32_t expected = config->block_size;

	if (uuid_is_null(info->uuid))
		return fail(
			error, EOPNOTSUPP,
			"namespace %u has no UUID, NGUID or EUI-64 to know it by",
			info->namespace_id);
	if (expected ? info->block_size != expected :
		       info->block_size != 512 && info->block_size != 4096)
		return fail(error, EOPNOTSUPP,
			    "namespace %u has %u-byte blocks",
			    info->namespace_id, info->block_size);
	if (info->bytes < config->size)
		return fail(error, EOPNOTSUPP, "namespace %u has shrunk",
			    info->namespace_id);
	if (uuid_is_null(config->identity))
		uuid_copy(config->identity, info->uuid);
	uuid_copy(config->remote.first_identity, info->uuid);
	config->size = info->bytes;
	config->block_size = info->block_size;
	config->read_only |= info->read_only;
	config->remote.namespace_id = info->namespace_id;
	config->remote.address = device->config.address;
	memcpy(config->remote.subsystem_nqn, device->config.subsystem_nqn,
	       NVME_NQN_FIELD);
	return 0;
}

static void ask_endpoints(struct search *search)
{
	const struct remote_config *remote = &search->wanted->remote;

	for (unsigned int i = 0; !search->found && i < remote->discovery_count;
	     i++)
		search_discovery(search, &remote->discovery[i]);
}

int search_run(struct search *search)
{
	struct volume_config *wanted = search->wanted;
	char uuid[UUID_STR_LEN];

	if (*wanted->remote.address.host)
		search_subsystem(search, &wanted->remote.address,
				 wanted->remote.subsystem_nqn);
	ask_endpoints(search);
	if (search->found && !describe(wanted, search->found, &search->problem))
		return 0;
	slingstone_close(search->found);
	search->found = NULL;
	uuid_unparse_lower(wanted->identity, uuid);
	return search->problem.code ?:
				      fail(&search->problem, ENOENT,
					   "no namespace there has the UUID or NGUID %s",
					   uuid);
}

static int check_address(const struct address *address, struct error *error)
{
	unsigned int port;

	if (parse_number(address->port, 1, UINT16_MAX, &port, error))
		return fail_within(error, "port");
	return 0;
}

int remote_check(const struct volume_config *config, struct error *error)
{
	const struct remote_config *remote = &config->remote;

	if (remote->discovery_count > REMOTE_MAX_ENDPOINTS)
		return fail(error, EINVAL,
			    "there can be at most %d discovery endpoints",
			    REMOTE_MAX_ENDPOINTS);
	for (unsigned int i = 0; i < remote->discovery_count; i++) {
		if (!host_is_numeric(remote->discovery[i].host))
			return fail(error, EINVAL,
				    "a discovery endpoint needs an IP address");
		if (check_address(&remote->discovery[i], error))
			return error->code;
	}
	if (remote->discovery_count && uuid_is_null(config->identity))
		return fail(error, EINVAL,
			    "discovery needs a UUID to look for");
	if (!remote->discovery_count && !*remote->address.host)
		return fail(error, EINVAL,
			    "it needs an address or a discovery endpoint");
	if (*remote->address.host && check_address(&remote->address, error))
		return error->code;
	if ((*remote->address.host || *remote->subsystem_nqn) &&
	    nvme_check_nqn(remote->subsystem_nqn, error))
		return fail_within(error, "the subsystem");
	if (*remote->host_nqn && nvme_check_nqn(remote->host_nqn, error))
		return fail_within(error, "the host");
	return 0;
}

struct patience {
	uint64_t deadline;
	const atomic_bool *cancel;
};

static bool ran_out(void *context)
{
	const struct patience *patience = context;

	return now_ns() >= patience->deadline ||
	       (patience->cancel && *patience->cancel);
}

static void explain_absence(struct search *search, struct error *error)
{
	search->elsewhere = true;
	ask_endpoints(search);
	if (search->found)
		fail(error, EINVAL, "the namespace is in %s, not in %s",
		     search->found->config.subsystem_nqn,
		     search->wanted->remote.subsystem_nqn);
}

int remote_find(struct volume_config *config, unsigned int timeout_ms,
		const atomic_bool *cancel, struct error *error)
{
	struct patience patience = { now_ns() + timeout_ms * NS_PER_MS,
				     cancel };
	struct search search;
	int result;

	if (remote_check(config, error))
		return error->code;
	/* A silent target leaves time for the others. */
	search_begin(&search, config,
		     timeout_ms / (config->remote.discovery_count + 1), ran_out,
		     &patience);
	result = search_run(&search);
	*error = search.problem;
	if (result == -ENOENT && *config->remote.subsystem_nqn)
		explain_absence(&search, error);
	slingstone_close(search.found);
	/* What was learnt must pass again at a restart. */
	return result ? error->code : remote_check(config, error);
}

struct listing {
	const struct volume_config *model;
	struct volume_config *found;
	int count;
};

static int add_to_listing(struct slingstone_device *device, void *context)
{
	struct listing *listing = context;
	struct volume_config *found;

	if (listing->count == MOST_LISTED)
		return fail(&device->error, E2BIG, "it has over %d namespaces",
			    MOST_LISTED);
	found = reallocarray(listing->found, listing->count + 1,
			     sizeof(*found));
	if (!found)
		return fail_memory(&device->error);
	listing->found = found;
	found[listing->count] = *listing->model;
	return describe(&found[listing->count++], device, &device->error);
}

int remote_list(const struct volume_config *config, unsigned int timeout_ms,
		struct volume_config **found, struct error *error)
{
	struct patience patience = { now_ns() + timeout_ms * NS_PER_MS };
	const struct remote_config *remote = &config->remote;
	struct volume_config model = *config;
	struct listing listing = { &model };
	struct slingstone_device *device;
	struct search search;

	if (remote_check(config, error))
		return error->code;
	search_begin(&search, &model, timeout_ms, ran_out, &patience);
	device = search_connect(&search, &remote->address,
				remote->subsystem_nqn);
	if (device && visit_namespaces(device, add_to_listing, &listing))
		search_note(&search, &remote->address, &device->error);
	slingstone_close(device);
	*error = search.problem;
	if (error->code)
		free(listing.found);
	else
		*found = listing.found;
	return error->code ?: listing.count;
}
