// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making and freeing a function and its queues. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/pci/internal.h"
#include "transport/table.h"

struct pci_cq *pci_cq_create(uint16_t id)
{
	struct pci_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	cq->id = id;
	cq->phase = true;
	cq->references = 1;
	STAILQ_INIT(&cq->unposted);
	return cq;
}

void pci_cq_put_locked(struct pci_cq *cq)
{
	if (cq && !--cq->references)
		free(cq);
}

static void woken(struct task *task)
{
	pci_sq_obey(container_of(task, struct pci_sq, waker));
}

struct pci_sq *pci_sq_create(struct pci_function *function, struct pci_cq *cq,
			     uint16_t id)
{
	struct pci_sq *sq = calloc(1, sizeof(*sq));

	if (!sq || pci_requests_init(sq)) {
		free(sq);
		return NULL;
	}
	sq->function = function;
	sq->cq = cq;
	sq->id = id;
	sq->poller.run = pci_poll;
	sq->waker.run = woken;
	return sq;
}

void pci_sq_list_locked(struct pci_sq *sq)
{
	sq->cq->references++;
	sq->function->holds++;
	sq->function->sqs[sq->id] = sq;
	TAILQ_INSERT_TAIL(&sq->function->all_sqs, sq, link);
}

/* The admin queue has a hold too, so the last one ends after detach(). */
void pci_sq_let_go(struct pci_sq *sq)
{
	struct pci_function *function = sq->function;
	bool was_last;

	pci_lock(function);
	was_last = !--function->holds;
	pci_unlock(function);
	if (was_last)
		function->leaving->destroy(function->leaving);
}

void pci_sq_destroy(struct pci_sq *sq)
{
	pci_requests_destroy(sq);
	free(sq);
}

void pci_drop_io_queues(struct pci_function *function)
{
	pci_lock(function);
	for (int id = 1; id < PCI_QUEUES; id++) {
		if (function->sqs[id]) {
			function->sqs[id]->must_close = true;
			pci_sq_wake_locked(function->sqs[id]);
		}
		function->sqs[id] = NULL;
		pci_cq_put_locked(function->cqs[id]);
		function->cqs[id] = NULL;
	}
	function->has_shadows = false;
	pci_unlock(function);
}

void pci_function_close(struct pci_function *function, const char *reason)
{
	nvme_queue_close(&function->admin->base, reason);
}

/*
 * The host's NQN is derived from the socket's path. A machine that replaces
 * another then counts as the same host, and the fence makes its commands run
 * after the old ones.
 */
static void name_host(struct nvme_connect_data *identity, const char *path)
{
	char text[UUID_STR_LEN];

	uuid_generate_sha1(identity->host_id, *uuid_get_template("url"), path,
			   strlen(path));
	uuid_unparse_lower(identity->host_id, text);
	snprintf(identity->host_nqn, sizeof(identity->host_nqn),
		 "nqn.2014-08.org.nvmexpress:uuid:%s", text);
}

static void free_function(struct pci_function *function)
{
	guest_unmap_all(&function->machine.memory);
	for (int i = 0; i < PCI_VECTORS; i++) {
		if (function->machine.vectors[i] >= 0)
			close(function->machine.vectors[i]);
	}
	free(function->cqs[0]);
	pthread_mutex_destroy(&function->lock);
	free(function);
}

static struct pci_function *create_function(const struct address *address,
					    const char *subsystem_nqn)
{
	struct pci_function *function = calloc(1, sizeof(*function));

	if (!function)
		return NULL;
	pthread_mutex_init(&function->lock, NULL);
	TAILQ_INIT(&function->all_sqs);
	for (int i = 0; i < PCI_VECTORS; i++)
		function->machine.vectors[i] = -1;
	function->pause_checker.run = pci_check_pause;
	function->address = *address;
	function->uses_msi = !strcmp(address->options, PCI_MSI_OPTION);
	function->identity.controller_id = NVME_ANY_CONTROLLER;
	memcpy(function->identity.subsystem_nqn, subsystem_nqn,
	       strlen(subsystem_nqn));
	name_host(&function->identity, address->host);
	pci_config_reset(function);

	function->cqs[0] = pci_cq_create(0);
	if (function->cqs[0])
		function->admin = pci_sq_create(function, function->cqs[0], 0);
	if (function->admin)
		return function;
	free_function(function);
	return NULL;
}

bool pci_function_add(struct nvme_port *port, const char *subsystem_nqn,
		      struct pci_attachment *attachment)
{
	struct pci_function *function =
		create_function(&port->address, subsystem_nqn);

