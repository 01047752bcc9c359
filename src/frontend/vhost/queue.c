// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Handing a queue to its thread, with all that it needs, and taking it back. */
#include <stdlib.h>
#include <unistd.h>

#include "frontend/vhost/internal.h"

/*
 * Each queue has a pool of its own, so that a stalled volume keeps no other
 * queue waiting for buffers.
 */
#define POOL_SIZE (8 * MIB)

static void release_memory(struct vhost_queue *queue)
{
	pages_unmap(queue->requests, queue->size * sizeof(*queue->requests));
	queue->requests = NULL;
	free(queue->replays);
	pool_destroy(&queue->pool);
}

static void stopped(struct task *task)
{
	struct vhost_queue *queue =
		container_of(task, struct vhost_queue, stopped);

	release_memory(queue);
	queue->state = VHOST_IDLE;
	vhost_session_drained(queue->session);
}

void vhost_queue_init(struct vhost_queue *queue, struct vhost_session *session,
		      struct loop *loop)
{
	*queue = (struct vhost_queue){
		.session = session,
		.loop = loop,
		.kick.fd = -1,
		.call_fd = -1,
		.error_fd = -1,
		.start.run = vhost_ring_start,
		.stop.run = vhost_ring_stop,
		.stopped.run = stopped,
	};
}

void vhost_queue_destroy(struct vhost_queue *queue)
{
	const int fds[] = { queue->kick.fd, queue->call_fd, queue->error_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
}

static void *find_ring(const struct vhost_session *session,
		       uint64_t monitor_address, size_t size, size_t alignment)
{
	for (unsigned int i = 0; i < session->memory.count; i++) {
		const struct guest_region *region = &session->memory.regions[i];
		uint64_t at = monitor_address - session->monitor_addresses[i];

		if (at < region->size && size <= region->size - at &&
		    !((region->address + at) % alignment))
			return region->bytes + at;
	}
	return NULL;
}

/* If the guest uses event indexes, each ring has one at its end. */
static bool find_rings(struct vhost_queue *queue)
{
	const struct vhost_session *session = queue->session;
	size_t size = queue->size, event = 0;

	if (vhost_agreed(session, VIRTIO_RING_F_EVENT_IDX))
		event = sizeof(uint16_t);
	queue->descriptors = find_ring(session, queue->descriptors_at,
				       size * sizeof(struct vring_desc),
				       VRING_DESC_ALIGN_SIZE);
	queue->available = find_ring(session, queue->available_at,
				     sizeof(struct vring_avail) + event +
					     size * sizeof(uint16_t),
				     VRING_AVAIL_ALIGN_SIZE);
	queue->used = find_ring(session, queue->used_at,
				sizeof(struct vring_used) + event +
					size * sizeof(struct vring_used_elem),
				VRING_USED_ALIGN_SIZE);
	return queue->descriptors && queue->available && queue->used;
}

static bool should_start(const struct vhost_queue *queue)
{
	return queue->state == VHOST_IDLE && queue->kick.fd >= 0 &&
	       queue->size && !queue->session->expects_other_disk &&
	       (queue->enabled ||
		!vhost_agreed(queue->session, VHOST_F_PROTOCOL_FEATURES));
}

int vhost_queue_resume(struct vhost_queue *queue, struct error *error)
{
	if (!should_start(queue))
		return 0;
	if (!find_rings(queue))
		return fail(
			error, EFAULT,
			"its rings are misaligned, or not in shared memory");
	queue->requests = pages_map(queue->size * sizeof(*queue->requests));
	queue->replays = calloc(queue->size, sizeof(*queue->replays));
	if (!queue->requests || !queue->replays ||
	    pool_init(&queue->pool, POOL_SIZE, error)) {
		release_memory(queue);
		return fail_memory(error);
	}
	queue->state = VHOST_RUNNING;
	queue->paused = false;
	loop_post(queue->loop, &queue->start);
	return 0;
}
