/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Big-endian fields at any alignment, never past the end of the bytes. */
#ifndef KFW_CURSOR_H
#define KFW_CURSOR_H

#include <linux/types.h>

/* Reading past the end yields zeros and sets overrun. */
struct kfw_reader {
	const u8 *next;
	size_t left;
	bool overrun;
};

static inline u64 kfw_get(struct kfw_reader *reader, size_t width)
{
	u64 value = 0;

	if (reader->left < width) {
		reader->left = 0;
		reader->overrun = true;
		return 0;
	}
	reader->left -= width;
	while (width--)
		value = value << 8 | *reader->next++;
	return value;
}

/* Returns the position after the field. */
static inline u8 *kfw_put(u8 *out, size_t width, u64 value)
{
	while (width--)
		*out++ = value >> 8 * width;
	return out;
}

#endif