	if (!function)
		return false;
	function->attachment = attachment;
	attachment->function = function;
	attachment->machine = &function->machine;
	attachment->uses_msi = function->uses_msi;
	function->admin->base.local = port->address;
	function->admin->base.peer = port->address;
	/* No other thread knows the function yet. */
	pci_sq_list_locked(function->admin);
	if (nvme_queue_add(port, &function->admin->base))
		return true;
	pci_sq_destroy(function->admin);
	free_function(function);
	return false;
}

static struct nvme_completion connect_queue(struct pci_sq *sq)
{
	const struct nvme_command command = {
		.opcode = NVME_FABRICS,
		.fabrics_type = NVME_CONNECT,
		.connect = { .queue_id = sq->id,
			     .last_entry = NVME_MAX_DEPTH - 1 },
	};

	return pci_sq_run(sq, &command, &sq->function->identity);
}

static void start_admin(struct pci_sq *admin)
{
	struct pci_attachment *attachment = admin->function->attachment;
	struct nvme_completion done = connect_queue(admin);

	admin->function->identity.controller_id = done.result;
	if (done.status)
		nvme_queue_close(&admin->base, "it got no controller");
	else if (attachment->start(attachment, admin->base.loop))
		nvme_queue_close(&admin->base, strerror(errno));
}

/*
 * Connect refuses an ID beyond those that the guest was granted. The command
 * that creates the queue then keeps its bad outcome, and ends when the queue is
 * freed.
 */
static void start_io(struct pci_sq *sq)
{
	bool connected;

	pci_sq_obey(sq);
	connected = !connect_queue(sq).status;
	pci_lock(sq->function);
	sq->must_close |= !connected;
	if (connected) {
		sq->waiter->outcome = NVME_SUCCESS;
		pci_answer_waiter_locked(sq);
	}
	pci_unlock(sq->function);
	if (!connected)
		nvme_queue_close(&sq->base, NULL);
}

static void queue_start(struct nvme_queue *queue)
{
	struct pci_sq *sq = to_pci_sq(queue);

	if (sq->id)
		start_io(sq);
	else
		start_admin(sq);
}

static void detach(struct pci_function *function)
{
	struct pci_attachment *attachment = function->attachment;

	pci_drop_io_queues(function);
	pci_lock(function);
	function->attachment = NULL;
	function->leaving = attachment;
	loop_unpost(function->admin->base.loop, &function->pause_checker);
	pci_unlock(function);
	attachment->stop(attachment);
}

static void queue_stop(struct nvme_queue *queue)
{
	struct pci_sq *sq = to_pci_sq(queue);

	pci_drop_waiting(sq);
	/* Whoever closed an I/O queue without being asked has logged why. */
	if (sq->id)
		pci_fail(sq, NULL);
	else
		detach(sq->function);
	sq->has_stopped = true;
	if (!sq->in_place)
		pci_sq_let_go(sq);
}

static void queue_free(struct nvme_queue *queue)
{
	struct pci_sq *sq = to_pci_sq(queue), *other;
	struct pci_function *function = sq->function;
	bool was_last;

	pci_lock(function);
	if (function->sqs[sq->id] == sq)
		function->sqs[sq->id] = NULL;
	TAILQ_REMOVE(&function->all_sqs, sq, link);
	was_last = TAILQ_EMPTY(&function->all_sqs);
	/* It may have been the one that watched a shared completion queue. */
	TAILQ_FOREACH(other, &function->all_sqs, link) {
		if (other->cq == sq->cq)
			pci_sq_wake_locked(other);
	}
	pci_cq_put_locked(sq->cq);
	pci_answer_waiter_locked(sq);
	pci_recheck_pause_locked(function);
	loop_unpost(queue->loop, &sq->waker);
	pci_unlock(function);

	loop_undefer(queue->loop, &sq->poller);
	pci_sq_destroy(sq);
	if (was_last)
		free_function(function);
}

/* A controller says that its commands use PRPs by supporting no kind of SGL. */
static void describe(struct nvme_controller_data *data)
{
	data->vid = PCI_OUR_VENDOR;
	data->ssvid = PCI_OUR_VENDOR;
	data->oacs |= NVME_OACS_DOORBELL_BUFFERS;
	data->sgls = 0;
	data->kas = 0;
	data->ctratt &= ~NVME_CTRATT_TRAFFIC_KEEPS_ALIVE;
}

const struct nvme_transport pci_transport = {
	.name = "pci",
	.slot_size = NVME_PAGE,
	.is_pcie = true,
	.resolve = pci_resolve,
	.listen = pci_listen,
	.listen_associate = pci_associate,
	.stop_listen = pci_stop_listen,
	.cdata_init = describe,
	.admin_handler = pci_admin_handler,
	.queue_start = queue_start,
	.queue_catch_up = pci_catch_up,
	.queue_stop = queue_stop,
	.queue_free = queue_free,
	.gather = pci_gather,
	.fetch = pci_fetch,
	.respond = pci_respond,
	.recycle = pci_recycle,
};
