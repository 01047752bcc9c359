// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What two processes reach with no protocol of ours: the limits that the rings
 * are measured against. Both spin, and the provider may use its fastest mode.
 *
 * ring_limits CPU CPU SECONDS line
 * ring_limits CPU CPU SECONDS echo|read|write PROVIDER BYTES DEPTH
 *
 * The first CPU plays the target. It prints operations per second.
 */
#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define MAX_DEPTH 256
#define REQUEST_SIZE 64
#define WARM_UP 200 /* operations, which also make the connection */

#define MUST(call)                                                       \
	do {                                                             \
		long problem = (call);                                   \
		if (problem)                                             \
			errx(1, "%s: %s", #call, fi_strerror(-problem)); \
	} while (0)

/* Runs an operation that may have to wait for room. */
#define POST(call)                                      \
	do {                                            \
		ssize_t posted;                         \
		while ((posted = (call)) == -FI_EAGAIN) \
			fi_cq_read(cq, NULL, 0);        \
		MUST(posted);                           \
	} while (0)

struct shared {
	alignas(128) atomic_ulong ping;
	alignas(128) atomic_ulong pong;
	alignas(128) atomic_bool over;
	struct side {
		char name[1024];
		uint64_t address, key;
		atomic_bool ready;
	} sides[2];
};

static struct shared *shared;
static bool is_target;
static uint64_t duration;
static struct fid_ep *endpoint;
static struct fid_cq *cq;
static fi_addr_t peer;
static char *memory;
static void *descriptor;
static struct fi_context2 contexts[MAX_DEPTH];

static void measure(void (*operation)(void))
{
	uint64_t start, now, count = 0;

	for (int i = 0; i < WARM_UP; i++)
		operation();
	start = now_ns();
	do {
		for (int i = 0; i < 16; i++, count++)
			operation();
		now = now_ns();
	} while (now < start + duration);
	printf("%.1f\n", (double)count * NS_PER_S / (now - start));
	fflush(stdout);
	shared->over = true;
}

static void bounce_line(void)
{
	static unsigned long sent;

	atomic_store_explicit(&shared->ping, ++sent, memory_order_release);
	while (shared->pong != sent)
		;
}

static void return_lines(void)
{
	for (unsigned long seen = 0; !shared->over;) {
		if (shared->ping != seen)
			atomic_store_explicit(&shared->pong, ++seen,
					      memory_order_release);
	}
}

static struct fi_info *choose(const char *provider)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	const char *node = strcmp(provider, "shm") ? "127.0.0.1" : NULL;

	hints->caps = FI_TAGGED | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	MUST(fi_getinfo(FI_VERSION(1, 17), node, NULL, node ? FI_SOURCE : 0,
			hints, &info));
	return info;
}

static void connect_sides(const char *provider, size_t size)
{
	struct side *ours = &shared->sides[is_target];
	struct fi_info *info = choose(provider);
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_mr *mr;

	memory = aligned_alloc(4096, roundup(size, 4096));
	if (!memory)
		err(1, "memory");
	memset(memory, 1, size);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ FI_AV_TABLE }, &av,
			NULL));
	MUST(fi_cq_open(domain,
			&(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT },
			&cq, NULL));
	MUST(fi_endpoint(domain, info, &endpoint, NULL));
	MUST(fi_ep_bind(endpoint, &av->fid, 0));
	MUST(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(endpoint));
	MUST(fi_mr_reg(domain, memory, size,
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
			       FI_REMOTE_WRITE,
		       0, 1, 0, &mr, NULL));
	descriptor = fi_mr_desc(mr);
	ours->key = fi_mr_key(mr);
	if (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		ours->address = (uintptr_t)memory;
	MUST(fi_getname(&endpoint->fid, ours->name,
			&(size_t){ sizeof(ours->name) }));
	ours->ready = true;
	while (!shared->sides[!is_target].ready)
		usleep(1000);
	MUST(fi_av_insert(av, shared->sides[!is_target].name, 1, &peer, 0,
			  NULL) -
	     1);
}

/* Returns the index of a finished operation, or -1 once the run is over. */
static int await(void)
{
	struct fi_cq_entry entry;
	ssize_t count;

	do
		count = fi_cq_read(cq, &entry, 1);
	while (count == -FI_EAGAIN && !shared->over);
	if (shared->over)
		return -1;
	MUST(count - 1);
	return (struct fi_context2 *)entry.op_context - contexts;
}

static size_t bytes;
static bool host_reads;

static void post_receive(size_t length)
{
	POST(fi_trecv(endpoint, memory, length, descriptor, FI_ADDR_UNSPEC, 0,
		      0, &contexts[0]));
}

static void post_send(size_t length)
{
	POST(fi_tsend(endpoint, memory + bytes, length, descriptor, peer, 0,
		      &contexts[1]));
}

static void ask(void)
{
	post_receive(bytes);
	post_send(REQUEST_SIZE);
	await();
	await();
}

static void answer_all(void)
{
	post_receive(REQUEST_SIZE);
	for (int done; (done = await()) >= 0;) {
		if (done)
			continue;
		post_send(bytes);
		post_receive(REQUEST_SIZE);
	}
}

static void post_rma(int index)
{
	const struct side *host = &shared->sides[0];
	size_t at = index * bytes;

	if (host_reads)
		POST(fi_write(endpoint, memory + at, bytes, descriptor, peer,
			      host->address + at, host->key, &contexts[index]));
	else
		POST(fi_read(endpoint, memory + at, bytes, descriptor, peer,
			     host->address + at, host->key, &contexts[index]));
}

static void move_next(void)
{
	post_rma(await());
}

static void run_fabric(const char *load, const char *provider, int depth)
{
	bool echo = !strcmp(load, "echo");

	host_reads = !strcmp(load, "read");
	connect_sides(provider, (depth + 1) * bytes);
	if (echo && is_target) {
		answer_all();
	} else if (echo) {
		measure(ask);
	} else if (is_target) {
		for (int i = 0; i < depth; i++)
			post_rma(i);
		measure(move_next);
	} else {
		await();
	}
	/* Only shm leaves a file, and tcp 1.17 can crash with reads in flight. */
	if (!strcmp(provider, "shm"))
		fi_close(&endpoint->fid);
}

int main(int argc, char **argv)
{
	cpu_set_t cpu;
	int status = 0;

	if ((argc != 5 && argc != 8) ||
	    (argc == 8 && atoi(argv[7]) > MAX_DEPTH))
		errx(2, "see the top of its source for the arguments");
	duration = atof(argv[3]) * NS_PER_S;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		err(1, "mmap");
	is_target = !fork();
	/* Should the other side fail, this one would spin for ever. */
	alarm(duration / NS_PER_S + 30);
	CPU_ZERO(&cpu);
	CPU_SET(atoi(argv[is_target ? 1 : 2]), &cpu);
	sched_setaffinity(0, sizeof(cpu), &cpu);
	if (argc == 8) {
		bytes = atol(argv[6]);
		run_fabric(argv[4], argv[5], atoi(argv[7]));
	} else if (is_target) {
		return_lines();
	} else {
		measure(bounce_line);
	}
	wait(&status);
	_exit(status != 0);
}
