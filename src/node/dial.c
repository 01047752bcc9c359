// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "node/dial.h"
#include "node/system.h"

#define PING_FILE LINK_FILE "_ping"
#define KNOCK_SECONDS 4 /* outlasts ARP */

#define ASK_THE_SERVER "run 'slingstone doctor' on the server"
#define CHECK_THE_PATH                                                               \
	"IP works but the fabric does not: " ASK_THE_SERVER                          \
	", and check that the switches admit the VNI on both ports; with kfi_soft, " \
	"let TCP port 20050 through"

/*
 * The kernel returns an errno, and logs the cause. The first entry that fits
 * counts; those with no words are for when the line was not to be had.
 */
static const struct explanation {
	int code;
	const char *words;
	enum layer layer;
	const char *remedy, *cause;
} explanations[] = {
	{ EHOSTUNREACH, "no kfabric provider", LAYER_NIC,
	  "check the parameter nics of rpcrdma_kfi, and the provider's lines in dmesg" },
	{ EHOSTUNREACH, "others have taken", LAYER_NIC,
	  "load rpcrdma_kfi with reserve_early=Y before jobs start; 'cxi_service list -v' shows who holds the NIC" },
	{ EHOSTUNREACH, "reopening", LAYER_NIC,
	  "try again once the transfers under the NIC's old address have ended" },
	{ EHOSTUNREACH, NULL, LAYER_FABRIC, CHECK_THE_PATH,
	  "the handshake did not cross the fabric" },
	{ ENETDOWN, NULL, LAYER_VNI,
	  "reload rpcrdma_kfi: after error -98 with a free pid; after -22 with a vni that no CXI service has ('cxi_service list -v'), or a traffic_class that it allows",
	  "our endpoint cannot open on the VNI" },
	{ EPROTO, "the peer uses VNI", LAYER_VNI,
	  "give rpcrdma_kfi the same vni on both nodes, in /etc/modprobe.d, and reload it" },
	{ EPROTO, "link versions", LAYER_LISTENER,
	  "upgrade Slingstone on the node with the lower versions" },
	{ EPROTO, "bad handshake", LAYER_LISTENER,
	  "another program has that port; name the one in the server's /proc/fs/nfsd/portlist" },
	{ EPROTO, NULL, LAYER_VNI,
	  "give rpcrdma_kfi the same vni on both nodes; dmesg on either has the cause",
	  "the server's VNI or link version differs from ours" },
	{ ECONNREFUSED, NULL, LAYER_FABRIC, ASK_THE_SERVER,
	  "the server cannot use its fabric NIC" },
	{ ECONNRESET, NULL, LAYER_LISTENER,
	  "see dmesg on the server; if this address has too many connections, raise peer_connections there",
	  "the server closed the connection without an answer" },
	{ ETIMEDOUT, NULL, LAYER_LISTENER,
	  "check that the port is rdma_kfi's in the server's /proc/fs/nfsd/portlist; if its NIC is slow to open, set reserve_early=Y there",
	  "no handshake came in time" },
	{ 0, NULL, LAYER_FABRIC, "see dmesg on both nodes" },
};

static bool blame_listener(struct dial_fault *fault, const char *cause,
			   const char *remedy)
{
	fault->layer = LAYER_LISTENER;
	fault->remedy = remedy;
	snprintf(fault->cause, sizeof(fault->cause), "%s", cause);
	return false;
}

bool dial_resolve(struct address *server, struct dial_fault *fault)
{
	struct addrinfo *found, *best;
	struct error error;

	if (address_resolve(server, AF_UNSPEC, &found, &error))
		return blame_listener(
			fault, error.text,
			"give the name or IP address of the server's fabric interface");
	for (best = found; best && best->ai_family != AF_INET;)
		best = best->ai_next;
	address_from_socket(server, (best ?: found)->ai_addr);
	freeaddrinfo(found);
	return true;
}

static int connect_once(const struct address *server, struct error *error)
{
	const struct timeval patience = { KNOCK_SECONDS };
	char text[ADDRESS_TEXT];
	struct addrinfo *to;
	int fd, result = 0;

	if (address_resolve(server, AF_UNSPEC, &to, error))
		return error->code;
	fd = socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience,
		       sizeof(patience)) ||
	    connect(fd, to->ai_addr, to->ai_addrlen)) {
		errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
		result = fail_errno(error, "cannot connect to %s by TCP",
				    address_format(server, text));
	}
	if (fd >= 0)
		close(fd);
	freeaddrinfo(to);
	return result;
}

bool dial_knock(const struct address *server, struct dial_fault *fault)
{
	struct error error;

	if (!connect_once(server, &error))
		return true;
	return blame_listener(
		fault, error.text,
		error.code == -ECONNREFUSED ?
			"nothing listens there: " ASK_THE_SERVER :
			"check the address, the route, and that firewalls let this TCP port through");
}

const char *dial_obstacle(void)
{
	if (!module_is_loaded("rpcrdma_kfi"))
		return "rpcrdma_kfi is not loaded";
	if (!system_has(PING_FILE))
		return "this rpcrdma_kfi is too old to dial";
	return access(PING_FILE, W_OK) ? "only root can dial" : NULL;
}

/* The link logs "rpcrdma_kfi: ADDRESS:PORT: CAUSE". */
static void find_cause(int log, const struct address *server,
		       struct dial_fault *fault)
{
	char record[KERNEL_LINE_SIZE], text[ADDRESS_TEXT];
	char lead[ADDRESS_TEXT + 32];
	struct address unscoped = *server;
	const char *message;
	int length;

	*strchrnul(unscoped.host, '%') = '\0';
	length = sprintf(lead,
			 "rpcrdma_kfi: %s: ", address_format(&unscoped, text));
	*fault->cause = '\0';
	while ((message = kernel_log_next(log, record))) {
		if (!strncmp(message, lead, length))
			snprintf(fault->cause, sizeof(fault->cause), "%.1000s",
				 message + length);
	}
}

static void explain(int code, struct dial_fault *fault)
{
	const struct explanation *fit = explanations;

	while (fit->code && (fit->code != code ||
			     (fit->words && !strstr(fault->cause, fit->words))))
		fit++;
	fault->layer = fit->layer;
	fault->remedy = fit->remedy;
	if (!*fault->cause)
		snprintf(fault->cause, sizeof(fault->cause), "%s",
			 fit->cause ?: strerror(code));
}

/* Returns the dial's errno, or that of the file. */
static int ping(const struct address *server, struct json_object **outcome)
{
	int fd = open(PING_FILE, O_RDWR | O_CLOEXEC), code;
	char line[4096] = "";

	if (fd < 0)
		return errno;
	errno = EIO;
	if (dprintf(fd, "%s %s\n", server->host, server->port) < 0 ||
	    read(fd, line, sizeof(line) - 1) <= 0) {
		code = errno;
	} else {
		*outcome = fields_parse_row(line);
		code = field_number(*outcome, "error");
	}
	close(fd);
	return code;
}

struct json_object *dial_fabric(const struct address *server,
				struct dial_fault *fault)
{
	struct json_object *outcome = NULL;
	int log = kernel_log_open(), code = ping(server, &outcome);

	if (code) {
		find_cause(log, server, fault);
		explain(code, fault);
		json_object_put(outcome);
	}
	if (log >= 0)
		close(log);
	return code ? NULL : outcome;
}
