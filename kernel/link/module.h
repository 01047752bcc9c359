/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What all of the link layer shares: its settings and its workqueues.
 *
 * The layer has three parts. nic/ opens NICs and their lanes, conn/ builds
 * connections on those, and transfer/ moves messages and data over them.
 */
#ifndef KFL_MODULE_H
#define KFL_MODULE_H

#include <linux/cpumask.h>

#include "link/link.h"

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#define KFL_MAX_LANES 8
#define KFL_MAX_NICS 16
#define KFL_MAX_HANDSHAKES 256
#define KFL_MAX_RULES 64

/* peer_timeout, peer_connections and contiguous_buffers change at any time. */
struct kfl_config {
	unsigned int vni, pid, traffic_class;
	unsigned int contexts, credits, inline_size, peer_timeout;
	unsigned int peer_connections, server_buffer_mib;
	bool reserve_early, contiguous_buffers;
	struct cpumask cpus;
	char *nics[KFL_MAX_NICS];
	unsigned int nic_count; /* 0 allows all */
};

struct kfl_rule {
	struct in6_addr address;
	u16 prefix;
	u16 port; /* if this is not 0, the address does not count */
	u16 vni;
};

/* Constant once a list has it. */
struct kfl_rules {
	struct rcu_head rcu;
	unsigned int count;
	struct kfl_rule rule[KFL_MAX_RULES];
	char text[]; /* as it was written */
};

/* module.c */
/* Reads completion queues. Its work never waits for memory. */
extern struct workqueue_struct *kfl_drain_wq;
/* Posts, retries and tears down. It keeps going while memory is reclaimed. */
extern struct workqueue_struct *kfl_wq;
/* Discovers, opens and closes NICs, and answers handshakes. It may stall. */
extern struct workqueue_struct *kfl_setup_wq;

/* config.c */
extern struct kfl_config kfl_config;
int kfl_config_check(void);

/* rules.c */
struct kfl_rules *kfl_rules_parse(const char *value,
				  const struct kernel_param *param);
struct kfl_rules *kfl_rules_of(const struct kfl_rule_list *list);
void kfl_rules_replace(struct kfl_rule_list *list, struct kfl_rules *rules);
int kfl_rules_get(char *buffer, const struct kernel_param *param);
void kfl_rules_free(void *list);

/* vni.c */
int kfl_vnis_init(void);
void kfl_vnis_exit(void);
u16 kfl_vni_for(const struct kfl_conn *conn);
bool kfl_vni_is_named(u16 vni);
void kfl_conn_check_vni(struct kfl_conn *conn);

/* status.c */
int kfl_status_init(void);
void kfl_status_exit(void);

/* ping.c */
int kfl_ping_init(void);
void kfl_ping_exit(void);

#endif
