// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Requests and waiting, whatever the transport. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "host/host.h"

/* Polling this long costs less than going to sleep and being woken. */
#define SPIN_NS (100 * NS_PER_US)
#define UNFINISHED 1

#define STATUS_ABORTED 0x007
#define STATUS_QUEUE_DELETED 0x008
#define STATUS_NOT_READY 0x082

int host_queue_open(struct host_queue *queue, const struct host_config *config,
		    unsigned int depth, struct error *error)
{
	*queue = (struct host_queue){
		.config = config,
		.admin = queue->admin,
		.requests = calloc(depth, sizeof(*queue->requests)),
		.depth = depth,
		.error = error,
	};
	STAILQ_INIT(&queue->free);
	STAILQ_INIT(&queue->finished);
	if (!queue->requests)
		return fail_memory(error);
	while (depth--)
		STAILQ_INSERT_HEAD(&queue->free, &queue->requests[depth], link);
	return config->transport->connect(queue, error);
}

static int errno_of(const struct nvme_completion *completion)
{
	switch (nvme_status(completion)) {
	case NVME_WRITE_FAULT:
		return completion->result == NVME_FLUSH_STORAGE_AWAY ?
			       -ETIMEDOUT :
			       -EIO;
	case NVME_INVALID_OPCODE:
		return -EOPNOTSUPP;
	case NVME_INVALID_FIELD:
	case NVME_LBA_OUT_OF_RANGE:
		return -EINVAL;
	case NVME_INVALID_NAMESPACE:
		return -ENODEV;
	case NVME_WRITE_PROTECTED:
		return -EROFS;
	case NVME_CAPACITY_EXCEEDED:
		return -ENOSPC;
	case NVME_RESERVATION_CONFLICT:
		return -EBADE;
	case NVME_TRANSIENT_ERROR:
		return -EBADMSG;
	default:
		return -EIO;
	}
}

bool host_failure_may_pass(const struct host_queue *queue)
{
	unsigned int status = queue->status;

	return queue->broken.code || status == NVME_INVALID_NAMESPACE ||
	       status == NVME_TRANSIENT_ERROR || status == STATUS_ABORTED ||
	       status == STATUS_QUEUE_DELETED || status == STATUS_NOT_READY ||
	       nvme_is_path_error(status);
}

/* Frees the request first, so that the callback can use it again. */
static void call_back(struct host_queue *queue, struct host_request *request,
		      int result)
{
	slingstone_callback *done = request->done;

	request->done = NULL;
	queue->in_flight--;
	STAILQ_INSERT_HEAD(&queue->free, request, link);
	done(request->context, result);
}

static int deliver_finished(struct host_queue *queue)
{
	struct host_request *request;
	int count = 0;

	for (; (request = STAILQ_FIRST(&queue->finished)); count++) {
		enum nvme_status status = nvme_status(&request->completion);

		STAILQ_REMOVE_HEAD(&queue->finished, link);
		queue->status = status;
		call_back(queue, request,
			  status ? fail(queue->error,
					-errno_of(&request->completion),
					"%s (NVMe status %#x)",
					nvme_status_text(status), status) :
				   0);
	}
	return count;
}

static int report_broken(struct host_queue *queue)
{
	*queue->error = queue->broken;
	return queue->broken.code;
}

/* The transport must release every buffer before any callback runs. */
static int abandon(struct host_queue *queue)
{
	host_descriptor_forget(queue);
	if (queue->connection)
		queue->config->transport->disconnect(queue);
	queue->connection = NULL;
	deliver_finished(queue);
	for (unsigned int i = 0; queue->in_flight && i < queue->depth; i++) {
		if (queue->requests[i].done)
			call_back(queue, &queue->requests[i],
				  report_broken(queue));
	}
	return report_broken(queue);
}

void host_queue_close(struct host_queue *queue)
{
	if (!queue->requests)
		return;
	fail(&queue->broken, ECANCELED, "the device was closed");
	abandon(queue);
	host_buffers_free(queue);
	free(queue->requests);
}

struct host_request *host_request_get(struct host_queue *queue,
				      slingstone_callback *done, void *context)
{
	struct host_request *request = STAILQ_FIRST(&queue->free);

	if (queue->broken.code) {
		report_broken(queue);
		return NULL;
	}
	if (!request) {
		fail(queue->error, EAGAIN, "the queue is full");
		return NULL;
	}
	STAILQ_REMOVE_HEAD(&queue->free, link);
	*request = (struct host_request){ .done = done, .context = context };
	return request;
}

