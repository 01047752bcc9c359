// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A ublk device as a whole: its team, and the threads and memory of its queues. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/pool.h"
#include "frontend/ublk.h"

#define PATIENCE_WHEN_STOPPING_S 5
#define SILENCE_MS 60000
#define RETRY_MS 250
/* Each queue on a fabric takes an endpoint of the NIC, and pins its buffers. */
#define FABRIC_QUEUES 4
#define RING_ENTRIES (UBLK_DEPTH + 2 * UBLK_WATCHES)

/* The driver spaces the queues' descriptors as if each had the greatest depth. */
static size_t descriptors_size(unsigned int depth)
{
	return roundup(depth * sizeof(struct ublksrv_io_desc),
		       (size_t)getpagesize());
}

static uint64_t deadline(void *context, uint64_t since)
{
	const struct ublk_device *device = context;
	uint64_t patience_s = device->patience_s;

	if (device->stopping)
		patience_s = MIN(patience_s, PATIENCE_WHEN_STOPPING_S);
	return since + patience_s * NS_PER_S;
}

static void log_event(void *context, enum session_event event,
		      const struct error *why)
{
	struct ublk_device *device = context;

	if (event == SESSION_WRITES_LOST) {
		log_line(
			"the target has lost writes that were not flushed; writes and flushes fail until the namespace is attached again");
		return;
	}
	if (event == SESSION_DISCONNECTED)
		log_line("lost the target: %s", why->text);
	else if (event == SESSION_CONNECTED && device->has_lost_target)
		log_line("reconnected");
	else if (why && why->code != device->last_failure)
		log_line("cannot reconnect yet: %s", why->text);
	device->has_lost_target = event != SESSION_CONNECTED;
	device->last_failure = event == SESSION_ATTEMPT_FAILED ? why->code : 0;
}

static void take_event(void *context, enum session_event event,
		       const struct error *why)
{
	struct ublk_device *device = context;
	uint64_t bytes = session_info(team_leader(device->team))->bytes;

	log_event(device, event, why);
	if (event == SESSION_CONNECTED && bytes > device->bytes) {
		device->bytes = bytes;
		kill(getpid(), UBLK_GROWTH_SIGNAL);
	}
}

/* If this fails, each request registers its own buffer. */
static void register_buffers(void *context, unsigned int member,
			     struct slingstone_device *connection)
{
	struct ublk_device *device = context;

	slingstone_register(connection, device->queues[member].buffers,
			    UBLK_BUFFERS_SIZE, SLINGSTONE_HOST_MEMORY, 0);
}

static void unwatch(void *context, unsigned int member)
{
	ublk_queue_unwatch(&((struct ublk_device *)context)->queues[member]);
}

static bool has_scheme(const struct ublk_device *device, const char *scheme)
{
	return !strncasecmp(device->uri, scheme, strlen(scheme));
}

/* The driver allows no more queues than CPUs. A window's hosts share its channels. */
static unsigned int choose_queue_count(const struct ublk_device *device)
{
	unsigned int cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	unsigned int usual = device->is_tcp		  ? TEAM_MAX_MEMBERS :
			     has_scheme(device, "ofi://") ? FABRIC_QUEUES :
							    1;

	return MIN(device->wanted_queues ?: usual, cpus);
}

static int allocate_queues(struct ublk_device *device, struct error *error)
{
	unsigned int count = choose_queue_count(device);

	device->queues =
		aligned_alloc(CACHE_LINE, count * sizeof(*device->queues));
	if (!device->queues)
		return fail_memory(error);
	for (; device->queue_count < count; device->queue_count++) {
		char *buffers = pages_map(UBLK_BUFFERS_SIZE);

		if (!buffers)
			return fail_memory(error);
		device->queues[device->queue_count] =
			(struct ublk_queue){ device, device->queue_count,
					     .buffers = buffers };
	}
	return 0;
}

static void free_queues_beyond(struct ublk_device *device, unsigned int count)
{
	while (device->queue_count > count) {
		struct ublk_queue *queue =
			&device->queues[--device->queue_count];

		if (queue->ring.sq.sqes)
			io_uring_queue_exit(&queue->ring);
		if (queue->descriptors)
			munmap((void *)queue->descriptors,
			       descriptors_size(UBLK_DEPTH));
		pages_unmap(queue->buffers, UBLK_BUFFERS_SIZE);
	}
}

