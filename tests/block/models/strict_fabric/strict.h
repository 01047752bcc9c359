/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A libfabric.so.1 that offers "cxi": the tcp provider of the real library at
 * $STRICT_REAL, held to cxi's rules, and to efa's where those are harder. A
 * broken rule aborts. $STRICT_FOUND is the SERVICE:VNI that it finds for the
 * user, $STRICT_KEY the one that must be used if that differs, and
 * $STRICT_DENIED one that the NIC refuses.
 *
 * $STRICT_NICS lists the NICs, each of which has 255 resource groups, or
 * $STRICT_GROUPS. With $STRICT_PINS, what cxi would pin is made resident, and
 * the opening of each domain is logged.
 *
 * Operations start only when the completion queue is read, in random order.
 * While the file $STRICT_STALL holds a number, RMA and sends of that many bytes
 * do not start, as when the NIC is retrying or the peer does not fetch. RMA
 * fails if the peer has gone.
 *
 * While the file $STRICT_FETCH holds a number, a message of that many bytes is
 * matched in software, and all but its first $STRICT_EAGER bytes wait to be
 * fetched. That variable also has registrations and cancellations logged.
 *
 * With $STRICT_PORTALS there is flow control: see portals.c. The overflow buffers
 * then hold $STRICT_OVERFLOW bytes if that is set, and closing lasts for as long as
 * the file $STRICT_CLOSING exists. $STRICT_PORT fixes the endpoint's address.
 *
 * CUDA memory is a shared mapping that the caller itself may not touch.
 */
#ifndef STRICT_H
#define STRICT_H

#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

#define RULE(condition)                                                 \
	do {                                                            \
		if (!(condition)) {                                     \
			fprintf(stderr, "cxi needs: %s\n", #condition); \
			abort();                                        \
		}                                                       \
	} while (0)

/*
 * Gives an object a table in which the @changes have been made to copy, and keeps
 * the original. Other threads may be using the table, so it is filled only once.
 */
#define PATCH(pointer, original, changes...)    \
	do {                                    \
		static typeof(*(pointer)) copy; \
		if (!(original)) {              \
			(original) = (pointer); \
			copy = *(pointer);      \
			changes;                \
		}                               \
		(pointer) = &copy;              \
	} while (0)

/* An endpoint has a queue for receives and one for the rest. */
#define USUAL_QUEUE 1024
#define LONGEST_QUEUE 15360
#define DATA_TAG (1 << 16) /* set in a message that is no batch */
/* The NIC sends a packet again, and takes its answer, for this long. */
#define RETRIES_NS (25 * NS_PER_S)

struct pending {
	uint64_t access; /* which also names the operation */
	struct iovec data;
	fi_addr_t peer;
	uint64_t tag, address, key;
	void *context;
	uint64_t posted, first_try;
	bool is_on_device;
	struct region *region; /* NULL if it has closed during a fetch */
	/* With $STRICT_FETCH, a message comes from the real provider to here. */
	char *arrival;
	size_t arrived;
	bool is_cancelled; /* while it is being fetched */
	/* With $STRICT_PORTALS, where a send goes and what has become of it. */
	unsigned int port;
	enum { UNSENT, ACCEPTED, DROPPED, REPORTED, LOST } fate;
};

struct op_list {
	unsigned int count;
	struct pending ops[2 * LONGEST_QUEUE];
};

/* A domain, and the one endpoint that the product opens on it. */
struct nic {
	struct fid_domain *domain;
	struct fid_ep *endpoint;
	struct fid_av *av;
	struct portal *portal; /* or NULL */
	unsigned int port;
	atomic_uint *groups; /* that its device has in use */
	void *overflow;
	bool device_memory, match_events, optimized, directed;
	unsigned int bound;
	unsigned int transmits, receives; /* that there is still room for */
	/* The context and the error of an operation, until those are read. */
	void *failed;
	int failure;
	struct op_list waiting, cancelled, running, fetching;
};

struct region {
	struct fid_mr mr;
	struct nic *nic;
	struct fid_mr *real;
	char *base, *alias;
	size_t length;
	uint64_t access;
	bool bound;
};

static inline bool is_before(unsigned int major, unsigned int minor)
{
	return FI_VERSION_LT(fi_version(), FI_VERSION(major, minor));
}

static inline bool is_writable(const void *data)
{
	return !madvise((void *)rounddown((uintptr_t)data, 4 * KIB), 1,
			MADV_POPULATE_WRITE);
}

/* The product gives its objects no context, so we have the use of that. */
static inline struct nic *nic_of(const void *object)
{
	return ((const struct fid *)object)->context;
}

static inline bool is_rma(const struct pending *op)
{
	return op->access & (FI_READ | FI_WRITE);
}

static inline void move(struct pending *op, struct op_list *from,
			struct op_list *to)
{
	to->ops[to->count++] = *op;
	*op = from->ops[--from->count];
}

/* The program that loads us has functions of its own, whose names may clash. */
#pragma GCC visibility push(hidden)

/* library.c */
extern struct fi_info *real_info;
const char *found_key(void);

/* objects.c */
void patch_fabric(struct fid_fabric *fabric);

/* regions.c */
extern struct fi_ops_mr *real_mr;
int region_open(struct fid *domain, const struct fi_mr_attr *wanted,
		uint64_t flags, struct fid_mr **mr);

/* transfers.c */
void patch_transfers(struct fid_ep *endpoint);
void patch_completions(struct fid_cq *cq);
bool is_stalled(const struct pending *op);
/* Whether the file that the environment's @variable names holds @number. */
bool file_holds(const char *variable, size_t number);
struct pending *find(struct op_list *list, const void *context);

/* rendezvous.c. Returns where the real provider is to put a receive's data. */
void *place_of_arrival(struct pending *op);
/* The real provider has finished @op. Returns whether it is now being fetched. */
bool begin_fetch(struct nic *nic, struct pending *op, size_t length);
/* Returns whether a fetch has ended, and then fills in its completion. */
bool end_fetch(struct nic *nic, struct fi_cq_msg_entry *entry);
ssize_t cancel_fetch(struct nic *nic, struct pending *op);
void unmap_fetches(const struct region *region);

/* portals.c. Returns whether flow control refuses to take @op now. */
bool is_held_back(struct nic *nic, struct pending *op);
/* Returns whether the peer's portal keeps a send from starting. */
bool is_dropped(struct pending *op);
void poll_portal(struct nic *nic);
void close_portal(struct nic *nic);

/* abandoned.c. Returns whether closing would have waited in vain for one. */
bool abandon(const struct op_list *list);

#pragma GCC visibility pop

#endif
