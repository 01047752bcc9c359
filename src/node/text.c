// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "node/text.h"

#define MAX_COLUMNS 16
#define COLUMN_GAP 2

/* How many bytes the first character takes; 0 unless it is fit to print. */
static int printable_length(const unsigned char *bytes)
{
	/* Below these: controls, or a longer encoding than was needed. */
	static const uint32_t least[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	int length = __builtin_clz(~((uint32_t)*bytes << 24));
	uint32_t code = *bytes & 0x7f >> length;

	if (!length)
		return *bytes >= ' ' && *bytes != 0x7f;
	if (length == 1 || length > 4)
		return 0;
	for (int i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || code >> 11 == 0x1b)
		return 0; /* the last are surrogates */
	return length;
}

char *text_printable(const char *text)
{
	const unsigned char *next = (const unsigned char *)text;
	char *copy = malloc(4 * strlen(text) + 1), *end = copy;

	if (!copy)
		return NULL;
	while (*next) {
		int length = printable_length(next);

		if (length)
			end = mempcpy(end, next, length);
		else
			end += sprintf(end, "\\x%02x", *next);
		next += length ?: 1;
	}
	*end = '\0';
	return copy;
}

bool text_lists(const char *list, const char *separators, const char *item)
{
	while (*list) {
		size_t length = strcspn(list, separators);

		if (length == strlen(item) && !strncmp(list, item, length))
			return true;
		list += length + !!list[length];
	}
	return false;
}

bool grid_open(struct grid *grid)
{
	grid->cells = open_memstream(&grid->text, &grid->size);
	return grid->cells;
}

/* Widens the columns to fit, and with @to also prints them. */
static void lay_out(const char *cell, int widths[MAX_COLUMNS], FILE *to)
{
	int column = 0;

	while (*cell) {
		int length = strcspn(cell, "\t\n");
		bool last = cell[length] != '\t';

		if (!last)
			widths[column] = MAX(widths[column], length);
		if (to)
			fprintf(to, last ? "%-*.*s\n" : "%-*.*s",
				last ? 0 : widths[column] + COLUMN_GAP, length,
				cell);
		column = last ? 0 : MIN(column + 1, MAX_COLUMNS - 1);
		cell += length + !!cell[length];
	}
}

char *grid_close(struct grid *grid)
{
	int widths[MAX_COLUMNS] = {};
	struct grid aligned = {};

	if (!fclose(grid->cells) && grid_open(&aligned)) {
		lay_out(grid->text, widths, NULL);
		lay_out(grid->text, widths, aligned.cells);
		fclose(aligned.cells);
	}
	free(grid->text);
	return aligned.text;
}
