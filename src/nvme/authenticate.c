// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A queue whose host has a key is unproven from its Connect until DH-HMAC-CHAP
 * has passed on it, and runs no other command meanwhile. The host may repeat the
 * transaction later, while its I/O goes on. A queue gets no second try after a
 * failure.
 *
 * With secure channel concatenation, the transaction also generates a TLS key. A plain
 * queue that asks for one stays unproven for good, and its host comes back over TLS.
 * An admin queue that came with such a key may ask for another in its place.
 *
 * Diffie-Hellman would stall a poll group's other hosts, so a worker computes
 * each step. It has the nvme_auth to itself from then until the step's command
 * completes, and that command keeps the queue and its controller alive.
 */
#include <stdlib.h>

#include "base/log.h"
#include "base/scrub.h"
#include "nvme/internal.h"
#include "proto/dhchap.h"

/* Closing at once could reset the connection before the host learns why. */
#define LINGER_NS (500 * NS_PER_MS)
/* An address with more strangers than this, beyond its promised queues, is a crowd. */
#define FEW_STRANGERS 8

enum { USUAL_WORKER, COSTLY_WORKER, CROWDS_WORKER };

struct nvme_auth {
	struct nvme_request *request; /* while a worker has this */
	struct loop *worker;
	struct task compute, finish;
	bool failure_logged;
	uint64_t close_at; /* 0 until both ends know of a failure */
	uint64_t
		host_key_serial; /* of the key that the latest Reply was checked with */
	uint64_t
		generated_serial; /* of the TLS key that the next one replaces */
	struct dhchap dhchap;
	struct dhchap_message message;
};

int nvme_auth_start_workers(struct nvme_target *target, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(target->auth_workers); i++) {
		if (!target->auth_workers[i].loop &&
		    worker_start(&target->auth_workers[i], error))
			return error->code;
	}
	return 0;
}

void nvme_auth_stop_workers(struct nvme_target *target)
{
	for (size_t i = 0; i < ARRAY_SIZE(target->auth_workers); i++)
		worker_stop(&target->auth_workers[i]);
}

static bool is_send(const struct nvme_request *request)
{
	return request->command.fabrics_type == NVME_AUTH_SEND;
}

/* The keys are looked up anew, since they may have changed since the Connect. */
static void take_message(struct nvme_auth *auth)
{
	struct nvme_controller *controller = auth->request->queue->controller;
	struct nvme_subsystem *subsystem = controller->subsystem;
	struct nvme_key keys[NVME_KEY_ROLES] = {};
	const struct nvme_host *host;

	nvme_lock(subsystem->target);
	host = nvme_host_find(subsystem, controller->host_nqn);
	for (int role = 0; host && role < NVME_TLS_KEY; role++) {
		if (host->keys.of[role])
			keys[role] = host->keys.of[role]->key;
	}
	if (keys[NVME_HOST_KEY].length &&
	    dhchap_kind_of(&auth->message) == DHCHAP_REPLY)
		auth->host_key_serial = host->keys.of[NVME_HOST_KEY]->serial;
	nvme_unlock(subsystem->target);
	dhchap_controller_take(&auth->dhchap, keys, &auth->message,
			       auth->request->length);
	explicit_bzero(keys, sizeof(keys));
}

/* This comes before the host hears of its success, since it then uses the key at once. */
static void keep_generated_key(struct nvme_auth *auth)
{
	struct nvme_controller *controller = auth->request->queue->controller;
	struct nvme_subsystem *subsystem = controller->subsystem;
	struct nvme_host *host;
	struct error error;
	int failed;

	nvme_lock(subsystem->target);
	host = nvme_host_find(subsystem, controller->host_nqn);
	failed = host &&
		 nvme_generated_key_add_locked(subsystem->target, host,
					       &auth->dhchap.generated,
					       auth->host_key_serial,
					       &auth->generated_serial, &error);
	nvme_unlock(subsystem->target);
	dhchap_end(&auth->dhchap);
	if (failed)
		log_limited("cannot keep the TLS key that %s has generated: %s",
			    controller->host_nqn, error.text);
}

static void compute(struct task *task)
{
	struct nvme_auth *auth = container_of(task, struct nvme_auth, compute);
	struct nvme_request *request = auth->request;

	if (is_send(request))
		take_message(auth);
	else
		dhchap_controller_give(&auth->dhchap, &auth->message,
				       request->length);
	if (auth->dhchap.passed && auth->dhchap.generated.length)
		keep_generated_key(auth);
	scrub_thread();
	loop_post(request->queue->loop, &auth->finish);
}

static void shut_out(struct nvme_queue *queue)
{
	struct nvme_auth *auth = queue->auth;
	char peer[ADDRESS_TEXT];

	auth->failure_logged = true;
	log_limited("%s, at %s, has failed to authenticate to %s: %s",
		    auth->dhchap.host_nqn, address_format(&queue->peer, peer),
		    auth->dhchap.subsystem_nqn, auth->dhchap.why);
	nvme_lock(nvme_target_of(queue));
	queue->unproven = true;
	nvme_unlock(nvme_target_of(queue));
}

