// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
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
 * CUDA memory is a shared mapping that the caller itself may not touch.
 */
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

#define REAL(name) ((typeof(name) *)dlsym(real_library(), #name))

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

#define MR_MODE \
	(FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_LOCAL)
#define SET_MR_MATCH_EVENTS (-(0xccc << 16) + 3)
#define SET_OPTIMIZED_MRS (-(0xccc << 16) + 5)
/* An endpoint has a queue for receives and one for the rest. */
#define USUAL_QUEUE 1024
#define LONGEST_QUEUE 15360
#define MAX_NICS 8
#define OVERFLOW_BUFFERS (36 * MIB) /* of an endpoint, from 2.2 */
#define CLOSE_PATIENCE_S 3
#define RETRY_NS (2 * NS_PER_S)
#define DATA_TAG (1 << 16) /* set in a message that is no batch */

struct pending {
	uint64_t access; /* which also names the operation */
	struct iovec data;
	fi_addr_t peer;
	uint64_t tag, address, key;
	void *context;
	uint64_t first_try;
	bool is_on_device;
};

struct op_list {
	unsigned int count;
	struct pending ops[2 * LONGEST_QUEUE];
};

/* A domain, and the one endpoint that the product opens on it. */
struct nic {
	struct fid_domain *domain;
	struct fid_ep *endpoint;
	atomic_uint *groups; /* that its device has in use */
	void *overflow;
	bool device_memory, match_events, optimized, directed;
	unsigned int bound;
	unsigned int transmits, receives; /* that there is still room for */
	/* The context and the error of an operation, until those are read. */
	void *failed;
	int failure;
	struct op_list waiting, cancelled, running;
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

static struct fi_info *real_info;

/* The memory of messages on which a close has given up. */
static struct iovec abandoned[USUAL_QUEUE];
static atomic_uint abandoned_count;

static struct fi_ops *real_domain_fid, *real_endpoint_fid;
static struct fi_ops_fabric *real_fabric;
static struct fi_ops_domain *real_domain;
static struct fi_ops_mr *real_mr;
static struct fi_ops_ep *real_endpoint;
static struct fi_ops_cq *real_cq;
static struct fi_ops_tagged *real_tagged;
static struct fi_ops_rma *real_rma;

static void *real_library(void)
{
	static void *library;

	library = library ?: dlopen(getenv("STRICT_REAL"), RTLD_NOW);
	RULE(library);
	return library;
}

static bool is_before(unsigned int major, unsigned int minor)
{
	return FI_VERSION_LT(fi_version(), FI_VERSION(major, minor));
}

static bool is_writable(const void *data)
{
	return !madvise((void *)rounddown((uintptr_t)data, 4 * KIB), 1,
			MADV_POPULATE_WRITE);
}

/* The product gives its objects no context, so we have the use of that. */
static struct nic *nic_of(const void *object)
{
	return ((const struct fid *)object)->context;
}

/* Opening and closing are too slow for a thread that serves hosts. */
static void check_thread(void)
{
	char name[16];

	pthread_getname_np(pthread_self(), name, sizeof(name));
	RULE(strncmp(name, "poll-", strlen("poll-")));
}

/* The NIC may still use such an address, so nothing else must ever have it. */
__attribute__((destructor)) static void check_abandoned(void)
{
	for (unsigned int i = 0; i < MIN(abandoned_count, USUAL_QUEUE); i++) {
		void *page = (void *)rounddown((uintptr_t)abandoned[i].iov_base,
					       4 * KIB);

		RULE(!msync(page, 1, MS_ASYNC) && !is_writable(page));
	}
}

static int region_bind(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
	struct region *region = (struct region *)fid;

	RULE(!flags && !region->bound && nic_of(endpoint) == region->nic);
	region->bound = true;
	region->nic->bound++;
	return 0;
}

static int region_enable(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;

	RULE(command == FI_ENABLE && region->bound && !region->real);
	region->mr.key = (uint64_t)random() << 33 | random();
	return real_mr->reg(&region->nic->domain->fid, region->alias,
			    region->length, region->access, 0, region->mr.key,
			    0, &region->real, NULL);
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	int result = region->real ? fi_close(&region->real->fid) : 0;

	region->nic->bound -= region->bound;
	if (region->alias != region->base)
		munmap(region->alias, region->length);
	free(region);
	return result;
}

static int region_open(struct fid *domain, const struct fi_mr_attr *wanted,
		       uint64_t flags, struct fid_mr **mr)
{
	static struct fi_ops operations = { sizeof(operations), region_close,
					    region_bind, region_enable };
	struct nic *nic = nic_of(domain);
	struct region *region;

	RULE(wanted->iov_count == 1 && !wanted->offset);
	RULE(nic->match_events && !nic->optimized);
	RULE(wanted->iface == FI_HMEM_SYSTEM || nic->device_memory);
	if (wanted->iface != FI_HMEM_SYSTEM && wanted->iface != FI_HMEM_CUDA)
		return -FI_ENOSYS;
	if (is_before(2, 2) && wanted->iface == FI_HMEM_SYSTEM &&
	    !is_writable(wanted->mr_iov->iov_base))
		return -FI_EINVAL;
	if (getenv("STRICT_PINS"))
		madvise(wanted->mr_iov->iov_base, wanted->mr_iov->iov_len,
			MADV_POPULATE_WRITE);
	region = calloc(1, sizeof(*region));
	*region = (struct region){
		{ { FI_CLASS_MR, NULL, &operations }, region, FI_KEY_NOTAVAIL },
		nic,
		.base = wanted->mr_iov->iov_base,
		.alias = wanted->mr_iov->iov_base,
		.length = wanted->mr_iov->iov_len,
		.access = wanted->access,
	};
	if (wanted->iface == FI_HMEM_CUDA) {
		region->alias =
			mremap(region->base, 0, region->length, MREMAP_MAYMOVE);
		RULE(!mprotect(region->alias, region->length,
			       PROT_READ | PROT_WRITE));
	}
	*mr = &region->mr;
	return 0;
}

static ssize_t hold(struct fid_ep *endpoint, struct region *region,
		    struct pending op)
{
	struct nic *nic = nic_of(endpoint);
	unsigned int *room = op.access == FI_RECV ? &nic->receives :
						    &nic->transmits;
	size_t at;

