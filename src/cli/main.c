// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/cli.h"
#include "transport/table.h"

#define MAX_OPTIONS 40

static const struct command *const commands[] = {
	&doctor_command, &nfs_command,	&metrics_command, &qualify_command,
	&serve_command,	 &copy_command, &perf_command,	  &attach_command,
	&detach_command, &rpc_command,	&volume_command,  &accel_command,
	&top_command,
};

static void print_commands(FILE *to)
{
	fputs("Usage: slingstone COMMAND [OPTION]...\n\n", to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-8s %s\n", commands[i]->name,
			commands[i]->summary);
	fputs("\nslingstone COMMAND --help tells more, with examples; so does man slingstone.\n",
	      to);
}

int set_once(const char **setting, const char *value, struct error *error)
{
	if (*setting)
		return fail(error, EINVAL, "it can be given only once");
	*setting = value;
	return 0;
}

int parse_seconds(const char *text, double *seconds, struct error *error)
{
	char *end;

	*seconds = strtod(text, &end);
	if ((*end && strcmp(end, "s")) || !(*seconds > 0) || *seconds > 1e9)
		return fail(error, EINVAL, "'%s' is not a positive number",
			    text);
	return 0;
}

/* Returns 1 if it printed the help. */
static int read_options(const struct command *command, int argc, char **argv,
			struct error *error)
{
	struct option options[MAX_OPTIONS] = { { "help", no_argument, NULL,
						 'h' } };
	int key, index;

	for (int i = 0; command->options && command->options[i].name; i++)
		options[i + 1] = command->options[i];
	while ((key = getopt_long(argc, argv, ":h", options, &index)) != -1) {
		if (key == 'h') {
			fputs(command->help, stdout);
			return 1;
		}
		if (key == ':')
			return fail(error, EINVAL, "%s needs a value",
				    argv[optind - 1]);
		if (key == '?' && optopt && strncmp(argv[optind - 1], "--", 2))
			return fail(error, EINVAL, "unknown option -%c",
				    optopt);
		if (key == '?')
			return fail(error, EINVAL, "unknown option %s",
				    argv[optind - 1]);
		if (command->option(key, optarg, error))
			return fail_within(error, "--%s", options[index].name);
	}
	if (argc - optind > command->most_operands)
		return fail(error, EINVAL, "unexpected argument '%s'",
			    argv[optind + command->most_operands]);
	if (argc - optind < command->least_operands)
		return fail(error, EINVAL, "an argument is missing");
	return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
	struct error error;
	int result = read_options(command, argc, argv, &error);

	if (result < 0)
		result = EXIT_USAGE;
	else
		result = result ? 0 : command->run(argv + optind, &error);
	if (result == EXIT_USAGE) {
		log_line("%s (see 'slingstone %s --help')", error.text,
			 command->name);
		return EXIT_USAGE;
	}
	if (!result && fflush(stdout))
		result = fail_errno(&error, "cannot write the output");
	if (result) {
		log_line("%s", error.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

/* libfabric reads these from the environment, which is unsafe to change once threads run. */
static void tune_libfabric(void)
{
	/*
	 * libfabric sizes its queues for 1,024 peers by default, which does not
	 * fit Soft-RoCE. Our endpoints on verbs have at most 16. But cxi sizes its
	 * control queue by the same number, and aborts if that overflows.
	 */
	if (access("/sys/class/cxi", F_OK))
		setenv("FI_UNIVERSE_SIZE", "16", false);
	/*
	 * A NIC's driver drops the completions of a connection that closes, but
	 * Soft-RoCE keeps them. rxm then crashes when it posts their receives again,
	 * unless all connections share one queue of receives. The usual length of
	 * that queue would pin 64 MiB.
	 */
	if (!access("/sys/module/rdma_rxe", F_OK)) {
		setenv("FI_OFI_RXM_USE_SRX", "1", false);
		setenv("FI_OFI_RXM_MSG_RX_SIZE", "256", false);
	}
}

int main(int argc, char **argv)
{
	const char *name = argv[1];
	int spare;

	pci_run_if_closer(argc ? argv[0] : "");
	/*
	 * Closed standard descriptors are filled in. A socket or a volume of
	 * ours could otherwise become standard output.
	 */
	while ((spare = open("/dev/null", O_RDONLY)) >= 0 &&
	       spare <= STDERR_FILENO)
		;
	close(spare);
	/* Writes that would raise these signals fail with an error instead. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	tune_libfabric();
	if (argc < 2) {
		print_commands(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(name, "--help") || !strcmp(name, "-h") ||
	    !strcmp(name, "help")) {
		print_commands(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(name, "--version")) {
		puts("slingstone " SLINGSTONE_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i]->name))
			return run(commands[i], argc - 1, argv + 1);
	}
	log_line("there is no command '%s' (see 'slingstone --help')", name);
	return EXIT_USAGE;
}