int ublk_connect(struct ublk_device *device, struct error *error)
{
	struct team_settings settings = {
		.depth = UBLK_DEPTH,
		.silence_ms = SILENCE_MS,
		.retry_ms = RETRY_MS,
		.deadline = deadline,
		.report = take_event,
		.prepare = register_buffers,
		.leaving = unwatch,
		.context = device,
	};

	device->fd = -1;
	device->is_tcp = has_scheme(device, "tcp://");
	if (allocate_queues(device, error))
		return error->code;
	settings.members = device->queue_count;
	device->team = team_open(device->uri, &settings, error);
	if (!device->team)
		return error->code;
	free_queues_beyond(device, team_size(device->team));
	device->bytes = session_info(team_leader(device->team))->bytes;
	return 0;
}

void ublk_disconnect(struct ublk_device *device)
{
	/* The connections go first, because they have the buffers registered. */
	team_close(device->team);
	device->team = NULL;
	free_queues_beyond(device, 0);
	free(device->queues);
	device->queues = NULL;
	if (device->fd >= 0)
		close(device->fd);
	device->fd = -1;
}

/* A thread that spins must be interrupted for a request, and one that sleeps need not. */
static int set_up(struct ublk_queue *queue, struct error *error)
{
	struct ublk_device *device = queue->device;
	void *descriptors = mmap(
		NULL, descriptors_size(UBLK_DEPTH), PROT_READ,
		MAP_SHARED | MAP_POPULATE, device->fd,
		UBLKSRV_CMD_BUF_OFFSET +
			queue->index * descriptors_size(UBLK_MAX_QUEUE_DEPTH));

	if (descriptors == MAP_FAILED)
		return fail_errno(error, "cannot map a ublk queue");
	queue->descriptors = descriptors;
	errno = -io_uring_queue_init(
		RING_ENTRIES, &queue->ring,
		device->is_tcp ? IORING_SETUP_COOP_TASKRUN : 0);
	return errno ? fail_errno(error,
				  "cannot make a ring for a ublk queue") :
		       0;
}

/*
 * A thread stays on the CPUs whose requests it serves, where their data is in the
 * cache. One that spins would take those CPUs from the programs that wait for it.
 */
static void pin(struct ublk_queue *queue, unsigned int number)
{
	cpu_set_t cpus, allowed;

	if (!queue->device->is_tcp ||
	    ublk_get_cpus(number, queue->index, &cpus, &(struct error){}) ||
	    sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	CPU_AND(&cpus, &cpus, &allowed);
	if (CPU_COUNT(&cpus))
		pthread_setaffinity_np(queue->thread, sizeof(cpus), &cpus);
}

/* The leader starts last, since it may wait for any of the others. */
static int start_threads(struct ublk_device *device, unsigned int number,
			 struct error *error)
{
	device->serving = device->queue_count;
	for (unsigned int i = device->queue_count; i--;) {
		struct ublk_queue *queue = &device->queues[i];

		if (set_up(queue, error))
			return error->code;
		errno = pthread_create(&queue->thread, NULL, ublk_queue_run,
				       queue);
		if (errno)
			return fail_errno(error, "cannot start a thread");
		queue->has_thread = true;
		pin(queue, number);
	}
	return 0;
}

int ublk_serve(struct ublk_device *device, unsigned int number,
	       struct error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/ublkc%u", number);
	device->fd = open(path, O_RDWR | O_CLOEXEC);
	if (device->fd < 0)
		return fail_errno(error, "cannot open %s", path);
	if (!start_threads(device, number, error))
		return 0;
	device->finished = true;
	team_wake(device->team);
	ublk_join(device, &(struct error){});
	return error->code;
}

void ublk_wind_down(struct ublk_device *device)
{
	device->stopping = true;
	team_wind_down(device->team);
}

int ublk_join(struct ublk_device *device, struct error *error)
{
	for (unsigned int i = 0; i < device->queue_count; i++) {
		if (device->queues[i].has_thread)
			pthread_join(device->queues[i].thread, NULL);
	}
	/* The kernel cannot delete a device that we still have open. */
	ublk_disconnect(device);
	if (device->write_failed)
		return fail(error, EIO,
			    "the last writes could not be stored and flushed");
	return 0;
}
