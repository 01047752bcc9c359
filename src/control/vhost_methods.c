// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "control/methods.h"

void record_vhost(struct json_object *calls, struct control *control,
		  const void *without)
{
}

const struct method vhost_methods[] = {
	{},
};
