/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The common layer's own structures.
 *
 * The control thread owns subsystems, listeners and namespaces, and changes
 * them under the target's lock. A subsystem that has been deleted stays in
 * memory until its last controller has gone. A namespace that has been removed
 * stays until every poll group has finished its I/O on it.
 *
 * A queue belongs to one poll group from its start until its transport frees
 * it. Other threads reach it only by setting a field under the target's lock
 * and poking it. A controller is made by its admin queue's Connect, is shared
 * by all its queues, and is freed with the last of them.
 */
#ifndef NVME_INTERNAL_H
#define NVME_INTERNAL_H

#include <stdalign.h>

#include "nvme/transport.h"
#include "proto/reservation.h"

#define NVME_VERSION 0x10400
#define NVME_TICK_MS 100 /* also the keep-alive granularity */
#define NVME_MAX_EVENT_REQUESTS 4
#define NVME_ERROR_ENTRIES 16
#define NVME_LANES 8
#define NVME_SCRATCH_SIZE (256 * KIB)
#define NVME_QUEUED_NOTICES 32
#define NVME_KEPT_DISCOVERIES 4
/* For each host of a subsystem. It needs one for each path that is connecting. */
#define NVME_GENERATED_KEYS 16
#define NVME_NO_ROOM \
	"there is no room for an I/O queue (see --max-connections and ulimit -n)"
/* No feature enables this event, so it takes a reserved bit of that feature. */
#define NVME_EVENTS_RESERVATION (1u << 26)

struct nvme_group {
	alignas(CACHE_LINE) struct nvme_target *target;
	unsigned int index;
	struct loop *loop;
	pthread_t thread;
	bool running;
	struct ticker ticker;
	TAILQ_HEAD(, nvme_queue) queues;
	void *contexts[NVME_MAX_TRANSPORTS];
	struct nvme_group_totals totals;
	/* Its queues, less those known to be admin queues. It changes under the lock. */
	atomic_uint load;

	struct pool pool;
	/* See buffer.c. */
	TAILQ_HEAD(nvme_lane_list, nvme_lane) starved; /* in their turn */
	struct task feed_starved;
	/*
	 * When the pool last had no buffer for a host that was within its
	 * share.
	 */
	uint64_t last_shortage;
	uint64_t clogged_until;
	SLIST_HEAD(, nvme_reserve) idle_reserves;
};

/* One poll group's part of a namespace; only that group writes it. */
struct nvme_namespace_use {
	alignas(CACHE_LINE) unsigned int running;
	bool retired;
	size_t pooled; /* bytes of the pool that the volume is working on */
	struct nvme_namespace *ns;
	struct nvme_target *target;
	struct task retire;
	unsigned int scratch_buffers; /* see scratch.c */
	struct nvme_request_list awaiting_scratch;
};

/* One controller's use of buffers for one namespace, on one poll group. */
struct nvme_lane {
	uint32_t namespace_id;
	unsigned int commands; /* that have a buffer, or wait for one */
	size_t pooled;
	struct nvme_reserve *reserve; /* while it has a buffer there */
	struct nvme_request_list waiting;
	bool served; /* since the last tick */
	TAILQ_ENTRY(nvme_lane) link; /* while commands wait */
};

struct nvme_pool_share {
	alignas(CACHE_LINE) size_t held;
	struct nvme_lane lanes[NVME_LANES];
};

enum nvme_bar {
	NVME_BAR_PATH = 1 << 0,
	NVME_BAR_READING = 1 << 1,
	NVME_BAR_WRITING = 1 << 2,
	NVME_BAR_PROTECTED = 1 << 3,
};

struct nvme_notices {
	uint64_t total;
	unsigned int count;
	struct nvme_reservation_log
		pages[NVME_QUEUED_NOTICES]; /* oldest first */
	uint8_t masks[NVME_MAX_NAMESPACES + 1];
};

/*
 * A controller lives while it has a queue. The target's lock covers its fields,
 * unless their comment says otherwise.
 */
struct nvme_controller {
	/* These never change. */
	struct nvme_subsystem *subsystem;
	const struct nvme_transport *transport;
	uint32_t port_id;
	uint16_t id;
	char host_nqn[NVME_NQN_MAX + 1];
	uuid_t host_id;
	/* Its host to reservations: that ID, or if it is 0, one from the NQN. */
	uuid_t registrant;

