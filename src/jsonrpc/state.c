// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "jsonrpc/delta.h"
#include "jsonrpc/journal.h"
#include "jsonrpc/json_file.h"
#include "jsonrpc/methods/methods.h"
#include "jsonrpc/missing.h"
#include "jsonrpc/record.h"
#include "jsonrpc/saved_identity.h"
#include "jsonrpc/state.h"

/* The second format is the first with a journal, which older releases would miss. */
#define PLAIN_VERSION 1
#define FORMAT_VERSION 2
#define FILE_NAME "config.json"
#define DRAFT_NAME "config.json.new"

/* A file with at most this many calls and records is rewritten for each change. */
#define MOST_WITHOUT_JOURNAL 64
/* The journal is folded into the file once no change has come for this long. */
#define FOLD_AFTER_NS (5 * NS_PER_S)

struct state {
	const char *directory;
	int fd;
	struct json_object *options; /* that the configuration began with */
	bool changed; /* since then, by RPC or by hand */
	struct json_object *restored; /* the document, until state_follow() */
	/* What the file held when we last read or wrote it, and its status then. */
	struct json_object *known;
	struct stat known_status;
	bool behind; /* it must be written as soon as it can be, even with no change */
	struct state_journal journal;
	uint64_t fold_at;
};

/* Sets *@postponed to the number of calls, at the end, that wait for a disk. */
static struct json_object *record(struct control *control, size_t *postponed)
{
	struct json_object *document = json_object_new_object(), *calls;
	char digest[UUID_STR_LEN];

	put_number(document, "version", PLAIN_VERSION);
	json_object_object_add(document, "options",
			       json_object_get(control->state->options));
	put_flag(document, "changed", control->state->changed);
	identity_save(control, document);
	calls = put_array(document, "config");
	for (size_t i = 0; config_parts[i].name; i++) {
		size_t before = json_object_array_length(calls);

		config_parts[i].record(calls, control);
		*postponed = json_object_array_length(calls) - before;
	}
	/* If this no longer matches, someone has edited the calls. */
	if (!control->state->changed) {
		record_digest(calls, digest);
		put_text(document, "digest", digest);
	}
	return document;
}

