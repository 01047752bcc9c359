// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_writer.h"
#include "base/parse.h"
#include "cli/accel.h"
#include "cli/agent_options.h"
#include "cli/cli.h"
#include "cli/exports.h"
#include "cli/offer.h"
#include "cli/readiness.h"
#include "control/rehearsal.h"
#include "control/vhost.h"
#include "jsonrpc/missing.h"
#include "jsonrpc/server.h"
#include "jsonrpc/state.h"
#include "transport/table.h"
#include "volume/kind.h"
#include "volume/notes.h"

#define RESCAN_MS 1000

static const char help[] =
	"Usage: slingstone serve [OPTION]...\n"
	"Serves volumes as NVMe namespaces until SIGTERM, SIGINT or SIGHUP.\n"
	"\n"
	"  --nqn NQN            the subsystem's name\n"
	"  --volume VOLUME      PATH or file:PATH, mem:SIZE, null:SIZE, packed:PATH,\n"
	"                       tcp://HOST[:PORT]/NQN[?nsid=N] or\n"
	"                       rbd:POOL/IMAGE[,conf=PATH][,user=ID]; repeatable.\n"
	"                       Append ,block=4096 ,readonly ,uuid=UUID ,keyfile=PATH\n"
	"                       ,iops=N or ,bandwidth=SIZE, and to a path ,size=SIZE\n"
	"                       (creates or extends it) or ,direct[=no]\n"
	"  --listen URI         tcp://HOST[:PORT][?tls], rdma://HOST[:PORT],\n"
	"                       ofi://HOST[:PORT][?provider=NAME], bar://PATH or\n"
	"                       pci://PATH[?msi] (vfio-user); repeatable\n"
	"  --allow-host NQN     admit only the hosts named; repeatable. Append\n"
	"                       ,dhchap_key=FILE to make the host authenticate,\n"
	"                       ,dhchap_ctrlr_key=FILE to prove ourselves as well,\n"
	"                       ,psk=FILE to make it use TLS, or ,nsid=N for each\n"
	"                       volume that it may see (default: all)\n"
	"  --allow-any-host     admit every host. A listener that is not on loopback\n"
	"                       needs one of these two\n"
	"  --ana STATE          tell hosts that this path is optimized, non_optimized\n"
	"                       or inaccessible\n"
	"  --exclusive          promise that no other target serves these volumes, so\n"
	"                       that disks and network storage get reservations\n"
	"  --config FILE        in place of those: any number of subsystems, from a\n"
	"                       JSON file of yours or one that SPDK has saved\n"
	"  --check              name the mistakes in the file or the options, and exit\n"
	"  --rpc PATH           take JSON-RPC on this Unix socket\n"
	"  --state DIR          save the configuration there, and restore it at start\n"
	"  --cpus LIST          a thread on each CPU, as in 0,2-3 (default: one thread)\n"
	"  --buffers SIZE       data buffers of each thread (default: 32M)\n"
	"  --max-connections N  (default: 65536)\n"
	"  --no-iaa             compress in software even if there is an Intel IAA\n"
	"\n"
	"The Storage Management Agent:\n"
	"  --sma ADDRESS        take gRPC on HOST:PORT or unix:PATH\n"
	"  --sma-cert FILE      for TLS, which any host but loopback needs: our\n"
	"  --sma-key FILE         certificate, its key, and the authority that signs\n"
	"  --sma-ca FILE          the certificates of clients\n"
	"  --sma-sockets DIR    for the sockets of devices (default: that of --state,\n"
	"                       or the working directory)\n"
	"  --sma-qmp PATH       plug devices into the QEMU that has this QMP socket\n"
	"  --sma-bus NAME       a PCI bridge there, for 32 of them; repeatable\n"
	"  --sma-spare-bus NAME\n"
	"                       another, with which nvme devices outlast a restart\n"
	"\n"
	"Example:\n"
	"  slingstone serve --nqn nqn.2026-01.org.example:disk \\\n"
	"      --volume file:disk.img,size=1G --listen tcp://127.0.0.1:4420\n";

