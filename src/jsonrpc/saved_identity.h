/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Identities in saved state. A namespace's identifiers are saved only if someone
 * gave them. Others are derived again at each start, from the storage that is
 * there then.
 */
#ifndef JSONRPC_SAVED_IDENTITY_H
#define JSONRPC_SAVED_IDENTITY_H

#include "control/history.h"
#include "base/params.h"

#define HISTORY_MEMBER "storage"

/* Takes the derived identifiers out of a namespace's parameters. */
void identity_omit_derived(struct json_object *params,
			   const struct nvme_namespace *ns);
void identity_record(struct json_object *list,
		     const struct storage_record *record);
void identity_save(struct control *control, struct json_object *document);
/* Before any volume is opened, whether or not the calls will be replayed. */
int identity_restore(struct control *control, struct json_object *document,
		     struct error *error);
/* Before each of the document's calls is replayed. It may change @call. */
void identity_migrate(struct control *control, struct json_object *document,
		      struct json_object *call);

#endif
