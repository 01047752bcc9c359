/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Each submission queue is a queue of the common layer. The admin queue runs at
 * the function's home, lasts as long as the attachment, and also carries the
 * register accesses. A completion queue's ID chooses the poll group for all the
 * submission queues that use it, so its state needs no lock either.
 *
 * To tell a queue anything, the home thread changes a field under the
 * function's lock and wakes the queue, which then calls pci_sq_obey(). A busy
 * queue never takes that lock. It is taken before the target's, never after.
 *
 * The function's attachment stops with the admin queue. It is destroyed once all
 * queues have stopped and no volume works on the guest's pages, because a guest
 * that finds its function gone reuses them. The function and its mappings live
 * on until the last queue is freed, since volumes may still be working on those
 * queues' buffered requests.
 */
#ifndef TRANSPORT_PCI_INTERNAL_H
#define TRANSPORT_PCI_INTERNAL_H

#include <sys/uio.h>

#include "transport/pci/function.h"

/* These IDs lie in the range that QEMU's project leaves free for experiments. */
#define PCI_OUR_VENDOR 0x1af4
#define PCI_OUR_DEVICE 0x10f0

/* The doorbells end here, in the BAR. The machine's monitor emulates these two. */
#define PCI_VECTOR_TABLE 0x2000
#define PCI_PENDING_BITS 0x3000

/* Entries in the guest's memory, and the doorbell of the guest's end. */
struct pci_ring {
	uint64_t address;
	uint32_t size; /* zero while the admin queue is disabled */
	_Atomic uint32_t doorbell; /* as the home thread last saw it written */

	/* Only the queue's thread uses the rest. */
	uint32_t head, tail;
	/* These are found anew after each pause. */
	void *entries;
	uint32_t *shadow, *event; /* NULL unless the guest has given them */
	bool muted; /* the event index spares the guest from ringing */
	uint32_t muted_at;
};

struct pci_request {
	struct nvme_request base;
	/* We made the command up, so the guest gets no completion for it. */
	bool made_up;
	bool in_place; /* a volume is working on the guest's pages */
	uint64_t resets; /* the queue's, when the guest sent the command */
	STAILQ_ENTRY(pci_request) link;
	/* Takes the outcome of an admin command from an I/O queue's thread. */
	struct task finisher;
	enum nvme_status outcome;
};

STAILQ_HEAD(pci_request_list, pci_request);

struct pci_cq {
	struct pci_ring ring;
	uint16_t id, vector;
	bool phase, interrupts;
	struct pci_request_list unposted; /* for lack of room, or in a pause */
	uint32_t unsignalled; /* entries posted since the last interrupt */
	uint64_t signalled_at;
	/* Under the lock: its submission queues, and the function's table. */
	unsigned int references;
};

struct pci_sq {
	struct nvme_queue base;
	struct pci_function *function;
	struct pci_ring ring;
	uint16_t id;
	struct pci_cq *cq;

	struct task poller;
	uint64_t last_work;
	atomic_bool polling; /* so that a doorbell need not wake it */
	bool mapped; /* its rings and doorbells are in the guest's memory */
	enum pci_pause pause; /* as it last saw the function's */

	struct pci_sq_memory *memory;
	unsigned int requests_made, in_place;
	bool has_stopped;
	uint64_t resets; /* only the admin queue outlives one */
	struct pci_request_list free, unfetched;

	/* The rest is under the lock. */
	struct task waker;
	bool must_close, was_rung, has_paused;
	struct pci_request *waiter; /* the command that creates or deletes it */
	TAILQ_ENTRY(pci_sq) link;
};

struct pci_function {
	struct pci_machine machine;
	struct nvme_connect_data identity;
	struct address address;
	bool uses_msi;
	atomic_bool is_bus_master, failed;
	_Atomic uint32_t masked_vectors; /* only MSI's can be masked here */

	/* Only the home thread uses these. */
	struct pci_sq *admin;
	uint8_t config[PCI_CFG_SPACE_SIZE];
	uint32_t admin_sizes, admin_addresses[4]; /* AQA; ASQ and ACQ */
	bool enabled;
	struct pci_cq *cqs[PCI_QUEUES];

	pthread_mutex_t lock; /* for what follows */
	struct pci_attachment *attachment; /* NULL once the admin queue stops */
	/* The attachment from then on, until no queue has a hold on it. */
	struct pci_attachment *leaving;
	unsigned int holds;
	enum pci_pause pause;
	struct task pause_checker;
	uint64_t shadows, events; /* the doorbell buffers' addresses */
	bool has_shadows;
	struct pci_sq *sqs[PCI_QUEUES]; /* by ID */
	TAILQ_HEAD(, pci_sq) all_sqs; /* also those that a reset has closed */
};

