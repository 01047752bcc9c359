/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A function's attachment to a machine's monitor, over vfio-user. */
#ifndef TRANSPORT_PCI_VFIO_H
#define TRANSPORT_PCI_VFIO_H

#include "base/unix_message.h"
#include "proto/vfio_user.h"
#include "transport/pci/function.h"

/* It belongs to its function. Until it stops, only the home thread uses it. */
struct vfio_connection {
	struct pci_attachment attachment;
	struct loop *loop; /* NULL until it starts */
	struct watch socket;
	pid_t closer; /* or 0; see vfio_closer.c */
	int lifeline; /* only with a closer */
	bool has_version;
	struct unix_inbox inbox;
	/* A command's reply is built in its place. */
	struct vfio_user_message message;
	size_t reply_size; /* of the payload */
	bool awaits_pause, is_paused;
};

/* vfio_connection.c: makes a function for a new client, and takes the socket. */
void vfio_attach(struct nvme_port *port, const char *subsystem_nqn, int fd);

/* vfio_closer.c. A connection works without its closer, so failure is only logged. */
void vfio_start_closer(struct vfio_connection *connection);
void vfio_close_socket(struct vfio_connection *connection);

/*
 * vfio_commands.c: runs the command that has arrived. Returns 0, or -errno for
 * the reply. A positive result is the pci_pause in which to call this again.
 */
int vfio_run_command(struct vfio_connection *connection);

#endif
