// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/parse.h"
#include "cli/attachment.h"
#include "cli/attachment_list.h"
#include "cli/cli.h"
#include "frontend/ublk.h"

static const char help[] =
	"Usage: slingstone attach [OPTION]... URI\n"
	"       slingstone attach --list [--json]\n"
	"Makes a namespace a local block device, and prints its name. If it is one\n"
	"already, this only prints the name. It needs root, and the ublk driver.\n" URI_HELP
	"Add failover=HOST[:PORT] for each other path to the same subsystem.\n"
	"\n"
	"  --patience SECONDS  how long I/O waits for a target that has gone, before\n"
	"                      it fails (default: 600)\n"
	"  --queues N          at most this many (default: one for each CPU, up to 64\n"
	"                      for tcp://, 4 for ofi:// and 1 for bar://)\n"
	"  --foreground        serve the device from this process, until SIGTERM\n"
	"  --list              show what is attached\n"
	"  --json              show it as JSON\n"
	"  --udev DEVICE       print a device's serial number for udev\n"
	"\n"
	"Example:\n"
	"  mount $(slingstone attach ofi://server/nqn.2026-01.org.example:disk) /mnt\n";

static const struct option options[] = {
	{ "patience", required_argument, NULL, 'p' },
	{ "queues", required_argument, NULL, 'q' },
	{ "list", no_argument, NULL, 'l' },
	{ "json", no_argument, NULL, 'j' },
	{ "udev", required_argument, NULL, 'u' },
	{ "foreground", no_argument, NULL, 'f' },
	{},
};

static struct ublk_device device = { .patience_s = 600 };
static struct attachment attachment = { .fd = -1 };
static bool foreground, list, json;
static const char *udev_device;
static int lock = -1, parent = -1;

static int announce(struct error *error)
{
	printf("/dev/ublkb%u\n", attachment.number);
	return fflush(stdout) ? fail_errno(error, "cannot write the output") :
				0;
}

/*
 * Detaches the server from the command that started it. A caller that reads our
 * output waits until every copy of that descriptor is closed.
 */
static void leave_caller(void)
{
	char path[64];
	int null, log;

	close(lock);
	if (foreground)
		return;
	snprintf(path, sizeof(path), ATTACHMENT_FOLDER "/ublkb%u.log",
		 attachment.number);
	null = open("/dev/null", O_RDWR);
	log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(log < 0 ? null : log, STDERR_FILENO);
	close(null);
	close(log);
	log_line("serving %s", device.uri);
	if (write(parent, "", 1) < 0)
		log_line("the attach command has gone");
	close(parent);
}

/*
 * Writes out the device's page cache while the queues still run. They flush
 * the target when they end, if there is need.
 */
static void write_back(void)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/ublkb%u", attachment.number);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	/* This also reports an earlier failure that nobody has seen. */
	if (sync_file_range(fd, 0, 0,
			    SYNC_FILE_RANGE_WAIT_BEFORE |
				    SYNC_FILE_RANGE_WRITE |
				    SYNC_FILE_RANGE_WAIT_AFTER))
		device.write_failed = true;
	close(fd);
}

static void grow(void)
{
	uint64_t bytes = device.bytes;
	struct error error;

	if (!device.stopping && ublk_resize(attachment.number, bytes, &error))
		log_line(
			"the namespace has grown, but %s. That takes Linux 6.16 or later; otherwise detach and attach again",
			error.text);
	else
		log_line("the namespace has %" PRIu64 " bytes", bytes);
}

static int serve_until_told(const sigset_t *signals, struct error *error)
{
	int result = ublk_start(attachment.number, error) ?: announce(error);
	struct error later;
	int received;

	if (!result) {
		leave_caller();
		while (!sigwait(signals, &received) &&
		       received == UBLK_GROWTH_SIGNAL)
			grow();
	}
	attachment_mark_stopping(&attachment);
	ublk_wind_down(&device);
	write_back();
	ublk_stop(attachment.number, &later);
	return ublk_join(&device, result ? &later : error) ?: result;
}

static const struct host_namespace *connected_namespace(void)
{
	return session_namespace(team_leader(device.team));
}

/* Lets later commands find the attachment by its URI, or by any of its paths. */
static int add_names(const char *uri, struct error *error)
{
	const struct host_namespace *ns = connected_namespace();
	char identity[ATTACHMENT_IDENTITY_SIZE];

	for (unsigned int i = 0; i < host_path_count(&ns->path); i++) {
		attachment_identify(ns, i, identity);
		if (attachment_add_name(&attachment, identity, error))
			return error->code;
	}
	return attachment_add_name(&attachment, uri, error);
}

