/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a target remembers about each piece of storage: under which identity hosts
 * have seen it, and with which key it was encrypted. This belongs to the storage,
 * so it outlasts a volume's deletion and a change of the target's options.
 */
#ifndef CONTROL_HISTORY_H
#define CONTROL_HISTORY_H

#include "control/control.h"
#include "volume/crypto/crypto.h"

struct storage_record {
	TAILQ_ENTRY(storage_record) link, unsaved_link;
	struct lookup_entry lookup_entries[2];
	/* Whether it is in control->unsaved_history, and if so, never was saved. */
	bool is_unsaved, is_new;
	uuid_t storage;
	bool was_saved;
	struct crypto_mark mark; /* zeroes if it was never encrypted */
	uint64_t birth;
	char label[]; /* empty unless it is a file or a device */
};

void history_clear(struct control *control);
/* Empties control->unsaved_history, once the saved state has those records. */
void history_note_saved(struct control *control);
/* Before a volume is opened: tells an encrypted one about its base's key. */
void history_advise(struct control *control, struct volume_config *config);
/* After it is opened, and before anything is derived from its origin. */
int history_recall(struct control *control, struct volume *volume,
		   struct error *error);
/*
 * For a volume that a failed call made, and that nothing uses. Its key is
 * forgotten if it encrypted nothing, or the storage would pass for ciphertext.
 */
void history_retract(struct control *control, struct volume *volume);
/* Fails if @volume would show hosts its ciphertext, unless it is raw. */
int history_check_keyless(struct control *control, struct volume *volume,
			  struct error *error);
/* Whether the saved state knew the storage that @volume now has. */
bool history_was_saved(struct control *control, const struct volume *volume);
/* Whether this file is the last that the saved state knew at its path. */
bool history_is_latest(struct control *control, const struct origin *file);
/* Notes that hosts know @origin->storage by that birth and label. */
int history_add(struct control *control, const struct origin *origin,
		struct error *error);

#endif
