// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions, which work only once they are bound and enabled. */
#include "strict.h"

struct fi_ops_mr *real_mr;

static int region_bind(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
	struct region *region = (struct region *)fid;

	RULE(!flags && !region->bound && nic_of(endpoint) == region->nic);
	region->bound = true;
	region->nic->bound++;
	return 0;
}

static int region_enable(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;

	RULE(command == FI_ENABLE && region->bound && !region->real);
	region->mr.key = (uint64_t)random() << 33 | random();
	return real_mr->reg(&region->nic->domain->fid, region->alias,
			    region->length, region->access, 0, region->mr.key,
			    0, &region->real, NULL);
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	int result = region->real ? fi_close(&region->real->fid) : 0;

	if (getenv("STRICT_FETCH"))
		fprintf(stderr, "cxi has deregistered %zu bytes\n",
			region->length);
	unmap_fetches(region);
	region->nic->bound -= region->bound;
	if (region->alias != region->base)
		munmap(region->alias, region->length);
	free(region);
	return result;
}

int region_open(struct fid *domain, const struct fi_mr_attr *wanted,
		uint64_t flags, struct fid_mr **mr)
{
	static struct fi_ops operations = { sizeof(operations), region_close,
					    region_bind, region_enable };
	struct nic *nic = nic_of(domain);
	struct region *region;

	RULE(wanted->iov_count == 1 && !wanted->offset);
	RULE(nic->match_events && !nic->optimized);
	RULE(wanted->iface == FI_HMEM_SYSTEM || nic->device_memory);
	if (wanted->iface != FI_HMEM_SYSTEM && wanted->iface != FI_HMEM_CUDA)
		return -FI_ENOSYS;
	if (is_before(2, 2) && wanted->iface == FI_HMEM_SYSTEM &&
	    !is_writable(wanted->mr_iov->iov_base))
		return -FI_EINVAL;
	if (getenv("STRICT_PINS"))
		madvise(wanted->mr_iov->iov_base, wanted->mr_iov->iov_len,
			MADV_POPULATE_WRITE);
	region = calloc(1, sizeof(*region));
	*region = (struct region){
		{ { FI_CLASS_MR, NULL, &operations }, region, FI_KEY_NOTAVAIL },
		nic,
		.base = wanted->mr_iov->iov_base,
		.alias = wanted->mr_iov->iov_base,
		.length = wanted->mr_iov->iov_len,
		.access = wanted->access,
	};
	if (wanted->iface == FI_HMEM_CUDA) {
		region->alias =
			mremap(region->base, 0, region->length, MREMAP_MAYMOVE);
		RULE(!mprotect(region->alias, region->length,
			       PROT_READ | PROT_WRITE));
	}
	if (getenv("STRICT_FETCH"))
		fprintf(stderr, "cxi has registered %zu bytes\n",
			region->length);
	*mr = &region->mr;
	return 0;
}
