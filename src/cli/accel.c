// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "accel/accel.h"
#include "base/log.h"
#include "cli/accel.h"
#include "cli/cli.h"

static const char help[] =
	"Usage: slingstone accel selftest\n"
	"Checks every Intel IAA work queue against ISA-L, as a target does before it\n"
	"uses one. Exits with 1 if one fails, or if there is none.\n"
	"\n"
	"Example:\n"
	"  slingstone accel selftest\n";

static struct iaa_queue queues[IAA_MAX_QUEUES];

static int open_and_test(struct iaa_queue *queue, struct error *error)
{
	if (iaa_queue_open(queue, error))
		return error->code;
	if (!iaa_selftest(queue, error))
		return 0;
	iaa_queue_close(queue);
	return error->code;
}

void adopt_accelerators(void)
{
	static struct iaa_queue *trusted[IAA_MAX_QUEUES];
	unsigned int found = iaa_find_queues(queues), count = 0;
	struct error error;

	for (unsigned int i = 0; i < found; i++) {
		if (open_and_test(&queues[i], &error))
			log_line("not using %s: %s", queues[i].path,
				 error.text);
		else
			trusted[count++] = &queues[i];
	}
	if (count)
		log_line("compressing on %u IAA work queues", count);
	accel_use(trusted, count);
}

static int test_queues(char **operands, struct error *error)
{
	unsigned int found, failed = 0;

	if (strcmp(operands[0], "selftest"))
		return fail(error, EINVAL, "'%s' is not selftest", operands[0]);
	found = iaa_find_queues(queues);
	if (!found)
		return fail(
			error, ENODEV,
			"no IAA work queue is enabled for user space (see accel-config), so compression uses ISA-L");
	for (unsigned int i = 0; i < found; i++) {
		if (open_and_test(&queues[i], error)) {
			printf("%s: FAILED: %s\n", queues[i].path, error->text);
			failed++;
			continue;
		}
		printf("%s: passed, through %s\n", queues[i].path,
		       queues[i].portal ? "its portal" : "write()");
		iaa_queue_close(&queues[i]);
	}
	return failed ? fail(error, EIO, "%u of %u work queues failed", failed,
			     found) :
			0;
}

const struct command accel_command = {
	.name = "accel",
	.summary = "check Intel IAA devices",
	.help = help,
	.least_operands = 1,
	.most_operands = 1,
	.run = test_queues,
};
