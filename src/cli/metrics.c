// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/cli.h"
#include "cli/node_options.h"
#include "node/snapshot.h"
#include "node/system.h"

static const char help[] =
	"Usage: slingstone metrics [OPTION]...\n"
	"Prints the counters of this node's NFS transport, NICs and mounts, in\n"
	"Prometheus's text format. Only root sees the connections.\n"
	"\n"
	"  --connections  add series for each connection\n" ROOT_HELP "\n"
	"Example, for the textfile collector of node_exporter:\n"
	"  slingstone metrics >slingstone.new && mv slingstone.new slingstone.prom\n";

static const struct option options[] = {
	{ "connections", no_argument, NULL, 'c' },
	{ "root", required_argument, NULL, 'r' },
	{},
};

static bool each_connection;

static int option(int key, const char *value, struct error *error)
{
	each_connection |= key == 'c';
	return key == 'r' ? system_set_root(value, error) : 0;
}

static int metrics(char **operands, struct error *error)
{
	struct json_object *snapshot = snapshot_take(error);

	if (!snapshot)
		return error->code;
	metrics_print(stdout, snapshot, each_connection);
	json_object_put(snapshot);
	return 0;
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "print NFS's counters for Prometheus",
	.help = help,
	.options = options,
	.option = option,
	.run = metrics,
};