	RULE(region && region->real && region->nic == nic);
	at = (char *)op.data.iov_base - region->base;
	RULE(at <= region->length && op.data.iov_len <= region->length - at);
	RULE(region->access & op.access);
	RULE(op.context && !(op.tag >> 48) && op.key != FI_KEY_NOTAVAIL);
	if (!*room || !(random() % 8))
		return -FI_EAGAIN;
	/* The context is the provider's until the completion. */
	memset(op.context, 0xa5, sizeof(struct fi_context2));
	op.data.iov_base = region->alias + at;
	op.is_on_device = region->alias != region->base;
	nic->waiting.ops[nic->waiting.count++] = op;
	--*room;
	return 0;
}

static ssize_t tagged_send(struct fid_ep *endpoint, const void *data,
			   size_t length, void *region, fi_addr_t peer,
			   uint64_t tag, void *context)
{
	/* The peer would have to fetch a longer batch. */
	RULE(tag & DATA_TAG || length <= (is_before(2, 2) ? 4097 : 18433));
	return hold(endpoint, region,
		    (struct pending){ FI_SEND,
				      { (void *)data, length },
				      peer,
				      tag,
				      .context = context });
}

static ssize_t tagged_receive(struct fid_ep *endpoint, void *data,
			      size_t length, void *region, fi_addr_t peer,
			      uint64_t tag, uint64_t ignored, void *context)
{
	RULE(!ignored);
	/* cxi ignores the source, unless it was asked for FI_DIRECTED_RECV. */
	if (!nic_of(endpoint)->directed)
		peer = FI_ADDR_UNSPEC;
	return hold(endpoint, region,
		    (struct pending){ FI_RECV,
				      { data, length },
				      peer,
				      tag,
				      .context = context });
}

static ssize_t rma_read(struct fid_ep *endpoint, void *data, size_t length,
			void *region, fi_addr_t peer, uint64_t address,
			uint64_t key, void *context)
{
	return hold(endpoint, region,
		    (struct pending){ FI_READ,
				      { data, length },
				      peer,
				      0,
				      address,
				      key,
				      context });
}

static ssize_t rma_write(struct fid_ep *endpoint,
			 const struct fi_msg_rma *write, uint64_t flags)
{
	RULE(flags & FI_DELIVERY_COMPLETE && !(flags & FI_REMOTE_CQ_DATA));
	RULE(write->iov_count == 1 && write->rma_iov_count == 1);
	return hold(endpoint, write->desc[0],
		    (struct pending){ FI_WRITE, *write->msg_iov, write->addr, 0,
				      write->rma_iov->addr, write->rma_iov->key,
				      write->context });
}

static ssize_t start(struct fid_ep *endpoint, const struct pending *op)
{
	void *data = op->data.iov_base;
	size_t length = op->data.iov_len;
	struct fi_rma_iov place = { op->address, length, op->key };

	if (op->access == FI_SEND)
		return real_tagged->send(endpoint, data, length, NULL, op->peer,
					 op->tag, op->context);
	if (op->access == FI_RECV)
		return real_tagged->recv(endpoint, data, length, NULL, op->peer,
					 op->tag, 0, op->context);
	if (op->access == FI_READ)
		return real_rma->read(endpoint, data, length, NULL, op->peer,
				      op->address, op->key, op->context);
	return real_rma->writemsg(
		endpoint,
		&(struct fi_msg_rma){ &op->data, &(void *){ NULL }, 1, op->peer,
				      &place, 1, op->context },
		FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static bool is_rma(const struct pending *op)
{
	return op->access & (FI_READ | FI_WRITE);
}

static bool is_stalled(const struct pending *op)
{
	FILE *file;
	size_t length = 0;

	if (op->access == FI_RECV || !getenv("STRICT_STALL"))
		return false;
	file = fopen(getenv("STRICT_STALL"), "re");
	if (file && fscanf(file, "%zu", &length) != 1)
		length = 0;
	if (file)
		fclose(file);
	return op->data.iov_len == length;
}

static struct pending *find(struct op_list *list, const void *context)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (list->ops[i].context == context)
			return &list->ops[i];
	}
	return NULL;
}

static void move(struct pending *op, struct op_list *from, struct op_list *to)
{
	to->ops[to->count++] = *op;
	*op = from->ops[--from->count];
}

static void note_end(struct nic *nic, const void *context)
{
	struct pending *op = find(&nic->running, context);

	if (!op)
		return;
	++*(op->access == FI_RECV ? &nic->receives : &nic->transmits);
	*op = nic->running.ops[--nic->running.count];
}

static void fail_op(struct nic *nic, struct pending *op, struct op_list *from,
		    int failure)
{
	nic->failed = op->context;
	nic->failure = failure;
	move(op, from, &nic->running);
}

static void try_start(struct nic *nic, struct pending *op)
{
	if (is_stalled(op))
		return;
	if (!start(nic->endpoint, op)) {
		move(op, &nic->waiting, &nic->running);
		return;
	}
	op->first_try = op->first_try ?: now_ns();
	if (op->access != FI_RECV && !nic->failed &&
	    now_ns() > op->first_try + RETRY_NS)
		fail_op(nic, op, &nic->waiting, FI_EHOSTUNREACH);
}

static ssize_t cq_read(struct fid_cq *cq, void *entries, size_t count)
{
	struct nic *nic = nic_of(cq);
	struct fi_cq_msg_entry *read = entries;
	ssize_t result;

	for (int left = random() % (4 + nic->waiting.count / 8);
	     left && nic->waiting.count; left--)
		try_start(nic,
			  &nic->waiting.ops[random() % nic->waiting.count]);
	if (!nic->failed && nic->cancelled.count)
		fail_op(nic, nic->cancelled.ops, &nic->cancelled, FI_ECANCELED);
	if (nic->failed)
		return -FI_EAVAIL;
	result = real_cq->read(cq, entries, count);
	for (ssize_t i = 0; i < result; i++)
		note_end(nic, read[i].op_context);
	return result;
}

static ssize_t cq_read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry,
			     uint64_t flags)
{
	struct nic *nic = nic_of(cq);
	ssize_t result = 1;

	if (nic->failed) {
		entry->op_context = nic->failed;
		entry->err = nic->failure;
		nic->failed = NULL;
	} else {
		result = real_cq->readerr(cq, entry, flags);
	}
	if (result > 0)
		note_end(nic, entry->op_context);
	return result;
}

