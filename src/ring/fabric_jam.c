// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A cxi endpoint that is stuck in flow control.
 *
 * When the NIC has no room for a message, it disables the endpoint's portal. cxi
 * enables it again once every sender has reported its drops, which a dead one never
 * does. Meanwhile it refuses every receive, and closing the endpoint aborts.
 *
 * Credits keep hosts from filling an endpoint, but not the NIC, whose list entries
 * other programs use too.
 */
#include <errno.h>
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "ring/fabric_library.h"

/* A full command queue refuses receives too, but not for this long. */
#define SUSPECT_NS (100 * NS_PER_MS)
#define JAM_PATIENCE_S 10
#define PROBES 100

void fabric_note_refused_receive(struct fabric *fabric)
{
	uint64_t now = now_ns();

	/* A pause of our own does not count. */
	if (fabric->last_refusal)
		fabric->refused_ns +=
			MIN(now - fabric->last_refusal, SUSPECT_NS);
	else
		fabric->refused_ns = 0;
	fabric->last_refusal = now;
	if (fabric->refused_ns > JAM_PATIENCE_S * NS_PER_S &&
	    !fabric->error->code)
		fail(fabric->error, ENOBUFS,
		     "the endpoint has taken no message for %d seconds, since cxi's flow control waits for a peer",
		     JAM_PATIENCE_S);
}

bool fabric_seems_jammed(const struct fabric *fabric)
{
	return fabric->last_refusal && fabric->refused_ns >= SUSPECT_NS;
}

/*
 * Only a receive tells the portal's state. This one has a tag that no peer uses.
 * The completion queue is not read, because a recovery now would tell peers that
 * have gone to resume, which aborts too.
 */
bool fabric_can_close(struct fabric *fabric)
{
	if (!fabric->has_flow_control || !fabric->has_had_peers)
		return true;
	for (int i = 0; i < PROBES; i++) {
		if (fi_trecv(fabric->endpoint, NULL, 0, NULL, FI_ADDR_UNSPEC,
			     RING_UNUSED_TAG, 0,
			     fabric->probe_context) != -FI_EAGAIN)
			return true;
		usleep(SUSPECT_NS / NS_PER_US / PROBES);
	}
	return false;
}