static int create(const char *uri, const sigset_t *signals, struct error *error)
{
	int result;

	attachment.token = now_ns();
	result = ublk_add(session_info(team_leader(device.team)),
			  device.queue_count, attachment.token, error);
	if (result < 0)
		return result;
	attachment.number = result;
	/*
	 * This keeps the kernel from writing to our own device to reclaim
	 * memory for us, which would deadlock.
	 */
	prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
	result =
		attachment_create(&attachment, uri, connected_namespace(), device.queue_count, error) ?:
			add_names(uri, error)			      ?:
			ublk_serve(&device, attachment.number, error) ?:
			serve_until_told(signals, error);
	/* A record that stays tells detach that writes may have been lost. */
	if (!device.write_failed)
		attachment_remove(&attachment);
	ublk_delete(attachment.number, attachment.token, &(struct error){});
	return result;
}

/*
 * Returns whether a running server has an attachment of this name. It clears
 * away those whose servers have died.
 */
static bool find_served(const char *name)
{
	while (attachment_find(&attachment, name)) {
		if (attachment.served && !attachment.stopping)
			return true;
		if (!attachment_await_end(&attachment)) {
			log_line(
				"the server of /dev/ublkb%u ended abnormally; writes that were not flushed may be lost",
				attachment.number);
			ublk_delete(attachment.number, attachment.token,
				    &(struct error){});
			attachment_remove(&attachment);
		}
		attachment_close(&attachment);
	}
	return false;
}

static bool find_served_by_any_path(const struct host_namespace *ns)
{
	char identity[ATTACHMENT_IDENTITY_SIZE];

	for (unsigned int i = 0; i < host_path_count(&ns->path); i++) {
		attachment_identify(ns, i, identity);
		if (find_served(identity))
			return true;
	}
	return false;
}

static int attach_here(const char *uri, struct error *error)
{
	sigset_t signals;
	int result;

	lock = attachments_lock(error);
	if (lock < 0)
		return lock;
	if (find_served(uri))
		return announce(error);
	/*
	 * The signals are blocked before any thread starts, so that all threads
	 * inherit the mask.
	 */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, UBLK_GROWTH_SIGNAL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	device.uri = uri;
	result = ublk_connect(&device, error);
	/*
	 * The namespace may be attached under another URI. It must not get a
	 * second device, since each would cache it.
	 */
	if (!result && find_served_by_any_path(connected_namespace()))
		result = add_names(uri, error) ?: announce(error);
	else if (!result)
		result = create(uri, &signals, error);
	ublk_disconnect(&device);
	return result;
}

/* The child reports its own failure, or writes a byte once it is serving. */
static void await_child(pid_t child, int from_child)
{
	int status = 0;
	char byte;

	if (read(from_child, &byte, 1) == 1)
		exit(EXIT_SUCCESS);
	waitpid(child, &status, 0);
	exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/*
 * This must come before connecting, because a fabric's registered memory does
 * not survive a fork.
 */
static int become_daemon(struct error *error)
{
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return fail_errno(error, "cannot make a pipe");
	child = fork();
	if (child < 0)
		return fail_errno(error, "cannot fork");
	if (child) {
		close(ends[1]);
		await_child(child, ends[0]);
	}
	/*
	 * Inherited descriptors are closed. The locks and pipes of a job's
	 * prolog must not stay open for as long as we serve.
	 */
	parent = dup2(ends[1], STDERR_FILENO + 1);
	close_range(parent + 1, ~0u, 0);
	setsid();
	return 0;
}

static int attach_uri(const char *text, struct error *error)
{
	char *uri = attachment_absolute_uri(text);
	int result;

	if (!uri)
		return fail_memory(error);
	result = ublk_check_support(error);
	if (!result && !foreground)
		result = become_daemon(error);
	/*
	 * The server leaves the caller's directory, which could otherwise not
	 * be unmounted.
	 */
	if (!result && chdir("/"))
		result =
			fail_errno(error, "cannot leave the working directory");
	result = result ?: attach_here(uri, error);
	attachment_close(&attachment);
	free(uri);
	return result;
}

static int attach(char **operands, struct error *error)
{
	if (!!operands[0] + list + !!udev_device != 1 || (json && !list)) {
		fail(error, EINVAL,
		     "give one of URI, --list [--json] and --udev DEVICE");
		return EXIT_USAGE;
	}
	if (list)
		return attachments_list(json, error);
	if (udev_device)
		return attachment_tell_udev(udev_device, error);
	return attach_uri(operands[0], error);
}

static int option(int key, const char *value, struct error *error)
{
	if (key == 'p')
		return parse_number(value, 0, UINT32_MAX, &device.patience_s,
				    error);
	if (key == 'q')
		return parse_number(value, 1, TEAM_MAX_MEMBERS,
				    &device.wanted_queues, error);
	if (key == 'u')
		return set_once(&udev_device, value, error);
	foreground |= key == 'f';
	list |= key == 'l';
	json |= key == 'j';
	return 0;
}

const struct command attach_command = {
	.name = "attach",
	.summary = "make a namespace a local block device",
	.help = help,
	.options = options,
	.most_operands = 1,
	.option = option,
	.run = attach,
};
