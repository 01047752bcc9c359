/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One of perf's jobs: a connection, and its load on one part of the namespace. */
#ifndef CLI_PERF_JOB_H
#define CLI_PERF_JOB_H

#include <slingstone.h>
#include <stdatomic.h>

#include "base/error.h"
#include "cli/histogram.h"

/* All jobs share this. Only has_failed changes while they run. */
struct perf_plan {
	bool random, verifies;
	unsigned int write_percent, depth, jobs;
	uint64_t size; /* of an operation */
	uint64_t end; /* as of now_ns() */
	atomic_bool has_failed; /* so the other jobs stop early */
};

/* It belongs to one thread from perf_jobs_run() until that returns. */
struct perf_job {
	struct perf_plan *plan;
	struct slingstone_device *device;
	struct perf_stream *streams;
	/* Its part of the namespace, counted in operations. */
	uint64_t first, positions, next_position;
	uint64_t random, seed;
	/* For verifying: which write each position last got, or 0 for none. */
	uint16_t *versions;
	unsigned int in_flight;

	struct histogram latency;
	uint64_t last_done, writes, verified;
	struct error error; /* the first failure */
};

/* The job must be zeroed. It needs closing even if this fails. */
int perf_job_open(struct perf_job *job, struct perf_plan *plan,
		  unsigned int number, const char *uri);
/* Runs the load of @count jobs on this thread, until the plan's end. */
void perf_jobs_run(struct perf_job *jobs, unsigned int count);
/* Reads all that the job has written back, if the plan verifies. */
void perf_job_read_back(struct perf_job *job);
void perf_job_close(struct perf_job *job);

#endif
