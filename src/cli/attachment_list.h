/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Showing what is attached. */
#ifndef CLI_ATTACHMENT_LIST_H
#define CLI_ATTACHMENT_LIST_H

#include <stdbool.h>

#include "base/error.h"

int attachments_list(bool as_json, struct error *error);
/* Prints a device's properties as udev imports them. Fails if it is not ours. */
int attachment_tell_udev(const char *device, struct error *error);

#endif