/* Only a receive can be cancelled. */
static ssize_t cancel(struct fid *endpoint, void *context)
{
	struct nic *nic = nic_of(endpoint);
	struct pending *waiting = find(&nic->waiting, context);
	struct pending *op = waiting ?: find(&nic->running, context);

	if (!op || op->access != FI_RECV)
		return -FI_ENOENT;
	/*
	 * If it has matched a long message in software, cxi reports it cancelled
	 * and goes on filling it. For device memory there is nothing better.
	 */
	RULE(!(op->tag & DATA_TAG) || op->is_on_device);
	if (!(random() % 8))
		return -FI_EAGAIN;
	if (!waiting)
		return real_endpoint->cancel(endpoint, context);
	move(op, &nic->waiting, &nic->cancelled);
	return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	struct nic *nic = nic_of(fids[0]);

	if (nic->waiting.count || nic->cancelled.count || nic->failed)
		return -FI_EAGAIN;
	return real_fabric->trywait(fabric, fids, count);
}

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *wanted,
		   struct fid_cq **cq, void *context)
{
	/* Its descriptor would always be ready. */
	RULE(!is_before(2, 1) || wanted->wait_obj == FI_WAIT_NONE);
	RULE(!context && wanted->format == FI_CQ_FORMAT_MSG);
	RULE(!real_domain->cq_open(domain, wanted, cq, nic_of(domain)));
	PATCH((*cq)->ops, real_cq, copy.read = cq_read,
	      copy.readerr = cq_read_error);
	return 0;
}

