// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The module: parameters, counters and registration with the core. */

#include <linux/dma-mapping.h>
#include <linux/inetdevice.h>
#include <linux/platform_device.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include <kfi_prov.h>

#include "soft.h"

unsigned short soft_port = 20050;
module_param_named(port, soft_port, ushort, 0444);
MODULE_PARM_DESC(port, "TCP port that carries the fabric (20050)");

unsigned long soft_rnr_timeout = 500000;
module_param_named(rnr_timeout, soft_rnr_timeout, ulong, 0644);
MODULE_PARM_DESC(
	rnr_timeout,
	"Nanoseconds for which an unmatched transmit is retried (500000)");

struct workqueue_struct *soft_cq_wq, *soft_net_wq, *soft_batch_wq;
struct platform_device *soft_device; /* for consumers to map scatterlists for */
DEFINE_PER_CPU(struct soft_counters, soft_counters);

static struct kfi_provider soft_provider = {
	.name = SOFT_NAME,
	.version = SOFT_VERSION,
	.kfi_version = KFI_VERSION(KFI_MAJOR_VERSION, KFI_MINOR_VERSION),
	.kgetinfo = soft_getinfo,
	.kfabric = soft_fabric_open,
};

static int soft_show_counters(struct seq_file *file, void *unused)
{
#define SOFT_NAME_OF(name) #name,
	static const char *const names[] = { SOFT_COUNTERS(SOFT_NAME_OF) };
	u64 sums[ARRAY_SIZE(names)] = {};
	int i, cpu;

	for_each_possible_cpu(cpu)
		for (i = 0; i < ARRAY_SIZE(names); i++)
			sums[i] += ((u64 *)per_cpu_ptr(&soft_counters, cpu))[i];
	for (i = 0; i < ARRAY_SIZE(names); i++)
		seq_printf(file, "%s %llu\n", names[i], sums[i]);
	soft_show_faults(file);
	return 0;
}

static void soft_release(void)
{
	unregister_inetaddr_notifier(&soft_address_notifier);
	if (!IS_ERR(soft_device))
		platform_device_unregister(soft_device);
	if (soft_batch_wq)
		destroy_workqueue(soft_batch_wq);
	if (soft_net_wq)
		destroy_workqueue(soft_net_wq);
	if (soft_cq_wq)
		destroy_workqueue(soft_cq_wq);
	remove_proc_entry("fs/kfi_soft", NULL);
}

static int __init soft_init(void)
{
	static const struct platform_device_info device = {
		.name = KBUILD_MODNAME,
		.id = PLATFORM_DEVID_NONE,
		.dma_mask = DMA_BIT_MASK(64),
	};
	const unsigned int flags = WQ_MEM_RECLAIM | WQ_HIGHPRI;
	int err = -ENOMEM;

	if (!proc_create_single("fs/kfi_soft", 0444, NULL, soft_show_counters))
		return -ENOMEM;
	register_inetaddr_notifier(&soft_address_notifier);
	soft_cq_wq = alloc_workqueue("kfi_soft_cq", flags, 0);
	soft_net_wq = alloc_workqueue("kfi_soft_net", flags, 0);
	soft_batch_wq = alloc_workqueue("kfi_soft_batch", WQ_MEM_RECLAIM, 0);
	soft_device = platform_device_register_full(&device);
	if (soft_cq_wq && soft_net_wq && soft_batch_wq && !IS_ERR(soft_device))
		err = kfi_provider_register(&soft_provider);
	if (err)
		soft_release();
	return err;
}

static void __exit soft_exit(void)
{
	kfi_provider_deregister(&soft_provider);
	soft_release();
}

module_init(soft_init);
module_exit(soft_exit);
MODULE_DESCRIPTION("Software kfabric provider, for trials and tests");
MODULE_LICENSE("Dual BSD/GPL");
