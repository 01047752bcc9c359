/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A progress bar on a terminal; elsewhere, only the closing line. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "base/util.h"

struct progress {
	uint64_t total; /* 0: unknown */
	uint64_t done;
	uint64_t started, drawn;
	bool terminal, quiet;
};

void progress_start(struct progress *progress, uint64_t total, bool quiet);
void progress_add(struct progress *progress, uint64_t bytes);
void progress_end(struct progress *progress, bool succeeded);

#endif
