// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Many hosts in one process. The arguments are the URI, the number of the first
 * host, and how many there are. All at once, each writes a part of the namespace
 * of its own and reads it back. The program then prints a line, and does the
 * same again when its input ends.
 */
#include <slingstone.h>

#include "base/util.h"
#include "check.h"

/* A part is written in pieces of these sizes, which take each path. */
static const size_t pieces[] = { 4 * KIB, 4 * KIB, 8 * KIB, 48 * KIB };
#define PART (64 * KIB)

struct host {
	struct slingstone_device *device;
	unsigned int running;
	uint64_t written[PART / 8], read[PART / 8];
};

static struct host *hosts;
static unsigned int first, count;

static void done(void *context, int result)
{
	CHECK(!result);
	((struct host *)context)->running--;
}

static void begin(struct host *host, bool write)
{
	uint64_t base = (first + (host - hosts)) * PART;

	for (size_t i = 0, at = 0; i < ARRAY_SIZE(pieces); at += pieces[i++]) {
		host->running++;
		CHECK(write ? !slingstone_write(
				      host->device, host->written + at / 8,
				      base + at, pieces[i], 0, done, host) :
			      !slingstone_read(host->device,
					       host->read + at / 8, base + at,
					       pieces[i], done, host));
	}
}

static void transfer_all(bool write)
{
	bool is_busy = true;

	for (unsigned int i = 0; i < count; i++)
		begin(&hosts[i], write);
	while (is_busy) {
		is_busy = false;
		for (unsigned int i = 0; i < count; i++) {
			CHECK(!hosts[i].running ||
			      slingstone_poll(hosts[i].device, 0) >= 0);
			is_busy |= hosts[i].running;
		}
	}
}

static void verify(uint64_t round)
{
	for (uint64_t i = 0; i < count; i++) {
		for (size_t word = 0; word < PART / 8; word++)
			hosts[i].written[word] = round << 48 |
						 (first + i) << 32 | word;
	}
	transfer_all(true);
	transfer_all(false);
	for (unsigned int i = 0; i < count; i++)
		CHECK(!memcmp(hosts[i].written, hosts[i].read, PART));
}

int main(int argc, char **argv)
{
	struct slingstone_options options = { sizeof(options) };
	char error[SLINGSTONE_ERROR_SIZE], uri[1024];

	first = atoi(argv[2]);
	count = atoi(argv[3]);
	hosts = calloc(count, sizeof(*hosts));
	for (unsigned int i = 0; i < count; i++) {
		snprintf(uri, sizeof(uri),
			 "%s?hostnqn=nqn.2026-01.org.example:host%u", argv[1],
			 first + i);
		if (slingstone_open(uri, &options, &hosts[i].device, error)) {
			fprintf(stderr, "%s\n", error);
			exit(1);
		}
	}
	verify(1);
	puts("connected");
	fflush(stdout);
	while (getchar() != EOF)
		;
	verify(2);
	for (unsigned int i = 0; i < count; i++)
		slingstone_close(hosts[i].device);
	free(hosts);
	return 0;
}
