// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A client is read only while it has no answer waiting, so none piles up. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/scrub.h"
#include "base/unix_socket.h"
#include "control/rpc.h"
#include "control/secrets.h"

#define MAX_CLIENTS 64
#define MAX_REQUEST MIB

struct rpc_client {
	struct rpc_server *server;
	struct watch watch;
	struct json_tokener *tokener;
	char input[4096];
	size_t parsed, received; /* of the input */
	size_t request_size;
	char *output;
	size_t sent, output_size;
	bool last_answer; /* there is no finding the next request's start */
	TAILQ_ENTRY(rpc_client) link;
};

struct rpc_server {
	struct control *control;
	struct loop *loop;
	struct watch watch;
	const char *path;
	TAILQ_HEAD(, rpc_client) clients;
	unsigned int client_count;
};

static void drop_client(struct rpc_client *client)
{
	struct rpc_server *server = client->server;

	loop_unwatch(server->loop, &client->watch);
	close(client->watch.fd);
	TAILQ_REMOVE(&server->clients, client, link);
	server->client_count--;
	if (client->tokener)
		secret_tokener_free(client->tokener);
	free(client->output);
	explicit_bzero(client->input, sizeof(client->input));
	free(client);
}

/* Consumes the answer, which may be NULL. */
static bool set_output(struct rpc_client *client, struct json_object *answer)
{
	int size = 0;

	if (answer)
		size = asprintf(&client->output, "%s\n",
				json_object_to_json_string_ext(
					answer,
					JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(answer);
	if (size < 0)
		client->output = NULL;
	client->sent = 0;
	client->output_size = size;
	return size >= 0;
}

static bool parse_some(struct rpc_client *client)
{
	struct json_object *request = json_tokener_parse_ex(
		client->tokener, client->input + client->parsed,
		client->received - client->parsed);
	enum json_tokener_error problem =
		json_tokener_get_error(client->tokener);
	size_t used = json_tokener_get_parse_end(client->tokener);
	struct json_object *answer;

	explicit_bzero(client->input + client->parsed, used);
	client->parsed += used;
	client->request_size += used;
	if (problem == json_tokener_success) {
		answer = rpc_answer(client->server->control, request);
		secret_request_put(request);
		secret_tokener_reset(client->tokener);
		client->request_size = 0;
		return set_output(client, answer);
	}
	if (problem == json_tokener_continue &&
	    client->request_size <= MAX_REQUEST)
		return true;
	client->last_answer = true;
	return set_output(
		client,
		rpc_answer_garbage(problem == json_tokener_continue ?
					   "the request is over 1 MiB" :
					   json_tokener_error_desc(problem)));
}

static bool send_some(struct rpc_client *client)
{
	ssize_t sent = send(client->watch.fd, client->output + client->sent,
			    client->output_size - client->sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN;
	client->sent += sent;
	if (client->sent < client->output_size)
		return true;
	free(client->output);
	client->output = NULL;
	return !client->last_answer;
}

static bool receive_some(struct rpc_client *client)
{
	ssize_t received =
		recv(client->watch.fd, client->input, sizeof(client->input), 0);

	client->parsed = 0;
	client->received = MAX(received, 0);
	return received > 0 || (received < 0 && errno == EAGAIN);
}

static void client_ready(struct watch *watch, uint32_t events)
{
	struct rpc_client *client =
		container_of(watch, struct rpc_client, watch);
	bool alive = client->output ? send_some(client) : receive_some(client);

	while (alive && !client->output && client->parsed < client->received)
		alive = parse_some(client) &&
			(!client->output || send_some(client));
	if (alive)
		loop_rewatch(client->server->loop, watch,
			     client->output ? EPOLLOUT : EPOLLIN);
	else
		drop_client(client);
	scrub_thread();
}

static void add_client(struct rpc_server *server, int fd)
{
	struct rpc_client *client = NULL;

	if (server->client_count < MAX_CLIENTS)
		client = calloc(1, sizeof(*client));
	if (!client) {
		log_limited("refusing an RPC client: there are %u already",
			    server->client_count);
		close(fd);
		return;
	}
	client->server = server;
	client->watch = (struct watch){ client_ready, fd };
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	server->client_count++;
	client->tokener = secret_tokener_new();
	if (!client->tokener ||
	    loop_watch(server->loop, &client->watch, EPOLLIN))
		drop_client(client);
}

static void accept_clients(struct watch *watch, uint32_t events)
{
	struct rpc_server *server =
		container_of(watch, struct rpc_server, watch);
	int fd;

	while ((fd = accept4(watch->fd, NULL, NULL,
			     SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
		add_client(server, fd);
}

struct rpc_server *rpc_listen(struct control *control, struct loop *loop,
			      const char *path, struct error *error)
{
	struct rpc_server *server = calloc(1, sizeof(*server));

	if (!server) {
		fail_memory(error);
		return NULL;
	}
	server->control = control;
	server->loop = loop;
	TAILQ_INIT(&server->clients);
	server->watch.ready = accept_clients;
	server->path = path;
	server->watch.fd = unix_listen(path, error);
	if (server->watch.fd < 0) {
		free(server);
		return NULL;
	}
	if (!loop_watch(loop, &server->watch, EPOLLIN | EPOLLET))
		return server;
	fail_errno(error, "cannot listen on %s", path);
	rpc_close(server);
	return NULL;
}

void rpc_close(struct rpc_server *server)
{
	if (!server)
		return;
	while (!TAILQ_EMPTY(&server->clients))
		drop_client(TAILQ_FIRST(&server->clients));
	unlink(server->path);
	loop_unwatch(server->loop, &server->watch);
	close(server->watch.fd);
	free(server);
}
