// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
	static const char prefixes[] = "kmgtpe";
	const char *prefix;

	if (!*unit || !strcasecmp(unit, "b"))
		return 0;
	prefix = strchr(prefixes, tolower((unsigned char)*unit++));
	if (!prefix || (*unit && strcasecmp(unit, "b") &&
			strcasecmp(unit, "i") && strcasecmp(unit, "ib")))
		return -1;
	return 10 * (prefix - prefixes + 1);
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	const char *number = text + strspn(text, " ");
	const char *digits_end = number + strspn(number, "0123456789.");
	char *end;
	/* On our architectures its mantissa holds any 64-bit integer. */
	long double value = strtold(number, &end);
	int shift = unit_shift(end + strspn(end, " "));

	if (end == number || end != digits_end || shift < 0)
		return fail(
			error, EINVAL,
			"'%s' is not a size; write it like 4096, 64k or 1GiB",
			text);
	value *= 1ull << shift;
	if (value > INT64_MAX)
		return fail(error, ERANGE, "'%s' is too large", text);
	*bytes = value;
	if (*bytes != value && !shift)
		return fail(error, EINVAL,
			    "'%s' is not a whole number of bytes", text);
	return 0;
}

int parse_number(const char *text, unsigned int least, unsigned int most,
		 unsigned int *number, struct error *error)
{
	char *end;
	long long value = strtoll(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		return fail(error, EINVAL, "'%s' is not a number from %u to %u",
			    text, least, most);
	*number = value;
	return 0;
}

int parse_switch(const char *text, bool *on, struct error *error)
{
	static const char *const words[] = { "no",    "yes",  "off", "on",
					     "false", "true", "0",   "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text ?: "yes", words[i])) {
			*on = i % 2;
			return 0;
		}
	}
	return fail(error, EINVAL, "'%s' is neither yes nor no", text);
}
