// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Writes normally run in no order, and know nothing of each other. Each queue lists
 * its running writes without a lock. Where order matters, a write moves to its
 * namespace's list of blockers, and any later write that overlaps a blocker is held
 * until that has ended, whichever host sends it. Other I/O is not delayed. The
 * target's lock covers the lists of blockers and of held requests.
 *
 * A write becomes a blocker in three ways:
 *
 * - Its connection ends, or a fence stops waiting for it. Its host will send it
 *   again, perhaps on another path, and then newer data, on which it must not land.
 *   The same holds when its namespace is taken from its host, to go to another.
 * - A Compare and Write claims its block. The claim is itself a blocker, which keeps
 *   new writes out, and the command waits for those that were running.
 * - A Preempt and Abort, or write protection, waits for all running writes.
 *
 * The last two find the running writes by a sweep: the request visits every poll
 * group in turn. A write that begins on a group after its visit sees whatever was
 * set before the sweep. So plain writes pay only for looking at one flag.
 */
#include "nvme/internal.h"

static struct nvme_request *owner_of(struct nvme_write *write)
{
	return container_of(write, struct nvme_request, write);
}

static bool overlap(const struct nvme_write *a, const struct nvme_write *b)
{
	return a->start < b->end && b->start < a->end;
}

static void add_blocker_locked(struct nvme_namespace *ns,
			       struct nvme_write *write)
{
	write->state = NVME_WRITE_BLOCKING;
	write->serial = ++ns->last_blocker;
	LIST_INSERT_HEAD(&ns->blockers, write, link);
	ns->has_blockers = true;
}

/* The held requests that it overlaps try again, and may meet another blocker. */
static void remove_blocker(struct nvme_request *request,
			   struct nvme_write *blocker)
{
	struct nvme_namespace *ns = request->use->ns;
	struct nvme_request *held, *next;

	nvme_lock(nvme_target_of(request->queue));
	LIST_REMOVE(blocker, link);
	ns->has_blockers = !LIST_EMPTY(&ns->blockers);
	TAILQ_FOREACH_SAFE(held, &ns->held, link, next) {
		if (!overlap(blocker, &held->write))
			continue;
		TAILQ_REMOVE(&ns->held, held, link);
		loop_post(held->queue->loop, &held->write.attempt);
	}
	nvme_unlock(nvme_target_of(request->queue));
}

/* Only blockers up to request->write.serial count, and not its own claim. */
static bool hold_if_blocked_locked(struct nvme_request *request)
{
	struct nvme_namespace *ns = request->use->ns;
	const struct nvme_write *own = &request->write, *blocker;

	LIST_FOREACH(blocker, &ns->blockers, link) {
		if (blocker != own->claim && blocker->serial <= own->serial &&
		    overlap(blocker, own)) {
			TAILQ_INSERT_TAIL(&ns->held, request, link);
			return true;
		}
	}
	return false;
}

static bool hold_if_blocked(struct nvme_request *request)
{
	bool held;

	nvme_lock(nvme_target_of(request->queue));
	held = hold_if_blocked_locked(request);
	nvme_unlock(nvme_target_of(request->queue));
	return held;
}

/* A command may have been held, or in its earlier steps, for any length of time. */
static enum nvme_status refusal(const struct nvme_request *request)
{
	const struct nvme_queue *queue = request->queue;

	if (queue->closing || queue->lingering_since ||
	    request->fence < queue->fence_expired)
		return NVME_PATH_ERROR;
	return nvme_barred(request, request->use->ns);
}

static void try_write(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, write.attempt);
	struct nvme_namespace *ns = request->use->ns;

	request->first_failure = refusal(request);
	if (request->first_failure) {
		request->io.done(&request->io, -ECANCELED);
		return;
	}
	/* A fused write has claimed its block, so nothing else is in its way. */
	if (ns->has_blockers && !(request->command.flags & NVME_FLAGS_FUSED) &&
	    hold_if_blocked(request))
		return;
	request->write.state = NVME_WRITE_RUNNING;
	LIST_INSERT_HEAD(&request->queue->writes, &request->write, link);
	request->queue->running_writes++;
	volume_submit(ns->volume, &request->io);
}

