// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "jsonrpc/delta.h"
#include "jsonrpc/journal.h"
#include "jsonrpc/record.h"

#define JOURNAL_VERSION 1
#define PREFIX_LENGTH 9
#define RETIRED_MEMBER "retired_journal"

void state_journal_close(struct state_journal *journal)
{
	if (journal->fd >= 0)
		close(journal->fd);
	json_object_put(journal->header);
	journal->fd = -1;
	journal->header = NULL;
}

void state_journal_restart(struct state_journal *journal,
			   struct json_object *document, size_t postponed)
{
	const char *id = text_of(document, JOURNAL_MEMBER);
	char digest[UUID_STR_LEN];

	state_journal_close(journal);
	*journal =
		(struct state_journal){ journal->folder, -1, NULL, postponed };
	unlinkat(journal->folder, JOURNAL_NAME, 0);
	if (!*id)
		return;
	record_digest(document, digest);
	journal->header = json_object_new_object();
	put_number(journal->header, "version", JOURNAL_VERSION);
	put_text(journal->header, "id", id);
	put_text(journal->header, "digest", digest);
	put_number(journal->header, "postponed", postponed);
}

static void make_prefix(char prefix[PREFIX_LENGTH + 1], const char *text,
			size_t length)
{
	snprintf(prefix, PREFIX_LENGTH + 1, "%08x ",
		 crc32_gzip_refl(0, (const unsigned char *)text, length));
}

static bool append_line(struct state_journal *journal,
			struct json_object *value)
{
	size_t length;
	const char *text = json_object_to_json_string_length(
		value, JSON_C_TO_STRING_NOSLASHESCAPE, &length);
	char prefix[PREFIX_LENGTH + 1];

	if (!text)
		return false;
	make_prefix(prefix, text, length);
	if (dprintf(journal->fd, "%s%s\n", prefix, text) >= 0 &&
	    !fdatasync(journal->fd)) {
		journal->length += PREFIX_LENGTH + length + 1;
		return true;
	}
	/* The call may yet be refused, so a restart must not find this line. */
	journal->has_stray_line = ftruncate(journal->fd, journal->length) ||
				  fdatasync(journal->fd);
	return false;
}

static bool is_ready(struct state_journal *journal)
{
	struct stat status;

	/* Someone may have removed it. */
	if (journal->fd >= 0)
		return !fstat(journal->fd, &status) && status.st_nlink;
	journal->fd = openat(journal->folder, JOURNAL_NAME,
			     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return journal->fd >= 0 && append_line(journal, journal->header) &&
	       !fsync(journal->folder);
}

bool state_journal_append(struct state_journal *journal,
			  struct json_object *delta)
{
	if (journal->header && is_ready(journal) && append_line(journal, delta))
		return true;
	state_journal_close(journal);
	return false;
}

/* Returns NULL unless the line is whole. */
static struct json_object *parse_line(const char *line, size_t length)
{
	char prefix[PREFIX_LENGTH + 1];

	if (length <= PREFIX_LENGTH || line[length - 1] != '\n')
		return NULL;
	make_prefix(prefix, line + PREFIX_LENGTH, length - PREFIX_LENGTH - 1);
	if (memcmp(line, prefix, PREFIX_LENGTH))
		return NULL;
	return json_tokener_parse(line + PREFIX_LENGTH);
}

static FILE *open_journal(int folder)
{
	int fd = openat(folder, JOURNAL_NAME, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

void state_journal_retire(int folder, struct json_object *document)
{
	FILE *file = open_journal(folder);
	struct json_object *header = NULL;
	char line[256];

	json_object_object_del(document, RETIRED_MEMBER);
	if (!file)
		return;
	if (fgets(line, sizeof(line), file))
		header = parse_line(line, strlen(line));
	if (header)
		put_text(document, RETIRED_MEMBER, text_of(header, "id"));
	json_object_put(header);
	fclose(file);
}

/* A crash cannot join a whole record to the next; only damage to its newline can. */
static bool joins_two_records(const char *line, size_t length)
{
	uint32_t stated = strtoul(line, NULL, 16), crc = 0;

	for (size_t at = PREFIX_LENGTH; at + 2 < length; at++) {
		crc = crc32_gzip_refl(crc, (const unsigned char *)line + at, 1);
		if (crc == stated)
			return true;
	}
	return false;
}

static int read_lines(FILE *file, struct json_object *lines,
		      struct error *error)
{
	size_t room = 0, torn_bytes = 0;
	bool is_damaged = false;
	char *line = NULL;
	ssize_t length;

	while (!is_damaged && (length = getline(&line, &room, file)) > 0) {
		struct json_object *value = parse_line(line, length);

		is_damaged = torn_bytes ||
			     (!value && joins_two_records(line, length));
		torn_bytes = value ? 0 : length;
		if (value && !is_damaged)
			json_object_array_add(lines, value);
		else
			json_object_put(value);
	}
	free(line);
	if (is_damaged)
		return fail(
			error, EINVAL,
			"line %zu of its " JOURNAL_NAME
			" is damaged; to start without the changes from there on, cut them off",
			json_object_array_length(lines) + 1);
	if (torn_bytes)
		log_line("ignoring the last %zu bytes of the " JOURNAL_NAME
			 ", which are not a whole change",
			 torn_bytes);
	return feof(file) ? 0 :
			    fail_errno(error, "cannot read its " JOURNAL_NAME);
}

static int merge(struct json_object *document, struct json_object *lines,
		 struct json_object **merged, struct error *error)
{
	struct json_object *header = json_object_array_get_idx(lines, 0);
	int version =
		json_object_get_int(json_object_object_get(header, "version"));
	size_t postponed = json_object_get_uint64(
		json_object_object_get(header, "postponed"));
	char digest[UUID_STR_LEN];

	if (json_object_array_length(lines) < 2 ||
	    !strcmp(text_of(header, "id"), text_of(document, RETIRED_MEMBER)))
		return 0;
	if (version != JOURNAL_VERSION)
		return fail(error, EINVAL,
			    "its " JOURNAL_NAME
			    " has format %d; this release reads %d",
			    version, JOURNAL_VERSION);
	record_digest(document, digest);
	if (strcmp(text_of(header, "digest"), digest))
		return fail(
			error, EEXIST,
			"it was edited while the " JOURNAL_NAME
			" beside it held later changes; undo the edit to keep those, or remove the " JOURNAL_NAME
			" to drop them");
	json_object_array_del_idx(lines, 0, 1);
	*merged = delta_apply(document, postponed, lines);
	return *merged ?
		       0 :
		       fail(error, EINVAL, "its " JOURNAL_NAME " is malformed");
}

int state_journal_read(int folder, struct json_object *document,
		       struct json_object **merged, struct error *error)
{
	FILE *file = open_journal(folder);
	struct json_object *lines;
	int result;

	*merged = NULL;
	if (!file)
		return errno == ENOENT ?
			       0 :
			       fail_errno(error,
					  "cannot read its " JOURNAL_NAME);
	lines = json_object_new_array();
	result = read_lines(file, lines, error) ?:
			 merge(document, lines, merged, error);
	json_object_put(lines);
	fclose(file);
	return result;
}
