// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Ending a link so that no message meets an endpoint that is closing.
 *
 * cxi closes an endpoint by disabling its portal first, and a sender takes that for
 * flow control. It reports the drop. If the endpoint has gone by then, the sender
 * aborts. Otherwise it waits for ever to be told to resume.
 *
 * So each side ends its half of the socket when its last send has ended, and keeps
 * its endpoint until the other side has done the same. It cannot wait for long,
 * since a host may be idle and either side may be frozen. Therefore a side also
 * sends only if it has lately seen the socket open, and the wait outlasts that.
 */
#include <poll.h>

#include "ring/link.h"

#define LEASE_NS (100 * NS_PER_MS)
#define PARTING_PATIENCE_NS (5 * LEASE_NS)

/* Unlike a read, this sees the end behind bytes that have not been read. */
static bool peer_has_parted(const struct link *link)
{
	return poll(&(struct pollfd){ link->socket, POLLRDHUP }, 1, 0) > 0;
}

void link_renew_lease(struct link *link)
{
	uint64_t now = now_ns();

	if (now < link->lease_ends || link->error.code)
		return;
	link->lease_ends = now + LEASE_NS;
	if (peer_has_parted(link))
		link_fail_closed(link);
}

bool link_part(struct link *link)
{
	uint64_t now;

	if (!link->peer.fabric || !link->fabric->has_flow_control)
		return true;
	now = now_ns();
	if (link->parting == LINK_JOINED) {
		link->parting = LINK_DRAINING;
		link->parting_ends = now + PARTING_PATIENCE_NS;
	}
	if (link->parting == LINK_DRAINING &&
	    (!fabric_is_sending(&link->peer) || now > link->parting_ends)) {
		shutdown(link->socket, SHUT_WR);
		link->parting = LINK_HALF_CLOSED;
		link->parting_ends = now + PARTING_PATIENCE_NS;
	}
	if (link->parting == LINK_HALF_CLOSED &&
	    (peer_has_parted(link) || now > link->parting_ends))
		link->parting = LINK_PARTED;
	return link->parting == LINK_PARTED;
}
