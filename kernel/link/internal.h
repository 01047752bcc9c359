/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Inside the link layer.
 *
 * A NIC has one scalable endpoint. A lane is one of its transmit and receive
 * context pairs, with a completion queue on one CPU; a connection stays on one
 * lane. Every post holds its connection, and every connection its lane's NIC.
 *
 * Lock order: the NIC list's mutex, lane->mutex, conn->deliver_mutex,
 * conn->segment_mutex, a long vector's mutex, then any one spinlock.
 */
#ifndef KFL_INTERNAL_H
#define KFL_INTERNAL_H

#include <linux/bvec.h>
#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include <kfi_endpoint.h>
#include <kfi_cxi_ext.h> /* second: HPE's does not stand alone */

#include "link/link.h"

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#define KFL_MAX_LANES 8
#define KFL_CLIENT_LANES 2
#define KFL_SEGMENT_BUDGET 2048
#define KFL_MAX_HANDSHAKES 256
#define KFL_MAX_NICS 16
#define KFL_NAME_SIZE 16

#define KFL_LANE_TRANSMITS 2048
#define KFL_RX_QUEUE_SIZE 2048 /* the most that kfi_cxi allows */
#define KFL_CONN_TRANSMITS 64
#define KFL_RECEIVE_BUFFERS 16
#define KFL_RECEIVE_BUFFER_SIZE SZ_256K
#define KFL_FIRST_WINDOW 4
#define KFL_HELLO_HANDLE 0

struct kfl_quota;
struct seq_file;
struct sock;
struct socket;

struct kfl_config {
	unsigned int vni, pid, traffic_class;
	unsigned int contexts, credits, inline_size, peer_timeout;
	unsigned int peer_connections;
	bool reserve_early;
	struct cpumask cpus;
	char *nics[KFL_MAX_NICS];
	unsigned int nic_count; /* 0 allows all */
};

struct kfl_event {
	u64 flags;
	size_t len;
	void *data; /* in a multi-receive buffer */
	int err; /* positive */
};

/* Only the lane's completion handler writes these. */
struct kfl_traffic {
	u64 messages_sent, messages_received, bulk_bytes_out, bulk_bytes_in;
	u64 inline_bytes_out, inline_bytes_in, failed_transmits;
};

#define kfl_count_traffic(conn, name, n)               \
	do {                                           \
		struct kfl_conn *counted = (conn);     \
		u64 amount = (n);                      \
		counted->traffic.name += amount;       \
		counted->lane->traffic.name += amount; \
	} while (0)

struct kfl_nic {
	struct list_head entry;
	atomic_t users; /* leaves zero only under the NIC list's mutex */
	bool serves; /* stays open, unused, for as long as anything listens */
	bool retired; /* its address has changed */
	struct kcxi_addr address;
	struct cpumask cpus; /* that its lanes run on */
	struct kfi_info *info;
	struct kfid_fabric *fabric;
	struct kfid_domain *domain;
	struct kfid_av *av;
	struct kfid_ep *endpoint;
	struct kfl_lane *lanes[KFL_MAX_LANES]; /* opened on demand */
	unsigned int next_lane;
	unsigned long short_until; /* jiffies; a lane failed to open */
	unsigned int lane_limit, segment_budget; /* what is reserved */
	atomic_t segments;
};

struct kfl_pool {
	spinlock_t lock; /* pages and count */
	struct list_head pages;
	unsigned int count;
	int node;
	atomic_t lent; /* pages in buffers, wherever they came from */
};

struct kfl_inbox {
	struct kfl_context context;
	struct kfl_lane *lane;
	void *memory;
	size_t used;
	bool posted;
	bool flag_is_stuck; /* every event says that it is the last */
};

struct kfl_lane {
	struct kfl_nic *nic;
	unsigned int index;
	int cpu;
	struct kfid_cq *cq;
	struct kfid_ep *tx, *rx;
	atomic_t transmits, active_conns;
	struct kfl_traffic traffic;
	struct kfl_pool pool;
	struct delayed_work repost_work;

