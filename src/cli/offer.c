// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/offer.h"
#include "nvme/transport.h"

static struct volume *find_restored(struct control *control,
				    const struct volume_config *config)
{
	struct volume *volume;

	if (*config->name)
		return control_find_volume(control, config->name);
	TAILQ_FOREACH(volume, &control->volumes, link) {
		if (!strcmp(volume->config.path, config->path))
			break;
	}
	return volume;
}

static int reconcile(struct control *control, struct volume *volume,
		     const struct volume_config *wanted, struct error *error)
{
	const struct volume_config *saved = &volume->config;

	if (wanted->kind != saved->kind ||
	    wanted->read_only != saved->read_only ||
	    wanted->caching != saved->caching ||
	    (wanted->block_size && wanted->block_size != saved->block_size) ||
	    (!uuid_is_null(wanted->uuid) &&
	     uuid_compare(wanted->uuid, saved->uuid)))
		return fail(
			error, EEXIST,
			"the saved state has it as the volume %s, with other options",
			saved->name);
	if (wanted->size > volume->size)
		return control_resize_volume(control, volume, wanted->size,
					     error);
	return 0;
}

static bool serves(struct nvme_subsystem *subsystem,
		   const struct volume *volume)
{
	nvme_for_each_namespace(ns, subsystem) {
		if (ns->volume == volume)
			return true;
	}
	return false;
}

static int add_volumes(const struct words *specs, struct control *control,
		       struct nvme_subsystem *subsystem, struct error *error)
{
	const struct nvme_namespace_config derived = {};
	struct volume *volumes[ARRAY_SIZE(specs->word)], *volume;
	unsigned int of_kind[VOLUME_FILE + 1] = {};
	struct volume_config config;

	for (unsigned int i = 0; i < specs->count; i++) {
		const char *spec = specs->word[i];

		if (volume_parse(spec, &config, error))
			return fail_within(error, "--volume %.300s", spec);
		/* With no path to know it by, a volume has only its position. */
		if (!*config.path)
			snprintf(config.name, sizeof(config.name), "%s%u",
				 volume_kind_name(config.kind),
				 of_kind[config.kind]++);
		volume = find_restored(control, &config);
		for (unsigned int earlier = 0; earlier < i; earlier++) {
			if (volumes[earlier] == volume)
				return fail(error, EBUSY, "%s is given twice",
					    config.path);
		}
		if (volume && reconcile(control, volume, &config, error))
			return fail_within(error, "--volume %.300s", spec);
		volume = volume ?:
				  control_create_volume(control, &config, error);
		if (!volume ||
		    (!serves(subsystem, volume) &&
		     !control_add_namespace(control, subsystem, volume,
					    &derived, error)))
			return fail_within(error, "--volume %.300s", spec);
		volumes[i] = volume;
	}
	return 0;
}

static int add_hosts(const struct words *hosts, struct control *control,
		     struct nvme_subsystem *subsystem, struct error *error)
{
	for (unsigned int i = 0; i < hosts->count; i++) {
		if ((!nvme_host_find(subsystem, hosts->word[i]) &&
		     control_add_host(control, subsystem, hosts->word[i],
				      error)) ||
		    control_allow_any_host(control, subsystem, false, error))
			return fail_within(error, "--allow-host");
	}
	return 0;
}

/* Port 0 asks for any, so the one that it got last time will do. */
static bool listens(struct nvme_subsystem *subsystem, const struct endpoint *on)
{
	struct nvme_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		const struct nvme_port *port = listener->port;

		if (port->transport == on->transport &&
		    !strcmp(port->address.host, on->address.host) &&
		    (!strcmp(on->address.port, "0") ||
		     !strcmp(port->address.port, on->address.port)))
			return true;
	}
	return false;
}

static int add_listener(const char *text, struct control *control,
			struct nvme_subsystem *subsystem, struct error *error)
{
	struct endpoint endpoint;
	struct uri uri;

	if (uri_parse(text, &uri, error))
		return fail_within(error, "--listen");
	if (*uri.query ||
	    (*uri.path && strcmp(uri.path, subsystem->config.nqn)))
		return fail(
			error, EINVAL,
			"--listen %s: it takes only a transport, a host and a port",
			text);
	endpoint.address = uri.address;
	if (control_resolve(control, &endpoint, uri.scheme, AF_UNSPEC, error))
		return fail_within(error, "--listen %s", text);
	if (listens(subsystem, &endpoint))
		return 0;
	return control_add_listener(control, subsystem, &endpoint, error);
}

int offer_apply(const struct offer *offer, struct control *control,
		struct error *error)
{
	struct nvme_subsystem_config config = { .allow_any_host = true };
	struct nvme_subsystem *subsystem;

	if (!offer->nqn)
		return 0;
	snprintf(config.nqn, sizeof(config.nqn), "%s", offer->nqn);
	subsystem = nvme_subsystem_find(control->target, config.nqn) ?:
			    control_create_subsystem(control, &config, error);
	if (!subsystem || add_hosts(&offer->hosts, control, subsystem, error) ||
	    add_volumes(&offer->volumes, control, subsystem, error))
		return error->code;
	for (unsigned int i = 0; i < offer->listeners.count; i++) {
		if (add_listener(offer->listeners.word[i], control, subsystem,
				 error))
			return error->code;
	}
	return 0;
}

static void print_shell_word(const char *word)
{
	const char *end = word;

	while (isalnum((unsigned char)*end) ||
	       (*end && strchr(".:-_%/@", *end)))
		end++;
	if (!*end) {
		fputs(word, stdout);
		return;
	}
	putchar('\'');
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*word);
	}
	putchar('\'');
}

static void print_connect_line(const struct nvme_port *port, const char *nqn)
{
	struct address address = port->address;

	if (address_is_wildcard(&address))
		gethostname(address.host, sizeof(address.host) - 1);
	printf("nvme connect -t %s -a ", port->transport->name);
	print_shell_word(address.host);
	printf(" -s %s -n ", address.port);
	print_shell_word(nqn);
	putchar('\n');
}

void print_connect_lines(struct nvme_target *target)
{
	struct nvme_subsystem *subsystem;
	struct nvme_listener *listener;

	TAILQ_FOREACH(subsystem, &target->subsystems, link) {
		if (subsystem == target->discovery)
			continue;
		TAILQ_FOREACH(listener, &subsystem->listeners, link)
			print_connect_line(listener->port,
					   subsystem->config.nqn);
	}
	fflush(stdout);
}