	/* Any of its queues may use these without the lock. */
	_Atomic uint64_t last_heard;
	_Atomic uint64_t last_scan; /* see struct nvme_queue_report */
	atomic_bool write_through;
	/*
	 * Set if a namespace ID has passed to another disk. I/O to it is
	 * refused until the host has identified the namespace again.
	 */
	atomic_bool replaced[NVME_MAX_NAMESPACES + 1];
	/* Which masked namespaces its host sees; see masking.c. */
	atomic_bool unmasked[NVME_MAX_NAMESPACES + 1];
	_Atomic uint8_t bars[NVME_MAX_NAMESPACES + 1]; /* see bars.c */
	/*
	 * Each Preempt and Abort of its host takes the next number, which the
	 * namespace's entry keeps. Commands that arrived before it are aborted.
	 */
	_Atomic uint32_t aborts, last_abort[NVME_MAX_NAMESPACES + 1];

	TAILQ_ENTRY(nvme_controller) link;
	TAILQ_HEAD(, nvme_queue) queues;
	struct nvme_queue *admin; /* NULL once that has gone */
	bool ended, awaited;
	const char
		*dismissal; /* why it has ended, if its queues are to linger */
	bool is_concatenated; /* its admin queue came with a generated key */
	bool has_lost_id; /* to another controller, before it had authenticated */
	uint32_t cc;
	bool ready, failed;
	unsigned int shutdown_flushes; /* that are still running */
	bool shutdown_failed;
	uint64_t fence;
	unsigned int granted_queues; /* the highest ID that it may use */
	/*
	 * Whether the host has asked for a number of queues. Until then it is
	 * promised one.
	 */
	bool has_asked;
	unsigned int awaited_queues; /* promised, and not admitted */
	uint32_t enabled_events, pending_events, masked_events;
	uint8_t changed_namespaces[howmany(NVME_MAX_NAMESPACES + 1, NBBY)];
	uint64_t error_count;
	struct nvme_error_entry errors[NVME_ERROR_ENTRIES];
	struct nvme_notices notices;

	/* Only the admin queue's thread uses these. */
	uint32_t keep_alive_ms;
	uint32_t inert_features[NVME_FEATURE_ATOMICITY + 1];
	struct nvme_request_list event_requests;

	/* Each poll group has one of these, which no other thread uses. */
	struct nvme_pool_share shares[];
};

static inline struct nvme_target *nvme_target_of(const struct nvme_queue *queue)
{
	return queue->group->target;
}

static inline void nvme_lock(struct nvme_target *target)
{
	pthread_mutex_lock(&target->lock);
}

static inline void nvme_unlock(struct nvme_target *target)
{
	pthread_mutex_unlock(&target->lock);
}

static inline bool
nvme_controller_sees(const struct nvme_controller *controller,
		     const struct nvme_namespace *ns)
{
	return !ns->config.masked || controller->unmasked[ns->config.id];
}

/* Every ID that a host names goes through this, so that masking holds. */
static inline struct nvme_namespace *
nvme_namespace_seen(const struct nvme_controller *controller, uint32_t id)
{
	struct nvme_namespace *ns =
		nvme_namespace_find(controller->subsystem, id);

	return ns && nvme_controller_sees(controller, ns) ? ns : NULL;
}

/* Functions that end in _locked need the target's lock. */

/* group.c */
int nvme_group_start(struct nvme_group *group, int cpu, struct error *error);
void nvme_group_close_queues(struct nvme_group *group);
void nvme_group_stop(struct nvme_group *group);

/*
 * target.c: waits until @done returns true. It gives up after a few seconds,
 * since a disk may be stuck.
 */
void nvme_await_locked(struct nvme_target *target, bool (*done)(void *),
		       void *argument);

/* subsystem.c */
void nvme_subsystem_put_locked(struct nvme_subsystem *subsystem);

/* listener.c */
void nvme_port_close(struct nvme_port *port);
struct nvme_listener *nvme_listener_at_locked(struct nvme_subsystem *subsystem,
					      uint32_t port_id);
/*
 * Dismisses the listener's controllers, and takes no others, while its port stays
 * open. A host that found the port closed would take its writes to have ended.
 */
void nvme_listener_vacate(struct nvme_subsystem *subsystem,
			  struct nvme_listener *listener, const char *reason);

/* access.c */
bool nvme_host_allowed_locked(struct nvme_subsystem *subsystem, const char *nqn,
			      uint32_t port_id);
