// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The initiator's ofi:// connection, and the buffers registered with it. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/ofi/ofi.h"

#define DRAIN_NAP_US 1000

static int ofi_option(struct host_config *config, const char *name,
		      const char *value, struct error *error)
{
	if (!strcmp(name, "share"))
		return fail(error, EINVAL, "it is an option for listeners");
	return fabric_option(&config->fabric, name, value, error);
}

static int await_greeting(struct ofi_connection *connection,
			  struct ring_greeting *greeting)
{
	struct link *link = &connection->link;
	uint64_t deadline =
		now_ns() +
		host_connect_patience_ms(connection->queue->config) * NS_PER_MS;

	while (!link_read_greeting(link, greeting, "target") &&
	       !link->error.code) {
		if (now_ns() > deadline)
			return fail(&link->error, ETIMEDOUT,
				    "it does not answer as an ofi:// target");
		poll(&(struct pollfd){ link->socket, POLLIN }, 1, 100);
	}
	return link->error.code;
}

static int open_endpoint(struct ofi_connection *connection,
			 struct fabric_options options,
			 const struct ring_greeting *offer,
			 struct ring_greeting *hello)
{
	struct link *link = &connection->link;
	struct address local = {}, peer;

	addresses_of_socket(link->socket, &local, &peer);
	if (!*options.provider)
		memcpy(options.provider, offer->provider,
		       sizeof(options.provider));
	options.tagged_only |= offer->flags & RING_TAGGED_ONLY;
	if (fabric_adopt_vni(&options, offer->vni ?: offer->chosen_vni,
			     &link->error))
		return link->error.code;
	link->fabric = &connection->fabric;
	if (fabric_open(link->fabric, &options, &local, &link->error))
		return fail_within(&link->error, "the target uses %s, but",
				   offer->provider);
	if (fabric_describe(link->fabric, hello) ||
	    link_check_providers(link, hello, offer))
		return link->error.code;
	if (link->fabric->has_flow_control)
		hello->flags |= RING_CREDITS;
	return fabric_open_turn(link->fabric, link->generation, true,
				&link->error);
}

static int greet(struct ofi_connection *connection)
{
	const struct host_config *config = connection->queue->config;
	struct ring_greeting theirs, hello = { .flags = RING_ON_SOCKET };
	struct link *link = &connection->link;
	struct address local, peer = {};

	if (await_greeting(connection, &theirs) ||
	    (!connection->queue->admin &&
	     open_endpoint(connection, config->fabric, &theirs, &hello))) {
		link_refuse(link);
		return link->error.code;
	}
	hello.generation = link->generation;
	addresses_of_socket(link->socket, &local, &peer);
	if (link_send_greeting(link, &hello) ||
	    await_greeting(connection, &theirs) ||
	    (link_on_fabric(link) &&
	     fabric_meet(link->fabric, &link->peer, &theirs,
			 *config->fabric.domain ? NULL : &peer, &link->error)))
		return link->error.code;
	/*
	 * The target waits for its probes to be acknowledged, so the
	 * acknowledgement must not be delayed.
	 */
	setsockopt(link->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){ 1 },
		   sizeof(int));
	link_start(link);
	connection->has_credits = hello.flags & theirs.flags & RING_CREDITS;
	if (connection->has_credits)
		link->send_limit = RING_CREDIT_BATCHES;
	return link->error.code;
}

static int ofi_connect(struct host_queue *queue, struct error *error)
{
	struct ofi_connection *connection = calloc(
		1, sizeof(*connection) +
			   queue->depth * sizeof(*connection->exchanges));
	struct link *link;

	if (!connection)
		return fail_memory(error);
	connection->queue = queue;
	connection->exchange_count = queue->depth;
	STAILQ_INIT(&connection->unsent);
	queue->connection = connection;
	link = &connection->link;
	link->generation = host_new_generation();
	link->take = ofi_take_record;
	link->socket = host_dial(queue->config, &link->error);
	if (link->socket < 0 || greet(connection))
		*error = link->error;
	return link->error.code;
}

/* When this returns, no transfer can reach the application's buffers. */
static void close_endpoint(struct ofi_connection *connection)
{
	struct fabric_peer *peer = &connection->link.peer;
	struct fabric *fabric = &connection->fabric;

	while (!link_part(&connection->link) ||
	       (!fabric_leave(peer) && fabric_must_drain(fabric))) {
		if (!fabric_poll(fabric))
			usleep(DRAIN_NAP_US);
	}
	fabric_close(fabric);
}

/*
 * The socket closes last. So with shared memory, a target that sees it close knows
 * that our keys are dead.
 */
static void ofi_disconnect(struct host_queue *queue)
{
	struct ofi_connection *connection = queue->connection;

	close_endpoint(connection);
	link_close(&connection->link);
	for (unsigned int i = 0; i < connection->exchange_count; i++)
		free(connection->exchanges[i].copy);
	free(connection);
}

static struct fabric *fabric_of(struct host_queue *queue)
{
	return &((struct ofi_connection *)queue->connection)->fabric;
}

static int enrol(struct host_queue *queue, struct host_buffer *buffer,
		 struct error *error)
{
	if (buffer->memory.kind && !queue->config->fabric.device_memory)
		return fail(error, EOPNOTSUPP,
			    "device memory needs the URI's hmem option");
	return fabric_register(fabric_of(queue), &buffer->region,
			       buffer->memory, error);
}

static void withdraw(struct host_queue *queue, struct host_buffer *buffer)
{
	fabric_deregister(fabric_of(queue), &buffer->region);
}

const struct host_transport host_ofi = {
	.scheme = "ofi",
	.locate = host_locate_ip,
	.option = ofi_option,
	.connect = ofi_connect,
	.disconnect = ofi_disconnect,
	.submit = ofi_submit,
	.progress = ofi_progress,
	.enrol = enrol,
	.withdraw = withdraw,
};
