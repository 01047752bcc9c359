/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/util.h"

/* Why something was refused, in words for the user. */
struct error {
	int code; /* a negative errno */
	char text[1024];
};

/* Each returns the negative errno that it leaves in @error. */
__printf(3, 4) int fail(struct error *error, int code, const char *format, ...);
/* Takes the code from errno, and appends its description. */
__printf(2, 3) int fail_errno(struct error *error, const char *format, ...);
/* Puts context in front of an earlier failure. */
__printf(2, 3) int fail_within(struct error *error, const char *format, ...);
int fail_memory(struct error *error);

#endif