static const struct option options[] = {
	{ "nqn", required_argument, NULL, 'n' },
	{ "volume", required_argument, NULL, 'v' },
	{ "listen", required_argument, NULL, 'l' },
	{ "allow-host", required_argument, NULL, 'a' },
	{ "allow-any-host", no_argument, NULL, 'A' },
	{ "ana", required_argument, NULL, 'N' },
	{ "exclusive", no_argument, NULL, 'X' },
	{ "config", required_argument, NULL, 'f' },
	{ "check", no_argument, NULL, 'k' },
	{ "rpc", required_argument, NULL, 'r' },
	{ "state", required_argument, NULL, 's' },
	{ "cpus", required_argument, NULL, 'c' },
	{ "buffers", required_argument, NULL, 'b' },
	{ "max-connections", required_argument, NULL, 'm' },
	{ "no-iaa", no_argument, NULL, 'i' },
	{ "sma", required_argument, NULL, SMA_ADDRESS },
	{ "sma-cert", required_argument, NULL, SMA_CERTIFICATE },
	{ "sma-key", required_argument, NULL, SMA_KEY },
	{ "sma-ca", required_argument, NULL, SMA_AUTHORITY },
	{ "sma-sockets", required_argument, NULL, SMA_SOCKETS },
	{ "sma-qmp", required_argument, NULL, SMA_QMP },
	{ "sma-bus", required_argument, NULL, SMA_BUS },
	{ "sma-spare-bus", required_argument, NULL, SMA_SPARE_BUS },
	{},
};

static struct {
	struct offer offer;
	const char *config_path, *rpc_path, *state_directory;
	struct nvme_target_config target;
	struct agent_config agent;
	bool no_iaa, only_check;
} settings = {
	.target.transports = transport_table,
	.target.pool_size = 32 * MIB,
	.target.max_queues = 65536,
};

struct server {
	struct loop *loop;
	struct control control;
	struct rpc_server *rpc;
	struct agent *agent;
	struct watch signals;
	struct ticker rescan;
};

static int parse_cpus(const char *text, cpu_set_t *cpus, struct error *error)
{
	char copy[1024], *rest = copy, *range;
	unsigned int first, last;

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return fail(error, EINVAL, "the list is too long");
	while ((range = strsep(&rest, ","))) {
		const char *from = strsep(&range, "-");

		if (parse_number(from, 0, CPU_SETSIZE - 1, &first, error) ||
		    parse_number(range ?: from, first, CPU_SETSIZE - 1, &last,
				 error))
			return error->code;
		for (; first <= last; first++)
			CPU_SET(first, cpus);
	}
	return 0;
}

static int parse_buffers(const char *text, size_t *size, struct error *error)
{
	uint64_t bytes;

	if (parse_size(text, &bytes, error))
		return error->code;
	if (bytes < POOL_LARGEST || bytes > 16384ull * MIB)
		return fail(error, EINVAL, "it must be from 1M to 16G");
	*size = roundup(bytes, POOL_LARGEST);
	return 0;
}

static int option(int key, const char *value, struct error *error)
{
	int result = offer_option(&settings.offer, key, value, error);

	if (result != NOT_AN_OPTION)
		return result;
	switch (key) {
	case 'f':
		return set_once(&settings.config_path, value, error);
	case 'k':
		settings.only_check = true;
		return 0;
	case 'r':
		return set_once(&settings.rpc_path, value, error);
	case 's':
		return set_once(&settings.state_directory, value, error);
	case 'c':
		return parse_cpus(value, &settings.target.cpus, error);
	case 'i':
		settings.no_iaa = true;
		return 0;
	case 'b':
		return parse_buffers(value, &settings.target.pool_size, error);
	case 'm':
		return parse_number(value, 2, 1 << 20,
				    &settings.target.max_queues, error);
	default:
		return agent_option(&settings.agent, key, value, error);
	}
}

static bool is_managed(void)
{
	return settings.rpc_path || settings.agent.grpc.address;
}