bool nvme_reachable_locked(struct nvme_subsystem *subsystem, uint32_t port_id);
/* Ends controllers that may no longer exist, and tells discovery hosts. */
void nvme_access_changed_locked(struct nvme_subsystem *subsystem);
/* Waits until ended controllers can no longer touch a volume. */
void nvme_await_evictions(struct nvme_subsystem *subsystem);

/* The keys that a handshake may use. They are copies, so that hashing needs no lock. */
struct nvme_key_copies {
	unsigned int count;
	struct nvme_key keys[NVME_GENERATED_KEYS];
	uint64_t serials[NVME_GENERATED_KEYS];
};

static inline bool nvme_has_generated_key(const struct nvme_queue *queue)
{
	return queue->tls_proof && queue->tls_proof->names.is_generated;
}

/*
 * generated_keys.c. @source is the serial of the dhchap_key that the host has proved.
 * *@serial is that of a key to replace, or 0, and becomes that of the new one.
 */
int nvme_generated_key_add_locked(struct nvme_target *target,
				  struct nvme_host *host,
				  const struct nvme_key *key, uint64_t source,
				  uint64_t *serial, struct error *error);
/* @copies must be empty. */
void nvme_generated_keys_copy_locked(const struct nvme_host *host,
				     struct nvme_key_copies *copies);
bool nvme_generated_key_is_usable_locked(const struct nvme_host *host,
					 uint64_t serial);
/* Wipes those that have expired. */
void nvme_generated_keys_tick(struct nvme_target *target, uint64_t now);
void nvme_generated_keys_free_locked(struct nvme_host *host);

/* keys.c. @host may be NULL. */
bool nvme_host_must_authenticate(const struct nvme_host *host,
				 const struct nvme_transport *transport);
bool nvme_host_needs_tls(const struct nvme_host *host,
			 const struct nvme_transport *transport);
/* Returns why the host may not connect by this queue, or NULL if it may. */
const char *nvme_check_channel_locked(struct nvme_subsystem *subsystem,
				      const char *host_nqn,
				      const struct nvme_queue *queue);
/* Whether a queue of it has connected without a key that its host now needs. */
bool nvme_controller_lacks_proof_locked(struct nvme_controller *controller);

/* authenticate.c */
int nvme_auth_start_workers(struct nvme_target *target, struct error *error);
void nvme_auth_stop_workers(struct nvme_target *target);
enum nvme_status nvme_screen_unproven(const struct nvme_request *request);
enum nvme_status nvme_authenticate(struct nvme_request *request);
/* Whether it has failed, and the host has had time to hear of that. */
bool nvme_auth_is_lost(const struct nvme_queue *queue, uint64_t now);
/* For a queue that has stopped: ends a step that no worker has begun. */
void nvme_auth_abandon(struct nvme_queue *queue);
void nvme_auth_free(struct nvme_queue *queue);

/* connect.c */
bool nvme_queue_id_taken_locked(struct nvme_controller *controller,
				uint16_t id);

/* masking.c */
struct nvme_namespace *
nvme_namespace_seen_after(const struct nvme_controller *controller,
			  uint32_t id);
#define nvme_for_each_seen(ns, controller)                     \
	for (struct nvme_namespace *ns =                       \
		     nvme_namespace_seen_after(controller, 0); \
	     ns; ns = nvme_namespace_seen_after(controller, ns->config.id))
/* Call this for a new controller. */
void nvme_unmask_for_locked(struct nvme_controller *controller);
void nvme_remove_viewers_locked(struct nvme_subsystem *subsystem,
				struct nvme_namespace *ns);

/* namespace.c: tells a host that a namespace has come, gone or changed. */
void nvme_announce_to_locked(struct nvme_controller *controller, uint32_t id);
/* namespace.c: keeps a namespace alive across a volume operation. */
void nvme_namespace_enter(struct nvme_namespace_use *use);
void nvme_namespace_leave(struct nvme_namespace_use *use);
/* Tells hosts to identify the namespace again. */
void nvme_namespace_announce_locked(struct nvme_subsystem *subsystem,
				    uint32_t id);

/* queue.c */
void nvme_queue_poke_locked(struct nvme_queue *queue);
void nvme_queue_set_load_locked(struct nvme_queue *queue, bool is_load);
/* Has the queue's own thread close it. */
void nvme_queue_evict_locked(struct nvme_queue *queue, const char *reason);
/*
 * Starts the queues that were added during start-up. If @must_close gives a
 * reason, each is closed at once.
 */
