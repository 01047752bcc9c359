// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening and closing domains, completion queues and endpoints. */
#include "strict.h"

#define SET_MR_MATCH_EVENTS (-(0xccc << 16) + 3)
#define SET_OPTIMIZED_MRS (-(0xccc << 16) + 5)
#define MAX_NICS 8
#define OVERFLOW_BUFFERS (36 * MIB) /* of an endpoint, from 2.2 */
#define CLOSE_PATIENCE_S 3

static struct fi_ops *real_domain_fid, *real_endpoint_fid;
static struct fi_ops_fabric *real_fabric;
static struct fi_ops_domain *real_domain;

/* Opening and closing are too slow for a thread that serves hosts. */
static void check_thread(void)
{
	char name[16];

	pthread_getname_np(pthread_self(), name, sizeof(name));
	RULE(strncmp(name, "poll-", strlen("poll-")));
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	struct nic *nic = nic_of(fids[0]);

	if (nic->waiting.count || nic->cancelled.count || nic->failed)
		return -FI_EAGAIN;
	return real_fabric->trywait(fabric, fids, count);
}

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *wanted,
		   struct fid_cq **cq, void *context)
{
	/* Its descriptor would always be ready. */
	RULE(!is_before(2, 1) || wanted->wait_obj == FI_WAIT_NONE);
	RULE(!context && wanted->format == FI_CQ_FORMAT_MSG);
	RULE(!real_domain->cq_open(domain, wanted, cq, nic_of(domain)));
	patch_completions(*cq);
	return 0;
}

static int av_open(struct fid_domain *domain, struct fi_av_attr *wanted,
		   struct fid_av **av, void *context)
{
	RULE(!real_domain->av_open(domain, wanted, av, context));
	nic_of(domain)->av = *av;
	return 0;
}

static bool is_key(const uint8_t *key, size_t size, const char *expected)
{
	const struct {
		uint32_t service;
		uint16_t vni;
	} *given = (const void *)key;
	char text[32];

	RULE(size == (key ? sizeof(*given) : 0));
	if (key)
		snprintf(text, sizeof(text), "%u:%u", given->service,
			 given->vni);
	return !strcmp(key ? text : found_key(), expected);
}

static void check_key(const uint8_t *key, size_t size)
{
	RULE(is_key(key, size, getenv("STRICT_KEY") ?: found_key()));
}

static int endpoint_close(struct fid *fid)
{
	struct nic *nic = nic_of(fid);

	check_thread();
	RULE(!nic->bound);
	abandon(&nic->running);
	abandon(&nic->fetching);
	if (abandon(&nic->waiting)) {
		fprintf(stderr, "cxi is waiting for transfers to end\n");
		sleep(CLOSE_PATIENCE_S);
	}
	close_portal(nic);
	if (nic->overflow)
		munmap(nic->overflow, OVERFLOW_BUFFERS);
	return real_endpoint_fid->close(fid);
}

static int endpoint_open(struct fid_domain *domain, struct fi_info *info,
			 struct fid_ep **endpoint, void *context)
{
	struct nic *nic = nic_of(domain);

	check_thread();
	check_key(info->ep_attr->auth_key, info->ep_attr->auth_key_size);
	RULE(!context && !nic->endpoint);
	RULE(!real_domain->endpoint(domain, real_info, endpoint, nic));
	PATCH((*endpoint)->fid.ops, real_endpoint_fid,
	      copy.close = endpoint_close);
	patch_transfers(*endpoint);
	if (getenv("STRICT_PINS") && !is_before(2, 2))
		nic->overflow =
			mmap(NULL, OVERFLOW_BUFFERS, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	nic->endpoint = *endpoint;
	nic->transmits = info->tx_attr->size;
	nic->receives = info->rx_attr->size;
	nic->directed = info->caps & FI_DIRECTED_RECV;
	return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
	struct nic *nic = nic_of(fid);

	RULE(!nic->endpoint);
	RULE(command == SET_MR_MATCH_EVENTS || command == SET_OPTIMIZED_MRS);
	*(command == SET_OPTIMIZED_MRS ? &nic->optimized : &nic->match_events) =
		*(bool *)argument;
	return 0;
}

static void free_arrivals(const struct op_list *list)
{
	for (unsigned int i = 0; i < list->count; i++)
		free(list->ops[i].arrival);
}

static int domain_close(struct fid *fid)
{
	struct nic *nic = nic_of(fid);

	check_thread();
	RULE(!real_domain_fid->close(fid));
	free_arrivals(&nic->waiting);
	free_arrivals(&nic->cancelled);
	free_arrivals(&nic->running);
	free_arrivals(&nic->fetching);
	--*nic->groups;
	munmap(nic, sizeof(*nic));
	return 0;
}

/* Each domain takes one of its device's resource groups. Returns NULL if none is left. */
static atomic_uint *take_group(const char *device)
{
	static atomic_uint groups[MAX_NICS];
	unsigned int index;

	RULE(sscanf(device, "cxi%u", &index) == 1 && index < MAX_NICS);
	if (groups[index] >=
	    strtoul(getenv("STRICT_GROUPS") ?: "255", NULL, 10))
		return NULL;
	groups[index]++;
	return &groups[index];
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **domain, void *context)
{
	static struct fi_ops_mr mr = { .regattr = region_open };
	atomic_uint *groups;
	struct nic *nic;

	check_thread();
	if (is_key(info->domain_attr->auth_key,
		   info->domain_attr->auth_key_size,
		   getenv("STRICT_DENIED") ?: ""))
		return -FI_EINVAL;
	check_key(info->domain_attr->auth_key,
		  info->domain_attr->auth_key_size);
	groups = take_group(info->domain_attr->name);
	if (!groups)
		return -FI_ENOSPC;
	if (getenv("STRICT_PINS"))
		fprintf(stderr, "cxi has opened a domain on %s\n",
			info->domain_attr->name);
	nic = mmap(NULL, sizeof(*nic), PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	RULE(!context && !real_fabric->domain(fabric, real_info, domain, nic));
	PATCH((*domain)->ops, real_domain, copy.cq_open = cq_open,
	      copy.av_open = av_open, copy.endpoint = endpoint_open);
	PATCH((*domain)->fid.ops, real_domain_fid, copy.close = domain_close,
	      copy.control = domain_control);
	real_mr = (*domain)->mr;
	(*domain)->mr = &mr;
	nic->domain = *domain;
	nic->groups = groups;
	nic->device_memory = info->caps & FI_HMEM;
	nic->optimized = true;
	return 0;
}

void patch_fabric(struct fid_fabric *fabric)
{
	PATCH(fabric->ops, real_fabric, copy.domain = domain_open,
	      copy.trywait = try_wait);
}