static int check_settings(struct error *error)
{
	const struct offer *offer = &settings.offer;

	if (settings.config_path && offer->nqn)
		return fail(error, EINVAL,
			    "give --config or --nqn, but not both");
	if (settings.only_check && !settings.config_path && !offer->nqn)
		return fail(error, EINVAL, "--check needs --config or --nqn");
	if (!offer->nqn && (offer->volumes.count || offer->listeners.count ||
			    offer->hosts.count || offer->any_host ||
			    offer->ana || offer->exclusive))
		return fail(
			error, EINVAL,
			"--nqn is missing; name the subsystem, as in nqn.2026-01.org.example:disk");
	if (offer_check(offer, error) ||
	    agent_check_options(&settings.agent, settings.state_directory,
				error))
		return error->code;
	if (is_managed() || settings.state_directory || settings.config_path)
		return 0;
	if (!offer->volumes.count || !offer->listeners.count)
		return fail(
			error, EINVAL,
			"nothing to serve: give --nqn, --volume and --listen, or else --config, --rpc, --sma or --state");
	return 0;
}

static void signalled(struct watch *watch, uint32_t events)
{
	loop_stop(container_of(watch, struct server, signals)->loop);
}

/* Call this before any thread starts, so that all threads inherit the mask. */
static int catch_signals(struct server *server, struct error *error)
{
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	/*
	 * Under nohup SIGHUP is ignored. Blocking it would make the signalfd
	 * receive it after all.
	 */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	server->signals.ready = signalled;
	server->signals.fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (server->signals.fd < 0 ||
	    loop_watch(server->loop, &server->signals, EPOLLIN))
		return fail_errno(error, "cannot catch signals");
	return 0;
}

/* Returns the limit, or 0 if it is unknown. */
static rlim_t raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return 0;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
	return limit.rlim_max;
}

/* Storage that has shrunk or gone shows as I/O errors, which are logged. */
static void rescan(struct ticker *ticker)
{
	struct control *control =
		&container_of(ticker, struct server, rescan)->control;
	struct transaction transaction = {};
	struct volume *volume;
	struct error ignored;

	TAILQ_FOREACH(volume, &control->volumes, link) {
		control_begin(control, &transaction);
		control_end(control,
			    control_rescan_volume(control, volume, &ignored),
			    &ignored);
	}
	missing_retry(control);
	state_catch_up(control);
}

static int restore_or_apply(struct control *control, struct state *state,
			    struct error *error)
{
	struct json_object *asked = NULL;
	int restored;

	if (settings.offer.nqn) {
		asked = offer_describe(&settings.offer, error);
		if (!asked)
			return error->code;
	}
	restored = state ? state_restore(state, control, asked, error) : 0;
	json_object_put(asked);
	if (restored || !settings.offer.nqn)
		return MIN(restored, 0);
	return offer_apply(&settings.offer, control, error);
}

static int follow_file(struct config_file *config, struct control *control,
		       struct state *state, struct error *error)
{
	struct json_object *asked = config_file_describe(config);
	int restored = state ? state_restore(state, control, asked, error) : 0;

	json_object_put(asked);
	if (restored < 0)
		return restored;
	if (restored) {
		config_file_supply_keys(config, control);
	} else {
		config_file_run_calls(config, control);
		exports_apply(config, options, control);
	}
	return config_file_finish(config, control, error);
}

static int build(struct control *control, struct state *state,
		 struct error *error)
{
	struct config_file config;
	int result;

	if (!settings.config_path)
		return restore_or_apply(control, state, error);
	result = config_file_open(&config, settings.config_path, error) ?:
			 follow_file(&config, control, state, error);
	config_file_close(&config);
	return result;
}

static int check_reachable(struct control *control, struct error *error)
{
	if (is_managed() || !TAILQ_EMPTY(&control->target->ports) ||
	    control_next_vhost(control, NULL))
		return 0;
	return fail(error, EINVAL,
		    "nothing to serve: %s has no listener; give %s or --rpc",
		    settings.config_path ?: settings.state_directory,
		    settings.config_path ? "it one" : "--listen");
}