	struct mutex mutex; /* everything below, and reading cq */
	bool closing;
	bool starved; /* the NIC turned an inbox away */
	unsigned int inboxes_posted;
	struct kfl_inbox inboxes[KFL_RECEIVE_BUFFERS];
};

enum {
	KFL_CONN_DEAD,
	KFL_CONN_OWES_DOORBELL,
};

struct kfl_conn {
	struct kref ref; /* one belongs to teardown_work */
	struct rcu_head rcu;
	unsigned long flags;
	const struct kfl_ops *ops;
	struct kfl_lane *lane;
	struct kfl_terms terms;
	struct kfw_handshake ours, theirs;
	kfi_addr_t peer;
	struct kfl_traffic traffic;

	struct kfl_quota *quota; /* of an accepted connection */
	struct socket *control;
	bool had_address; /* a route alone can make an address local */
	void (*plain_data_ready)(struct sock *sk);
	void (*plain_state_change)(struct sock *sk);
	struct kfl_segment hello;
	struct completion hello_retired;

	struct work_struct teardown_work;
	struct completion torn_down;
	struct delayed_work retry_work; /* holds a reference while queued */
	atomic_t waiters;
	atomic_t transmits; /* submitted and not yet ended */
	atomic64_t rpcs, rpc_us, retries;
	unsigned long silent_since; /* jiffies; or since the waiting began */
	unsigned long counted_since; /* these two are the watchdog's own */
	unsigned int silent_seconds;

	struct mutex deliver_mutex; /* user, and callbacks that take it */
	void *user; /* NULL before the start and after the end */

	struct mutex segment_mutex; /* held across posts and cancels */
	struct list_head segments;
	atomic_t last_handle;

	spinlock_t lock; /* everything below */
	struct list_head backlog; /* waiting for a share of the lane */
	struct list_head unmatched; /* waiting to try again */
	unsigned int posted; /* shares of the lane in use */
};

/* A kfl_buf as kfabric takes it; needed only until the post returns. */
struct kfl_vector {
	struct bio_vec *vec;
	size_t count;
	struct mutex *held;
	struct bio_vec few[6];
};

static inline u64 kfl_tag(const struct kfw_handshake *owner, u32 handle)
{
	return (owner->tag_base + handle) & GENMASK_ULL(51, 0);
}

static inline const char *kfl_nic_name(const struct kfl_nic *nic)
{
	return nic->info->domain_attr->name;
}

/* A full queue or a failed GFP_NOWAIT. Nothing announces recovery. */
static inline bool kfl_is_transient(ssize_t err)
{
	return err == -EAGAIN || err == -ENOMEM;
}

static inline void kfl_end_silence(struct kfl_conn *conn)
{
	WRITE_ONCE(conn->silent_since, jiffies);
}

static inline long kfl_time_left(unsigned long deadline)
{
	return max_t(long, deadline - jiffies, 1);
}

/* Any kfabric object, or NULL. A refusal means that we left something open. */
#define kfl_close_object(object) WARN_ON((object) && kfi_close(&(object)->fid))

/* module.c */
extern struct workqueue_struct *kfl_wq; /* makes progress under reclaim */
extern struct workqueue_struct *kfl_setup_wq; /* may wait for reclaim */

/* config.c */
extern struct kfl_config kfl_config;
int kfl_config_check(void);

/* buf.c */
int kfl_pool_init(struct kfl_pool *pool, int node);
void kfl_pool_destroy(struct kfl_pool *pool);
int kfl_vectors_init(void);
void kfl_vectors_exit(void);
void kfl_vector_map(struct kfl_vector *vector, const struct kfl_buf *buf);
void kfl_vector_unmap(struct kfl_vector *vector);

/* discover.c */
struct kfi_info *kfl_describe(const char *node);
bool kfl_is_allowed(const struct kfi_info *info);
struct kfi_info *kfl_describe_owner(__be32 ip);
struct kfi_info *kfl_discover(const struct sockaddr_storage *local);

/* rail.c */
void kfl_rails_survey(void);
bool kfl_rail_choose(const char *home, u32 number, char name[KFL_NAME_SIZE]);
bool kfl_rail_is_outdated(const char *name, u32 number);
void kfl_rail_cpus(const char *name, struct cpumask *cpus);

