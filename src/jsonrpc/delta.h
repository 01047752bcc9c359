/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A delta is what one transaction does to the saved state's document. It is a list
 * of steps on groups, where a group is the calls that make one object, or one
 * record of storage:
 *
 *   {"put": [CALL...]}   replaces the group where it stands, or adds it at the end
 *   {"drop": NAME}       takes the group out, if it is there
 *
 * A NAME is a list such as ["namespace", NQN, 1], and follows from any of the
 * group's calls. Unlike the requests that led to them, steps can be applied with no
 * target running and no disk present, and always give the same result.
 */
#ifndef JSONRPC_DELTA_H
#define JSONRPC_DELTA_H

#include <json-c/json.h>

#include "control/control.h"

/* Of the open transaction. Returns NULL if only the whole document can say it. */
struct json_object *delta_record(struct control *control);
/*
 * Returns a new document, which shares its parts with @document and @deltas, or
 * NULL if those are malformed. The last @postponed calls stay last, as they are.
 */
struct json_object *delta_apply(struct json_object *document, size_t postponed,
				struct json_object *deltas);

#endif
