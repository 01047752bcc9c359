// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A host that polls only when it is told to. The arguments are the URI and the
 * number of commands in a burst. It prints a line when it has connected, and after
 * each of these letters on its input:
 *
 * w: submits a burst of writes, and does the same as p.
 * r: submits a burst of reads, and polls until one has finished.
 * l: submits a burst of long reads, and polls once after each.
 * p: polls for long enough to send what has been submitted.
 * f: polls until all have finished.
 *
 * The line tells how many have failed. At the end of its input, it closes.
 */
#include <slingstone.h>

#include "base/util.h"
#include "check.h"

#define SIZE (8 * KIB)
#define LONG_SIZE (20 * KIB)
#define SENDING_POLLS 2000

static struct slingstone_device *device;
static unsigned int count, running, failed;

static void done(void *context, int result)
{
	running--;
	failed += !!result;
}

static void submit(bool write)
{
	static char data[SIZE];

	for (uint64_t at = 0; at < count * SIZE; at += SIZE, running++)
		CHECK(write ? !slingstone_write(device, data, at, SIZE, 0, done,
						NULL) :
			      !slingstone_read(device, data, at, SIZE, done,
					       NULL));
}

static void trickle(void)
{
	static char data[LONG_SIZE];

	for (unsigned int i = 0; i < count; i++) {
		running++;
		CHECK(!slingstone_read(device, data, 0, LONG_SIZE, done, NULL));
		slingstone_poll(device, 0);
	}
}

static void obey(int letter)
{
	if (letter == 'l')
		trickle();
	if (letter == 'w' || letter == 'r')
		submit(letter == 'w');
	for (int i = 0; (letter == 'w' || letter == 'p') && i < SENDING_POLLS;
	     i++)
		slingstone_poll(device, 0);
	while (letter == 'r' && running == count)
		slingstone_poll(device, -1);
	while (letter == 'f' && running)
		slingstone_poll(device, -1);
}

int main(int argc, char **argv)
{
	struct slingstone_options options = { sizeof(options), atoi(argv[2]) };
	char error[SLINGSTONE_ERROR_SIZE];
	int letter = 0;

	count = atoi(argv[2]);
	if (slingstone_open(argv[1], &options, &device, error)) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	do {
		obey(letter);
		printf("%u\n", failed);
		fflush(stdout);
	} while ((letter = getchar()) != EOF);
	slingstone_close(device);
	return 0;
}