static void prepare(struct nvme_request *request, uint64_t start, uint64_t end,
		    void (*attempt)(struct task *))
{
	request->write = (struct nvme_write){
		.start = start,
		.end = end,
		.serial = UINT64_MAX,
		.attempt.run = attempt,
	};
}

void nvme_write_begin(struct nvme_request *request)
{
	prepare(request, request->io.offset,
		request->io.offset + request->io.length, try_write);
	try_write(&request->write.attempt);
}

void nvme_write_end(struct nvme_request *request)
{
	if (request->write.state == NVME_WRITE_HELD)
		return;
	request->queue->running_writes--;
	if (request->write.state == NVME_WRITE_RUNNING)
		LIST_REMOVE(&request->write, link);
	else
		remove_blocker(request, &request->write);
}

/* Takes those that are in the way of @sweeper, or all if that is NULL. */
static void make_blockers(struct nvme_queue *queue,
			  const struct nvme_request *sweeper)
{
	struct nvme_write *write, *next;

	for (write = LIST_FIRST(&queue->writes); write; write = next) {
		struct nvme_namespace *ns = owner_of(write)->use->ns;

		next = LIST_NEXT(write, link);
		if (sweeper && (ns != sweeper->use->ns ||
				!overlap(write, &sweeper->write)))
			continue;
		LIST_REMOVE(write, link);
		nvme_lock(nvme_target_of(queue));
		add_blocker_locked(ns, write);
		nvme_unlock(nvme_target_of(queue));
	}
}

void nvme_writes_put_first(struct nvme_queue *queue)
{
	make_blockers(queue, NULL);
}

static void await_swept(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, write.attempt);

	if (!hold_if_blocked(request))
		nvme_step_resume(request);
}

/* This runs on each poll group in turn. */
static void sweep(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, write.attempt);
	struct nvme_target *target = nvme_target_of(request->queue);
	struct nvme_group *group = &target->groups[request->write.swept++];
	struct nvme_namespace *ns = request->use->ns;
	struct nvme_queue *queue;

	if (ns->uses[group->index].running) {
		TAILQ_FOREACH(queue, &group->queues, group_link)
			make_blockers(queue, request);
	}
	if (request->write.swept < target->group_count) {
		loop_post(group[1].loop, task);
		return;
	}
	nvme_lock(target);
	request->write.serial = ns->last_blocker;
	nvme_unlock(target);
	task->run = await_swept;
	await_swept(task);
}

static void begin_sweep(struct nvme_request *request)
{
	request->write.attempt.run = sweep;
	loop_post(nvme_target_loop(nvme_target_of(request->queue), 0),
		  &request->write.attempt);
}

enum nvme_status nvme_writes_await(struct nvme_request *request)
{
	prepare(request, 0, UINT64_MAX, sweep);
	nvme_step_pause(request);
	begin_sweep(request);
	return NVME_PENDING;
}

static void try_claim(struct task *task)
{
	struct nvme_request *request =
		container_of(task, struct nvme_request, write.attempt);
	bool held;

	nvme_lock(nvme_target_of(request->queue));
	held = hold_if_blocked_locked(request);
	if (!held)
		add_blocker_locked(request->use->ns, request->write.claim);
	nvme_unlock(nvme_target_of(request->queue));
	if (!held)
		begin_sweep(request);
}

enum nvme_status nvme_blocks_claim(struct nvme_request *request,
				   struct nvme_write *claim, uint64_t offset,
				   uint64_t length)
{
	prepare(request, offset, offset + length, try_claim);
	*claim = request->write;
	request->write.claim = claim;
	nvme_step_pause(request);
	try_claim(&request->write.attempt);
	return NVME_PENDING;
}

void nvme_blocks_release(struct nvme_request *request, struct nvme_write *claim)
{
	remove_blocker(request, claim);
}