static inline struct pci_sq *to_pci_sq(struct nvme_queue *queue)
{
	return container_of(queue, struct pci_sq, base);
}

static inline struct pci_request *to_pci_request(struct nvme_request *request)
{
	return container_of(request, struct pci_request, base);
}

static inline void pci_lock(struct pci_function *function)
{
	pthread_mutex_lock(&function->lock);
}

static inline void pci_unlock(struct pci_function *function)
{
	pthread_mutex_unlock(&function->lock);
}

/* Whether the queue may touch the guest's memory now. */
static inline bool pci_sq_may_run(const struct pci_sq *sq)
{
	const struct pci_function *function = sq->function;

	return sq->mapped && !sq->pause && !sq->base.closing &&
	       function->is_bus_master && !function->failed &&
	       !function->machine.memory.truncated;
}

/* A doorbell's place among the registers, and in both doorbell buffers. */
static inline uint32_t pci_doorbell_index(uint16_t id, bool is_cq)
{
	return 2 * id + is_cq;
}

/* config.c */
void pci_config_reset(struct pci_function *function);

/* function.c */
struct pci_cq *pci_cq_create(uint16_t id);
void pci_cq_put_locked(struct pci_cq *cq);
struct pci_sq *pci_sq_create(struct pci_function *function, struct pci_cq *cq,
			     uint16_t id);
/* Lists a queue that the common layer has taken, or is about to. */
void pci_sq_list_locked(struct pci_sq *sq);
/* Call this once, when a listed queue has stopped and has no I/O in place. */
void pci_sq_let_go(struct pci_sq *sq);
/* For a queue that is not listed. */
void pci_sq_destroy(struct pci_sq *sq);
/* Has the I/O queues close, and forgets them and the doorbell buffers. */
void pci_drop_io_queues(struct pci_function *function);

/* orders.c */
void pci_sq_wake_locked(struct pci_sq *sq);
void pci_wake_all_locked(struct pci_function *function);
void pci_wake_all(struct pci_function *function);
/* On the queue's thread: follows what has changed, and polls. */
void pci_sq_obey(struct pci_sq *sq);
void pci_check_pause(struct task *task);
void pci_recheck_pause_locked(struct pci_function *function);
/* Stops the controller until the guest resets it. @reason may be NULL. */
void pci_fail(struct pci_sq *sq, const char *reason);

/* poller.c */
void pci_poll(struct task *task);
/* Takes every command for which the guest has rung by now. */
void pci_catch_up(struct nvme_queue *queue);

/* queue.c */
int pci_requests_init(struct pci_sq *sq);
void pci_requests_destroy(struct pci_sq *sq);
/* Releases the queue's requests that wait for the guest's memory or rings. */
void pci_drop_waiting(struct pci_sq *sq);
/* These three return whether they did anything. */
bool pci_take_commands(struct pci_sq *sq, unsigned int most);
bool pci_fetch_waiting(struct pci_sq *sq);
bool pci_post_completions(struct pci_sq *sq);
/*
 * Runs a made-up Connect or Property command, and returns its completion. Only
 * a shutdown can still be running when this returns.
 */
struct nvme_completion pci_sq_run(struct pci_sq *sq,
				  const struct nvme_command *command,
				  const struct nvme_connect_data *data);
bool pci_sq_has_room(const struct pci_sq *sq);
bool pci_gather(struct nvme_request *request, uint32_t block_size);
void pci_fetch(struct nvme_request *request);
void pci_respond(struct nvme_request *request);
void pci_recycle(struct nvme_request *request);

/* prp.c */
/* Copies @length bytes between the request's buffer and the guest. */
enum nvme_status pci_copy(const struct guest_memory *memory,
			  const struct nvme_request *request, uint32_t length,
			  bool to_guest);
/* Does the work of gather(), with the vector in the request's slot. */
bool pci_find_pages(const struct guest_memory *memory,
		    struct nvme_request *request, uint32_t block_size);

/* admin.c */
nvme_handler *pci_admin_handler(uint8_t opcode);
/* Completes the command that waits for the queue, if there is one. */
void pci_answer_waiter_locked(struct pci_sq *sq);

/* port.c */
int pci_resolve(struct address *address, int family, struct error *error);
int pci_listen(struct nvme_port *port, struct error *error);
int pci_associate(struct nvme_port *port, struct nvme_subsystem *subsystem,
		  struct error *error);
void pci_stop_listen(struct nvme_port *port);

#endif
