// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/parse.h"
#include "cli/cli.h"
#include "cli/node_options.h"
#include "node/snapshot.h"
#include "node/system.h"

#define CLEAR_SCREEN "\033[H\033[J"
#define FIXED_LINES 7 /* of a screen, that are not rows */

static const char help[] =
	"Usage: slingstone nfs status [OPTION]...\n"
	"Lists this node's NFS connections over the fabric, the busiest first, and the\n"
	"transport that each mount really uses: kfabric, verbs, tcp or udp. Rates and\n"
	"latencies are of one interval; a latency in brackets is of an idle one's whole\n"
	"life. Only root sees the connections.\n"
	"\n"
	"  --json      print a JSON object, on one line for each interval\n"
	"  --watch     go on until interrupted\n"
	"  --count N   go on for so many intervals\n"
	"  --interval SECONDS  (default: 1)\n" ROOT_HELP "\n"
	"Examples:\n"
	"  slingstone nfs status --watch\n"
	"  slingstone nfs status --json | jq '.mounts[] | [.mountpoint, .transport]'\n";

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "watch", no_argument, NULL, 'w' },
	{ "count", required_argument, NULL, 'c' },
	{ "interval", required_argument, NULL, 'i' },
	{ "root", required_argument, NULL, 'r' },
	{},
};

static struct {
	bool json, watch;
	unsigned int count; /* 0: one, or with watch no limit */
	double interval;
} settings = { .interval = 1 };

static int option(int key, const char *value, struct error *error)
{
	switch (key) {
	case 'j':
		settings.json = true;
		return 0;
	case 'w':
		settings.watch = true;
		return 0;
	case 'c':
		return parse_number(value, 1, INT_MAX, &settings.count, error);
	case 'i':
		return parse_seconds(value, &settings.interval, error);
	default:
		return system_set_root(value, error);
	}
}

/* Mounts get up to half of the screen. */
static size_t rows_that_fit(struct json_object *snapshot)
{
	size_t mounts = row_count(field(snapshot, "mounts")), room;
	struct winsize screen;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) ||
	    screen.ws_row < FIXED_LINES + 2)
		return SIZE_MAX;
	room = screen.ws_row - FIXED_LINES;
	return mounts > room / 2 ? room / 2 : room - mounts;
}

static int show(struct json_object *snapshot, bool first, struct error *error)
{
	if (settings.json) {
		puts(json_object_to_json_string_ext(
			snapshot, JSON_C_TO_STRING_NOSLASHESCAPE));
	} else if (settings.watch && isatty(STDOUT_FILENO)) {
		fputs(CLEAR_SCREEN, stdout);
		status_print(stdout, snapshot, rows_that_fit(snapshot));
	} else {
		fputs(first ? "" : "\n", stdout);
		status_print(stdout, snapshot, SIZE_MAX);
	}
	if (fflush(stdout) || ferror(stdout))
		return fail_errno(error, "cannot write the output");
	return 0;
}

static int run(char **operands, struct error *error)
{
	uint64_t count = settings.count ?: settings.watch ? UINT64_MAX : 1;
	uint64_t taken = now_ns(), pause_ns = settings.interval * NS_PER_S;
	const struct timespec interval = { pause_ns / NS_PER_S,
					   pause_ns % NS_PER_S };
	struct json_object *now;
	int result;

	if (strcmp(operands[0], "status"))
		return fail(error, EINVAL, "'%s' is not status", operands[0]);
	now = snapshot_take(error);
	result = now ? 0 : error->code;
	for (uint64_t i = 0; !result && i < count; i++) {
		struct json_object *before = now;
		uint64_t since = taken;

		nanosleep(&interval, NULL);
		taken = now_ns();
		now = snapshot_take(error);
		if (now)
			snapshot_compare(now, before,
					 (double)(taken - since) / NS_PER_S);
		result = now ? show(now, !i, error) : error->code;
		json_object_put(before);
	}
	json_object_put(now);
	return result;
}

const struct command nfs_command = {
	.name = "nfs",
	.summary = "show NFS connections, and each mount's transport",
	.help = help,
	.options = options,
	.least_operands = 1,
	.most_operands = 1,
	.option = option,
	.run = run,
};
