/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef CLI_READINESS_H
#define CLI_READINESS_H

/*
 * Sends a state of sd_notify(3), such as "READY=1", if a service manager asked
 * for them. A failure is only logged.
 */
void tell_service_manager(const char *state);

#endif
