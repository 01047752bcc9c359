// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A note is a symbolic link, which needs no block of a file system that is full. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "volume/loss.h"
#include "volume/notes.h"

#define PREFIX "lost-"
#define NUMBER_SIZE 24

struct note {
	int folder; /* negative if it cannot be opened */
	char name[sizeof(PREFIX) + UUID_STR_LEN];
};

static struct note locate(const uuid_t key, struct error *error)
{
	struct note note = { notes_open_folder(error), PREFIX };

	uuid_unparse_lower(key, note.name + strlen(PREFIX));
	return note;
}

void loss_record(const uuid_t key, uint64_t position)
{
	struct error error = {};
	struct note note = locate(key, &error);
	char number[NUMBER_SIZE];

	snprintf(number, sizeof(number), "%" PRIu64, position);
	if (note.folder >= 0) {
		unlinkat(note.folder, note.name, 0);
		if (symlinkat(number, note.folder, note.name) ||
		    (fsync(note.folder) && errno != EINVAL))
			fail_errno(&error, "cannot write %s", note.name);
		close(note.folder);
	}
	if (error.code)
		log_line("the next target will not know of lost writes: %s",
			 error.text);
}

bool loss_recall(const uuid_t key, uint64_t *position)
{
	struct note note = locate(key, &(struct error){});
	char number[NUMBER_SIZE] = "";

	if (note.folder < 0)
		return false;
	if (readlinkat(note.folder, note.name, number, sizeof(number) - 1) >
		    0 &&
	    position)
		*position = strtoull(number, NULL, 10);
	close(note.folder);
	return *number;
}

void loss_forget(const uuid_t key)
{
	struct note note = locate(key, &(struct error){});

	if (note.folder < 0)
		return;
	unlinkat(note.folder, note.name, 0);
	close(note.folder);
}

static void *write_note(void *key)
{
	loss_record(key, 0);
	return NULL;
}

/* The note's folder may be on the failing disk, so the caller must not wait for it. */
void loss_note_soon(struct loss *loss, const uuid_t key)
{
	if (loss->has_writer)
		return;
	uuid_copy(loss->key, key);
	loss->has_writer =
		!pthread_create(&loss->writer, NULL, write_note, loss->key);
}

void loss_report(struct loss *loss, const uuid_t key,
		 const struct volume_io *io)
{
	if (volume_io_reaches_host(io))
		loss->reported = true;
	else if (!io->volume->inherited_loss)
		loss_note_soon(loss, key);
}

void loss_settle(struct loss *loss, const uuid_t key,
		 const struct volume *volume, bool has_lost)
{
	if (loss->has_writer)
		pthread_join(loss->writer, NULL);
	if (loss->reported || (loss->has_writer && volume->loss_noted_above))
		loss_forget(key);
	else if (has_lost && !volume->loss_noted_above)
		loss_record(key, 0);
}

void loss_log(const char *label)
{
	log_line(
		"%s: writes that were cached earlier are lost; flushes fail until a host has seen that and the volume is opened again",
		label);
}
