/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For the threads that volumes have of their own. */
#ifndef VOLUME_THREADS_H
#define VOLUME_THREADS_H

#include <errno.h>
#include <pthread.h>

#include "base/error.h"
#include "base/scrub.h"

static inline int thread_start(pthread_t *thread, void *(*run)(void *),
			       void *argument, struct error *error)
{
	/* The request that opens a volume may hold a key. */
	scrub_thread();
	errno = pthread_create(thread, NULL, run, argument);
	return errno ? fail_errno(error, "cannot start a thread") : 0;
}

/* @when is a time of now_ns(). Returns false if it has come. */
static inline bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
			      uint64_t when)
{
	struct timespec end = { when / NS_PER_S, when % NS_PER_S };

	return !pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end);
}

#endif
