/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which pages of a volume in memory may hold data. Any thread may use it. A page is
 * marked after it is written, and cleared before it is dropped, so a race between the
 * two can only leave an empty page marked.
 */
#ifndef VOLUME_MEM_WRITTEN_H
#define VOLUME_MEM_WRITTEN_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/util.h"

struct written {
	_Atomic uint64_t *words; /* a bit for each page */
	size_t size; /* of those */
	unsigned int page_shift;
	_Atomic int64_t
		pages; /* that are marked; it can lag, even below zero */
};

/* It starts out zeroed, and may be destroyed if this fails. */
int written_init(struct written *written, uint64_t bytes, size_t page,
		 struct error *error);
void written_destroy(struct written *written);
/* Sets or clears every page that the bytes touch. */
void written_mark(struct written *written, uint64_t offset, uint64_t length,
		  bool set);
uint64_t written_bytes(const struct written *written);
/* The first byte of a marked page from @offset on, or at least @end. */
uint64_t written_next(const struct written *written, uint64_t offset,
		      uint64_t end);

#endif
