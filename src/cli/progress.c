// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <unistd.h>

#include "cli/progress.h"

#define REDRAW_NS (100 * NS_PER_MS)
#define BAR "########################################"
#define BAR_WIDTH ((int)sizeof(BAR) - 1)

static void draw(struct progress *progress, uint64_t now)
{
	double mebibytes = (double)progress->done / MIB;
	double seconds = (double)MAX(now - progress->started, 1) / NS_PER_S;

	progress->drawn = now;
	if (progress->terminal)
		fputs("\r\033[K", stderr);
	if (progress->total) {
		double part = MIN((double)progress->done / progress->total, 1);

		fprintf(stderr, "[%-*.*s] %3d%% ", BAR_WIDTH,
			(int)(part * BAR_WIDTH), BAR, (int)(part * 100));
	}
	fprintf(stderr, "%.1f MiB at %.0f MiB/s", mebibytes,
		mebibytes / seconds);
}

void progress_start(struct progress *progress, uint64_t total, bool quiet)
{
	*progress = (struct progress){
		.total = total,
		.started = now_ns(),
		.terminal = !quiet && isatty(STDERR_FILENO),
		.quiet = quiet,
	};
}

void progress_add(struct progress *progress, uint64_t bytes)
{
	uint64_t now = now_ns();

	progress->done += bytes;
	if (progress->terminal && now - progress->drawn > REDRAW_NS)
		draw(progress, now);
}

void progress_end(struct progress *progress, bool succeeded)
{
	if (succeeded && !progress->quiet)
		draw(progress, now_ns());
	if (progress->drawn)
		fputc('\n', stderr);
}
