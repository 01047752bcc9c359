// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Flow control. Each endpoint's portal is a file in the folder $STRICT_PORTALS,
 * which its senders map too. A portal that is disabled drops messages.
 *
 * It is disabled when more comes between two polls than its overflow buffers hold.
 * Its owner can then neither post a receive nor close it, until every sender has
 * reported what was dropped. A sender does that only when it polls.
 *
 * It is also disabled while it closes. The report of a drop then fails, and the
 * sender aborts. With $STRICT_REPORTED the report arrives, but gets no answer, so
 * that send never ends and no other can go to the address.
 */
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <rdma/fi_cm.h>

#include "strict.h"

#define CLOSING_US 200000

/* FULL becomes RECOVERING when the portal's owner polls. */
enum { ENABLED, FULL, RECOVERING, CLOSING };

struct portal {
	atomic_int state;
	size_t room;
	atomic_size_t used;
	atomic_uint unreported;
};

static const char *path_of(unsigned int port, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%u", getenv("STRICT_PORTALS"), port);
	return path;
}

/* Returns NULL if no endpoint has that port. */
static struct portal *map_portal(unsigned int port, int flags)
{
	char path[PATH_MAX];
	int fd = open(path_of(port, path), O_RDWR | O_CLOEXEC | flags, 0600);
	struct portal *portal;

	if (fd < 0)
		return NULL;
	RULE(!ftruncate(fd, sizeof(*portal)));
	portal = mmap(NULL, sizeof(*portal), PROT_READ | PROT_WRITE, MAP_SHARED,
		      fd, 0);
	close(fd);
	return portal;
}

/* Of its three overflow buffers, one may be all but used up. */
static size_t overflow_room(void)
{
	const char *given = getenv("STRICT_OVERFLOW");

	if (given)
		return strtoul(given, NULL, 10);
	return is_before(2, 2) ? 4 * MIB : 24 * MIB;
}

static void open_portal(struct nic *nic)
{
	struct sockaddr_in address;

	RULE(!fi_getname(&nic->endpoint->fid, &address,
			 &(size_t){ sizeof(address) }));
	nic->port = ntohs(address.sin_port);
	nic->portal = map_portal(nic->port, O_CREAT);
	RULE(nic->portal);
	nic->portal->room = overflow_room();
}

static unsigned int port_of(struct nic *nic, fi_addr_t peer)
{
	struct sockaddr_in address;

	RULE(!fi_av_lookup(nic->av, peer, &address,
			   &(size_t){ sizeof(address) }));
	return ntohs(address.sin_port);
}

bool is_held_back(struct nic *nic, struct pending *op)
{
	if (!getenv("STRICT_PORTALS") || is_rma(op))
		return false;
	if (!nic->portal)
		open_portal(nic);
	if (op->access == FI_RECV)
		return nic->portal->state == RECOVERING;
	op->port = port_of(nic, op->peer);
	for (unsigned int i = 0; i < nic->waiting.count; i++) {
		const struct pending *other = &nic->waiting.ops[i];

		if (other->port == op->port && other->fate >= DROPPED)
			return true;
	}
	return false;
}

static void drop_for_good(struct pending *op)
{
	bool no_send_to_a_closing_endpoint = getenv("STRICT_REPORTED");

	RULE(no_send_to_a_closing_endpoint);
	fprintf(stderr, "cxi waits for an endpoint that has closed\n");
	op->fate = LOST;
}

static void offer(struct portal *portal, struct pending *op)
{
	size_t eager = MIN(op->data.iov_len, is_before(2, 2) ? 4097 : 18433);

	if (portal->state == ENABLED && portal->room &&
	    atomic_fetch_add(&portal->used, eager) + eager > portal->room) {
		portal->state = FULL;
		fprintf(stderr, "cxi has filled a portal\n");
	}
	switch (atomic_load(&portal->state)) {
	case ENABLED:
		portal->unreported -= op->fate == DROPPED;
		op->fate = ACCEPTED;
		break;
	case CLOSING:
		drop_for_good(op);
		break;
	default:
		if (op->fate == UNSENT) {
			portal->unreported++;
			op->fate = DROPPED;
		} else if (op->fate == DROPPED && portal->state == RECOVERING) {
			portal->unreported--;
			op->fate = REPORTED;
		}
	}
}

bool is_dropped(struct pending *op)
{
	struct portal *portal;

	if (!op->port || op->fate == ACCEPTED || op->fate == LOST)
		return op->fate == LOST;
	portal = map_portal(op->port, 0);
	if (!portal)
		return false;
	offer(portal, op);
	munmap(portal, sizeof(*portal));
	return op->fate != ACCEPTED;
}

void poll_portal(struct nic *nic)
{
	struct portal *portal = nic->portal;

	if (!portal)
		return;
	portal->used = 0;
	if (portal->state == FULL)
		portal->state = RECOVERING;
	else if (portal->state == RECOVERING && !portal->unreported)
		portal->state = ENABLED;
}

void close_portal(struct nic *nic)
{
	const char *hold = getenv("STRICT_CLOSING");
	char path[PATH_MAX];

	if (!nic->portal)
		return;
	RULE(nic->portal->state != RECOVERING);
	nic->portal->state = CLOSING;
	fprintf(stderr, "cxi is closing a portal\n");
	do
		usleep(CLOSING_US);
	while (hold && !access(hold, F_OK));
	unlink(path_of(nic->port, path));
	munmap(nic->portal, sizeof(*nic->portal));
}
