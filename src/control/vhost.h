/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef CONTROL_VHOST_H
#define CONTROL_VHOST_H

#include "control/control.h"

/* Ends every vhost-user-blk device, and lets go of its volume. */
void control_stop_vhost(struct control *control);

#endif
