/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A device's socket and its session with a monitor, such as QEMU, stay on one
 * thread. Its queues are spread over all threads.
 *
 * An idle queue belongs to the session, and a running queue to its own thread.
 * Before the session changes anything that a queue uses, it stops the queue and
 * waits for its requests, so the two share no lock.
 *
 * A request may use the guest's pages until it completes. The session therefore
 * keeps the memory mapped, and its socket open, until every queue is idle. The
 * server holds the volume's claim until its last session has ended, and only
 * then may the control thread free it.
 */
#ifndef FRONTEND_VHOST_INTERNAL_H
#define FRONTEND_VHOST_INTERNAL_H

#include <linux/virtio_blk.h>
#include <linux/virtio_ring.h>
#include <semaphore.h>
#include <stdalign.h>
#include <sys/uio.h>

#include "base/guest.h"
#include "base/pool.h"
#include "base/unix_listener.h"
#include "base/unix_message.h"
#include "frontend/vhost.h"
#include "proto/vhost.h"

#define VHOST_MAX_QUEUES 128
#define VHOST_MAX_QUEUE_SIZE 1024
#define VHOST_MAX_REGIONS UNIX_MAX_FDS /* each comes with a descriptor */
#define VHOST_SECTOR 512
/* With a header and a status, these fill a queue of QEMU's default size. */
#define VHOST_MAX_SEGMENTS 126
#define VHOST_MAX_SEGMENT_SIZE MIB
#define VHOST_MAX_CLEARED (1024 * MIB)
#define VHOST_LEAST_WEIGHT (128 * KIB)

/*
 * These access memory that the guest shares. The access is not torn, repeated
 * or reordered.
 */
#define shared_load(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define shared_store(field, value) \
	__atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* A request's bytes in guest memory: those we may read, then those to write. */
struct vhost_chain {
	uint64_t readable, writable; /* the status byte is in neither */
	uint8_t *status;
	bool incomplete; /* a part is not in memory, or there are too many */
	unsigned int first, end; /* of the parts that are not used up */
	/* Room for the header, the status, and segments that span regions. */
	struct iovec parts[VHOST_MAX_SEGMENTS + 2 + VHOST_MAX_REGIONS];
};

struct vhost_request {
	struct vhost_queue *queue;
	bool busy;
	bool gave_up; /* it failed because its wait was cut short */
	uint64_t weight; /* in queue->held */
	enum volume_action action;
	uint64_t offset, left; /* of the volume */
	uint32_t reply_length;
	char *buffer; /* NULL if the volume works on the guest's pages */
	struct task stepper;
	struct volume_io io;
	struct vhost_chain chain;
};

struct vhost_queue {
	alignas(CACHE_LINE) struct vhost_session *session;
	struct loop *loop;

	/* What the monitor has set. */
	uint32_t size;
	uint64_t descriptors_at, available_at, used_at;
	struct watch kick;
	int call_fd, error_fd;
	bool enabled;

	/* Only the session's thread uses these. */
	enum { VHOST_IDLE, VHOST_RUNNING, VHOST_DRAINING } state;
	struct task start, stop, stopped;
	/*
	 * A copy of "not running" that volumes' threads may read. A queue is
	 * stopped before a reset or an exit, and the guest then never looks at
	 * the last completions.
	 */
	atomic_bool paused;

	/* The queue's thread owns these while the queue runs. */
	struct vring_desc *descriptors;
	struct vring_avail *available;
	struct vring_used *used;
	uint16_t next_available, next_used, signalled_used;
	struct vhost_record *record; /* NULL if the monitor keeps no journal */
	/* Requests that an earlier target took and did not finish. */
	uint16_t *replays;
	unsigned int replay_count;
	struct vhost_request *requests; /* by first descriptor */
	unsigned int active;
	uint64_t held; /* bytes of requests that a volume's gate made wait */
	struct pool pool;
	struct task poller;
	uint64_t last_work;
	bool stopping, broken, wants_kicks;
};