void host_submit(struct host_queue *queue, struct host_request *request)
{
	request->command.id = request - queue->requests;
	request->command.flags = NVME_FLAGS_SGL;
	if (!queue->in_flight++)
		queue->silent_since = 0;
	queue->config->transport->submit(queue, request);
}

void host_finish(struct host_queue *queue, struct host_request *request)
{
	STAILQ_INSERT_TAIL(&queue->finished, request, link);
}

/* Returns when the target's silence will have lasted too long. */
static uint64_t watch_silence(struct host_queue *queue, bool alive,
			      uint64_t now)
{
	uint64_t limit = queue->config->timeout_ms * NS_PER_MS;

	if (alive || !queue->silent_since)
		queue->silent_since = now;
	if (queue->in_flight && now >= queue->silent_since + limit)
		fail(&queue->broken, ETIMEDOUT,
		     "the target has not answered for %g seconds",
		     queue->config->timeout_ms / 1000.0);
	return queue->silent_since + limit;
}

struct timespec host_nap(const struct host_queue *queue, int timeout_ms)
{
	uint64_t waited = now_ns() - queue->silent_since;

	/* The nap is a fraction of the wait so far, so it adds little delay. */
	return (struct timespec){
		.tv_nsec = MIN(waited / 8, MIN(timeout_ms, 4) * NS_PER_MS),
	};
}

struct pollfd host_queue_awaits(const struct host_queue *queue)
{
	const struct host_transport *transport = queue->config->transport;

	return queue->connection && transport->awaits ?
		       transport->awaits(queue) :
		       (struct pollfd){ -1 };
}

uint64_t host_queue_wake_at(struct host_queue *queue)
{
	uint64_t now = now_ns(), nap_ns;

	if (!queue->in_flight)
		return UINT64_MAX;
	if (queue->config->transport->awaits)
		return (queue->silent_since ?: now) +
		       queue->config->timeout_ms * NS_PER_MS;
	nap_ns = queue->silent_since ? host_nap(queue, INT_MAX).tv_nsec : 0;
	queue->has_napped = nap_ns >= NS_PER_MS;
	return now + nap_ns;
}

uint64_t host_new_generation(void)
{
	uint64_t halves[2];

	uuid_generate_random((unsigned char *)halves);
	return (halves[0] ^ halves[1]) | 1;
}

int host_poll(struct host_queue *queue, int timeout_ms)
{
	uint64_t start = 0, end = UINT64_MAX, now, wake;
	int sleep_ms = 0;

	while (!queue->broken.code) {
		int alive = queue->config->transport->progress(queue, sleep_ms,
							       &queue->broken);

		if (alive < 0)
			break;
		if (!STAILQ_EMPTY(&queue->finished)) {
			int count;

			queue->silent_since = 0;
			count = deliver_finished(queue);
			/* A callback may have ended the connection. */
			return queue->broken.code ? abandon(queue) : count;
		}
		/* The clock is read only now, so it never delays a submission. */
		now = now_ns();
		if (!start && timeout_ms >= 0)
			end = now + timeout_ms * NS_PER_MS;
		wake = watch_silence(queue, alive, now);
		if (!queue->broken.code && (now >= end || !queue->in_flight))
			return 0;
		if (alive || !start)
			start = now;
		sleep_ms = now < start + SPIN_NS ?
				   0 :
				   MIN(howmany(MIN(wake, end) - now, NS_PER_MS),
				       1000);
	}
	return abandon(queue);
}

static void store_result(void *context, int result)
{
	*(int *)context = result;
}

int host_call(struct host_queue *queue, struct nvme_command command, void *data,
	      uint32_t length, struct nvme_completion *completion)
{
	int step = queue->config->interrupted ? HOST_INTERRUPT_MS : -1;
	int result = UNFINISHED;
	struct host_request *request =
		host_request_get(queue, store_result, &result);

	if (!request)
		return queue->error->code;
	request->command = command;
	request->data = data;
	request->length = length;
	host_submit(queue, request);
	while (result == UNFINISHED) {
		if (host_interrupted(queue->config))
			fail(&queue->broken, ETIMEDOUT,
			     "the target did not answer in time");
		host_poll(queue, step);
	}
	if (completion)
		*completion = request->completion;
	return result;
}