static const char *found_key(void)
{
	return getenv("STRICT_FOUND") ?: "3:10";
}

static bool is_key(const uint8_t *key, size_t size, const char *expected)
{
	const struct {
		uint32_t service;
		uint16_t vni;
	} *given = (const void *)key;
	char text[32];

	RULE(size == (key ? sizeof(*given) : 0));
	if (key)
		snprintf(text, sizeof(text), "%u:%u", given->service,
			 given->vni);
	return !strcmp(key ? text : found_key(), expected);
}

static void check_key(const uint8_t *key, size_t size)
{
	RULE(is_key(key, size, getenv("STRICT_KEY") ?: found_key()));
}

/* Returns whether closing would have waited in vain for one of them. */
static bool abandon(const struct op_list *list)
{
	bool is_stuck = false;

	for (unsigned int i = 0; i < list->count; i++) {
		const struct pending *op = &list->ops[i];

		is_stuck |= is_stalled(op);
		/* This does not abort, because a process that is exiting may do it. */
		if (is_rma(op))
			fprintf(stderr, "cxi may still use a buffer\n");
		else if (op->is_on_device)
			RULE(op->access == FI_SEND);
		else if (op->access == FI_SEND || op->tag & DATA_TAG)
			abandoned[abandoned_count++ % USUAL_QUEUE] = op->data;
	}
	return is_stuck;
}

static int endpoint_close(struct fid *fid)
{
	struct nic *nic = nic_of(fid);

	check_thread();
	RULE(!nic->bound);
	abandon(&nic->running);
	if (abandon(&nic->waiting)) {
		fprintf(stderr, "cxi is waiting for transfers to end\n");
		sleep(CLOSE_PATIENCE_S);
	}
	if (nic->overflow)
		munmap(nic->overflow, OVERFLOW_BUFFERS);
	return real_endpoint_fid->close(fid);
}

