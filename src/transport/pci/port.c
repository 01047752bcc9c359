// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A socket where each connection gets a function of one subsystem. */
#include <stdlib.h>

#include "base/files.h"
#include "base/unix_socket.h"
#include "transport/pci/internal.h"

struct pci_port {
	struct nvme_port *port;
	struct watch watch;
	char nqn[NVME_NQN_MAX + 1]; /* connections wait until there is one */
};

int pci_resolve(struct address *address, int family, struct error *error)
{
	if (!*address->host || *address->port || *address->options)
		return fail(
			error, EINVAL,
			"a PCI function has a socket's path and nothing else, as in pci:///run/nvme.sock");
	return make_absolute(address->host,
			     sizeof((struct sockaddr_un){}.sun_path), error);
}

static void accept_machines(struct watch *watch, uint32_t events)
{
	struct pci_port *pci = container_of(watch, struct pci_port, watch);
	int fd;

	while (*pci->nqn && (fd = unix_accept(watch->fd)) >= 0)
		pci_proxy_attach(pci->port, pci->nqn, fd);
}

int pci_listen(struct nvme_port *port, struct error *error)
{
	struct pci_port *pci = calloc(1, sizeof(*pci));

	if (!pci)
		return fail_memory(error);
	pci->port = port;
	pci->watch.ready = accept_machines;
	pci->watch.fd = unix_listen(port->address.host, error);
	if (pci->watch.fd < 0) {
		free(pci);
		return error->code;
	}
	port->context = pci;
	if (!loop_watch(port->loop, &pci->watch, EPOLLIN | EPOLLET))
		return 0;
	fail_errno(error, "cannot watch it");
	pci_stop_listen(port);
	return error->code;
}

struct association {
	struct pci_port *pci;
	const char *nqn;
};

static void associate(void *argument)
{
	struct association *association = argument;
	struct pci_port *pci = association->pci;

	memcpy(pci->nqn, association->nqn, sizeof(pci->nqn));
	accept_machines(&pci->watch, 0);
}

int pci_associate(struct nvme_port *port, struct nvme_subsystem *subsystem,
		  struct error *error)
{
	struct association association = { port->context,
					   subsystem->config.nqn };

	if (nvme_is_discovery(subsystem))
		return fail(error, EINVAL, "a PCI function has no discovery");
	if (*association.pci->nqn)
		return fail(error, EEXIST, "%s is the socket of %s already",
			    port->address.host, association.pci->nqn);
	loop_call(port->loop, associate, &association);
	return 0;
}

void pci_stop_listen(struct nvme_port *port)
{
	struct pci_port *pci = port->context;

	loop_unwatch(port->loop, &pci->watch);
	unix_stop_listen(pci->watch.fd, port->address.host);
	free(pci);
}
