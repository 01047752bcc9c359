// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "control/history.h"
#include "control/volume_list.h"
#include "volume/file/file.h"
#include "volume/peek.h"

/* Records that are kept beyond one for each volume. The oldest go first. */
#define SPARE_RECORDS 1024
/* They go this many at a time, since finding them passes over those in use. */
#define FORGOTTEN_AT_ONCE 64

static struct storage_record *find(struct control *control,
				   const uuid_t storage)
{
	struct storage_record *record;

	LOOKUP_FOREACH(record, &control->history_lookup, lookup_uuid(storage)) {
		if (!memcmp(record->storage, storage, sizeof(uuid_t)))
			break;
	}
	return record;
}

static void note_unsaved(struct control *control, struct storage_record *record)
{
	if (!record->is_unsaved)
		TAILQ_INSERT_TAIL(&control->unsaved_history, record,
				  unsaved_link);
	record->is_unsaved = true;
}

static void note_saved(struct control *control, struct storage_record *record)
{
	if (record->is_unsaved)
		TAILQ_REMOVE(&control->unsaved_history, record, unsaved_link);
	record->is_unsaved = false;
	record->is_new = false;
}

void history_note_saved(struct control *control)
{
	while (!TAILQ_EMPTY(&control->unsaved_history))
		note_saved(control, TAILQ_FIRST(&control->unsaved_history));
}

static void forget(struct control *control, struct storage_record *record)
{
	note_saved(control, record);
	lookup_remove(record->lookup_entries,
		      ARRAY_SIZE(record->lookup_entries));
	TAILQ_REMOVE(&control->history, record, link);
	control->history_count--;
	free(record);
}

void history_clear(struct control *control)
{
	while (!TAILQ_EMPTY(&control->history))
		forget(control, TAILQ_FIRST(&control->history));
}

static bool is_in_use(struct control *control,
		      const struct storage_record *record)
{
	struct volume *volume;

	VOLUMES_FOREACH_WITH(volume, control, record->storage) {
		if (!memcmp(volume->origin.storage, record->storage,
			    sizeof(uuid_t)))
			break;
	}
	return volume;
}

static void make_room(struct control *control)
{
	unsigned int most = control->volume_count + SPARE_RECORDS;
	struct storage_record *record, *next;

	if (control->history_count < most)
		return;
	TAILQ_FOREACH_SAFE(record, &control->history, link, next) {
		if (control->history_count <= most - FORGOTTEN_AT_ONCE)
			return;
		if (!is_in_use(control, record))
			forget(control, record);
	}
}

static uint32_t hash_of_birth(const struct origin *origin)
{
	return lookup_text(origin->label) ^
	       lookup_hash(&origin->birth, sizeof(origin->birth));
}

static struct storage_record *
add(struct control *control, const struct origin *origin, struct error *error)
{
	size_t label_size = strlen(origin->label) + 1;
	struct storage_record *record = calloc(1, sizeof(*record) + label_size);

	if (!record) {
		fail_memory(error);
		return NULL;
	}
	uuid_copy(record->storage, origin->storage);
	record->birth = origin->birth;
	memcpy(record->label, origin->label, label_size);
	TAILQ_INSERT_TAIL(&control->history, record, link);
	lookup_add(&control->history_lookup, &record->lookup_entries[0],
		   lookup_uuid(origin->storage), record);
	if (*origin->label)
		lookup_add(&control->history_lookup, &record->lookup_entries[1],
			   hash_of_birth(origin), record);
	control->history_count++;
	record->is_new = true;
	note_unsaved(control, record);
	return record;
}

int history_add(struct control *control, const struct origin *origin,
		struct error *error)
{
	struct storage_record *record = add(control, origin, error);

	if (!record)
		return error->code;
	record->was_saved = true;
	return 0;
}

/* Volumes that are still to be restored would seem to be out of use. */
static struct storage_record *add_new(struct control *control,
				      const struct origin *origin,
				      struct error *error)
{
	if (!control->restoring)
		make_room(control);
	return add(control, origin, error);
}

void history_advise(struct control *control, struct volume_config *config)
{
	struct storage_record *record;

	if (config->kind != &crypto_kind)
		return;
	record = find(control, config->base->origin.storage);
	if (record)
		crypto_config(config)->earlier = record->mark;
}

/* Files that were made in one tick of the clock have the same time of birth. */
static bool has_twin(struct control *control, const struct origin *origin)
{
	struct storage_record *record;

	LOOKUP_FOREACH(record, &control->history_lookup,
		       hash_of_birth(origin)) {
		if (record->birth == origin->birth &&
		    !strcmp(record->label, origin->label))
			break;
	}
	return record;
}

static int recall_origin(struct control *control, struct origin *origin,
			 struct error *error)
{
	struct storage_record *record = find(control, origin->storage);

	if (record && *record->label) {
		origin->birth = record->birth;
		memcpy(origin->label, record->label, strlen(record->label) + 1);
	}
	if (record)
		return 0;
	if (has_twin(control, origin))
		origin_label_by_storage(origin);
	return add_new(control, origin, error) ? 0 : error->code;
}

static int note_key(struct control *control, const struct volume *volume,
		    struct error *error)
{
	const struct volume *base = volume->config.base;
	struct storage_record *record = find(control, base->origin.storage);
	struct origin origin = {};

	/* Memory is new at each start, and must not fill the history. */
	if (uuid_is_null(base->origin.storage) ||
	    (control->restoring && base->starts_empty))
		return 0;
	uuid_copy(origin.storage, base->origin.storage);
	record = record ?: add_new(control, &origin, error);
	if (!record)
		return error->code;
	record->mark = crypto_mark_of(&volume->config);
	note_unsaved(control, record);
	return 0;
}

int history_recall(struct control *control, struct volume *volume,
		   struct error *error)
{
	if (volume->config.kind == &file_kind)
		return recall_origin(control, &volume->origin, error);
	if (volume->config.kind == &crypto_kind)
		return note_key(control, volume, error);
	return 0;
}

void history_retract(struct control *control, struct volume *volume)
{
	struct storage_record *record;

	if (volume->config.kind != &crypto_kind || !crypto_unmark_base(volume))
		return;
	record = find(control, volume->config.base->origin.storage);
	if (!record)
		return;
	record->mark = crypto_config(&volume->config)->earlier;
	note_unsaved(control, record);
}

int history_check_keyless(struct control *control, struct volume *volume,
			  struct error *error)
{
	struct storage_record *record = find(control, volume->origin.storage);
	struct crypto_mark none = {};

	/* Reading a volume that is away would hold up the start. */
	if (!volume_needs_vetting(volume) || volume->stored_on ||
	    (control->restoring && volume->may_be_away))
		return 0;
	return crypto_vet_keyless(volume, record ? &record->mark : &none,
				  error);
}

bool history_was_saved(struct control *control, const struct volume *volume)
{
	struct storage_record *record =
		find(control, volume_bottom(volume)->origin.storage);

	return record && record->was_saved;
}

bool history_is_latest(struct control *control, const struct origin *file)
{
	struct storage_record *record = find(control, file->storage);

	if (!record || !record->was_saved)
		return false;
	while ((record = TAILQ_NEXT(record, link)) &&
	       strcmp(record->label, file->label))
		;
	return !record;
}
