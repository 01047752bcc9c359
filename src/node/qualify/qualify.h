/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Trying NFS over the fabric out against a real server, and reporting on it. */
#ifndef NODE_QUALIFY_H
#define NODE_QUALIFY_H

#include "base/address.h"
#include "node/report.h"

#define QUALIFY_MAX_JOBS 64

struct qualify_options {
	const char *source; /* SERVER:/export */
	struct address server;
	const char *version, *mount_options;
	unsigned int jobs;
	double seconds; /* for each load */
	uint64_t size; /* of the loads' files together */
};

/*
 * Moves the process into a mount namespace of its own, and handles the signals
 * that would end it. Fails only if it cannot start; the rest is in @report.
 */
int qualify(const struct qualify_options *options, struct report *report,
	    struct error *error);

#endif