void nvme_queue_admit_early(struct nvme_target *target, const char *must_close);
void nvme_queue_tick(struct nvme_queue *queue, uint64_t now);

/* request.c */
void nvme_request_proceed(struct nvme_request *request);
/* Answers a command that is not executing. */
void nvme_request_respond(struct nvme_request *request,
			  enum nvme_status status);

/*
 * buffer.c: a request that asks for a buffer goes on to nvme_request_proceed(),
 * unless its queue stops first.
 */
void nvme_buffer_get(struct nvme_request *request);
void nvme_buffer_put(struct nvme_request *request);
void nvme_buffer_abandon(struct nvme_queue *queue);
void nvme_feed_starved(struct task *task);
void nvme_buffers_tick(struct nvme_group *group, uint64_t now);
void nvme_free_reserves(struct nvme_group *group);

/* room.c: a new queue takes its room as a stranger, for which others may be evicted. */
bool nvme_room_take_locked(struct nvme_queue *queue);
void nvme_room_return_locked(struct nvme_queue *queue);
/* Whether a stranger could be admitted now. A controller needs one I/O queue too. */
bool nvme_room_for_controller_locked(struct nvme_queue *admin);
bool nvme_room_for_io_locked(struct nvme_queue *queue,
			     const struct nvme_controller *controller);
/* For a connected stranger. If this succeeds, it is never evicted for its room. */
bool nvme_room_admit_locked(struct nvme_queue *queue);
/* Keeps room for up to @wanted I/O queues, and sets granted_queues. */
void nvme_room_grant_locked(struct nvme_controller *controller,
			    unsigned int wanted);
/* Call this when the controller loses a queue, is promised a different number, or ends. */
void nvme_room_update_locked(struct nvme_controller *controller);

/* strangers.c: a queue holds its origin for as long as it has room. */
bool nvme_origin_get_locked(struct nvme_queue *queue);
void nvme_origin_put_locked(struct nvme_queue *queue);
/* @queues is negative when promises are met or withdrawn. */
void nvme_origin_promise_locked(struct nvme_queue *admin, int queues);
/* Whether this connection to discovery may be admitted. If so, it is counted. */
bool nvme_origin_keep_discovery_locked(struct nvme_queue *queue);
int nvme_origin_surplus_locked(const struct nvme_queue *queue);
void nvme_stranger_add_locked(struct nvme_queue *queue);
void nvme_stranger_remove_locked(struct nvme_queue *queue);
/* The stranger that should make way for @needy, or NULL if none should. */
struct nvme_queue *nvme_stranger_choose_locked(const struct nvme_queue *needy);

/* controller.c */
struct nvme_controller *
nvme_controller_create_locked(struct nvme_subsystem *subsystem,
			      struct nvme_queue *admin,
			      const struct nvme_connect_data *host);
struct nvme_controller *
nvme_controller_find_locked(struct nvme_subsystem *subsystem, uint16_t id);
void nvme_controller_attach_locked(struct nvme_controller *controller,
				   struct nvme_queue *queue);
void nvme_controller_detach_locked(struct nvme_queue *queue);
void nvme_controller_reset_locked(struct nvme_controller *controller);
void nvme_controller_end_locked(struct nvme_controller *controller,
				const char *reason);
unsigned int nvme_io_queue_count_locked(struct nvme_controller *controller);

/* linger.c. These two are for the control thread. */
bool nvme_has_shared_storage(struct nvme_subsystem *subsystem);
/* Ends a controller whose host may go on through another gateway. */
void nvme_controller_dismiss_locked(struct nvme_controller *controller,
				    const char *reason);
/* Call this when a queue hears of the dismissal, and then on every tick. */
void nvme_linger(struct nvme_queue *queue, uint64_t now);
/* Returns whether it has taken the request, which it keeps until the queue stops. */
bool nvme_linger_withhold(struct nvme_request *request);
void nvme_linger_abandon(struct nvme_queue *queue);

/* property.c */
bool nvme_controller_ready_locked(struct nvme_controller *controller);

/* fence.c */
void nvme_fence_raise_locked(struct nvme_controller *controller);
bool nvme_fence_passed_locked(struct nvme_controller *controller);
void nvme_fence_begin(struct nvme_queue *queue, uint64_t fence);
/* For a command that began before the latest fence, and has ended. */
void nvme_fence_note_end(struct nvme_request *request);
void nvme_fence_tick(struct nvme_queue *queue, uint64_t now);

