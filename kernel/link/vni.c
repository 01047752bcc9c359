// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which VNI a connection uses. A network namespace's own comes first, so that
 * nothing that a tenant does inside it leads on to another's VNI. Then comes the
 * one for the listener's port or for the server's address, and last the node's.
 *
 * A tenant's VNI opens on a NIC at its first use. After each change, a work item
 * ends the connections whose VNI is now another, and closes the VNIs that
 * nothing names any more.
 */

#include <linux/module.h>
#include <linux/proc_fs.h>
#include <net/netns/generic.h>
#include <net/sock.h>

#include "link/conn/conn.h"

#define KFL_VNI_FILE "rpcrdma_kfi_vni"
#define KFL_MAX_TENANTS 16

/* The VNIs that rules and namespaces name, and how often. */
struct kfl_tenants {
	u16 vni[KFL_MAX_TENANTS];
	unsigned int uses[KFL_MAX_TENANTS];
};

static DEFINE_SPINLOCK(kfl_vnis_lock); /* these two, and namespaces' VNIs */
static struct kfl_tenants kfl_tenants;
/* A parameter can be written before our workqueues exist, and after they end. */
static bool kfl_vnis_are_live;

static unsigned int kfl_net_id;
static struct kfl_rule_list kfl_destinations = { .form = KFL_VNI_AT_SUBNET };
static struct kfl_rule_list kfl_listeners = { .form = KFL_VNI_AT_PORT };

/* It holds 0 unless the namespace has a VNI of its own. */
static u16 *kfl_namespace_vni(struct net *net)
{
	return net_generic(net, kfl_net_id);
}

/* Never sleeps. A server's connection must have its quota already. */
u16 kfl_vni_for(const struct kfl_conn *conn)
{
	int vni = READ_ONCE(*kfl_namespace_vni(sock_net(conn->control->sk)));

	if (!vni && conn->quota)
		vni = kfl_rules_match(&kfl_listeners,
				      (const void *)&conn->terms.local);
	else if (!vni)
		vni = kfl_rules_match(&kfl_destinations,
				      (const void *)&conn->terms.remote);
	return vni > 0 ? vni : kfl_config.vni;
}

/* That VNI's place in the table, or else a free one, or else -ENOSPC. */
static int kfl_tenant_place(const struct kfl_tenants *tenants, u16 vni)
{
	int place, unused = -ENOSPC;

	for (place = 0; place < KFL_MAX_TENANTS; place++) {
		if (!tenants->uses[place])
			unused = place;
		else if (tenants->vni[place] == vni)
			return place;
	}
	return unused;
}

/* Adds step to the uses of each rule's VNI. False if they do not all fit. */
static bool kfl_tenants_count(struct kfl_tenants *tenants,
			      const struct kfl_rule *rules, unsigned int count,
			      int step)
{
	for (; count--; rules++) {
		int place = kfl_tenant_place(tenants, rules->vni);

		if (place < 0)
			return false;
		tenants->vni[place] = rules->vni;
		tenants->uses[place] += step;
	}
	return true;
}

/* Under the lock. Changes nothing if it fails. */
static int kfl_tenants_exchange(const struct kfl_rule *old,
				unsigned int old_count,
				const struct kfl_rule *fresh,
				unsigned int fresh_count)
{
	struct kfl_tenants tenants = kfl_tenants;

	kfl_tenants_count(&tenants, old, old_count, -1);
	if (!kfl_tenants_count(&tenants, fresh, fresh_count, 1)) {
		pr_err("a node can have at most %d VNIs for tenants\n",
		       KFL_MAX_TENANTS);
		return -ENOSPC;
	}
	kfl_tenants = tenants;
	return 0;
}

/* Never sleeps. */
bool kfl_vni_is_named(u16 vni)
{
	bool named;
	int place;

	spin_lock(&kfl_vnis_lock);
	place = kfl_tenant_place(&kfl_tenants, vni);
	named = place >= 0 && kfl_tenants.uses[place];
	spin_unlock(&kfl_vnis_lock);
	return named || vni == kfl_config.vni;
}

void kfl_conn_check_vni(struct kfl_conn *conn)
{
	u16 vni = kfl_vni_for(conn);

	if (vni != conn->ours.vni)
		kfl_conn_fail(conn, "its VNI has changed from %u to %u",
			      conn->ours.vni, vni);
}

