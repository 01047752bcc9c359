/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A namespace as a local block device, through the kernel's ublk driver. One
 * thread controls the device. Each queue has a thread too, which is a member of a
 * team (host/team.h).
 *
 * Those threads own the queues and the team from ublk_serve() until ublk_join(). The
 * controlling thread meanwhile touches only what is atomic.
 */
#ifndef FRONTEND_UBLK_H
#define FRONTEND_UBLK_H

#include <liburing.h>
#include <linux/ublk_cmd.h>
#include <pthread.h>
#include <signal.h>
#include <slingstone.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "host/team.h"

#define UBLK_DEPTH 64
#define UBLK_MAX_TRANSFER (512 * KIB)
#define UBLK_BUFFERS_SIZE (UBLK_DEPTH * UBLK_MAX_TRANSFER)
/* The process gets this when the namespace has grown. */
#define UBLK_GROWTH_SIGNAL SIGUSR1

/* The numbers of Linux 6.4 and later, which older headers lack. */
#define UBLK_ENCODED(direction, number, type) \
	_IOC(direction, 'u', number, sizeof(struct type))

struct ublk_io {
	struct ublk_queue *queue;
	uint64_t writes_before; /* of a flush */
};

/* Each is a poll in the queue's ring. */
enum ublk_watch { UBLK_NEWS, UBLK_INPUT, UBLK_ROOM, UBLK_ADMIN, UBLK_WATCHES };

struct ublk_queue {
	alignas(CACHE_LINE) struct ublk_device *device;
	unsigned int index;
	struct io_uring ring;
	const struct ublksrv_io_desc *descriptors;
	char *buffers;
	struct ublk_io ios[UBLK_DEPTH];
	bool is_armed[UBLK_WATCHES]; /* until its completion has been taken */
	bool admin_is_ready;
	unsigned int aborted;
	uint64_t flushed_writes; /* of the device's, by this queue's flushes */
	pthread_t thread;
	bool has_thread;
};

struct ublk_device {
	/* The owner sets these. */
	const char *uri;
	unsigned int
		patience_s; /* after which I/O fails until the target is back */
	unsigned int
		wanted_queues; /* 0: as suits the machine and the transport */

	struct team *team;
	struct ublk_queue *queues;
	unsigned int queue_count;
	bool is_tcp;
	int fd;

	/* Only the first queue's thread uses these. */
	int last_failure; /* to reconnect, so that each cause is logged once */
	bool has_lost_target;

	_Atomic uint64_t bytes; /* as the latest connection found them */
	atomic_uint serving; /* queues that the kernel has not ended */
	atomic_bool finished; /* so the other threads may go */
	atomic_bool stopping; /* a target that is away is not waited for long */
	atomic_bool write_failed; /* and nobody else has been told */
	alignas(CACHE_LINE) _Atomic uint64_t writes; /* that need a flush */
};

/* ublk_control.c. Fails, and says what to do, if the kernel has no ublk. */
int ublk_check_support(struct error *error);
/* Returns the new device's number. @token marks it as ours. */
int ublk_add(const struct slingstone_info *info, unsigned int queue_count,
	     uint64_t token, struct error *error);
/* Gives the CPUs whose requests come to this queue. */
int ublk_get_cpus(unsigned int number, unsigned int queue, cpu_set_t *cpus,
		  struct error *error);
/* Returns once the queues are being served and the block device exists. */
int ublk_start(unsigned int number, struct error *error);
/* Only between starting and stopping; some kernels crash otherwise. */
int ublk_resize(unsigned int number, uint64_t bytes, struct error *error);
int ublk_stop(unsigned int number, struct error *error);
/* Does nothing if the device has gone, or no longer has that token. */
int ublk_delete(unsigned int number, uint64_t token, struct error *error);

/* ublk_device.c. ublk_disconnect() follows in any case, and may be repeated. */
int ublk_connect(struct ublk_device *device, struct error *error);
void ublk_disconnect(struct ublk_device *device);
/* If this fails, there is nothing to join. */
int ublk_serve(struct ublk_device *device, unsigned int number,
	       struct error *error);
/* Before the device is stopped. */
void ublk_wind_down(struct ublk_device *device);
/* After it has stopped. Fails unless every write is stable. */
int ublk_join(struct ublk_device *device, struct error *error);

/* ublk_queue.c, for ublk_device.c. The first is a thread's body. */
void *ublk_queue_run(void *queue);
/* Takes back the polls of its sockets, which would keep them open. */
void ublk_queue_unwatch(struct ublk_queue *queue);

#endif
