// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Surviving a peer on the shm provider. It keeps spin locks in memory that both
 * processes share, so a peer that dies or stops while it holds one would hang
 * our thread for good. The two sides therefore take turns to call it, through a
 * word of their own that nobody waits for.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ring/fabric_library.h"

#define SHM_PREFIX "fi_shm://"
#define TRIES_PER_TURN 256

int fabric_open_turn(struct fabric *fabric, uint64_t generation, bool host,
		     struct error *error)
{
	void *turn = MAP_FAILED;
	int fd;

	if (!fabric->shares_memory)
		return 0;
	snprintf(fabric->turn_name, sizeof(fabric->turn_name),
		 "/slingstone-%016" PRIx64, generation);
	fd = shm_open(fabric->turn_name, O_RDWR | (host ? O_CREAT | O_EXCL : 0),
		      0600);
	/* lnx also links machines, between which it does not use shm. */
	if (fd < 0 && errno == ENOENT && !host &&
	    fabric_is(fabric->info, "lnx"))
		return 0;
	if (fd >= 0 && !ftruncate(fd, sizeof(*fabric->turn)))
		turn = mmap(NULL, sizeof(*fabric->turn), PROT_READ | PROT_WRITE,
			    MAP_SHARED, fd, 0);
	if (turn == MAP_FAILED)
		fail_errno(
			error,
			"shm needs both sides on one machine, as one user; cannot open /dev/shm%s",
			fabric->turn_name);
	else
		fabric->turn = turn;
	if (fd >= 0)
		close(fd);
	return error->code;
}

static void unlink_turn(struct fabric *fabric)
{
	if (*fabric->turn_name)
		shm_unlink(fabric->turn_name);
	*fabric->turn_name = '\0';
}

void fabric_close_turn(struct fabric *fabric)
{
	unlink_turn(fabric);
	if (fabric->turn)
		munmap(fabric->turn, sizeof(*fabric->turn));
}

bool fabric_take_turn(struct fabric *fabric)
{
	if (!fabric->turn)
		return true;
	for (int i = 0; i < TRIES_PER_TURN; i++) {
		if (!*fabric->turn && !atomic_exchange(fabric->turn, 1))
			return true;
	}
	return false;
}

void fabric_end_turn(struct fabric *fabric)
{
	if (fabric->turn)
		atomic_store_explicit(fabric->turn, 0, memory_order_release);
}

void fabric_unlink(struct fabric *fabric)
{
	char name[256] = "";

	unlink_turn(fabric);
	if (fabric_is(fabric->info, "shm") &&
	    !fi_getname(&fabric->endpoint->fid, name,
			&(size_t){ sizeof(name) - 1 }) &&
	    !strncmp(name, SHM_PREFIX, strlen(SHM_PREFIX)))
		shm_unlink(name + strlen(SHM_PREFIX));
}