static void kfl_vnis_apply(struct work_struct *work)
{
	struct kfl_conn *conn;
	unsigned long id = 0;

	while ((conn = kfl_conn_next(&id, NULL))) {
		kfl_conn_check_vni(conn);
		kfl_conn_put(conn);
		cond_resched();
	}
	kfl_nics_close_unnamed();
}

static DECLARE_WORK(kfl_vnis_work, kfl_vnis_apply);

/* Under the lock. */
static void kfl_vnis_changed(void)
{
	if (kfl_vnis_are_live)
		queue_work(kfl_setup_wq, &kfl_vnis_work);
}

static int kfl_vni_rules_set(const char *value,
			     const struct kernel_param *param)
{
	struct kfl_rules *fresh = kfl_rules_parse(value, param);
	struct kfl_rules *old = kfl_rules_of(param->arg);
	int err;

	if (IS_ERR(fresh))
		return PTR_ERR(fresh);
	spin_lock(&kfl_vnis_lock);
	err = kfl_tenants_exchange(old ? old->rule : NULL, old ? old->count : 0,
				   fresh->rule, fresh->count);
	if (err) {
		kfree(fresh);
	} else {
		kfl_rules_replace(param->arg, fresh);
		kfl_vnis_changed();
	}
	spin_unlock(&kfl_vnis_lock);
	return err;
}

static const struct kernel_param_ops kfl_vni_rules_ops = {
	.set = kfl_vni_rules_set,
	.get = kfl_rules_get,
	.free = kfl_rules_free,
};

module_param_cb(destination_vnis, &kfl_vni_rules_ops, &kfl_destinations, 0644);
MODULE_PARM_DESC(
	destination_vnis,
	"VNIs for mounts of some servers, such as 300@10.1.0.0/16 (none)");
module_param_cb(listener_vnis, &kfl_vni_rules_ops, &kfl_listeners, 0644);
MODULE_PARM_DESC(
	listener_vnis,
	"VNIs for the listeners on some ports, such as 300@20051 (none)");

static int kfl_namespace_set(struct net *net, u16 vni)
{
	struct kfl_rule old = {}, fresh = { .vni = vni };
	int err;

	spin_lock(&kfl_vnis_lock);
	old.vni = *kfl_namespace_vni(net);
	err = kfl_tenants_exchange(&old, !!old.vni, &fresh, !!vni);
	if (!err && vni != old.vni) {
		WRITE_ONCE(*kfl_namespace_vni(net), vni);
		kfl_vnis_changed();
	}
	spin_unlock(&kfl_vnis_lock);
	return err;
}

static int kfl_namespace_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%u\n",
		   READ_ONCE(*kfl_namespace_vni(seq_file_single_net(file))));
	return 0;
}

static int kfl_namespace_write(struct file *file, char *text, size_t len)
{
	u16 vni;

	/* A container is often given CAP_NET_ADMIN, and must not choose its VNI. */
	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	return kstrtou16(strim(text), 10, &vni) ?:
						  kfl_namespace_set(
							  seq_file_single_net(file->private_data), vni);
}

static int kfl_namespace_init(struct net *net)
{
	if (!proc_create_net_single_write(KFL_VNI_FILE, 0644, net->proc_net,
					  kfl_namespace_show,
					  kfl_namespace_write, NULL))
		return -ENOMEM;
	return 0;
}

static void kfl_namespace_exit(struct net *net)
{
	remove_proc_entry(KFL_VNI_FILE, net->proc_net);
	kfl_namespace_set(net, 0);
}

static struct pernet_operations kfl_namespace_ops = {
	.init = kfl_namespace_init,
	.exit = kfl_namespace_exit,
	.id = &kfl_net_id,
	.size = sizeof(u16),
};

static void kfl_vnis_set_live(bool live)
{
	spin_lock(&kfl_vnis_lock);
	kfl_vnis_are_live = live;
	spin_unlock(&kfl_vnis_lock);
}

int kfl_vnis_init(void)
{
	int err = register_pernet_subsys(&kfl_namespace_ops);

	kfl_vnis_set_live(!err);
	return err;
}

void kfl_vnis_exit(void)
{
	kfl_vnis_set_live(false);
	cancel_work_sync(&kfl_vnis_work);
	unregister_pernet_subsys(&kfl_namespace_ops);
}
