/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The saved configuration: the JSON-RPC calls that would build it again. */
#ifndef JSONRPC_STATE_H
#define JSONRPC_STATE_H

#include <json-c/json.h>

#include "control/control.h"

/* Creates the directory if need be, and keeps other targets out of it. */
struct state *state_open(const char *directory, struct error *error);
void state_close(struct state *state);
/*
 * @options describes what the command line asks to serve, or is NULL. Returns 1
 * if the saved state stands in for that, and 0 if the options are to be applied.
 * It fails rather than drop changes that were made by RPC or by hand. It only
 * folds a journal into the file, so a start that fails loses nothing.
 */
int state_restore(struct state *state, struct control *control,
		  struct json_object *options, struct error *error);
/*
 * Saves now if the file is out of date, and with each change from now on. A full
 * file system does not fail this; state_catch_up() then saves once there is room.
 */
int state_follow(struct state *state, struct control *control,
		 struct error *error);
/* Call it every second or so. It also folds in a journal that has fallen idle. */
void state_catch_up(struct control *control);
/* After the last change: leaves a file that needs no journal. */
void state_finish(struct control *control);

#endif
