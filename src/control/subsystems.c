// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The operations on subsystems. One function takes each kind of object away. It
 * serves both to undo an addition and to apply a removal.
 */
#include <errno.h>

#include "control/access.h"
#include "control/postponed.h"
#include "nvme/transport.h"

struct nvme_subsystem *control_get_subsystem(struct control *control,
					     const char *nqn,
					     struct error *error)
{
	struct nvme_subsystem *subsystem =
		nvme_subsystem_find(control->target, nqn);

	if (!subsystem)
		fail(error, ENODEV, "there is no subsystem %s", nqn);
	return subsystem;
}

struct nvme_host *control_get_host(struct nvme_subsystem *subsystem,
				   const char *nqn, struct error *error)
{
	struct nvme_host *host = nvme_host_find(subsystem, nqn);

	if (!host)
		fail(error, ENOENT, "%s does not list the host %s",
		     subsystem->config.nqn, nqn);
	return host;
}

struct nvme_namespace *control_get_namespace(struct nvme_subsystem *subsystem,
					     uint32_t id, struct error *error)
{
	struct nvme_namespace *ns = nvme_namespace_find(subsystem, id);

	if (!ns)
		fail(error, ENODEV, "%s has no namespace %u",
		     subsystem->config.nqn, id);
	return ns;
}

static int check_storage(struct nvme_subsystem *subsystem, struct error *error)
{
	if (nvme_is_discovery(subsystem))
		return fail(
			error, EINVAL,
			"only the listeners of the discovery subsystem can be changed");
	return 0;
}

typedef void drop_function(struct control *control,
			   const struct change *change);

/* change.object is NULL if adding it has failed. */
static int record_addition(struct control *control, struct change change,
			   drop_function *drop, struct error *error)
{
	change.undo = drop;
	return change.object ? control_record(control, &change, error) :
			       error->code;
}

static int record_removal(struct control *control, struct change change,
			  drop_function *drop, struct error *error)
{
	change.removes = true;
	change.apply = drop;
	return control_record(control, &change, error);
}

static void drop_subsystem(struct control *control, const struct change *change)
{
	postponed_forget_subsystem(control, change->object);
	nvme_subsystem_delete(change->object, control->transaction->wait);
}

static void drop_namespace(struct control *control, const struct change *change)
{
	nvme_namespace_remove(change->subsystem, change->object,
			      control->transaction->wait);
}

static void drop_host(struct control *control, const struct change *change)
{
	nvme_host_remove(change->subsystem, change->object,
			 control->transaction->wait);
}

static void drop_listener(struct control *control, const struct change *change)
{
	nvme_listener_remove(change->subsystem, change->object,
			     control->transaction->wait);
}

/* Admits the listed hosts, and any local one if the subsystem did so before. */
static void drop_any_host(struct control *control, const struct change *change)
{
	bool local = change->old.any_local_host;

	nvme_set_access(change->subsystem, local, local,
			control->transaction->wait);
}

struct nvme_subsystem *
control_create_subsystem(struct control *control,
			 const struct nvme_subsystem_config *config,
			 struct error *error)
{
	struct nvme_subsystem *subsystem =
		nvme_subsystem_create(control->target, config, error);

	if (record_addition(control,
			    (struct change){ subsystem, NULL,
					     CHANGED_SUBSYSTEM },
			    drop_subsystem, error))
		return NULL;
	return subsystem;
}

int control_delete_subsystem(struct control *control,
			     struct nvme_subsystem *subsystem,
			     struct error *error)
{
	if (check_storage(subsystem, error))
		return error->code;
	return record_removal(
		control, (struct change){ subsystem, NULL, CHANGED_SUBSYSTEM },
		drop_subsystem, error);
}

struct nvme_namespace *
control_add_namespace(struct control *control, struct nvme_subsystem *subsystem,
		      struct volume *volume,
		      const struct nvme_namespace_config *config,
		      struct error *error)
{
	struct nvme_namespace_config numbered = *config;
	struct nvme_namespace *ns;

	if (check_storage(subsystem, error) ||
	    postponed_choose_id(control, subsystem, &numbered.id, error) ||
	    control_check_export(control, volume, error))
		return NULL;
	ns = nvme_namespace_add(subsystem, volume, &numbered, error);
	if (record_addition(control,
			    (struct change){ ns, subsystem, CHANGED_NAMESPACE },
			    drop_namespace, error))
		return NULL;
	return ns;
}

int control_remove_namespace(struct control *control,
			     struct nvme_subsystem *subsystem, uint32_t id,
			     struct error *error)
{
	struct postponed *waiting =
		postponed_find_namespace(control, subsystem, id);
	struct nvme_namespace *ns = control_get_namespace(subsystem, id, error);

