/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A peer that truncates a file which we have mapped must not kill us. */
#ifndef BASE_GUARD_H
#define BASE_GUARD_H

#include <stdatomic.h>

#include "base/error.h"

/* Once, before any libfabric call, around which handlers are restored. */
void guard_install(void);

/*
 * A bus error in the mapping sets *truncated, and puts private zeroes in place
 * of that @unit of it. The size is a multiple of the unit.
 */
int guard_add(void *base, size_t size, size_t unit, atomic_bool *truncated,
	      struct error *error);
/* Of all mappings with this flag, once no thread touches them. */
void guard_remove(atomic_bool *truncated);

#endif
