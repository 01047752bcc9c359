// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The kernel's evidence of which way data went. */
#include <stdlib.h>

#include "node/mounts.h"
#include "node/qualify/trial.h"

/* The first line is "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ ...". */
static uint64_t busy_ticks(void)
{
	unsigned long long user, nice, kernel, irq, softirq;
	char line[VALUE_SIZE];

	system_value(line, "/proc/stat");
	if (sscanf(line, "cpu %llu %llu %llu %*u %*u %llu %llu", &user, &nice,
		   &kernel, &irq, &softirq) != 5)
		return 0;
	return user + nice + kernel + irq + softirq;
}

struct json_object *meter_read(const struct trial *trial)
{
	char *counters = system_read(LINK_FILE);
	char *table = system_read("/proc/self/mountstats");
	struct json_object *meter = fields_parse_counters(counters);
	struct json_object *mounts = mounts_parse(table);
	struct json_object *mount = mounts_find(mounts, trial->mountpoint);
	struct json_object_iter each;

	if (mount) {
		json_object_object_foreachC(mount, each)
			json_object_object_add(meter, each.key,
					       json_object_get(each.val));
	}
	put_number(meter, "busy_ticks", busy_ticks());
	json_object_put(mounts);
	free(table);
	free(counters);
	return meter;
}

struct json_object *meter_since(const struct trial *trial,
				struct json_object *before)
{
	struct json_object *now = meter_read(trial);
	struct json_object *growth = json_object_new_object();
	struct json_object_iter each;

	json_object_object_foreachC(now, each) {
		if (field_is_number(now, each.key))
			put_number(growth, each.key,
				   field_growth(now, before, each.key));
	}
	json_object_put(now);
	json_object_put(before);
	return growth;
}