	if (waiting)
		return postponed_cancel(control, waiting, error);
	if (!ns)
		return error->code;
	return record_removal(
		control, (struct change){ ns, subsystem, CHANGED_NAMESPACE },
		drop_namespace, error);
}

int control_add_host(struct control *control, struct nvme_subsystem *subsystem,
		     const char *nqn, struct error *error)
{
	return control_add_keyed_host(control, subsystem, nqn,
				      &(struct nvme_host_keys){}, error);
}

int control_add_keyed_host(struct control *control,
			   struct nvme_subsystem *subsystem, const char *nqn,
			   const struct nvme_host_keys *keys,
			   struct error *error)
{
	struct nvme_host *host;

	if (check_storage(subsystem, error))
		return error->code;
	host = nvme_host_add(subsystem, nqn, keys, error);
	return record_addition(control,
			       (struct change){ host, subsystem, CHANGED_HOST },
			       drop_host, error);
}

int control_remove_host(struct control *control,
			struct nvme_subsystem *subsystem, const char *nqn,
			struct error *error)
{
	struct nvme_host *host = control_get_host(subsystem, nqn, error);

	if (!host)
		return error->code;
	return record_removal(control,
			      (struct change){ host, subsystem, CHANGED_HOST },
			      drop_host, error);
}

int control_allow_any_host(struct control *control,
			   struct nvme_subsystem *subsystem, bool allow,
			   struct error *error)
{
	bool *allowed = &subsystem->config.allow_any_host;
	const struct change widening = {
		.object = subsystem,
		.subsystem = subsystem,
		.subject = CHANGED_SUBSYSTEM,
		.old.any_local_host = *allowed && subsystem->config.local_only,
		.undo = drop_any_host,
	};

	if (check_storage(subsystem, error))
		return error->code;
	if (allow == *allowed && !widening.old.any_local_host)
		return 0;
	if (!allow)
		return record_removal(control,
				      (struct change){ allowed, subsystem,
						       CHANGED_SUBSYSTEM,
						       subsystem },
				      drop_any_host, error);
	nvme_set_access(subsystem, true, false, control->transaction->wait);
	return control_record(control, &widening, error);
}

int control_resolve(struct control *control, struct endpoint *endpoint,
		    const char *transport, int family, struct error *error)
{
	endpoint->transport =
		nvme_transport_find(control->target, transport, error);
	if (!endpoint->transport)
		return error->code;
	return endpoint->transport->resolve(&endpoint->address, family, error);
}

/* Subsystems that listen at one address share its port. */
static int check_shared_options(struct control *control,
				const struct endpoint *endpoint,
				struct error *error)
{
	const struct address *wanted = &endpoint->address;
	struct nvme_port *port;

	TAILQ_FOREACH(port, &control->target->ports, link) {
		if (port->transport == endpoint->transport &&
		    !strcmp(port->address.host, wanted->host) &&
		    !strcmp(port->address.port, wanted->port) &&
		    *wanted->options &&
		    strcmp(port->address.options, wanted->options))
			return fail(
				error, EEXIST,
				"that address is in use with the options '%s'",
				port->address.options);
	}
	return 0;
}

int control_add_listener(struct control *control,
			 struct nvme_subsystem *subsystem,
			 const struct endpoint *endpoint, struct error *error)
{
	struct nvme_listener *listener;

	if (check_shared_options(control, endpoint, error))
		return error->code;
	listener = nvme_listener_add(subsystem, endpoint->transport,
				     &endpoint->address, error);
	return record_addition(control,
			       (struct change){ listener, subsystem,
						CHANGED_LISTENER },
			       drop_listener, error);
}

struct nvme_listener *control_get_listener(struct nvme_subsystem *subsystem,
					   const struct endpoint *endpoint,
					   struct error *error)
{
	struct nvme_listener *listener = nvme_listener_find(
		subsystem, endpoint->transport, &endpoint->address);
	char text[ADDRESS_TEXT];

	if (!listener)
		fail(error, ENOENT, "%s does not listen on %s://%s",
		     subsystem->config.nqn, endpoint->transport->name,
		     address_format(&endpoint->address, text));
	return listener;
}

int control_remove_listener(struct control *control,
			    struct nvme_subsystem *subsystem,
			    const struct endpoint *endpoint,
			    struct error *error)
{
	struct nvme_listener *listener =
		control_get_listener(subsystem, endpoint, error);

	if (!listener)
		return error->code;
	return record_removal(control,
			      (struct change){ listener, subsystem,
					       CHANGED_LISTENER },
			      drop_listener, error);
}
