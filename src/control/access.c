// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Changing a host's keys, and which namespaces it sees. */
#include <errno.h>

#include "control/access.h"

static void review_access(struct control *control, const struct change *change)
{
	nvme_review_access(change->subsystem, control->transaction->wait);
}

/* This cannot fail, since the host has had those keys before. */
static void restore_keys(struct control *control, const struct change *change)
{
	nvme_host_set_keys(change->subsystem, change->object, &change->old.keys,
			   &(struct error){});
	review_access(control, change);
}

int control_set_host_keys(struct control *control,
			  struct nvme_subsystem *subsystem,
			  struct nvme_host *host,
			  const struct nvme_host_keys *keys,
			  struct error *error)
{
	const struct change change = {
		host,
		subsystem,
		.subject = CHANGED_HOST,
		.old.keys = host->keys,
		.apply = review_access,
		.undo = restore_keys,
	};

	if (nvme_host_set_keys(subsystem, host, keys, error))
		return error->code;
	return control_record(control, &change, error);
}

static void drop_viewer(struct control *control, const struct change *change)
{
	nvme_viewer_remove(change->subsystem, change->object);
}

int control_show_namespace(struct control *control,
			   struct nvme_subsystem *subsystem, uint32_t id,
			   const char *host_nqn, struct error *error)
{
	struct nvme_namespace *ns = control_get_namespace(subsystem, id, error);
	const struct change change = {
		ns ? nvme_viewer_add(subsystem, ns, host_nqn, error) : NULL,
		subsystem,
		.subject = CHANGED_NAMESPACE,
		.whole = ns,
		.undo = drop_viewer,
	};

	return change.object ? control_record(control, &change, error) :
			       error->code;
}

int control_hide_namespace(struct control *control,
			   struct nvme_subsystem *subsystem, uint32_t id,
			   const char *host_nqn, struct error *error)
{
	struct nvme_namespace *ns = control_get_namespace(subsystem, id, error);
	const struct change change = {
		ns ? nvme_viewer_find(ns, host_nqn) : NULL,
		subsystem,
		.subject = CHANGED_NAMESPACE,
		.whole = ns,
		.removes = true,
		.apply = drop_viewer,
	};

	if (!ns)
		return error->code;
	if (!change.object)
		return fail(error, ENOENT,
			    "namespace %u does not list the host %s%s", id,
			    host_nqn,
			    ns->config.masked ? "" :
						", and every host sees it");
	return control_record(control, &change, error);
}
