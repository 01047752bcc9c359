// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * An endpoint's life. A worker opens it, its poll group polls it for all of its
 * queues, and a worker closes it once they have all parted. Opening pins
 * megabytes, and closing can take seconds, for which no host should wait.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/worker.h"
#include "transport/ofi/ofi.h"
#include "transport/table.h"

/*
 * Even an endpoint with a descriptor to wait on is polled this often, because cxi
 * can miss a wake-up.
 */
#define NAP_WITH_FD_NS (128 * NS_PER_MS)
#define EXIT_PATIENCE_NS NS_PER_S

/*
 * There are two, so that a slow close keeps no new host waiting. The control
 * thread starts them for the first listener, and stops them after the last group.
 */
static struct worker opener, closer;
static unsigned int group_count;
static atomic_bool exiting;

void ofi_prepare_exit(void)
{
	exiting = true;
}

/* Every queue has closed by the time of an exit, so no buffer is used again. */
bool ofi_must_exit(uint64_t *deadline)
{
	if (!exiting)
		return false;
	*deadline = *deadline ?: now_ns() + EXIT_PATIENCE_NS;
	return now_ns() > *deadline;
}

int ofi_start_workers(struct error *error)
{
	if ((!opener.loop && worker_start(&opener, error)) ||
	    (!closer.loop && worker_start(&closer, error)))
		return error->code;
	return 0;
}

void *ofi_group_create(struct nvme_group *base)
{
	struct ofi_group *group = calloc(1, sizeof(*group));

	if (group) {
		group->base = base;
		group_count++;
	}
	return group;
}

void ofi_group_destroy(void *context)
{
	struct ofi_group *group = context;

	/*
	 * The group's thread has ended, so this one runs its loop until the
	 * workers have handed the last endpoints back.
	 */
	while (!LIST_EMPTY(&group->endpoints))
		loop_turn(group->loop, true);
	free(group);
	if (--group_count)
		return;
	worker_stop(&opener);
	worker_stop(&closer);
	opener.loop = NULL;
	closer.loop = NULL;
}

static void hand_to(struct loop *loop, struct ofi_endpoint *endpoint,
		    void (*run)(struct task *task))
{
	endpoint->job.run = run;
	loop_post(loop, &endpoint->job);
}

static struct ofi_endpoint *endpoint_of(struct task *job)
{
	return container_of(job, struct ofi_endpoint, job);
}

/* The queues that are left have no operations now, and so give their places up. */
static void closed(struct task *job)
{
	struct ofi_endpoint *endpoint = endpoint_of(job);

	while (!TAILQ_EMPTY(&endpoint->queues))
		ofi_queue_serve(TAILQ_FIRST(&endpoint->queues));
	LIST_REMOVE(endpoint, link);
	free(endpoint);
}

static void close_fabric(struct task *job)
{
	struct ofi_endpoint *endpoint = endpoint_of(job);

	ofi_close_on_its_nic(endpoint);
	hand_to(endpoint->group->loop, endpoint, closed);
}

static void begin_closing(struct ofi_endpoint *endpoint)
{
	pacer_stop(&endpoint->pacer);
	loop_unwatch(endpoint->group->loop, &endpoint->watch);
	endpoint->state = OFI_CLOSING;
	hand_to(closer.loop, endpoint, close_fabric);
}

static void review(struct task *task)
{
	struct ofi_endpoint *endpoint =
		container_of(task, struct ofi_endpoint, review);

	if (!endpoint->live_count && (!fabric_must_drain(&endpoint->fabric) ||
				      ofi_must_exit(&endpoint->exit_deadline)))
		begin_closing(endpoint);
}

static void spread_failure(struct ofi_endpoint *endpoint)
{
	struct ofi_queue *queue;

	TAILQ_FOREACH(queue, &endpoint->queues, endpoint_link) {
		if (!queue->link.error.code)
			queue->link.error = endpoint->error;
		ofi_close_if_failed(queue);
	}
}