/*
 * write_order.c: nvme_write_begin() submits request->io, and that operation's done()
 * must call nvme_write_end().
 */
void nvme_write_begin(struct nvme_request *request);
void nvme_write_end(struct nvme_request *request);
/* From now on, writes that overlap the queue's running ones wait for them. */
void nvme_writes_put_first(struct nvme_queue *queue);
/*
 * These two are steps. The first waits for every write that is running on the
 * namespace. The second waits for those on the given bytes, and keeps others out
 * until @claim is released.
 */
enum nvme_status nvme_writes_await(struct nvme_request *request);
enum nvme_status nvme_blocks_claim(struct nvme_request *request,
				   struct nvme_write *claim, uint64_t offset,
				   uint64_t length);
void nvme_blocks_release(struct nvme_request *request,
			 struct nvme_write *claim);

/*
 * io.c: a command may take several steps. Each returns the command's status, or
 * else starts something and returns NVME_PENDING. When that has ended,
 * request->next_step() is called, with any failure in request->first_failure.
 */
void nvme_steps_begin(struct nvme_request *request, struct nvme_namespace *ns,
		      nvme_handler *next_step);
enum nvme_status nvme_io_start(struct nvme_request *request,
			       struct nvme_namespace *ns,
			       enum volume_action action, uint64_t first_block,
			       uint64_t blocks, void *data);
/* For a step that waits for anything but a volume. Any thread may resume. */
void nvme_step_pause(struct nvme_request *request);
void nvme_step_resume(struct nvme_request *request);
/* Why the command must not take another step, if there is a reason. */
enum nvme_status nvme_step_obstacle(const struct nvme_request *request);
bool nvme_in_range(const struct volume *volume, uint64_t first,
		   uint64_t blocks);
/* Checks a command that names one range of blocks. */
enum nvme_status nvme_check_blocks(const struct nvme_request *request,
				   const struct volume *volume, bool changes,
				   bool has_data);

/* scratch.c: getting is a step, after which request->scratch is set. */
enum nvme_status nvme_scratch_get(struct nvme_request *request);
void nvme_scratch_put(struct nvme_request *request);

/* compare.c, which also has Verify, and copy.c */
enum nvme_status nvme_compare(struct nvme_request *request,
			      struct nvme_namespace *ns);
enum nvme_status nvme_copy(struct nvme_request *request,
			   struct nvme_namespace *ns);
uint64_t nvme_copy_length(const struct nvme_command *command);
void nvme_describe_copy(const struct volume *volume,
			struct nvme_namespace_data *data);

/* data_map.c */
enum nvme_status nvme_map_data(struct nvme_request *request,
			       struct nvme_namespace *ns);

/*
 * fused.c: nvme_fused_pair() is for a command that is fused or follows a first
 * half, when it is submitted. nvme_fused_arrive() is for a half that has its data,
 * and returns the command to execute now, or NULL.
 */
enum nvme_status nvme_fused_pair(struct nvme_request *request,
				 enum nvme_status status);
struct nvme_request *nvme_fused_arrive(struct nvme_request *request);
void nvme_fused_settle(struct nvme_request *request, enum nvme_status verdict);
void nvme_fused_release(struct nvme_request *request);
/* Fails a first half that has no second. */
void nvme_fused_abandon(struct nvme_queue *queue);

/* bars.c */
void nvme_bars_update_locked(struct nvme_controller *controller,
			     const struct nvme_namespace *ns);
void nvme_bars_update_all_locked(struct nvme_controller *controller);
enum nvme_status nvme_bars_status(const struct nvme_command *command,
				  uint8_t bars);

static inline bool nvme_is_preempted(const struct nvme_request *request)
{
	const struct nvme_controller *controller = request->queue->controller;

	return request->aborts != controller->aborts &&
	       request->aborts < controller->last_abort[request->command.nsid];
}

/*
 * For an I/O command whose namespace has been found. A command may wait for its
 * data or its turn for any length of time, so this is asked before each step.
 */
static inline enum nvme_status nvme_barred(const struct nvme_request *request,
					   const struct nvme_namespace *ns)
{
	const struct nvme_controller *controller = request->queue->controller;
	uint8_t bars = controller->bars[request->command.nsid];
	enum nvme_status status =
		bars ? nvme_bars_status(&request->command, bars) : NVME_SUCCESS;

	if (!nvme_controller_sees(controller, ns))
		return NVME_INVALID_NAMESPACE;
	if (!status && nvme_is_preempted(request))
		return NVME_ABORTED_BY_PREEMPT;
	return status;
}

