// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A write that we left unanswered may still be running in the target, or on its
 * way there, and must not land on a newer one. Linux's target does nothing
 * about that. But a controller lasts until its commands have ended, so we send
 * no I/O until the target has forgotten the old one.
 */
#include <stdlib.h>

#include "base/log.h"
#include "volume/remote/internal.h"

/* Its keep-alive timer has ended it by then; Linux's may take two periods. */
#define UNASKED_NS (REMOTE_KEEP_ALIVE_MS * NS_PER_MS * 3)
/* Not every target says when another host has been given the ID. */
#define LONGEST_NS (120 * NS_PER_S)

/* Also covers each one's controller, and whether that is gone. */
static pthread_mutex_t fences_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, fence) fences = TAILQ_HEAD_INITIALIZER(fences);

/* Also forgets those that are too old to matter. */
static struct fence *find_left_locked(const uuid_t identity)
{
	struct fence *fence, *next, *found = NULL;

	TAILQ_FOREACH_SAFE(fence, &fences, link, next) {
		if (fence->in_use)
			continue;
		if (now_ns() - fence->raised_at >= LONGEST_NS) {
			TAILQ_REMOVE(&fences, fence, link);
			free(fence);
		} else if (!uuid_compare(fence->identity, identity)) {
			found = fence;
		}
	}
	return found;
}

struct fence *fence_get(const uuid_t identity)
{
	struct fence *fence;

	pthread_mutex_lock(&fences_lock);
	fence = find_left_locked(identity);
	if (!fence) {
		fence = calloc(1, sizeof(*fence));
		if (fence)
			TAILQ_INSERT_TAIL(&fences, fence, link);
	}
	if (fence) {
		uuid_copy(fence->identity, identity);
		fence->in_use = true;
	}
	pthread_mutex_unlock(&fences_lock);
	return fence;
}

void fence_put(struct fence *fence)
{
	pthread_mutex_lock(&fences_lock);
	fence->in_use = false;
	if (!fence->raised_at) {
		TAILQ_REMOVE(&fences, fence, link);
		free(fence);
	}
	pthread_mutex_unlock(&fences_lock);
}

static bool same_place(const struct fence *fence,
		       const struct host_config *config)
{
	return !strcmp(fence->address.host, config->address.host) &&
	       !strcmp(fence->address.port, config->address.port) &&
	       !strcmp(fence->nqn, config->subsystem_nqn);
}

/* If its ID has been given out again, to any volume, a controller is gone. */
static bool note_id(struct fence *ours, const struct slingstone_device *device)
{
	struct fence *fence;
	bool gone;

	pthread_mutex_lock(&fences_lock);
	TAILQ_FOREACH(fence, &fences, link)
		fence->gone |= fence->controller_id == device->controller_id &&
			       same_place(fence, &device->config);
	gone = ours->gone;
	pthread_mutex_unlock(&fences_lock);
	return gone;
}

static bool has_ended(struct fence *fence, struct search *search)
{
	uint64_t waited = now_ns() - fence->raised_at;
	struct slingstone_device *probe;
	bool gone;

	if (!same_place(fence, &search->found->config))
		return waited >= UNASKED_NS;
	/* A restart makes that likely, and has ended the writes. */
	if (waited >= (fence->refused ? UNASKED_NS : LONGEST_NS)) {
		log_line("%s: controller %u has not ended; going on regardless",
			 fence->nqn, fence->controller_id);
		return true;
	}
	probe = search_new_device(search, &fence->address, fence->nqn);
	if (!probe)
		return false;
	memcpy(probe->config.host_nqn, fence->host_nqn, NVME_NQN_FIELD);
	uuid_copy(probe->config.host_id, fence->host_id);
	gone = host_controller_is_gone(probe, fence->controller_id) > 0;
	slingstone_close(probe);
	return gone;
}

int fence_pass(struct fence *fence, struct search *search, struct error *error)
{
	const struct slingstone_device *device = search->found;

	if (!note_id(fence, device) && fence->raised_at &&
	    !has_ended(fence, search))
		return fail(
			error, EBUSY,
			"writes from the last connection may still be running");
	pthread_mutex_lock(&fences_lock);
	fence->address = device->config.address;
	memcpy(fence->nqn, device->config.subsystem_nqn, NVME_NQN_FIELD);
	fence->controller_id = device->controller_id;
	fence->gone = false;
	pthread_mutex_unlock(&fences_lock);
	memcpy(fence->host_nqn, device->config.host_nqn, NVME_NQN_FIELD);
	uuid_copy(fence->host_id, device->config.host_id);
	fence->raised_at = 0;
	fence->refused = false;
	return 0;
}