static bool poll_fabric(struct pacer *pacer)
{
	struct ofi_endpoint *endpoint =
		container_of(pacer, struct ofi_endpoint, pacer);
	struct fabric *fabric = &endpoint->fabric;
	bool worked = fabric_poll(fabric);
	struct fabric_peer *peer;

	if (endpoint->error.code)
		spread_failure(endpoint);
	/* A queue that becomes due again waits for the next poll. */
	for (unsigned int left = fabric->due_count;
	     left && (peer = fabric_next_due(fabric)); left--)
		ofi_queue_serve(
			container_of(peer, struct ofi_queue, link.peer));
	if (!endpoint->live_count)
		loop_defer(pacer->loop, &endpoint->review);
	return worked;
}

static bool is_copying(const struct ofi_endpoint *endpoint)
{
	const struct ofi_queue *queue;

	if (!endpoint->fabric.in_software ||
	    loop_now(endpoint->pacer.loop) >=
		    endpoint->pacer.last_work + FABRIC_COPY_PATIENCE_NS)
		return false;
	TAILQ_FOREACH(queue, &endpoint->queues, endpoint_link) {
		if (queue->transfers && !queue->has_stopped)
			return true;
	}
	return false;
}

static uint64_t prepare_nap(struct pacer *pacer)
{
	struct ofi_endpoint *endpoint =
		container_of(pacer, struct ofi_endpoint, pacer);
	enum fabric_rest how = fabric_prepare_rest(&endpoint->fabric);

	if (how == FABRIC_KEEP_POLLING || is_copying(endpoint))
		return 0;
	return how == FABRIC_AWAIT_FD && !endpoint->fabric.due_count ?
		       NAP_WITH_FD_NS :
		       PACER_USUAL_NAP_NS;
}

static void fabric_ready(struct watch *watch, uint32_t events)
{
	pacer_wake(&container_of(watch, struct ofi_endpoint, watch)->pacer);
}

static int start_polling(struct ofi_endpoint *endpoint)
{
	struct loop *loop = endpoint->group->loop;

	endpoint->watch.fd = endpoint->fabric.wait_fd;
	if (!pacer_start(&endpoint->pacer, loop, &endpoint->error) &&
	    endpoint->watch.fd >= 0 &&
	    loop_watch(loop, &endpoint->watch, EPOLLIN))
		fail_errno(&endpoint->error, "cannot watch the endpoint");
	return endpoint->error.code;
}

static void opened(struct task *job)
{
	struct ofi_endpoint *endpoint = endpoint_of(job);
	struct ofi_queue *queue;

	endpoint->state = OFI_OPEN;
	if (!endpoint->error.code && !start_polling(endpoint)) {
		TAILQ_FOREACH(queue, &endpoint->queues, endpoint_link)
			ofi_admit(queue);
		return;
	}
	while ((queue = TAILQ_FIRST(&endpoint->queues)))
		ofi_place_again(queue, &endpoint->error);
	begin_closing(endpoint);
}

static void open_fabric(struct task *job)
{
	struct ofi_endpoint *endpoint = endpoint_of(job);
	const struct pool *pool = nvme_group_pool(endpoint->group->base);

	if (!ofi_open_on_a_nic(endpoint) &&
	    !fabric_describe(&endpoint->fabric, &endpoint->answer))
		fabric_register(&endpoint->fabric, &endpoint->pool_region,
				(struct fabric_memory){ pool->base,
							pool->size },
				&endpoint->error);
	hand_to(endpoint->group->loop, endpoint, opened);
}

struct ofi_endpoint *ofi_endpoint_create(const struct ofi_queue *queue,
					 unsigned int share)
{
	struct ofi_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	struct ofi_group *group = queue->base.group_context;

	if (!endpoint)
		return NULL;
	/* A worker may be reading this, so it is written only once. */
	if (!group->loop)
		group->loop = queue->base.loop;
	endpoint->group = group;
	endpoint->terms = queue->terms;
	endpoint->local = queue->base.local;
	endpoint->share = share;
	endpoint->nic = -1;
	endpoint->review.run = review;
	endpoint->pacer.poll = poll_fabric;
	endpoint->pacer.prepare_nap = prepare_nap;
	endpoint->watch = (struct watch){ fabric_ready, -1 };
	TAILQ_INIT(&endpoint->queues);
	LIST_INSERT_HEAD(&group->endpoints, endpoint, link);
	hand_to(opener.loop, endpoint, open_fabric);
	return endpoint;
}