/* Every other way to move data, fi_writedata() among them, is NULL. */
static int endpoint_open(struct fid_domain *domain, struct fi_info *info,
			 struct fid_ep **endpoint, void *context)
{
	static struct fi_ops_tagged tagged = { .send = tagged_send,
					       .recv = tagged_receive };
	static struct fi_ops_rma rma = { .read = rma_read,
					 .writemsg = rma_write };
	struct nic *nic = nic_of(domain);

	check_thread();
	check_key(info->ep_attr->auth_key, info->ep_attr->auth_key_size);
	RULE(!context && !nic->endpoint);
	RULE(!real_domain->endpoint(domain, real_info, endpoint, nic));
	PATCH((*endpoint)->fid.ops, real_endpoint_fid,
	      copy.close = endpoint_close);
	PATCH((*endpoint)->ops, real_endpoint, copy.cancel = cancel);
	if (getenv("STRICT_PINS") && !is_before(2, 2))
		nic->overflow =
			mmap(NULL, OVERFLOW_BUFFERS, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	real_tagged = (*endpoint)->tagged;
	real_rma = (*endpoint)->rma;
	(*endpoint)->tagged = &tagged;
	(*endpoint)->rma = &rma;
	(*endpoint)->msg = NULL;
	(*endpoint)->atomic = NULL;
	nic->endpoint = *endpoint;
	nic->transmits = info->tx_attr->size;
	nic->receives = info->rx_attr->size;
	nic->directed = info->caps & FI_DIRECTED_RECV;
	return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
	struct nic *nic = nic_of(fid);

	RULE(!nic->endpoint);
	RULE(command == SET_MR_MATCH_EVENTS || command == SET_OPTIMIZED_MRS);
	*(command == SET_OPTIMIZED_MRS ? &nic->optimized : &nic->match_events) =
		*(bool *)argument;
	return 0;
}

static int domain_close(struct fid *fid)
{
	struct nic *nic = nic_of(fid);

	check_thread();
	RULE(!real_domain_fid->close(fid));
	--*nic->groups;
	munmap(nic, sizeof(*nic));
	return 0;
}

/* Each domain takes one of its device's resource groups. Returns NULL if none is left. */
static atomic_uint *take_group(const char *device)
{
	static atomic_uint groups[MAX_NICS];
	unsigned int index;

	RULE(sscanf(device, "cxi%u", &index) == 1 && index < MAX_NICS);
	if (groups[index] >=
	    strtoul(getenv("STRICT_GROUPS") ?: "255", NULL, 10))
		return NULL;
	groups[index]++;
	return &groups[index];
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **domain, void *context)
{
	static struct fi_ops_mr mr = { .regattr = region_open };
	atomic_uint *groups;
	struct nic *nic;

	check_thread();
	if (is_key(info->domain_attr->auth_key,
		   info->domain_attr->auth_key_size,
		   getenv("STRICT_DENIED") ?: ""))
		return -FI_EINVAL;
	check_key(info->domain_attr->auth_key,
		  info->domain_attr->auth_key_size);
	groups = take_group(info->domain_attr->name);
	if (!groups)
		return -FI_ENOSPC;
	if (getenv("STRICT_PINS"))
		fprintf(stderr, "cxi has opened a domain on %s\n",
			info->domain_attr->name);
	nic = mmap(NULL, sizeof(*nic), PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	RULE(!context && !real_fabric->domain(fabric, real_info, domain, nic));
	PATCH((*domain)->ops, real_domain, copy.cq_open = cq_open,
	      copy.endpoint = endpoint_open);
	PATCH((*domain)->fid.ops, real_domain_fid, copy.close = domain_close,
	      copy.control = domain_control);
	real_mr = (*domain)->mr;
	(*domain)->mr = &mr;
	nic->domain = *domain;
	nic->groups = groups;
	nic->device_memory = info->caps & FI_HMEM;
	nic->optimized = true;
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric,
	      void *context)
{
	RULE(!REAL(fi_fabric)(real_info->fabric_attr, fabric, context));
	PATCH((*fabric)->ops, real_fabric, copy.domain = domain_open,
	      copy.trywait = try_wait);
	return 0;
}

static void find_real(uint32_t version)
{
	struct fi_info *hints = fi_dupinfo(NULL);

	hints->caps = FI_TAGGED | FI_RMA | FI_DIRECTED_RECV;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("tcp");
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	RULE(!REAL(fi_getinfo)(version, "127.0.0.1", NULL, FI_SOURCE, hints,
			       &real_info));
	fi_freeinfo(hints);
}

static void rename_to(char **field, const char *name)
{
	free(*field);
	*field = strdup(name);
}

static int description_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static void describe_nic(struct fi_info *info)
{
	static struct fi_ops operations = { sizeof(operations),
					    description_close };
	struct {
		struct fid_nic nic;
		unsigned int attributes[4]; /* version, address, service, VNI */
	} *description = calloc(1, sizeof(*description));
	unsigned int *attributes = description->attributes;

	attributes[0] = 1;
	RULE(sscanf(found_key(), "%u:%u", &attributes[2], &attributes[3]) == 2);
	description->nic = (struct fid_nic){ .fid.ops = &operations,
					     .prov_attr = attributes };
	if (info->nic)
		fi_close(&info->nic->fid);
	info->nic = &description->nic;
}

static struct fi_info *describe(const char *device, const struct fi_info *hints)
{
	struct fi_info *info = fi_dupinfo(real_info);

	info->caps = hints->caps;
	info->addr_format = FI_ADDR_CXI;
	info->domain_attr->mr_mode = MR_MODE;
	info->tx_attr->size = hints->tx_attr->size ?: USUAL_QUEUE;
	info->rx_attr->size = hints->rx_attr->size ?: USUAL_QUEUE;
	rename_to(&info->fabric_attr->prov_name, "cxi");
	rename_to(&info->domain_attr->name, device);
	describe_nic(info);
	return info;
}

/* Each device is listed twice, as cxi lists it once for each of its modes. */
static void describe_all(const struct fi_info *hints, struct fi_info **next)
{
	const char *wanted = hints->domain_attr->name;
	char *devices = strdupa(getenv("STRICT_NICS") ?: "cxi1"), *device;

	while ((device = strsep(&devices, ","))) {
		for (int i = 0; i < 2 && (!wanted || !strcmp(wanted, device));
		     i++) {
			*next = describe(device, hints);
			next = &(*next)->next;
		}
	}
}

int fi_getinfo(uint32_t version, const char *node, const char *service,
	       uint64_t flags, const struct fi_info *hints,
	       struct fi_info **info)
{
	*info = NULL;
	if (!hints || strcmp(hints->fabric_attr->prov_name, "cxi"))
		return -FI_ENODATA;
	RULE(!node && hints->ep_attr->type == FI_EP_RDM);
	RULE((hints->domain_attr->mr_mode & MR_MODE) == MR_MODE);
	RULE(hints->mode & FI_CONTEXT2);
	RULE(is_before(1, 18) || FI_VERSION_GE(version, FI_VERSION(1, 18)));
	RULE(access("/sys/class/cxi", F_OK) || !getenv("FI_UNIVERSE_SIZE"));
	RULE(hints->domain_attr->data_progress == FI_PROGRESS_MANUAL);
	RULE(!hints->tx_attr->msg_order && !hints->rx_attr->msg_order);
	RULE(MAX(hints->tx_attr->size, hints->rx_attr->size) <= LONGEST_QUEUE);
	if (!real_info)
		find_real(version);
	describe_all(hints, info);
	return *info ? 0 : -FI_ENODATA;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
	REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int code)
{
	return REAL(fi_strerror)(code);
}

uint32_t fi_version(void)
{
	return REAL(fi_version)();
}