struct vhost_session {
	struct vhost_server *server;
	const struct vhost_config *config;
	struct watch socket;
	struct unix_inbox inbox;
	struct vhost_message message;
	/*
	 * How many queues must still drain before the message is handled, or
	 * the session ends.
	 */
	unsigned int draining;
	atomic_bool ending; /* queues read it too */
	/*
	 * Set after ending, once the monitor has hung up. The guest may by then
	 * run elsewhere, so volumes drop the requests that still wait.
	 */
	atomic_bool abandoned;

	uint64_t features;
	struct guest_memory memory, journal;
	/*
	 * Set if the guest was using another volume. No queue starts meanwhile.
	 */
	bool expects_other_disk;
	uint64_t monitor_addresses[VHOST_MAX_REGIONS];

	int notice_fd;
	/* The volume's size as the monitor last heard it. */
	uint64_t known_size;
	struct ticker size_check;

	struct vhost_queue queues[VHOST_MAX_QUEUES];
};

struct vhost_server {
	struct vhost_device device;
	struct vhost_threads threads;
	unsigned int thread; /* the index of its own loop */
	struct loop *loop;
	struct unix_listener listener;
	struct vhost_session *session;
	bool stopping;
	sem_t stopped;
};

static inline bool vhost_agreed(const struct vhost_session *session,
				unsigned int feature)
{
	return session->features >> feature & 1;
}

static inline bool vhost_memory_lost(const struct vhost_session *session)
{
	return session->memory.truncated || session->journal.truncated;
}

/* server.c */
void vhost_session_ended(struct vhost_server *server);

/* session.c: takes the descriptor. */
struct vhost_session *vhost_session_start(struct vhost_server *server, int fd);
/* Ends the session, which may be freed before this returns. */
void vhost_session_end(struct vhost_session *session);
void vhost_session_pause(struct vhost_queue *queue);
void vhost_session_drained(struct vhost_session *session);

/* messages.c: checks the message, and pauses the queues that it concerns. */
int vhost_message_prepare(struct vhost_session *session, struct error *error);
int vhost_message_run(struct vhost_session *session, struct error *error);

/* queue.c, on the session's thread. */
void vhost_queue_init(struct vhost_queue *queue, struct vhost_session *session,
		      struct loop *loop);
void vhost_queue_destroy(struct vhost_queue *queue);
/* Starts it if it is idle, and the monitor has set it up and enabled it. */
int vhost_queue_resume(struct vhost_queue *queue, struct error *error);

/* ring.c, on the queue's thread. */
void vhost_ring_start(struct task *task);
void vhost_ring_stop(struct task *task);
void vhost_ring_complete(struct vhost_request *request, uint8_t status);

/* chain.c: returns NULL, or why the guest can be given no answer. */
const char *vhost_chain_read(struct vhost_chain *chain,
			     const struct vhost_queue *queue, uint16_t head);
/* Uses up the next bytes, which the chain must have. */
void vhost_chain_copy(struct vhost_chain *chain, void *ours, size_t length,
		      bool to_guest);

/* block.c */
uint64_t vhost_block_features(const struct vhost_config *config);
void vhost_block_describe(const struct volume *volume,
			  struct virtio_blk_config *description);
/*
 * Returns the status of a request that needs no volume, or one of these values.
 * After VHOST_NO_BUFFER the request has had no effect, and can be read again
 * later.
 */
enum { VHOST_FOR_VOLUME = -1, VHOST_NO_BUFFER = -2 };
int vhost_block_prepare(struct vhost_request *request);
void vhost_block_submit(struct vhost_request *request);

/* journal.c: returns a descriptor, or fails. */
int vhost_journal_create(const struct volume *volume, unsigned int queue_count,
			 uint64_t *size, struct error *error);
int vhost_journal_map(struct vhost_session *session, int fd,
		      struct error *error);
/* Finds the queue's record, and from it the replays and the ring's position. */
void vhost_journal_recover(struct vhost_queue *queue);
void vhost_journal_take(struct vhost_queue *queue, uint16_t head);
/* Publishes next_used, whose latest entry is @head. */
void vhost_journal_publish(struct vhost_queue *queue, uint16_t head);

#endif
