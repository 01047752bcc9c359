// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "cli/cli.h"
#include "cli/perf_job.h"

#define MOST_JOBS 1024
#define NOT_GIVEN UINT32_MAX

static const char help[] =
	"Usage: slingstone perf URI [OPTION]...\n"
	"Measures a namespace. A load that writes destroys the data on it.\n" URI_HELP
	"\n"
	"  --rw LOAD    read, write, rw, randread, randwrite or randrw\n"
	"               (default: randread)\n"
	"  --reads N    percent of the operations of rw or randrw (default: 50)\n"
	"  --bs SIZE    of each operation (default: 4k)\n"
	"  --depth N    operations at once, in each job (default: 32)\n"
	"  --jobs N     connections, each with a part of the namespace, on a thread\n"
	"               for each CPU (default: 1)\n"
	"  --seconds N  (default: 5)\n"
	"  --verify     check reads of what was written, and read it all back at the end\n"
	"  --json       print one JSON object\n"
	"\n"
	"Example:\n"
	"  slingstone perf tcp://127.0.0.1:4420/nqn.2026-01.org.example:disk --bs 128k\n";

static const struct option options[] = {
	{ "rw", required_argument, NULL, 'w' },
	{ "reads", required_argument, NULL, 'r' },
	{ "bs", required_argument, NULL, 'b' },
	{ "depth", required_argument, NULL, 'd' },
	{ "jobs", required_argument, NULL, 'n' },
	{ "seconds", required_argument, NULL, 's' },
	{ "verify", no_argument, NULL, 'v' },
	{ "json", no_argument, NULL, 'j' },
	{},
};

static const struct load {
	const char *name;
	bool random;
	unsigned int write_percent;
} loads[] = {
	{ "randread", true, 0 }, { "randwrite", true, 100 },
	{ "randrw", true, 50 },	 { "read", false, 0 },
	{ "write", false, 100 }, { "rw", false, 50 },
};

static const double percentiles[] = { 50, 90, 99, 99.9 };

static struct {
	const struct load *load;
	unsigned int read_percent;
	double seconds;
	bool json;
} settings = { loads, NOT_GIVEN, 5 };

static struct perf_plan plan = { .size = 4 * KIB, .depth = 32, .jobs = 1 };

static void report_latency(const struct histogram *latency)
{
	printf(settings.json ? "\"latency_us\": {\"mean\": %.1f" :
			       "latency_us  mean %.1f",
	       (double)latency->sum / latency->count / NS_PER_US);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		printf(settings.json ? ", \"p%g\": %.1f" : ", p%g %.1f",
		       percentiles[i],
		       (double)histogram_percentile(latency, percentiles[i]) /
			       NS_PER_US);
	printf(settings.json ? ", \"max\": %.1f}" : ", max %.1f\n",
	       (double)latency->most / NS_PER_US);
}

static void report(const struct perf_job *total, double seconds)
{
	double iops = total->latency.count / seconds;
	double mib_per_s = iops * plan.size / MIB;

	if (settings.json) {
		printf("{\"rw\": \"%s\", \"bs\": %" PRIu64
		       ", \"depth\": %u, \"jobs\": %u, \"seconds\": %.3f, \"ios\": %" PRIu64
		       ", \"writes\": %" PRIu64 ", \"verified\": %" PRIu64
		       ", \"iops\": %.1f, \"mib_per_s\": %.2f, ",
		       settings.load->name, plan.size, plan.depth, plan.jobs,
		       seconds, total->latency.count, total->writes,
		       total->verified, iops, mib_per_s);
		report_latency(&total->latency);
		puts("}");
		return;
	}
	printf("%s of %" PRIu64 " bytes at depth %u", settings.load->name,
	       plan.size, plan.depth);
	if (plan.jobs > 1)
		printf(" in each of %u jobs", plan.jobs);
	printf(" for %.1f s\niops        %.0f\nmib_per_s   %.1f\n", seconds,
	       iops, mib_per_s);
	report_latency(&total->latency);
	if (plan.verifies)
		printf("verified    %" PRIu64 " reads\n", total->verified);
}

/* One thread's share of the jobs. */
struct share {
	pthread_t thread;
	struct perf_job *jobs;
	unsigned int count;
};

