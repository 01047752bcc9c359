/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The changes since a large config.json was written, so that saving one does not
 * cost as much as saving them all. Each line of the file is a CRC-32 in eight hex
 * digits, a space, and the JSON that it covers. The first line says which
 * config.json the journal continues, and each of the others is a delta; see delta.h.
 *
 * A line is stable before the next is begun, so only the last can be torn, and its
 * call was never answered. Each config.json names its journal by a new random ID.
 * It also names the journal that it retires, so that replacing the file does that in
 * the same instant. A journal that it does not name at all holds changes that an edit
 * of the file would lose.
 */
#ifndef JSONRPC_JOURNAL_H
#define JSONRPC_JOURNAL_H

#include <json-c/json.h>
#include <sys/types.h>
#include <uuid/uuid.h>

#include "base/error.h"

#define JOURNAL_NAME "journal"
/* The member of config.json that holds the ID. */
#define JOURNAL_MEMBER "journal"

struct state_journal {
	int folder; /* borrowed */
	int fd; /* -1 until the first delta */
	struct json_object *header; /* NULL if it takes no delta */
	size_t postponed; /* calls at the end of config.json */
	off_t length;
	bool has_stray_line; /* that failed, and could not be taken back */
};

/* Call this before @document, which includes all changes, becomes config.json. */
void state_journal_retire(int folder, struct json_object *document);
/*
 * Call this once @document has become config.json. It removes the old journal, and
 * is ready for a new one if @document names one.
 */
void state_journal_restart(struct state_journal *journal,
			   struct json_object *document, size_t postponed);
/* Takes no more deltas until it is restarted. The file stays. */
void state_journal_close(struct state_journal *journal);
/* Returns whether @delta is stable. If not, the journal is closed. */
bool state_journal_append(struct state_journal *journal,
			  struct json_object *delta);
/*
 * Sets *@merged to @document with the journal's changes, or to NULL if there are
 * none. The caller owns it.
 */
int state_journal_read(int folder, struct json_object *document,
		       struct json_object **merged, struct error *error);

#endif
