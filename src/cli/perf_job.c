// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#include "cli/perf_job.h"

/* It has one operation in flight at a time. */
struct perf_stream {
	struct perf_job *job;
	uint64_t *buffer;
	uint64_t position, started;
	uint64_t turn; /* counts its operations */
	bool writes;
};

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
	uint64_t bits = *state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static uint64_t offset_of(const struct perf_stream *stream)
{
	return (stream->job->first + stream->position) *
	       stream->job->plan->size;
}

/* Each write's data is its own, so that stale or misplaced data is noticed. */
static uint64_t seed_of(const struct perf_stream *stream)
{
	const struct perf_job *job = stream->job;
	uint64_t state = job->seed ^ stream->position << 16 ^
			 job->versions[stream->position];

	return next_random(&state);
}

static void fill(struct perf_stream *stream, uint64_t state)
{
	for (size_t i = 0; i < stream->job->plan->size / sizeof(state); i++)
		stream->buffer[i] = next_random(&state);
}

static void check_data(const struct perf_stream *stream)
{
	struct perf_job *job = stream->job;
	uint64_t state = seed_of(stream);

	for (size_t i = 0; i < job->plan->size / sizeof(state); i++) {
		if (stream->buffer[i] == next_random(&state))
			continue;
		fail(&job->error, EIO,
		     "the data at byte %" PRIu64 " is not what was written",
		     offset_of(stream) + i * sizeof(state));
		return;
	}
	job->verified++;
}

static void note_failure(struct perf_job *job, int result)
{
	if (result && !job->error.code)
		fail(&job->error, -result, "%s", slingstone_error(job->device));
}

static void submit(struct perf_stream *stream, slingstone_callback *done)
{
	struct perf_job *job = stream->job;
	uint64_t offset = offset_of(stream), size = job->plan->size;
	int result;

	if (stream->writes && job->versions) {
		uint16_t *version = &job->versions[stream->position];

		*version = *version % UINT16_MAX + 1;
		fill(stream, seed_of(stream));
	} else if (job->versions) {
		/* A read that stores nothing must not pass on the last write's data. */
		memset(stream->buffer, 0, size);
	}
	if (stream->writes)
		result = slingstone_write(job->device, stream->buffer, offset,
					  size, 0, done, stream);
	else
		result = slingstone_read(job->device, stream->buffer, offset,
					 size, done, stream);
	note_failure(job, result);
	job->in_flight += !result;
}

/* Returns whether the job is to go on. */
static bool finish(struct perf_stream *stream, int result)
{
	struct perf_job *job = stream->job;

	job->in_flight--;
	note_failure(job, result);
	if (!job->error.code && !stream->writes && job->versions &&
	    job->versions[stream->position])
		check_data(stream);
	return !job->error.code && !job->plan->has_failed;
}

/*
 * Operations in flight together have no order. So when we verify, each stream
 * keeps to positions of its own.
 */
static uint64_t choose_position(struct perf_stream *stream)
{
	struct perf_job *job = stream->job;
	const struct perf_plan *plan = job->plan;
	uint64_t *turn = plan->verifies ? &stream->turn : &job->next_position;
	uint64_t choice = plan->random ? next_random(&job->random) : (*turn)++;

	if (!plan->verifies)
		return choice % job->positions;
	return choice % (job->positions / plan->depth) * plan->depth +
	       (stream - job->streams);
}

static slingstone_callback operation_done;

static void start_operation(struct perf_stream *stream, uint64_t now)
{
	struct perf_job *job = stream->job;

	stream->position = choose_position(stream);
	stream->writes = next_random(&job->random) % 100 <
			 job->plan->write_percent;
	stream->started = now;
	submit(stream, operation_done);
}

static void operation_done(void *context, int result)
{
	struct perf_stream *stream = context;
	struct perf_job *job = stream->job;

	job->last_done = now_ns();
	job->writes += stream->writes;
	histogram_add(&job->latency, job->last_done - stream->started);
	if (finish(stream, result) && job->last_done < job->plan->end)
		start_operation(stream, job->last_done);
}

static void await_operations(struct perf_job *job)
{
	while (job->in_flight)
		slingstone_poll(job->device, -1);
	if (job->error.code)
		job->plan->has_failed = true;
}