/* reserve.c */
int kfl_reserve_domain(struct kfl_nic *nic);

/* nic.c */
void kfl_nics_claim(void);
void kfl_nics_release(void);
void kfl_nics_suspect(void);
struct kfl_lane *kfl_lane_on(struct kfi_info *info, bool serving);
struct kfl_lane *kfl_lane_share(const char *name, bool serving);
void kfl_lane_hold(struct kfl_lane *lane);
void kfl_lane_put(struct kfl_lane *lane);
void kfl_nics_count_listeners(int change);
int kfl_show_nics(struct seq_file *file, void *unused);

/* choose.c */
struct kfl_lane *kfl_lane_get(const struct sockaddr_storage *local,
			      const u32 *rail, bool serving);

/* lane.c */
struct kfl_lane *kfl_lane_open(struct kfl_nic *nic, unsigned int index);
void kfl_lane_close(struct kfl_lane *lane);

/* receive.c */
size_t kfl_longest_message(void);
int kfl_inboxes_init(struct kfl_lane *lane, int node);
void kfl_inboxes_post(struct kfl_lane *lane);
void kfl_inboxes_free(struct kfl_lane *lane);

/* conn.c */
struct kfl_conn *kfl_conn_new(struct socket *control,
			      const struct kfl_ops *ops);
int kfl_conn_join_lane(struct kfl_conn *conn, struct kfl_lane *lane);
struct kfl_conn *kfl_conn_find(u32 id, u64 secret);
struct kfl_conn *kfl_conn_next(unsigned long *id,
			       bool (*wanted)(const struct kfl_conn *conn));
void kfl_retry_later(struct kfl_conn *conn, unsigned long delay);
void kfl_note_refusal(struct kfl_conn *conn, ssize_t err, u32 len,
		      unsigned long *since);
void kfl_conns_leave(const struct kfl_nic *nic);
int kfl_show_conns(struct seq_file *file, void *unused);

/* dialer.c */
struct kfl_lane *kfl_dialer_lane(struct kfl_dialer *dialer,
				 const struct sockaddr_storage *local);
void kfl_dialer_move(struct kfl_dialer *dialer);
void kfl_dialers_leave(const struct kfl_nic *nic);

/* quota.c */
bool kfl_quota_charge(struct kfl_conn *conn);
void kfl_quota_greeted(struct kfl_conn *conn);
void kfl_quota_refund(struct kfl_conn *conn);

/* status.c */
int kfl_status_init(void);
void kfl_status_exit(void);
void kfl_show_conn(struct seq_file *file, const struct kfl_conn *conn);
void kfl_show_nic(struct seq_file *file, const struct kfl_nic *nic);

/* ping.c */
int kfl_ping_init(void);
void kfl_ping_exit(void);

/* watchdog.c */
void kfl_watchdog_exit(void);

/* op.c */
int kfl_ops_init(void);
void kfl_ops_exit(void);
struct kfl_op *kfl_echo_new(struct kfl_conn *conn, enum kfw_message_type type);

/* transmit.c */
bool kfl_send_echo(struct kfl_conn *conn, enum kfw_message_type type);
void kfl_transmits_retry(struct kfl_conn *conn);
void kfl_transmits_flush(struct kfl_conn *conn);

/* segment.c */
void kfl_segments_advance(struct kfl_conn *conn);

/* control.c */
struct socket *kfl_control_dial(struct net *net,
				const struct sockaddr_storage *server,
				bool privileged_port, unsigned long deadline);
int kfl_control_send(struct kfl_conn *conn, unsigned long deadline);
int kfl_control_receive(struct kfl_conn *conn, unsigned long deadline);
bool kfl_control_has_address(const struct kfl_conn *conn);
void kfl_control_watch(struct kfl_conn *conn);
void kfl_control_release(struct kfl_conn *conn);

/* handshake.c */
bool kfl_answer(struct kfl_conn *conn);
void kfl_send_hello(struct kfl_conn *conn);

#endif
