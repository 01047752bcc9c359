// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The addresses of messages that were running when a cxi endpoint closed.
 *
 * If cxi has given up on a message, it never reports its end, and its mapping
 * outlasts the domain. Usually the NIC has the pages pinned, and unmapping them
 * is safe. But with ATS or on-demand paging it follows our addresses to whatever
 * is there now, and cxi does not tell us whether it uses ATS.
 *
 * Closing has freed the endpoint's portals and command queues, so nothing new can
 * start. The addresses are therefore kept empty until the NIC has given up on the
 * packets that were under way. The next open or close then gives them back.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/pool.h"
#include "ring/fabric_library.h"

struct retired_pages {
	void *base;
	size_t size;
	uint64_t until;
	STAILQ_ENTRY(retired_pages) link;
};

/* The oldest are first. The lock is for the list, which all threads share. */
static STAILQ_HEAD(, retired_pages) retired = STAILQ_HEAD_INITIALIZER(retired);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Without the memory to note them, the addresses stay taken for good. */
static void retire(void *base, size_t size)
{
	struct retired_pages *pages = malloc(sizeof(*pages));

	/* This gives the memory back, and keeps the addresses taken. */
	(void)mmap(base, size, PROT_NONE,
		   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
		   0);
	if (!pages)
		return;
	*pages = (struct retired_pages){ base, size,
					 now_ns() + FABRIC_NIC_PATIENCE_NS };
	pthread_mutex_lock(&lock);
	STAILQ_INSERT_TAIL(&retired, pages, link);
	pthread_mutex_unlock(&lock);
}

void fabric_free_pages(const struct fabric_peer *peer, void *pages, size_t size)
{
	if (pages && peer->was_cut_off)
		retire(pages, size);
	else
		pages_unmap(pages, size);
}

/* Unmapping is done without the lock, for which a poll group may be waiting. */
static struct retired_pages *take_expired(void)
{
	struct retired_pages *pages;

	pthread_mutex_lock(&lock);
	pages = STAILQ_FIRST(&retired);
	if (pages && now_ns() >= pages->until)
		STAILQ_REMOVE_HEAD(&retired, link);
	else
		pages = NULL;
	pthread_mutex_unlock(&lock);
	return pages;
}

void fabric_reclaim_addresses(void)
{
	struct retired_pages *pages;

	while ((pages = take_expired())) {
		pages_unmap(pages->base, pages->size);
		free(pages);
	}
}