/* ana.c */
enum nvme_ana_state
nvme_ana_state_locked(const struct nvme_controller *controller, uint32_t group);
void nvme_describe_ana(const struct nvme_subsystem *subsystem,
		       struct nvme_controller_data *data);
uint64_t nvme_ana_log_locked(struct nvme_request *request);

/* reservation/. Closing also undoes an opening that has failed. */
int nvme_reservations_open(struct nvme_subsystem *subsystem,
			   struct nvme_namespace *ns, struct error *error);
/* For a namespace that has been removed, while it still has its claim. */
void nvme_reservations_keep(struct nvme_namespace *ns);
void nvme_reservations_close(struct nvme_namespace *ns);
/* Absolute paths that could name the same file have the same hash. */
uint32_t nvme_hash_of_ptpl_file(const char *path);
void nvme_describe_guarantees(struct nvme_subsystem *subsystem,
			      struct nvme_controller_data *data);
void nvme_describe_reservations(struct nvme_target *target,
				const struct nvme_namespace *ns,
				struct nvme_namespace_data *data);
enum nvme_status nvme_run_reservation(struct nvme_request *request,
				      struct nvme_namespace *ns);
uint64_t nvme_reservation_length(const struct nvme_command *command);
/* Gets or sets the notices' mask, persistence, or write protection. */
enum nvme_status nvme_reservation_feature(struct nvme_request *request);
uint64_t nvme_reservation_log_locked(struct nvme_request *request);

static inline bool
nvme_reservations_can_persist(const struct nvme_namespace *ns)
{
	return ns->exclusive &&
	       (ns->reservation_file || ns->volume->starts_empty);
}

/* event.c */
void nvme_event_raise_locked(struct nvme_controller *controller,
			     uint32_t event);
void nvme_event_acknowledge_locked(struct nvme_controller *controller,
				   uint32_t event);
void nvme_event_deliver(struct nvme_queue *admin);
void nvme_event_abandon(struct nvme_queue *admin);
uint32_t nvme_events_supported(const struct nvme_controller *controller);

/* log_page.c */
void nvme_log_error(struct nvme_request *request);
/*
 * @bytes lie at offset @at of a log page. This copies to the reply whatever
 * part of them the host asked for.
 */
void nvme_log_write(struct nvme_request *request, uint64_t at,
		    const void *bytes, size_t length);
/* discovery.c: returns the log's size. */
uint64_t nvme_discovery_log_locked(struct nvme_request *request);

/* status.c: @id is a namespace's, or stands for all of them. */
void nvme_describe_usage(struct volume *volume,
			 struct nvme_namespace_data *data);
void nvme_describe_health_locked(struct nvme_controller *controller,
				 uint32_t id, struct nvme_health_log *log);

/* identify.c: pads with spaces, as the specification has it for ASCII. */
void nvme_put_text(char *field, size_t size, const char *text);

/* The handlers of commands. An admin command's reply buffer starts out zeroed. */
enum nvme_status nvme_run_admin(struct nvme_request *request);
enum nvme_status nvme_run_io(struct nvme_request *request);
enum nvme_status nvme_connect(struct nvme_request *request);
enum nvme_status nvme_property_get(struct nvme_request *request);
enum nvme_status nvme_property_set(struct nvme_request *request);
enum nvme_status nvme_identify(struct nvme_request *request);
enum nvme_status nvme_get_log_page(struct nvme_request *request);
enum nvme_status nvme_get_features(struct nvme_request *request);
enum nvme_status nvme_set_features(struct nvme_request *request);
enum nvme_status nvme_event_request(struct nvme_request *request);
/* Flushes every namespace, then calls @then unless it is NULL. */
enum nvme_status nvme_flush_all(struct nvme_request *request,
				void (*then)(struct nvme_request *));
void nvme_list_admin_effects(const struct nvme_transport *transport,
			     struct nvme_effects_log *log);
void nvme_list_io_effects(struct nvme_subsystem *subsystem,
			  struct nvme_effects_log *log);
uint64_t nvme_admin_length(const struct nvme_command *command);
uint64_t nvme_io_length(const struct nvme_request *request);

#endif