/* Returns how many of the jobs are still busy. */
static unsigned int poll_each(struct perf_job *jobs, unsigned int count)
{
	unsigned int busy = 0;
	bool advanced = false;

	for (struct perf_job *job = jobs; job < jobs + count; job++) {
		if (job->in_flight)
			advanced |= slingstone_poll(job->device, 0) > 0;
		if (job->error.code)
			job->plan->has_failed = true;
		busy += !!job->in_flight;
	}
	/* The target may be waiting for this CPU. */
	if (!advanced)
		sched_yield();
	return busy;
}

void perf_jobs_run(struct perf_job *jobs, unsigned int count)
{
	uint64_t start = now_ns();
	unsigned int busy = count;

	for (struct perf_job *job = jobs; job < jobs + count; job++) {
		for (unsigned int i = 0; i < job->plan->depth; i++)
			start_operation(&job->streams[i], start);
	}
	while (busy > 1)
		busy = poll_each(jobs, count);
	for (unsigned int i = 0; i < count; i++)
		await_operations(&jobs[i]);
}

static slingstone_callback read_back_done;

static void read_next_back(struct perf_stream *stream)
{
	struct perf_job *job = stream->job;

	while (job->next_position < job->positions &&
	       !job->versions[job->next_position])
		job->next_position++;
	if (job->next_position == job->positions)
		return;
	stream->position = job->next_position++;
	stream->writes = false;
	submit(stream, read_back_done);
}

static void read_back_done(void *stream, int result)
{
	if (finish(stream, result))
		read_next_back(stream);
}

void perf_job_read_back(struct perf_job *job)
{
	if (!job->plan->verifies || job->plan->has_failed)
		return;
	job->next_position = 0;
	for (unsigned int i = 0; i < job->plan->depth; i++)
		read_next_back(&job->streams[i]);
	await_operations(job);
}

static int check_fit(const struct perf_plan *plan,
		     const struct slingstone_info *info, struct error *error)
{
	uint64_t longest = MIN(info->max_transfer, info->bytes);
	uint64_t parts = plan->jobs * (plan->verifies ? plan->depth : 1);

	if (info->depth < plan->depth)
		return fail(error, EINVAL,
			    "--depth: the target allows at most %u",
			    info->depth);
	if (!plan->size || plan->size % info->block_size ||
	    plan->size > longest)
		return fail(
			error, EINVAL,
			"--bs: it must be a multiple of %u bytes, up to %" PRIu64,
			info->block_size, longest);
	if (info->bytes / plan->size < parts)
		return fail(error, EINVAL,
			    "these options need a namespace of %" PRIu64
			    " bytes or more",
			    parts * plan->size);
	return 0;
}

static int make_streams(struct perf_job *job)
{
	const struct perf_plan *plan = job->plan;
	char *data = slingstone_allocate(job->device, plan->depth * plan->size);

	if (!data)
		return fail(&job->error, ENOMEM, "%s",
			    slingstone_error(job->device));
	job->streams = calloc(plan->depth, sizeof(*job->streams));
	if (plan->verifies)
		job->versions = calloc(job->positions, sizeof(*job->versions));
	if (!job->streams || (plan->verifies && !job->versions))
		return fail_memory(&job->error);
	for (unsigned int i = 0; i < plan->depth; i++) {
		job->streams[i].job = job;
		job->streams[i].buffer = (void *)(data + i * plan->size);
		fill(&job->streams[i], next_random(&job->random));
	}
	return 0;
}

int perf_job_open(struct perf_job *job, struct perf_plan *plan,
		  unsigned int number, const char *uri)
{
	struct slingstone_options wanted = { sizeof(wanted), plan->depth };
	const struct slingstone_info *info;

	job->plan = plan;
	job->random = now_ns();
	job->seed = next_random(&job->random);
	job->error.code =
		slingstone_open(uri, &wanted, &job->device, job->error.text);
	if (job->error.code)
		return job->error.code;
	info = slingstone_get_info(job->device);
	if (check_fit(plan, info, &job->error))
		return job->error.code;
	job->positions = info->bytes / plan->size / plan->jobs;
	job->first = number * job->positions;
	return make_streams(job);
}

void perf_job_close(struct perf_job *job)
{
	slingstone_close(job->device);
	free(job->streams);
	free(job->versions);
}
