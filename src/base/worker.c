// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "base/scrub.h"
#include "base/worker.h"

static void *run(void *loop)
{
	scrub_thread();
	loop_run(loop);
	return NULL;
}

int worker_start(struct worker *worker, struct error *error)
{
	worker->loop = loop_create(error);
	if (!worker->loop)
		return error->code;
	errno = pthread_create(&worker->thread, NULL, run, worker->loop);
	if (!errno)
		return 0;
	fail_errno(error, "cannot start a thread");
	loop_destroy(worker->loop);
	worker->loop = NULL;
	return error->code;
}

void worker_stop(struct worker *worker)
{
	if (!worker->loop)
		return;
	loop_call_stop(worker->loop);
	pthread_join(worker->thread, NULL);
	loop_destroy(worker->loop);
}
