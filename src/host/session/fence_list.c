// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The controllers through which this process's sessions write, or have written.
 * One that was left with writes unanswered stays listed until it has ended (see
 * fence.h). The list owns every entry. A session may use its current one without
 * the lock, except for the fields that others read: raised_at, refused and gone.
 *
 * If a session has fence files, its fences outlive it. They hold up any later
 * session on that disk, and the next process learns of them from the files.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "host/session/fence.h"

struct fence {
	uuid_t identity;
	struct host_fence host;
	struct fence_file file;
	bool gone; /* its controller's ID has been given out again */
	TAILQ_ENTRY(fence) link;
};

/* This lock covers the list and its entries. */
static pthread_mutex_t fences_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, fence) fences = TAILQ_HEAD_INITIALIZER(fences);

static bool holds_up(const struct fence *fence,
		     const struct fence_holder *holder)
{
	return fence->host.raised_at &&
	       !uuid_compare(fence->identity, holder->storage);
}

static struct fence *find_locked(const struct host_controller *controller)
{
	struct fence *fence;

	TAILQ_FOREACH(fence, &fences, link) {
		if (!uuid_compare(fence->host.controller.host_id,
				  controller->host_id))
			break;
	}
	return fence;
}

static void discard(const struct host_controller *controller)
{
	struct fence *fence;

	pthread_mutex_lock(&fences_lock);
	fence = find_locked(controller);
	if (fence)
		TAILQ_REMOVE(&fences, fence, link);
	pthread_mutex_unlock(&fences_lock);
	if (fence)
		fence_file_remove(&fence->file);
	free(fence);
}

/* Takes over the file of a process that has ended. */
static int inherit(const struct host_controller *controller,
		   const struct fence_file *file, void *context)
{
	struct fence *fence = malloc(sizeof(*fence)), *other;
	const struct fence_holder *holder = context;

	if (!fence)
		return -ENOMEM;
	*fence = (struct fence){ .host = { *controller, now_ns() },
				 .file = *file };
	uuid_copy(fence->identity, holder->storage);
	pthread_mutex_lock(&fences_lock);
	TAILQ_FOREACH(other, &fences, link)
		fence->gone |= !other->host.raised_at &&
			       host_controllers_clash(&other->host.controller,
						      controller);
	other = find_locked(controller);
	if (!other)
		TAILQ_INSERT_TAIL(&fences, fence, link);
	pthread_mutex_unlock(&fences_lock);
	if (other)
		free(fence);
	return 0;
}

/*
 * Copies a fence that holds the session up. Asking the target about it takes too
 * long to be done under the lock.
 */
static bool next_in_the_way(const struct fence_holder *holder,
			    const struct host_controller *new,
			    struct fence *copy)
{
	struct fence *fence;
	bool any = false;

	pthread_mutex_lock(&fences_lock);
	TAILQ_FOREACH(fence, &fences, link) {
		fence->gone |=
			host_controllers_clash(&fence->host.controller, new);
		if (!any && holds_up(fence, holder)) {
			*copy = *fence;
			any = true;
		}
	}
	pthread_mutex_unlock(&fences_lock);
	return any;
}

static int await_earlier(struct fence_holder *holder,
			 const struct slingstone_device *device,
			 const struct host_controller *new, struct error *error)
{
	struct fence fence;

	while (next_in_the_way(holder, new, &fence)) {
		if (fence.host.raised_at > holder->lifted_at && !fence.gone &&
		    host_fence_check(&fence.host, device, holder->takeover_s,
				     error))
			return error->code;
		discard(&fence.host.controller);
	}
	return 0;
}

static int enlist(struct fence_holder *holder,
		  const struct host_controller *new, struct error *error)
{
	struct fence *fence = calloc(1, sizeof(*fence));

	if (!fence)
		return fail_memory(error);
	uuid_copy(fence->identity, holder->storage);
	fence->host.controller = *new;
	fence->file.open_folder = holder->settings->open_fence_folder;
	fence->file.fd = -1;
	pthread_mutex_lock(&fences_lock);
	TAILQ_INSERT_TAIL(&fences, fence, link);
	pthread_mutex_unlock(&fences_lock);
	holder->current = fence;
	return 0;
}

int fence_record(struct fence_holder *holder, struct error *error)
{
	struct fence *fence = holder->current;

	if (!fence->file.open_folder)
		return 0;
	return fence_file_create(&fence->file, holder->settings->fence_key,
				 &fence->host.controller, error);
}

int fence_pass(struct fence_holder *holder,
	       const struct slingstone_device *device, struct error *error)
{
	struct host_controller new;

	if (!holder->has_inherited &&
	    fence_files_visit(holder->settings, inherit, holder))
		return fail_memory(error);
	holder->has_inherited = true;
	host_describe_controller(device, &new);
	holder->fenced = await_earlier(holder, device, &new, error);
	return holder->fenced ? error->code : enlist(holder, &new, error);
}

void fence_leave(struct fence_holder *holder, bool writes_unanswered)
{
	struct fence *fence = holder->current;

	holder->current = NULL;
	if (!writes_unanswered) {
		discard(&fence->host.controller);
		return;
	}
	fence_file_unlock(&fence->file);
	pthread_mutex_lock(&fences_lock);
	fence->host.raised_at = now_ns();
	pthread_mutex_unlock(&fences_lock);
}

void fence_note_refusal(const struct fence_holder *holder)
{
	struct fence *fence;

	pthread_mutex_lock(&fences_lock);
	TAILQ_FOREACH(fence, &fences, link)
		fence->host.refused |= holds_up(fence, holder);
	pthread_mutex_unlock(&fences_lock);
}

void fence_holder_init(struct fence_holder *holder,
		       const struct host_namespace *wanted,
		       const struct session_settings *settings)
{
	holder->settings = settings;
	holder->takeover_s = wanted->path.failover.takeover_s;
	holder->has_inherited = !settings->open_fence_folder;
	if (!settings->open_fence_folder)
		uuid_generate_random(holder->storage);
	else if (uuid_is_null(wanted->first_identity))
		uuid_copy(holder->storage, wanted->identity);
	else
		uuid_copy(holder->storage, wanted->first_identity);
}

void fence_holder_destroy(struct fence_holder *holder)
{
	struct fence *fence, *next;

	if (holder->settings->open_fence_folder)
		return;
	pthread_mutex_lock(&fences_lock);
	TAILQ_FOREACH_SAFE(fence, &fences, link, next) {
		if (holds_up(fence, holder)) {
			TAILQ_REMOVE(&fences, fence, link);
			free(fence);
		}
	}
	pthread_mutex_unlock(&fences_lock);
}
