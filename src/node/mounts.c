// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "node/mounts.h"
#include "node/text.h"

#define MAX_WORDS 32
#define BLANKS " \t"

/* Which word of its line, counting the line's name as 0. */
enum { DEVICE_SOURCE = 1, DEVICE_MOUNTPOINT = 4, DEVICE_TYPE = 7 };
enum { BYTES_READ = 5, BYTES_WRITTEN };
enum { XPRT_NAME = 1, XPRT_CONNECTS = 4, XPRT_REGIONS = 25 };
enum { OP_CALLS = 1, OP_TRANSMISSIONS, OP_TIMEOUTS, OP_RTT_MS = 7 };
enum { FSTAB_MOUNTPOINT = 1, FSTAB_OPTIONS = 3 };

/* Words past the end of the line are empty. */
static void split(char *line, char *words[MAX_WORDS])
{
	static char none[1];
	char *rest;

	for (int i = 0; i < MAX_WORDS; i++)
		words[i] = strtok_r(i ? NULL : line, BLANKS, &rest) ?: none;
}

/* The kernel and fstab write a space as \040. */
static char *unescape(char *word)
{
	char *to = word;

	for (const char *from = word; *from; from++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (from[1] - '0') << 6 | (from[2] - '0') << 3 |
				(from[3] - '0');
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return word;
}

static uint64_t number_in(const char *word)
{
	return strtoull(word, NULL, 10);
}

static void add(struct json_object *mount, const char *name, uint64_t amount)
{
	json_object_object_add(
		mount, name,
		json_object_new_uint64(field_number(mount, name) + amount));
}

static void take_options(struct json_object *mount, char *options)
{
	char *value;

	while ((value = strsep(&options, ","))) {
		const char *name = strsep(&value, "=");

		if (value && !strcmp(name, "vers"))
			put_printable(mount, "version", value);
		else if (value && text_lists("rsize wsize", " ", name))
			add(mount, name, number_in(value));
	}
}

/*
 * Both rpcrdma and we call ourselves "rdma". It allocates memory regions as it
 * connects, and counts them; we have none.
 */
static void take_transport(struct json_object *mount, char **words)
{
	const char *name = words[XPRT_NAME];
	bool rdma = !strcmp(name, "rdma");

	if (rdma && number_in(words[XPRT_REGIONS]))
		name = "verbs";
	else if (rdma && *words[XPRT_REGIONS] &&
		 number_in(words[XPRT_CONNECTS]))
		name = "kfabric";
	if (!field(mount, "transport") ||
	    !strcmp(field_text(mount, "transport"), "rdma"))
		put_printable(mount, "transport", name);
	add(mount, "transports", 1);
}

static void take_operation(struct json_object *mount, char **words)
{
	uint64_t calls = number_in(words[OP_CALLS]);
	uint64_t sent = number_in(words[OP_TRANSMISSIONS]);

	add(mount, "rpcs", calls);
	add(mount, "rpc_us", number_in(words[OP_RTT_MS]) * 1000);
	add(mount, "retransmissions", MAX(sent, calls) - calls);
	add(mount, "timeouts", number_in(words[OP_TIMEOUTS]));
	/* NFS 4.2 reads with the second, but not over RDMA. */
	if (text_lists("READ: READ_PLUS:", " ", words[0]))
		add(mount, "reads", calls);
	else if (!strcmp(words[0], "WRITE:"))
		add(mount, "writes", calls);
}

static void take_line(struct json_object *mount, char **words, bool *per_op)
{
	if (*per_op && *words[OP_RTT_MS]) {
		take_operation(mount, words);
	} else if (!strcmp(words[0], "per-op")) {
		*per_op = true;
	} else if (!strcmp(words[0], "opts:")) {
		take_options(mount, words[1]);
	} else if (!strcmp(words[0], "xprt:")) {
		take_transport(mount, words);
	} else if (!strcmp(words[0], "bytes:")) {
		add(mount, "bytes_read", number_in(words[BYTES_READ]));
		add(mount, "bytes_written", number_in(words[BYTES_WRITTEN]));
	}
}

/* NULL unless it is an NFS mount. Of any kind, it hides what was there. */
static struct json_object *start_mount(struct json_object *by_place,
				       char **words)
{
	const char *place = unescape(words[DEVICE_MOUNTPOINT]);
	struct json_object *mount;

	json_object_object_del(by_place, place);
	if (!text_lists("nfs nfs4", " ", words[DEVICE_TYPE]))
		return NULL;
	mount = put_object(by_place, place);
	put_printable(mount, "mountpoint", place);
	put_printable(mount, "source", unescape(words[DEVICE_SOURCE]));
	return mount;
}

struct json_object *mounts_parse(char *text)
{
	struct json_object *by_place = json_object_new_object(), *mount = NULL;
	struct json_object *mounts = json_object_new_array();
	struct json_object_iter each;
	char *line, *words[MAX_WORDS];
	bool per_op = false;

	while ((line = strsep(&text, "\n"))) {
		bool indented = !*line || strchr(BLANKS, *line);

		split(line, words);
		if (!indented && text_lists("device no", " ", words[0])) {
			mount = start_mount(by_place, words);
			per_op = false;
		} else if (mount) {
			take_line(mount, words, &per_op);
		}
	}
	json_object_object_foreachC(by_place, each)
		json_object_array_add(mounts, json_object_get(each.val));
	json_object_put(by_place);
	return mounts;
}

struct json_object *mounts_find(struct json_object *mounts,
				const char *mountpoint)
{
	struct json_object *mount;

	for_each_row(mount, mounts) {
		if (!strcmp(field_text(mount, "mountpoint"), mountpoint))
			return mount;
	}
	return NULL;
}

void mounts_add_requests(struct json_object *mounts, char *fstab)
{
	char *line, *option, *words[MAX_WORDS];
	struct json_object *mount;

	while ((line = strsep(&fstab, "\n"))) {
		split(line, words);
		mount = mounts_find(mounts, unescape(words[FSTAB_MOUNTPOINT]));
		if (!mount || *words[0] == '#')
			continue;
		while ((option = strsep(&words[FSTAB_OPTIONS], ","))) {
			if (!strncmp(option, "proto=", strlen("proto=")))
				option += strlen("proto=");
			if (text_lists("rdma rdma6 tcp tcp6 udp udp6", " ",
				       option))
				put_text(mount, "fstab_proto", option);
		}
	}
}
