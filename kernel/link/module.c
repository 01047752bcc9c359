// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* rpcrdma_kfi.ko: loading, unloading and the counters' file. */

#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "link/internal.h"

#define KFL_COUNTERS_FILE "fs/rpcrdma_kfi"

struct workqueue_struct *kfl_wq, *kfl_setup_wq;

DEFINE_PER_CPU(struct kfl_counters, kfl_counters);
EXPORT_PER_CPU_SYMBOL_GPL(kfl_counters);

static int kfl_show_counters(struct seq_file *file, void *unused)
{
#define KFL_COUNTER_NAME(name) #name,
	static const char *const names[] = { KFL_COUNTERS(KFL_COUNTER_NAME) };
	int i, cpu;

	for (i = 0; i < ARRAY_SIZE(names); i++) {
		u64 sum = 0;

		for_each_possible_cpu(cpu)
			sum += ((u64 *)per_cpu_ptr(&kfl_counters, cpu))[i];
		seq_printf(file, "%s %llu\n", names[i], sum);
	}
	return 0;
}

/* Connections pin their users' modules, so only closing NICs can remain. */
static void kfl_release(void)
{
	if (kfl_setup_wq)
		destroy_workqueue(kfl_setup_wq);
	if (kfl_wq)
		destroy_workqueue(kfl_wq);
	kfl_ops_exit();
	kfl_vectors_exit();
}

static int __init kfl_init(void)
{
	int err = kfl_config_check();

	if (err)
		return err;
	kfl_wq = alloc_workqueue("rpcrdma_kfi", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	kfl_setup_wq = alloc_workqueue("rpcrdma_kfi_setup", WQ_UNBOUND,
				       2 * KFL_MAX_HANDSHAKES);
	if (kfl_wq && kfl_setup_wq && !kfl_vectors_init() && !kfl_ops_init() &&
	    proc_create_single(KFL_COUNTERS_FILE, 0444, NULL,
			       kfl_show_counters))
		return 0;
	kfl_release();
	return -ENOMEM;
}

static void __exit kfl_exit(void)
{
	remove_proc_entry(KFL_COUNTERS_FILE, NULL);
	kfl_release();
}

module_init(kfl_init);
module_exit(kfl_exit);
MODULE_DESCRIPTION("RPC-over-RDMA on kfabric: the link layer");
MODULE_LICENSE("Dual BSD/GPL");
