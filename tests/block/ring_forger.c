// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Hosts that share the target's endpoint with a victim, and know its generation
 * and its address. The argument is the target's port on the loopback address.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>

#include "check.h"
#include "ring/link.h"

struct host {
	struct link link;
	struct fabric fabric;
	struct ring_greeting hello;
	unsigned int answers;
	uint16_t last_id;
};

static uint16_t port;

static size_t take(struct link *link, const void *bytes, size_t room)
{
	struct host *host = container_of(link, struct host, link);
	const struct ring_record *record = bytes;

	CHECK(record->generation == link->generation);
	host->answers++;
	host->last_id = record->completion.id;
	return RING_RECORD;
}

static int await_greeting(struct link *link, struct ring_greeting *greeting)
{
	while (!link_read_greeting(link, greeting, "target") &&
	       !link->error.code)
		poll(&(struct pollfd){ link->socket, POLLIN }, 1, -1);
	return link->error.code;
}

/* It claims the address of @alias, unless that is NULL. */
static int greet(struct host *host, uint64_t generation,
		 const struct host *alias)
{
	struct sockaddr_in target = { AF_INET,
				      htons(port),
				      { htonl(INADDR_LOOPBACK) } };
	struct link *link = &host->link;
	struct fabric_options options = {};
	struct ring_greeting theirs;

	*link = (struct link){ socket(AF_INET, SOCK_STREAM, 0), generation,
			       &host->fabric, take };
	CHECK(!connect(link->socket, (void *)&target, sizeof(target)));
	CHECK(!fcntl(link->socket, F_SETFL, O_NONBLOCK));
	CHECK(!await_greeting(link, &theirs));
	memcpy(options.provider, theirs.provider, sizeof(options.provider));
	CHECK(!fabric_open(&host->fabric, &options,
			   &(struct address){ "127.0.0.1" }, &link->error));
	CHECK(!fabric_describe(&host->fabric, &host->hello));
	if (alias)
		host->hello = alias->hello;
	host->hello.generation = generation;
	return link_send_greeting(link, &host->hello) ?:
		       await_greeting(link, &theirs)  ?:
		       fabric_meet(&host->fabric, &link->peer, &theirs, NULL, &link->error) ?:
		       link_start(link);
}

static void poll_once(struct host *host)
{
	fabric_poll(&host->fabric);
	fabric_deliver(&host->link.peer);
	CHECK(!host->link.error.code);
}

/* The queue is not connected, so the target answers each command with an error. */
static void send_command(struct host *host, uint64_t generation, uint16_t id)
{
	struct link_batch *batch = &host->link.sends[host->link.filling];
	struct nvme_command *command = link_reserve(&host->link, 0);

	*command = (struct nvme_command){ .opcode = NVME_FLUSH, .id = id };
	RING_GENERATION(command) = generation;
	batch->op.tag = ring_batch_tag(generation);
	link_flush(&host->link);
	while (batch->in_flight)
		poll_once(host);
}

/* The answer must be the first since the last call, and for this command. */
static void call(struct host *host, uint16_t id)
{
	unsigned int before = host->answers;

	send_command(host, host->link.generation, id);
	while (host->answers == before)
		poll_once(host);
	CHECK(host->answers == before + 1 && host->last_id == id);
}

int main(int argc, char **argv)
{
	static struct host victim, forger, twin, impostor;
	struct host *hosts[] = { &victim, &forger, &twin, &impostor };

	port = atoi(argv[1]);
	CHECK(!greet(&victim, 1, NULL) && !greet(&forger, 2, NULL));
	call(&victim, 10);

	/* Once its own command is answered, the forged one has arrived too. */
	send_command(&forger, victim.link.generation, 666);
	call(&forger, 20);
	call(&victim, 11);

	/* With the victim's address and tag, it would get the victim's messages. */
	CHECK(greet(&twin, victim.link.generation + (1ull << 31), &victim));
	CHECK(strstr(twin.link.error.text, "another connection has that"));

	/* With only the address, it cannot have the target send or write there. */
	CHECK(!greet(&impostor, 3, &victim));
	send_command(&impostor, impostor.link.generation, 667);
	call(&forger, 21);
	call(&victim, 12);

	/* Its leaving does not take that address from the victim. */
	shutdown(impostor.link.socket, SHUT_WR);
	while (!link_check_socket(&impostor.link))
		poll(&(struct pollfd){ impostor.link.socket, POLLIN }, 1, -1);
	call(&victim, 13);

	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		fabric_close(&hosts[i]->fabric);
		link_close(&hosts[i]->link);
	}
	return 0;
}