/* An unproven queue does not hold its ID, or a stranger could block a host's. */
static void admit(struct nvme_queue *queue)
{
	const char *obstacle = NULL;

	nvme_lock(nvme_target_of(queue));
	if (queue->controller->has_lost_id ||
	    nvme_queue_id_taken_locked(queue->controller, queue->id))
		obstacle = "another queue has taken its ID";
	else if (!nvme_room_admit_locked(queue))
		obstacle = NVME_NO_ROOM;
	queue->unproven = obstacle;
	nvme_unlock(nvme_target_of(queue));
	if (obstacle)
		nvme_queue_close(queue, obstacle);
}

static void finish(struct task *task)
{
	struct nvme_auth *auth = container_of(task, struct nvme_auth, finish);
	struct nvme_request *request = auth->request;
	struct nvme_queue *queue = request->queue;
	enum dhchap_kind kind = dhchap_kind_of(&auth->message);

	auth->request = NULL;
	if (!is_send(request) && !queue->closing) {
		memset(request->data, 0, request->length);
		memcpy(request->data, &auth->message,
		       MIN(request->length, sizeof(auth->message)));
	}
	if (auth->dhchap.failure && !auth->failure_logged)
		shut_out(queue);
	if (auth->dhchap.failure && !auth->close_at &&
	    (kind == DHCHAP_FAILURE1 || kind == DHCHAP_FAILURE2))
		auth->close_at = now_ns() + LINGER_NS;
	if (auth->dhchap.passed && queue->unproven &&
	    !auth->dhchap.concatenation)
		admit(queue);
	nvme_request_complete(request, NVME_SUCCESS);
}

static enum dhchap_concatenation
concatenation_for(const struct nvme_queue *queue)
{
	if (queue->id || queue->transport->type != NVME_OVER_TCP)
		return DHCHAP_NO_TLS_KEY;
	if (nvme_has_generated_key(queue))
		return DHCHAP_REPLACE_TLS_KEY;
	return queue->unproven && !queue->tls_proof ? DHCHAP_NEW_TLS_KEY :
						      DHCHAP_NO_TLS_KEY;
}

static struct nvme_auth *create(const struct nvme_queue *queue)
{
	const struct nvme_controller *controller = queue->controller;
	struct nvme_auth *auth = calloc(1, sizeof(*auth));

	if (auth) {
		auth->compute.run = compute;
		auth->finish.run = finish;
		auth->dhchap.host_nqn = controller->host_nqn;
		auth->dhchap.subsystem_nqn = controller->subsystem->config.nqn;
		if (nvme_has_generated_key(queue))
			auth->generated_serial = queue->tls_proof->key_serial;
	}
	return auth;
}

/*
 * Stock hosts get the smallest group. Peers that insist on a larger one take up to
 * twenty times as long, and wait only for each other. So do those that come in crowds.
 */
static struct loop *choose_worker(const struct nvme_queue *queue)
{
	struct nvme_target *target = nvme_target_of(queue);
	bool in_crowd;

	if (queue->auth->dhchap.group > DHCHAP_2048)
		return target->auth_workers[COSTLY_WORKER].loop;
	nvme_lock(target);
	in_crowd = nvme_origin_surplus_locked(queue) > FEW_STRANGERS;
	nvme_unlock(target);
	return target->auth_workers[in_crowd ? CROWDS_WORKER : USUAL_WORKER]
		.loop;
}

enum nvme_status nvme_authenticate(struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;
	struct nvme_queue *queue = request->queue;
	struct nvme_auth *auth;

	if (!queue->challenged ||
	    (command->dw10 & DHCHAP_PROTOCOL_MASK) != DHCHAP_PROTOCOL ||
	    !request->length || command->dw11 != request->length ||
	    (is_send(request) && request->length > sizeof(auth->message)))
		return NVME_INVALID_FIELD;
	auth = queue->auth = queue->auth ?: create(queue);
	if (!auth)
		return NVME_INTERNAL_ERROR;
	if (auth->request)
		return NVME_SEQUENCE_ERROR;
	memset(&auth->message, 0, sizeof(auth->message));
	if (is_send(request))
		memcpy(&auth->message, request->data, request->length);
	auth->request = request;
	auth->dhchap.possible = concatenation_for(queue);
	auth->worker = choose_worker(queue);
	loop_post(auth->worker, &auth->compute);
	return NVME_PENDING;
}

enum nvme_status nvme_screen_unproven(const struct nvme_request *request)
{
	const struct nvme_command *command = &request->command;

	if (command->opcode != NVME_FABRICS ||
	    (command->fabrics_type != NVME_AUTH_SEND &&
	     command->fabrics_type != NVME_AUTH_RECEIVE))
		return NVME_AUTH_REQUIRED;
	/* A stranger gets none of the buffers that hosts share. */
	if (request->length > request->queue->transport->slot_size)
		return NVME_INVALID_FIELD;
	return NVME_SUCCESS;
}

bool nvme_auth_is_lost(const struct nvme_queue *queue, uint64_t now)
{
	return queue->auth && queue->auth->close_at &&
	       now > queue->auth->close_at;
}

/* A peer that has gone leaves no work behind, and its room is free at once. */
void nvme_auth_abandon(struct nvme_queue *queue)
{
	struct nvme_auth *auth = queue->auth;

	if (auth && auth->request && loop_unpost(auth->worker, &auth->compute))
		finish(&auth->finish);
}

void nvme_auth_free(struct nvme_queue *queue)
{
	if (queue->auth)
		dhchap_end(&queue->auth->dhchap);
	free(queue->auth);
}
