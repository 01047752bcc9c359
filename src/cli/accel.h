/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef CLI_ACCEL_H
#define CLI_ACCEL_H

/* Uses, until the process exits, every IAA queue that passes its self-test. */
void adopt_accelerators(void);

#endif
