/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Findings, one to a line, written out as they are made. */
#ifndef NODE_REPORT_H
#define NODE_REPORT_H

#include <stdio.h>

#include "base/util.h"

enum verdict { PASSED, WARNED, FAILED, UNCHECKED, VERDICTS };

struct report {
	FILE *screen, *file; /* either may be NULL */
	unsigned int counts[VERDICTS];
};

/* The first three add the newline, and make their text printable. */
__printf(4, 5) void report_finding(struct report *report, enum verdict verdict,
				   const char *topic, const char *format, ...);
/* What to do about the finding before it. */
__printf(2, 3) void report_remedy(struct report *report, const char *format,
				  ...);
__printf(2, 3) void report_line(struct report *report, const char *format, ...);
void report_heading(struct report *report, const char *title);
void report_verbatim(struct report *report, const char *text);
void report_summary(struct report *report);

#endif
