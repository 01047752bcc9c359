// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* rpcrdma_kfi.ko: loading and unloading. */

#include <linux/module.h>

#include "link/internal.h"

struct workqueue_struct *kfl_wq, *kfl_setup_wq;

/* Connections pin their users' modules, so only closing NICs can remain. */
static void kfl_release(void)
{
	kfl_watchdog_exit();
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
	    !kfl_status_init()) {
		if (!kfl_ping_init()) {
			kfl_nics_claim();
			return 0;
		}
		kfl_status_exit();
	}
	kfl_release();
	return -ENOMEM;
}

static void __exit kfl_exit(void)
{
	kfl_ping_exit();
	kfl_status_exit();
	kfl_nics_release();
	kfl_release();
}

module_init(kfl_init);
module_exit(kfl_exit);
MODULE_DESCRIPTION("RPC-over-RDMA on kfabric: the link layer");
MODULE_LICENSE("Dual BSD/GPL");
