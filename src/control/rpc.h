/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* JSON-RPC 2.0 on a Unix socket. */
#ifndef CONTROL_RPC_H
#define CONTROL_RPC_H

#include <json-c/json.h>

#include "control/control.h"

struct rpc_server;

/* @path must outlive the server. */
struct rpc_server *rpc_listen(struct control *control, struct loop *loop,
			      const char *path, struct error *error);
void rpc_close(struct rpc_server *server);

/* Runs a request or a batch. Returns NULL if no answer is due. */
struct json_object *rpc_answer(struct control *control,
			       struct json_object *request);
struct json_object *rpc_answer_garbage(const char *cause);

#endif
