// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static void append(struct error *error, const char *cause)
{
	size_t used = strlen(error->text);

	snprintf(error->text + used, sizeof(error->text) - used, ": %s", cause);
}

int fail(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	error->code = -code;
	return error->code;
}

int fail_errno(struct error *error, const char *format, ...)
{
	int code = errno ?: EIO;
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	append(error, strerror(code));
	error->code = -code;
	return error->code;
}

int fail_within(struct error *error, const char *format, ...)
{
	struct error cause = *error;
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	append(error, cause.text);
	return error->code;
}

int fail_memory(struct error *error)
{
	return fail(error, ENOMEM, "out of memory");
}
