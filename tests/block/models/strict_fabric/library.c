// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The functions that libfabric exports, and what they tell of the NICs. */
#include "strict.h"

#define REAL(name) ((typeof(name) *)dlsym(real_library(), #name))
#define MR_MODE \
	(FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_LOCAL)

struct fi_info *real_info;

static void *real_library(void)
{
	static void *library;

	library = library ?: dlopen(getenv("STRICT_REAL"), RTLD_NOW);
	RULE(library);
	return library;
}

const char *found_key(void)
{
	return getenv("STRICT_FOUND") ?: "3:10";
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric,
	      void *context)
{
	RULE(!REAL(fi_fabric)(real_info->fabric_attr, fabric, context));
	patch_fabric(*fabric);
	return 0;
}

static void find_real(uint32_t version)
{
	struct fi_info *hints = fi_dupinfo(NULL);

	hints->caps = FI_TAGGED | FI_RMA | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("tcp");
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	RULE(!REAL(fi_getinfo)(version, "127.0.0.1", getenv("STRICT_PORT"),
			       FI_SOURCE, hints, &real_info));
	fi_freeinfo(hints);
}

static void rename_to(char **field, const char *name)
{
	free(*field);
	*field = strdup(name);
}

static int description_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static void describe_nic(struct fi_info *info)
{
	static struct fi_ops operations = { sizeof(operations),
					    description_close };
	struct {
		struct fid_nic nic;
		unsigned int attributes[4]; /* version, address, service, VNI */
	} *description = calloc(1, sizeof(*description));
	unsigned int *attributes = description->attributes;

	attributes[0] = 1;
	RULE(sscanf(found_key(), "%u:%u", &attributes[2], &attributes[3]) == 2);
	description->nic = (struct fid_nic){ .fid.ops = &operations,
					     .prov_attr = attributes };
	if (info->nic)
		fi_close(&info->nic->fid);
	info->nic = &description->nic;
}

static struct fi_info *describe(const char *device, const struct fi_info *hints)
{
	struct fi_info *info = fi_dupinfo(real_info);

	info->caps = hints->caps;
	info->addr_format = FI_ADDR_CXI;
	info->domain_attr->mr_mode = MR_MODE;
	info->tx_attr->size = hints->tx_attr->size ?: USUAL_QUEUE;
	info->rx_attr->size = hints->rx_attr->size ?: USUAL_QUEUE;
	rename_to(&info->fabric_attr->prov_name, "cxi");
	rename_to(&info->domain_attr->name, device);
	describe_nic(info);
	return info;
}

/* Each device is listed twice, as cxi lists it once for each of its modes. */
static void describe_all(const struct fi_info *hints, struct fi_info **next)
{
	const char *wanted = hints->domain_attr->name;
	char *devices = strdupa(getenv("STRICT_NICS") ?: "cxi1"), *device;

	while ((device = strsep(&devices, ","))) {
		for (int i = 0; i < 2 && (!wanted || !strcmp(wanted, device));
		     i++) {
			*next = describe(device, hints);
			next = &(*next)->next;
		}
	}
}

int fi_getinfo(uint32_t version, const char *node, const char *service,
	       uint64_t flags, const struct fi_info *hints,
	       struct fi_info **info)
{
	*info = NULL;
	if (!hints || strcmp(hints->fabric_attr->prov_name, "cxi"))
		return -FI_ENODATA;
	RULE(!node && hints->ep_attr->type == FI_EP_RDM);
	RULE((hints->domain_attr->mr_mode & MR_MODE) == MR_MODE);
	RULE(hints->mode & FI_CONTEXT2);
	RULE(is_before(1, 18) || FI_VERSION_GE(version, FI_VERSION(1, 18)));
	RULE(access("/sys/class/cxi", F_OK) || !getenv("FI_UNIVERSE_SIZE"));
	RULE(hints->domain_attr->data_progress == FI_PROGRESS_MANUAL);
	RULE(!hints->tx_attr->msg_order && !hints->rx_attr->msg_order);
	RULE(MAX(hints->tx_attr->size, hints->rx_attr->size) <= LONGEST_QUEUE);
	if (!real_info)
		find_real(version);
	describe_all(hints, info);
	return *info ? 0 : -FI_ENODATA;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
	REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int code)
{
	return REAL(fi_strerror)(code);
}

uint32_t fi_version(void)
{
	return REAL(fi_version)();
}
