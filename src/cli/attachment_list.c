// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/attachment.h"
#include "cli/attachment_list.h"

#define SECTOR 512

/* This asks the kernel, since an old one leaves the device smaller than its disk. */
static uint64_t size_of(const struct attachment *attachment)
{
	char path[64], text[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/block/ublkb%u/size",
		 attachment->number);
	file = attachment->served ? fopen(path, "re") : NULL;
	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		*text = '\0';
	fclose(file);
	return strtoull(text, NULL, 10) * SECTOR;
}

static const char *state_of(const struct attachment *attachment)
{
	if (!attachment->served)
		return "dead";
	return attachment->stopping ? "stopping" : "served";
}

static bool describe(struct attachment *attachment, void *list)
{
	struct json_object *record = attachment->record, *entry;
	char device[32];

	/* Its server is only now writing it. */
	if (!record)
		return true;
	snprintf(device, sizeof(device), "/dev/ublkb%u", attachment->number);
	entry = append_object(list);
	put_text(entry, "device", device);
	put_text(entry, "state", state_of(attachment));
	put_number(entry, "size_bytes", size_of(attachment));
	/* The servers of earlier releases have one queue, and do not say so. */
	put_number(
		entry, "queues",
		json_object_get_int(json_object_object_get(record, "queues")) ?:
			1);
	put_text(entry, "serial", text_of(record, "serial"));
	put_text(entry, "uri", text_of(record, "uri"));
	put_number(entry, "pid", attachment->server);
	return true;
}

static int by_device(const void *a, const void *b)
{
	return strverscmp(text_of(*(struct json_object *const *)a, "device"),
			  text_of(*(struct json_object *const *)b, "device"));
}

static void print_table(struct json_object *list)
{
#define ROW "%-13s %-8s %15s %6s  %-36s  %s\n"
	printf(ROW, "DEVICE", "STATE", "BYTES", "QUEUES", "SERIAL", "URI");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);
		const char *serial = text_of(entry, "serial");

		printf(ROW, text_of(entry, "device"), text_of(entry, "state"),
		       text_of(entry, "size_bytes"), text_of(entry, "queues"),
		       *serial ? serial : "-", text_of(entry, "uri"));
	}
}

int attachments_list(bool as_json, struct error *error)
{
	struct json_object *list;

	if (geteuid())
		return fail(error, EACCES, "this needs root");
	list = json_object_new_array();
	attachments_visit(describe, list);
	json_object_array_sort(list, by_device);
	if (as_json)
		puts(json_object_to_json_string_ext(
			list, JSON_C_TO_STRING_SPACED |
				      JSON_C_TO_STRING_NOSLASHESCAPE));
	else
		print_table(list);
	json_object_put(list);
	return 0;
}

/* A dead server's number may since have gone to another program's device. */
int attachment_tell_udev(const char *device, struct error *error)
{
	struct attachment attachment;
	bool is_ours = attachment_find(&attachment, device) &&
		       attachment.served;
	const char *serial = text_of(attachment.record, "serial");

	if (is_ours && *serial)
		printf("ID_MODEL=Slingstone\nID_SERIAL=slingstone-%s\nID_SERIAL_SHORT=%s\nID_WWN=uuid.%s\n",
		       serial, serial, serial);
	attachment_close(&attachment);
	return is_ours ? 0 : fail(error, ENODEV, "%s is not attached", device);
}
