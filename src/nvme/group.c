// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A poll group: one thread, its event loop, its buffers and its queues. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "nvme/internal.h"

const struct pool *nvme_group_pool(const struct nvme_group *group)
{
	return &group->pool;
}

static void tick(struct ticker *ticker)
{
	struct nvme_group *group =
		container_of(ticker, struct nvme_group, ticker);
	uint64_t now = now_ns();
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &group->queues, group_link)
		nvme_queue_tick(queue, now);
	nvme_buffers_tick(group, now);
	if (!group->index)
		nvme_generated_keys_tick(group->target, now);
}

static void *run(void *argument)
{
	struct nvme_group *group = argument;
	sigset_t quiet;
	char name[16];

	/* SIGPIPE is blocked, because splice() has no flag like MSG_NOSIGNAL. */
	sigemptyset(&quiet);
	sigaddset(&quiet, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &quiet, NULL);
	snprintf(name, sizeof(name), "poll-%u", group->index);
	pthread_setname_np(pthread_self(), name);
	loop_run(group->loop);
	return NULL;
}

static int start_thread(struct nvme_group *group, int cpu, struct error *error)
{
	pthread_attr_t attributes;
	cpu_set_t only;

	pthread_attr_init(&attributes);
	if (cpu >= 0) {
		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		pthread_attr_setaffinity_np(&attributes, sizeof(only), &only);
	}
	errno = pthread_create(&group->thread, &attributes, run, group);
	group->running = !errno;
	if (errno == EINVAL)
		fail(error, EINVAL, "CPU %d is not available to this process",
		     cpu);
	else if (errno)
		fail_errno(error, "cannot start a thread");
	pthread_attr_destroy(&attributes);
	return group->running ? 0 : error->code;
}

/* nvme_group_stop() also undoes a start that failed. */
int nvme_group_start(struct nvme_group *group, int cpu, struct error *error)
{
	const struct nvme_target_config *config = &group->target->config;

	TAILQ_INIT(&group->queues);
	TAILQ_INIT(&group->starved);
	group->feed_starved.run = nvme_feed_starved;
	group->ticker.tick = tick;
	group->loop = loop_create(error);
	if (!group->loop ||
	    loop_start_ticker(group->loop, &group->ticker, NVME_TICK_MS,
			      error) ||
	    pool_init(&group->pool, config->pool_size, error))
		return error->code;
	loop_set_index(group->loop, group->index);
	for (int i = 0; config->transports[i]; i++) {
		if (!config->transports[i]->poll_group_create)
			continue;
		group->contexts[i] =
			config->transports[i]->poll_group_create(group);
		if (!group->contexts[i])
			return fail_memory(error);
	}
	return start_thread(group, cpu, error);
}

static void close_queues(void *argument)
{
	struct nvme_group *group = argument;
	struct nvme_queue *queue;

	TAILQ_FOREACH(queue, &group->queues, group_link)
		nvme_queue_close(queue, NULL);
}

void nvme_group_close_queues(struct nvme_group *group)
{
	if (group->running)
		loop_call(group->loop, close_queues, group);
}

void nvme_group_stop(struct nvme_group *group)
{
	const struct nvme_target_config *config = &group->target->config;

	if (!group->loop)
		return;
	if (group->running) {
		loop_call_stop(group->loop);
		pthread_join(group->thread, NULL);
	}
	for (int i = 0; config->transports[i]; i++) {
		if (group->contexts[i])
			config->transports[i]->poll_group_destroy(
				group->contexts[i]);
	}
	nvme_free_reserves(group);
	pool_destroy(&group->pool);
	loop_stop_ticker(group->loop, &group->ticker);
	loop_destroy(group->loop);
}