/* These are no mistakes, since a listener can be added by RPC. */
static void name_unreachable(struct control *control)
{
	struct nvme_subsystem *subsystem;

	TAILQ_FOREACH(subsystem, &control->target->subsystems, link) {
		if (!nvme_is_discovery(subsystem) &&
		    TAILQ_EMPTY(&subsystem->listeners))
			log_line(
				"note: %s has no listener, so no host can reach it",
				subsystem->config.nqn);
	}
}

/* This leaves the saved state alone, since a running target may have it. */
static int rehearse(struct error *error)
{
	struct control control;
	int result;

	if (rehearsal_start(&control, &settings.target, error))
		return error->code;
	result = build(&control, NULL, error);
	if (!result)
		name_unreachable(&control);
	/* The saved state may have a listener that was added later. */
	if (!result && !settings.state_directory)
		result = check_reachable(&control, error);
	control_stop(&control);
	if (!result)
		puts("No problem was found.");
	return result;
}

static int configure(struct control *control, struct state *state,
		     struct error *error)
{
	if (build(control, state, error) || check_reachable(control, error))
		return error->code;
	if (state && state_follow(state, control, error))
		return error->code;
	missing_log(control);
	nvme_target_admit(control->target);
	return 0;
}

/*
 * This runs before the saved state is touched, so that a bad address loses
 * nothing.
 */
static int start_management(struct server *server, struct error *error)
{
	const char *address = settings.agent.grpc.address;

	if (settings.rpc_path) {
		server->rpc = rpc_listen(&server->control, server->loop,
					 settings.rpc_path, error);
		if (!server->rpc)
			return error->code;
	}
	if (address) {
		server->agent = agent_start(&server->control, server->loop,
					    &settings.agent, error);
		if (!server->agent) {
			fail_within(error, "--sma %.300s", address);
			/* Its address is misspelled, or lacks the options for TLS. */
			if (error->code == -EINVAL || error->code == -EPERM)
				return EXIT_USAGE;
			return error->code;
		}
	}
	return 0;
}

static int run_target(struct server *server, struct state *state,
		      struct error *error)
{
	int result = start_management(server, error);

	server->rescan.tick = rescan;
	result = result ?: configure(&server->control, state, error);
	result = result ?:
			  loop_start_ticker(server->loop, &server->rescan,
					    RESCAN_MS, error);
	if (!result) {
		print_connect_lines(server->control.target);
		if (server->agent)
			log_line("taking gRPC on %s",
				 agent_address(server->agent));
		if (server->rpc)
			log_line("taking JSON-RPC on %s", settings.rpc_path);
		tell_service_manager("READY=1");
		loop_run(server->loop);
		tell_service_manager("STOPPING=1");
		loop_stop_ticker(server->loop, &server->rescan);
	}
	rpc_close(server->rpc);
	agent_stop(server->agent);
	if (!result)
		state_finish(&server->control);
	return result;
}

static int serve(char **operands, struct error *error)
{
	struct server server = {};
	struct state *state = NULL;
	int result;

	if (check_settings(error))
		return EXIT_USAGE;
	transports_prepare();
	if (settings.only_check)
		return rehearse(error);
	/*
	 * A quarter of the descriptors is kept for volumes, threads and
	 * management.
	 */
	settings.target.max_descriptors = raise_limit(RLIMIT_NOFILE) / 4 * 3;
	raise_limit(RLIMIT_MEMLOCK);
	if (!settings.no_iaa)
		adopt_accelerators();
	if (settings.state_directory) {
		state = state_open(settings.state_directory, error);
		if (!state)
			return error->code;
		notes_keep_in(settings.state_directory);
	}
	server.loop = loop_create(error);
	if (!server.loop || catch_signals(&server, error) ||
	    log_writer_start(error) ||
	    control_start(&server.control, &settings.target, error)) {
		result = error->code;
	} else {
		result = run_target(&server, state, error);
		transports_prepare_exit();
		if (control_stop(&server.control) && !result)
			result = fail(error, EIO,
				      "not every volume could be flushed");
	}
	if (server.loop)
		loop_destroy(server.loop);
	state_close(state);
	log_writer_stop();
	return result;
}

const struct command serve_command = {
	.name = "serve",
	.summary = "run an NVMe target",
	.help = help,
	.options = options,
	.option = option,
	.run = serve,
};
