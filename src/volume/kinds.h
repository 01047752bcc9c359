/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef VOLUME_KINDS_H
#define VOLUME_KINDS_H

#include "volume/volume.h"

/* Each returns a volume of size zero, and may settle parts of @config. */
struct volume *volume_open_mem(struct volume_config *config,
			       struct error *error);
struct volume *volume_open_null(struct volume_config *config,
				struct error *error);
struct volume *volume_open_file(struct volume_config *config,
				struct error *error);

struct volume *volume_open_packed(struct volume_config *config,
				  struct error *error);
struct volume *volume_open_crypto(struct volume_config *config,
				  struct error *error);

/* For a layer to pass on to its base. */
void volume_drain(struct volume *volume, uint64_t deadline);

#endif
