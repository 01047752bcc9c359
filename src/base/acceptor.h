/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A listening socket on a loop. It is edge-triggered, because running out of
 * descriptors would otherwise make the loop spin. A timer then brings it back to
 * the connections that were left waiting.
 */
#ifndef BASE_ACCEPTOR_H
#define BASE_ACCEPTOR_H

#include "base/loop.h"

struct acceptor {
	/*
	 * Called when connections arrive. It is not called again for
	 * connections that it leaves waiting.
	 */
	void (*ready)(struct acceptor *acceptor);
	struct loop *loop;

	struct watch watch;
	struct ticker retry;
};

/* Takes over the socket, and closes it on failure. */
int acceptor_start(struct acceptor *acceptor, int fd, struct error *error);
void acceptor_stop(struct acceptor *acceptor);
/* The next connection, or -1. After a failure, ready() comes again soon. */
int acceptor_next(struct acceptor *acceptor);
/* Has ready() come again after this long, for connections that it leaves waiting. */
void acceptor_return_in(struct acceptor *acceptor, uint64_t ns);

#endif