static int write_draft(struct state *state, struct json_object *document)
{
	const char *text = json_object_to_json_string_ext(
		document, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
				  JSON_C_TO_STRING_NOSLASHESCAPE);
	int fd = openat(state->fd, DRAFT_NAME,
			O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	bool failed = fd < 0 || !text || dprintf(fd, "%s\n", text) < 0 ||
		      fsync(fd);
	int problem = errno;

	if (fd >= 0)
		close(fd);
	if (failed)
		unlinkat(state->fd, DRAFT_NAME, 0);
	errno = problem;
	return failed ? -1 : 0;
}

static void remember_file(struct state *state, struct json_object *document)
{
	json_object_put(state->known);
	state->known = json_object_get(document);
	fstatat(state->fd, FILE_NAME, &state->known_status, 0);
}

static bool has_known_status(const struct state *state, const struct stat *now)
{
	const struct stat *known = &state->known_status;

	return now->st_ino == known->st_ino && now->st_size == known->st_size &&
	       !memcmp(&now->st_ctim, &known->st_ctim, sizeof(now->st_ctim));
}

/* A file that is missing or cannot be opened holds no edit to keep. */
static bool is_edited_since(const struct state *state)
{
	int fd = openat(state->fd, FILE_NAME, O_RDONLY | O_CLOEXEC);
	struct json_file file = {};
	struct stat now;
	bool edited;

	if (fd < 0)
		return false;
	edited = fstat(fd, &now) || !has_known_status(state, &now);
	/* It may only have been touched, or replaced with a copy of itself. */
	if (edited && !json_file_read(&file, fd, &(struct error){}))
		edited = !json_object_equal(file.document, state->known);
	json_file_free(&file);
	close(fd);
	return edited;
}

static int replace_file(struct state *state, struct json_object *document,
			size_t postponed, struct error *error)
{
	state_journal_retire(state->fd, document);
	if (write_draft(state, document) ||
	    renameat(state->fd, DRAFT_NAME, state->fd, FILE_NAME))
		return fail_errno(error, "cannot save the configuration in %s",
				  state->directory);
	remember_file(state, document);
	if (!fsync(state->fd)) {
		state_journal_restart(&state->journal, document, postponed);
		return 0;
	}
	/*
	 * It is too late to refuse the change, since a restart would find the new
	 * file. A power loss may bring back the old one, which needs its journal.
	 */
	log_line("%s: the latest change may not survive a power loss: %s",
		 state->directory, strerror(errno));
	state_journal_close(&state->journal);
	return 0;
}

static size_t length_of(struct json_object *document, const char *list)
{
	return json_object_array_length(json_object_object_get(document, list));
}

static void offer_journal(struct json_object *document)
{
	uuid_t id;

	if (length_of(document, "config") +
		    length_of(document, HISTORY_MEMBER) <=
	    MOST_WITHOUT_JOURNAL)
		return;
	uuid_generate_random(id);
	put_number(document, "version", FORMAT_VERSION);
	put_uuid(document, JOURNAL_MEMBER, id);
}

static void make_plain(struct json_object *document)
{
	put_number(document, "version", PLAIN_VERSION);
	json_object_object_del(document, JOURNAL_MEMBER);
}

static int write_state(struct control *control, bool is_last,
		       struct error *error)
{
	struct state *state = control->state;
	struct json_object *document;
	size_t postponed = 0;
	int result;

	if (is_edited_since(state)) {
		/* If the file is now removed, nothing else would write it again. */
		state->behind = true;
		return fail(
			error, EBUSY,
			"%s/" FILE_NAME
			" has been edited while the target runs; restart the target to use the edit, or remove the file to drop it",
			state->directory);
	}
	document = record(control, &postponed);
	/* A journal is only for changes after the first, and so never alters that flag. */
	if (!is_last && state->changed)
		offer_journal(document);
	result = replace_file(state, document, postponed, error);
	json_object_put(document);
	if (result)
		return result;
	history_note_saved(control);
	state->behind = false;
	return 0;
}

/*
 * Returns false if the whole file must be written instead. That is so once the
 * journal has outgrown the file, which spreads the cost evenly over the changes.
 */
static bool append_change(struct control *control)
{
	struct state *state = control->state;
	struct state_journal *journal = &state->journal;
	struct json_object *delta;
	struct stat now;
	bool appended;

	if (!journal->header || control->restoring ||
	    journal->postponed != control->postponed_count ||
	    journal->length > state->known_status.st_size ||
	    fstatat(state->fd, FILE_NAME, &now, 0) ||
	    !has_known_status(state, &now))
		return false;
	delta = delta_record(control);
	appended = delta && state_journal_append(journal, delta);
	json_object_put(delta);
	if (appended)
		history_note_saved(control);
	state->fold_at = now_ns() + FOLD_AFTER_NS;
	return appended;
}

static int save_change(struct control *control, struct error *error)
{
	struct state *state = control->state;
	bool changed_before = state->changed;

	/* A disk that comes back only completes what was asked for. */
	state->changed |= !control->restoring;
	if (append_change(control) || !write_state(control, false, error))
		return 0;
	state->changed = changed_before;
	state->behind |= state->journal.has_stray_line;
	/* The change may take effect regardless, and no later delta would include it. */
	state_journal_close(&state->journal);
	return error->code;
}

static bool is_up_to_date(struct control *control)
{
	struct json_object *document = record(control, &(size_t){ 0 });
	bool same = json_object_equal(document, control->state->restored);

	json_object_put(document);
	return same;
}

int state_follow(struct state *state, struct control *control,
		 struct error *error)
{
	int result;

	control->state = state;
	control->save = save_change;
	result = is_up_to_date(control) ? 0 :
					  write_state(control, false, error);
	if (means_full(result)) {
		log_line(
			"%s; serving all the same, and saving when there is room",
			error->text);
		/*
		 * The old file holds a configuration that new options have
		 * replaced, and a restart must not bring it back.
		 */
		if (!state->restored)
			unlinkat(state->fd, FILE_NAME, 0);
		state->behind = true;
		result = 0;
	}
	json_object_put(state->restored);
	state->restored = NULL;
	return result;
}

void state_catch_up(struct control *control)
{
	struct state *state = control->state;
	struct error ignored;

	if (!state)
		return;
	if (state->behind && !write_state(control, false, &ignored))
		log_line("saved the configuration in %s", state->directory);
	if (state->journal.length && now_ns() >= state->fold_at) {
		state->fold_at = now_ns() + FOLD_AFTER_NS;
		write_state(control, false, &ignored);
	}
}

void state_finish(struct control *control)
{
	struct state *state = control->state;
	struct error error;

	if (state &&
	    (state->behind || *text_of(state->known, JOURNAL_MEMBER)) &&
	    write_state(control, true, &error))
		log_line("%s", error.text);
}

/*
 * State from the first release is migrated by looking at its disks, so they must
 * all be there. A target that would have nothing for hosts does not start either.
 */
static int replay(struct control *control, const struct json_file *file,
		  struct error *error)
{
	struct json_object *document = file->document;
	struct json_object *calls = json_object_object_get(document, "config");
	bool may_postpone = json_object_object_get(document, HISTORY_MEMBER);
	struct error first_missing = {};

	for (size_t i = 0; i < json_object_array_length(calls); i++) {
		struct json_object *call = json_object_array_get_idx(calls, i);
		bool postponed;

		identity_migrate(control, document, call);
		if (!method_replay(control, call, error))
			continue;
		postponed = may_postpone &&
			    !missing_postpone(control, call, error);
		method_name_in(call, error);
		fail_within(error, "line %u, entry %zu",
			    json_file_line_of(file, call, calls), i + 1);
		if (!postponed)
			return error->code;
		if (!first_missing.code)
			first_missing = *error;
	}
	*error = first_missing;
	return missing_leaves_nothing(control) ? error->code : 0;
}

/* A file without a digest counts as edited, because an edit must not be lost. */
static bool may_be_edited(struct json_object *document)
{
	const char *saved = json_object_get_string(
		json_object_object_get(document, "digest"));
	char digest[UUID_STR_LEN];

	record_digest(json_object_object_get(document, "config"), digest);
	return !saved || strcmp(saved, digest);
}

static bool is_given(struct json_object *option)
{
	return json_object_is_type(option, json_type_array) ?
		       json_object_array_length(option) > 0 :
		       json_object_get_boolean(option);
}

/*
 * An option that is newer than the file is not in it, and counts only if it is
 * given now. --allow-any-host never does, since it names what was once the default.
 */
static bool began_with(struct json_object *saved, struct json_object *options)
{
	if (!json_object_is_type(saved, json_type_object) ||
	    (!json_object_object_get(saved, "nqn") &&
	     !json_object_object_get(saved, "config")))
		return false;
	json_object_object_foreach(saved, name, value) {
		if (!json_object_equal(value,
				       json_object_object_get(options, name)))
			return false;
	}
	json_object_object_foreach(options, newer, setting) {
		if (strcmp(newer, "allow-any-host") && is_given(setting) &&
		    !json_object_object_get_ex(saved, newer, NULL))
			return false;
	}
	return true;
}

static int adopt(struct state *state, struct control *control,
		 struct json_file *file, struct error *error)
{
	struct json_object *document = file->document;
	struct json_object *calls = json_object_object_get(document, "config");
	struct json_object *options =
		json_object_object_get(document, "options");
	struct json_object *changed =
		json_object_object_get(document, "changed");
	int version = json_object_get_int(
		json_object_object_get(document, "version"));

	if (version > FORMAT_VERSION)
		return fail(
			error, EINVAL,
			"it has format %d, from a later release; this one reads %d",
			version, FORMAT_VERSION);
	if (version < 1 || !json_object_is_type(calls, json_type_array))
		return fail(error, EINVAL,
			    "it lacks a version or a config list");
	if (file->text)
		json_file_find_lines(file);
	if (identity_restore(control, document, error))
		return error->code;
	state->changed = !changed || json_object_get_boolean(changed) ||
			 may_be_edited(document);
	if (state->options && !began_with(options, state->options)) {
		/*
		 * A file that was never changed, or has no calls, holds nothing
		 * to lose.
		 */
		if (!state->changed || !json_object_array_length(calls)) {
			state->changed = false;
			return 0;
		}
		return fail(
			error, EEXIST,
			"it may hold changes made by RPC or by hand, and did not begin with these options; to keep it, leave out --config, --nqn, --volume, --listen, --allow-host and --allow-any-host");
	}
	json_object_put(state->options);
	state->options = json_object_get(options);
	state->restored = json_object_get(document);
	return replay(control, file, error) ?: 1;
}

/* Returns 1 if there is a file. Call json_file_free() in any case. */
static int read_file(struct state *state, struct json_file *file,
		     struct error *error)
{
	int fd = openat(state->fd, FILE_NAME, O_RDONLY | O_CLOEXEC), result;

	*file = (struct json_file){};
	if (fd < 0)
		return errno == ENOENT ? 0 :
					 fail_errno(error, "cannot read it");
	result = json_file_read(file, fd, error);
	close(fd);
	json_object_put(state->known);
	state->known = json_object_get(file->document);
	state->known_status = file->status;
	return result ?: 1;
}

/*
 * The journal is folded into the file before any call is replayed. If one fails,
 * the administrator then finds everything in the file, and is free to edit it.
 */
static int read_whole(struct state *state, struct json_file *file,
		      struct error *error)
{
	int result = read_file(state, file, error);
	struct json_object *merged;

	if (!result && !faccessat(state->fd, JOURNAL_NAME, F_OK, 0))
		log_line(
			"%s: dropping the journal, since there is no " FILE_NAME,
			state->directory);
	if (result <= 0 || json_object_get_int(json_object_object_get(
				   file->document, "version")) > FORMAT_VERSION)
		return result;
	if (state_journal_read(state->fd, file->document, &merged, error))
		return error->code;
	if (!merged)
		return 1;
	make_plain(merged);
	result = replace_file(state, merged, 0, &(struct error){});
	json_file_free(file);
	/* A full file system must not prevent the start. There are then no line numbers. */
	if (result) {
		*file = (struct json_file){ .document = merged };
		return 1;
	}
	json_object_put(merged);
	return read_file(state, file, error);
}

int state_restore(struct state *state, struct control *control,
		  struct json_object *options, struct error *error)
{
	struct json_file file;
	int result = read_whole(state, &file, error);

	state->options = json_object_get(options);
	control->restoring = true;
	if (result > 0)
		result = adopt(state, control, &file, error);
	control->restoring = false;
	json_file_free(&file);
	if (result < 0)
		fail_within(error,
			    "cannot restore %s/" FILE_NAME
			    " (which you may edit or remove)",
			    state->directory);
	return result;
}

struct state *state_open(const char *directory, struct error *error)
{
	bool made = !mkdir(directory, 0700);
	struct state *state;
	int fd;

	if (!made && errno != EEXIST) {
		fail_errno(error, "cannot create %s", directory);
		return NULL;
	}
	if (made && flush_folder_of(directory, error))
		return NULL;
	fd = open_claimed(directory, O_RDONLY | O_DIRECTORY, true, error);
	if (fd < 0)
		return NULL;
	state = malloc(sizeof(*state));
	if (!state) {
		close(fd);
		fail_memory(error);
		return NULL;
	}
	*state = (struct state){ directory, fd, .journal = { fd, -1 } };
	return state;
}

void state_close(struct state *state)
{
	if (!state)
		return;
	state_journal_close(&state->journal);
	close(state->fd);
	json_object_put(state->options);
	json_object_put(state->restored);
	json_object_put(state->known);
	free(state);
}
