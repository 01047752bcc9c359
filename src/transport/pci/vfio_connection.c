// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receiving vfio-user's commands, and answering them in order. A command that
 * we refuse gets an error as its reply. Only a client whose messages cannot be
 * told apart, or that skips the handshake, is disconnected.
 */
#include <stdlib.h>
#include <unistd.h>

#include "transport/pci/vfio.h"

static struct vfio_connection *to_connection(struct pci_attachment *attachment)
{
	return container_of(attachment, struct vfio_connection, attachment);
}

static void hang_up(struct vfio_connection *connection, const char *reason)
{
	loop_unwatch(connection->loop, &connection->socket);
	pci_function_close(connection->attachment.function, reason);
}

static void answer(struct vfio_connection *connection, int result)
{
	struct vfio_user_header *header = &connection->message.header;
	bool is_wanted = !(header->flags & VFIO_USER_NO_REPLY);

	unix_inbox_clear(&connection->inbox);
	header->size = sizeof(*header) + (result ? 0 : connection->reply_size);
	header->flags = VFIO_USER_IS_REPLY | (result ? VFIO_USER_IS_ERROR : 0);
	header->error = -result;
	if (is_wanted &&
	    !unix_send(connection->socket.fd, header, header->size, -1))
		hang_up(connection, "it takes no replies");
	else if (!connection->has_version)
		hang_up(connection,
			"we have no version of vfio-user in common");
}

static bool is_command(const struct vfio_connection *connection)
{
	const struct vfio_user_header *header = &connection->message.header;

	return !(header->flags & VFIO_USER_TYPE_MASK) &&
	       header->size >= sizeof(*header) &&
	       header->size <= sizeof(connection->message) &&
	       (connection->has_version ||
		header->command == VFIO_USER_VERSION);
}

static int receive(struct vfio_connection *connection)
{
	struct vfio_user_message *message = &connection->message;
	int fd = connection->socket.fd;
	int result = unix_receive(fd, &connection->inbox, message,
				  sizeof(message->header));

	if (result)
		return result;
	if (!is_command(connection))
		return -EPROTO;
	return unix_receive(fd, &connection->inbox, message,
			    message->header.size);
}

static const char *explain(const struct vfio_connection *connection, int result)
{
	if (result == -ECONNRESET)
		return NULL;
	if (result != -EPROTO)
		return strerror(-result);
	return connection->has_version ?
		       "it has sent something other than a command" :
		       "it does not speak vfio-user; use QEMU's vfio-user-pci";
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct vfio_connection *connection =
		container_of(watch, struct vfio_connection, socket);
	int result = connection->awaits_pause ? -ECONNRESET :
						receive(connection);

	if (result == -EAGAIN)
		return;
	if (result) {
		hang_up(connection, explain(connection, result));
		return;
	}
	result = vfio_run_command(connection);
	if (result <= 0) {
		answer(connection, result);
		return;
	}
	/*
	 * Later commands wait in the socket. A hang-up must not wait, because
	 * the writes that volumes still hold back have to be dropped.
	 */
	connection->awaits_pause = true;
	loop_rewatch(connection->loop, watch, EPOLLRDHUP);
	pci_function_pause(connection->attachment.function, result);
}

static int start(struct pci_attachment *attachment, struct loop *home)
{
	to_connection(attachment)->loop = home;
	return loop_watch(home, &to_connection(attachment)->socket, EPOLLIN);
}

static void paused(struct pci_attachment *attachment)
{
	struct vfio_connection *connection = to_connection(attachment);

	connection->awaits_pause = false;
	loop_rewatch(connection->loop, &connection->socket, EPOLLIN);
	connection->is_paused = true;
	answer(connection, vfio_run_command(connection));
	connection->is_paused = false;
}

static void stop(struct pci_attachment *attachment)
{
	struct vfio_connection *connection = to_connection(attachment);

	if (connection->loop)
		loop_unwatch(connection->loop, &connection->socket);
}

static void destroy(struct pci_attachment *attachment)
{
	struct vfio_connection *connection = to_connection(attachment);

	unix_inbox_clear(&connection->inbox);
	vfio_close_socket(connection);
	free(connection);
}

void vfio_attach(struct nvme_port *port, const char *subsystem_nqn, int fd)
{
	struct vfio_connection *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		close(fd);
		return;
	}
	connection->attachment =
		(struct pci_attachment){ start, paused, stop, destroy };
	connection->socket = (struct watch){ socket_ready, fd };
	if (!pci_function_add(port, subsystem_nqn, &connection->attachment))
		destroy(&connection->attachment);
}