static void *run_share(void *argument)
{
	const struct share *share = argument;

	perf_jobs_run(share->jobs, share->count);
	return NULL;
}

/* With more threads than CPUs, we would measure our own switching between them. */
static unsigned int count_threads(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return plan.jobs;
	return MIN(plan.jobs, (unsigned int)CPU_COUNT(&allowed));
}

/* The first share runs on this thread. */
static void run_together(struct perf_job *jobs)
{
	unsigned int threads = count_threads(), started;
	static struct share shares[MOST_JOBS];

	for (unsigned int i = 0; i < threads; i++) {
		shares[i].jobs = jobs + i * plan.jobs / threads;
		shares[i].count =
			(i + 1) * plan.jobs / threads - i * plan.jobs / threads;
	}
	for (started = 1; started < threads; started++) {
		errno = pthread_create(&shares[started].thread, NULL, run_share,
				       &shares[started]);
		if (errno) {
			fail_errno(&shares[started].jobs->error,
				   "cannot start a job");
			plan.has_failed = true;
			break;
		}
	}
	run_share(shares);
	while (--started)
		pthread_join(shares[started].thread, NULL);
}

static void add_up(struct perf_job *total, const struct perf_job *job)
{
	histogram_merge(&total->latency, &job->latency);
	total->last_done = MAX(total->last_done, job->last_done);
	total->writes += job->writes;
	total->verified += job->verified;
	if (!total->error.code)
		total->error = job->error;
}

static int measure(struct perf_job *jobs, struct error *error)
{
	uint64_t start = now_ns();

	plan.end = start + (uint64_t)(settings.seconds * NS_PER_S);
	run_together(jobs);
	for (unsigned int i = 0; i < plan.jobs; i++)
		perf_job_read_back(&jobs[i]);
	for (unsigned int i = 1; i < plan.jobs; i++)
		add_up(jobs, &jobs[i]);
	*error = jobs->error;
	if (!error->code)
		report(jobs, (double)(jobs->last_done - start) / NS_PER_S);
	return error->code;
}

static int complete_plan(struct error *error)
{
	plan.random = settings.load->random;
	plan.write_percent = settings.load->write_percent;
	if (settings.read_percent != NOT_GIVEN) {
		if (!(plan.write_percent % 100))
			return fail(error, EINVAL,
				    "--reads is for --rw rw or randrw");
		plan.write_percent = 100 - settings.read_percent;
	}
	if (plan.verifies && !plan.write_percent)
		return fail(error, EINVAL, "--verify needs a load that writes");
	return 0;
}

static int perf(char **operands, struct error *error)
{
	struct perf_job *jobs;
	int result = 0;

	if (complete_plan(error))
		return EXIT_USAGE;
	jobs = calloc(plan.jobs, sizeof(*jobs));
	if (!jobs)
		return fail_memory(error);
	for (unsigned int i = 0; i < plan.jobs && !result; i++) {
		result = perf_job_open(&jobs[i], &plan, i, operands[0]);
		*error = jobs[i].error;
	}
	result = result ?: measure(jobs, error);
	for (unsigned int i = 0; i < plan.jobs; i++)
		perf_job_close(&jobs[i]);
	free(jobs);
	return result;
}

static int parse_load(const char *name, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		settings.load = &loads[i];
		if (!strcasecmp(name, loads[i].name))
			return 0;
	}
	return fail(
		error, EINVAL,
		"'%s' is not read, write, rw, randread, randwrite or randrw",
		name);
}

static int option(int key, const char *value, struct error *error)
{
	switch (key) {
	case 'w':
		return parse_load(value, error);
	case 'b':
		return parse_size(value, &plan.size, error);
	case 'd':
		return parse_number(value, 1, 4096, &plan.depth, error);
	case 'r':
		return parse_number(value, 0, 100, &settings.read_percent,
				    error);
	case 'n':
		return parse_number(value, 1, MOST_JOBS, &plan.jobs, error);
	case 'v':
		plan.verifies = true;
		return 0;
	case 's':
		return parse_seconds(value, &settings.seconds, error);
	default:
		settings.json = true;
		return 0;
	}
}

const struct command perf_command = {
	.name = "perf",
	.summary = "measure a target",
	.help = help,
	.options = options,
	.least_operands = 1,
	.most_operands = 1,
	.option = option,
	.run = perf,
};
