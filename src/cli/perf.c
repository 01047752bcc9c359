// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <slingstone.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "cli/cli.h"
#include "cli/histogram.h"

static const char help[] =
	"Usage: slingstone perf URI [OPTION]...\n"
	"Measures a namespace. A load that writes destroys the data on it.\n" URI_HELP
	"\n"
	"  --rw LOAD    read, write, randread, randwrite or randrw (default: randread)\n"
	"  --bs SIZE    of each operation (default: 4k)\n"
	"  --depth N    operations at once (default: 32)\n"
	"  --seconds N  (default: 5)\n"
	"  --json       print one JSON object\n"
	"\n"
	"Example:\n"
	"  slingstone perf tcp://127.0.0.1:4420/nqn.2026-01.org.example:disk --bs 128k\n";

static const struct option options[] = {
	{ "rw", required_argument, NULL, 'w' },
	{ "bs", required_argument, NULL, 'b' },
	{ "depth", required_argument, NULL, 'd' },
	{ "seconds", required_argument, NULL, 's' },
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
	{ "write", false, 100 },
};

static const double percentiles[] = { 50, 90, 99, 99.9 };

static struct {
	const struct load *load;
	uint64_t size;
	unsigned int depth;
	double seconds;
	bool json;
} settings = { loads, 4 * KIB, 32, 5 };

struct run {
	struct slingstone_device *device;
	uint64_t positions, next_position;
	uint64_t random;
	uint64_t end, last_done;
	unsigned int in_flight;
	struct histogram latency;
	struct error *error; /* the first failure */
};

struct stream {
	struct run *run;
	char *buffer;
	uint64_t started;
};

/* SplitMix64. */
static uint64_t next_random(struct run *run)
{
	uint64_t bits = run->random += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static void note_failure(struct run *run, int result)
{
	if (!run->error->code)
		fail(run->error, -result, "%s", slingstone_error(run->device));
}

static slingstone_callback operation_done;

static void start_operation(struct stream *stream, uint64_t now)
{
	const struct load *load = settings.load;
	struct run *run = stream->run;
	uint64_t position = load->random ? next_random(run) :
					   run->next_position++;
	uint64_t offset = position % run->positions * settings.size;
	int result;

	stream->started = now;
	if (next_random(run) % 100 < load->write_percent)
		result = slingstone_write(run->device, stream->buffer, offset,
					  settings.size, 0, operation_done,
					  stream);
	else
		result = slingstone_read(run->device, stream->buffer, offset,
					 settings.size, operation_done, stream);
	if (result)
		note_failure(run, result);
	else
		run->in_flight++;
}

static void operation_done(void *context, int result)
{
	struct stream *stream = context;
	struct run *run = stream->run;

	run->in_flight--;
	run->last_done = now_ns();
	histogram_add(&run->latency, run->last_done - stream->started);
	if (result)
		note_failure(run, result);
	if (!run->error->code && run->last_done < run->end)
		start_operation(stream, run->last_done);
}

static void report(const struct histogram *latency, double seconds)
{
	double iops = latency->count / seconds;
	double mib_per_s = iops * settings.size / MIB;
	double mean = (double)latency->sum / latency->count / NS_PER_US;

	if (settings.json)
		printf("{\"rw\": \"%s\", \"bs\": %" PRIu64
		       ", \"depth\": %u, \"seconds\": %.3f, \"ios\": %" PRIu64
		       ", \"iops\": %.1f, \"mib_per_s\": %.2f, \"latency_us\": {\"mean\": %.1f",
		       settings.load->name, settings.size, settings.depth,
		       seconds, latency->count, iops, mib_per_s, mean);
	else
		printf("%s of %" PRIu64
		       " bytes at depth %u for %.1f s\niops        %.0f\nmib_per_s   %.1f\nlatency_us  mean %.1f",
		       settings.load->name, settings.size, settings.depth,
		       seconds, iops, mib_per_s, mean);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		printf(settings.json ? ", \"p%g\": %.1f" : ", p%g %.1f",
		       percentiles[i],
		       (double)histogram_percentile(latency, percentiles[i]) /
			       NS_PER_US);
	printf(settings.json ? ", \"max\": %.1f}}\n" : ", max %.1f\n",
	       (double)latency->most / NS_PER_US);
}

static int check_fit(const struct slingstone_info *info, struct error *error)
{
	if (info->depth < settings.depth)
		return fail(error, EINVAL,
			    "--depth: the target allows at most %u",
			    info->depth);
	if (!settings.size || settings.size % info->block_size ||
	    settings.size > MIN(info->max_transfer, info->bytes))
		return fail(
			error, EINVAL,
			"--bs: it must be a multiple of %u bytes, up to %" PRIu64,
			info->block_size, MIN(info->max_transfer, info->bytes));
	return 0;
}

static int measure(struct run *run)
{
	size_t words = settings.depth * settings.size / sizeof(uint64_t);
	struct stream *streams = calloc(settings.depth, sizeof(*streams));
	uint64_t *data =
		slingstone_allocate(run->device, words * sizeof(*data));
	uint64_t start;

	if (!streams || !data) {
		free(streams);
		return data ? fail_memory(run->error) :
			      fail(run->error, ENOMEM, "%s",
				   slingstone_error(run->device));
	}
	for (size_t i = 0; i < words; i++)
		data[i] = next_random(run);
	run->positions =
		slingstone_get_info(run->device)->bytes / settings.size;
	start = now_ns();
	run->end = start + (uint64_t)(settings.seconds * NS_PER_S);
	for (unsigned int i = 0; i < settings.depth; i++) {
		streams[i] = (struct stream){ run, (char *)data +
							   i * settings.size };
		start_operation(&streams[i], start);
	}
	while (run->in_flight)
		slingstone_poll(run->device, -1);
	if (!run->error->code)
		report(&run->latency,
		       (double)(run->last_done - start) / NS_PER_S);
	free(streams);
	return run->error->code;
}

static int perf(char **operands, struct error *error)
{
	struct slingstone_options wanted = { sizeof(wanted), settings.depth };
	struct run run = { .random = now_ns(), .error = error };

	error->code =
		slingstone_open(operands[0], &wanted, &run.device, error->text);
	if (!error->code && !check_fit(slingstone_get_info(run.device), error))
		measure(&run);
	slingstone_close(run.device);
	return error->code;
}

static int parse_load(const char *name, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		settings.load = &loads[i];
		if (!strcasecmp(name, loads[i].name))
			return 0;
	}
	return fail(error, EINVAL,
		    "'%s' is not read, write, randread, randwrite or randrw",
		    name);
}

static int option(int key, const char *value, struct error *error)
{
	switch (key) {
	case 'w':
		return parse_load(value, error);
	case 'b':
		return parse_size(value, &settings.size, error);
	case 'd':
		return parse_number(value, 1, 4096, &settings.depth, error);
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
