// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Address vectors. A removed handle is the next one handed out, so that a
 * consumer that keeps using it reaches the wrong peer here too.
 */

#include <linux/inet.h>

#include "refused.h"
#include "soft.h"

#define SOFT_MAX_RX_BITS 16
#define SOFT_PID_BITS 12

static struct soft_av *to_soft_av(struct kfid_av *fid)
{
	return container_of(fid, struct soft_av, fid);
}

static unsigned long soft_av_index(struct soft_av *av, kfi_addr_t handle)
{
	return handle & (U64_MAX >> av->rx_bits);
}

int soft_av_resolve(struct soft_av *av, kfi_addr_t handle,
		    struct kcxi_addr *address)
{
	void *entry = xa_load(&av->table, soft_av_index(av, handle));

	if (!entry)
		return -EINVAL;
	address->qw = 0;
	address->nic = xa_to_value(entry) >> SOFT_PID_BITS;
	address->pid = xa_to_value(entry);
	return 0;
}

static int soft_av_insert(struct kfid_av *fid, const void *raw, size_t count,
			  kfi_addr_t *handles, u64 flags, void *context)
{
	const struct kcxi_addr *addresses = raw;
	int inserted = 0;
	size_t i;

	if (soft_wrong_context(false))
		return -EINVAL;
	for (i = 0; i < count; i++) {
		unsigned long nic = addresses[i].nic;
		u32 index;
		int err;

		err = xa_alloc(&to_soft_av(fid)->table, &index,
			       xa_mk_value(nic << SOFT_PID_BITS |
					   addresses[i].pid),
			       xa_limit_31b, GFP_ATOMIC);
		inserted += !err;
		if (handles)
			handles[i] = err ? KFI_ADDR_NOTAVAIL : index;
	}
	return inserted;
}

static int soft_av_insertsvc(struct kfid_av *fid, const char *node,
			     const char *service, kfi_addr_t *handle, u64 flags,
			     void *context)
{
	struct kcxi_addr address = { .qw = 0 };
	int pid = soft_parse_pid(service, 0);
	unsigned int nic;
	__be32 ip;

	if (soft_wrong_context(true) || !node || pid < 0)
		return -EINVAL;
	if (in4_pton(node, -1, (u8 *)&ip, -1, NULL))
		nic = soft_nic_address(ip);
	else if (kstrtouint(node, 16, &nic))
		return -EINVAL;
	address.nic = nic;
	address.pid = pid;
	return soft_av_insert(fid, &address, 1, handle, flags, context);
}

static int soft_av_remove(struct kfid_av *fid, kfi_addr_t *handles,
			  size_t count, u64 flags)
{
	struct soft_av *av = to_soft_av(fid);

	if (soft_wrong_context(false))
		return -EINVAL;
	while (count--)
		if (handles[count] != KFI_ADDR_NOTAVAIL)
			xa_erase(&av->table, soft_av_index(av, handles[count]));
	return 0;
}

static int soft_av_lookup(struct kfid_av *fid, kfi_addr_t handle, void *raw,
			  size_t *len)
{
	struct kcxi_addr address;

	if (!raw || !len || soft_av_resolve(to_soft_av(fid), handle, &address))
		return -EINVAL;
	memcpy(raw, &address, min(*len, sizeof(address)));
	*len = sizeof(address);
	return 0;
}

static const char *soft_av_straddr(struct kfid_av *fid, const void *raw,
				   char *text, size_t *len)
{
	const struct kcxi_addr *address = raw;

	*len = 1 + snprintf(text, *len, "%#x:%u", (u32)address->nic,
			    (u32)address->pid);
	return text;
}

static int soft_av_close(struct kfid *fid)
{
	struct soft_av *av = container_of(fid, struct soft_av, fid.fid);

	if (atomic_read(&av->users))
		return -EBUSY;
	xa_destroy(&av->table);
	atomic_dec(&av->domain->users);
	kfree(av);
	return 0;
}

static struct kfi_ops soft_av_fid_ops = {
	.close = soft_av_close,
	.bind = SOFT_REFUSED,
	.control = SOFT_REFUSED,
	.ops_open = SOFT_REFUSED,
};

static struct kfi_ops_av soft_av_ops = {
	.insert = soft_av_insert,
	.insertsvc = soft_av_insertsvc,
	.insertsym = SOFT_REFUSED,
	.remove = soft_av_remove,
	.lookup = soft_av_lookup,
	.straddr = soft_av_straddr,
};

int soft_av_open(struct kfid_domain *parent, struct kfi_av_attr *attr,
		 struct kfid_av **out, void *context)
{
	struct soft_av *av;

	if (soft_wrong_context(true) || !attr || !out || attr->name ||
	    attr->flags || attr->rx_ctx_bits < 0 ||
	    attr->rx_ctx_bits > SOFT_MAX_RX_BITS)
		return -EINVAL;
	av = kzalloc(sizeof(*av), GFP_KERNEL);
	if (!av)
		return -ENOMEM;

	av->domain = container_of(parent, struct soft_domain, fid);
	av->rx_bits = attr->rx_ctx_bits;
	xa_init_flags(&av->table, XA_FLAGS_ALLOC);
	av->fid.fid.fclass = KFI_CLASS_AV;
	av->fid.fid.context = context;
	av->fid.fid.ops = &soft_av_fid_ops;
	av->fid.ops = &soft_av_ops;
	atomic_inc(&av->domain->users);
	*out = &av->fid;
	return 0;
}
