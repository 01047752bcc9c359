// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Listeners tie subsystems to ports. A port lives while it has a listener. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "nvme/internal.h"

static bool port_is(const struct nvme_port *port,
		    const struct nvme_transport *transport,
		    const struct address *address)
{
	return port->transport == transport &&
	       !strcmp(port->address.host, address->host) &&
	       !strcmp(port->address.port, address->port);
}

struct nvme_listener *nvme_listener_find(struct nvme_subsystem *subsystem,
					 const struct nvme_transport *transport,
					 const struct address *address)
{
	struct nvme_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		if (port_is(listener->port, transport, address))
			break;
	}
	return listener;
}

struct nvme_listener *nvme_listener_at_locked(struct nvme_subsystem *subsystem,
					      uint32_t port_id)
{
	struct nvme_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		if (listener->port->id == port_id)
			break;
	}
	return listener;
}

struct listen_call {
	struct nvme_port *port;
	struct error *error;
	int result;
};

static void start_listening(void *argument)
{
	struct listen_call *call = argument;

	call->result = call->port->transport->listen(call->port, call->error);
}

static void stop_listening(void *argument)
{
	struct nvme_port *port = argument;

	port->transport->stop_listen(port);
}

void nvme_port_close(struct nvme_port *port)
{
	if (!port->closed)
		loop_call(port->loop, stop_listening, port);
	port->closed = true;
}

/* A new port is not listed until publish(). */
static struct nvme_port *get_port(struct nvme_target *target,
				  const struct nvme_transport *transport,
				  const struct address *address,
				  struct error *error)
{
	struct listen_call call = { .error = error };
	unsigned int count = 0;
	struct nvme_port *port;

	TAILQ_FOREACH(port, &target->ports, link) {
		if (port_is(port, transport, address))
			return port;
		count++;
	}
	if (count == NVME_MAX_PORTS) {
		fail(error, ENOSPC, "a target listens on at most %d addresses",
		     NVME_MAX_PORTS);
		return NULL;
	}
	port = call.port = malloc(sizeof(*port));
	if (!port) {
		fail_memory(error);
		return NULL;
	}
	*port = (struct nvme_port){
		.target = target,
		.transport = transport,
		.address = *address,
		.id = ++target->last_port_id,
		.loop = nvme_target_loop(target, 0),
	};
	if (transport->prepare_listen)
		call.result = transport->prepare_listen(port, error);
	if (!call.result)
		loop_call(port->loop, start_listening, &call);
	if (call.result) {
		free(port);
		return NULL;
	}
	return port;
}

static void publish(struct nvme_subsystem *subsystem,
		    struct nvme_listener *listener)
{
	struct nvme_target *target = subsystem->target;

	nvme_lock(target);
	if (!listener->port->listeners++)
		TAILQ_INSERT_TAIL(&target->ports, listener->port, link);
	TAILQ_INSERT_TAIL(&subsystem->listeners, listener, link);
	nvme_access_changed_locked(subsystem);
	nvme_unlock(target);
}

struct nvme_listener *nvme_listener_add(struct nvme_subsystem *subsystem,
					const struct nvme_transport *transport,
					const struct address *address,
					struct error *error)
{
	struct nvme_listener *listener;
	char text[ADDRESS_TEXT];

	if (nvme_listener_find(subsystem, transport, address)) {
		fail(error, EEXIST, "%s listens on %s://%s already",
		     subsystem->config.nqn, transport->name,
		     address_format(address, text));
		return NULL;
	}
	listener = calloc(1, sizeof(*listener));
	if (!listener) {
		fail_memory(error);
		return NULL;
	}
	listener->port = get_port(subsystem->target, transport, address, error);
	if (!listener->port) {
		fail_within(error, "cannot listen on %s://%s", transport->name,
			    address_format(address, text));
		free(listener);
		return NULL;
	}
	publish(subsystem, listener);
	/*
	 * The listener is published first, so that the transport can connect a
	 * queue from within this call.
	 */
	if (transport->listen_associate &&
	    transport->listen_associate(listener->port, subsystem, error)) {
		nvme_listener_remove(subsystem, listener, NVME_NO_WAIT);
		return NULL;
	}
	return listener;
}

void nvme_listener_vacate(struct nvme_subsystem *subsystem,
			  struct nvme_listener *listener, const char *reason)
{
	struct nvme_controller *controller;

	nvme_lock(subsystem->target);
	listener->is_leaving = true;
	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (controller->port_id == listener->port->id)
			nvme_controller_dismiss_locked(controller, reason);
	}
	nvme_unlock(subsystem->target);
}

void nvme_listener_remove(struct nvme_subsystem *subsystem,
			  struct nvme_listener *listener, enum nvme_wait wait)
{
	struct nvme_target *target = subsystem->target;
	struct nvme_port *port = listener->port;
	bool last = !--port->listeners;

	if (wait == NVME_WAIT && nvme_has_shared_storage(subsystem)) {
		nvme_listener_vacate(subsystem, listener,
				     "its listener has closed");
		nvme_await_evictions(subsystem);
	}
	/*
	 * The port closes before the listener goes. Otherwise a host could
	 * reconnect, hear that the subsystem is not there, and give up.
	 */
	if (last)
		nvme_port_close(port);
	nvme_lock(target);
	TAILQ_REMOVE(&subsystem->listeners, listener, link);
	if (last)
		TAILQ_REMOVE(&target->ports, port, link);
	nvme_access_changed_locked(subsystem);
	nvme_unlock(target);
	if (last)
		free(port);
	free(listener);
	if (wait == NVME_WAIT)
		nvme_await_evictions(subsystem);
}
