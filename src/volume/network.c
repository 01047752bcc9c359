// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/parse.h"
#include "volume/network.h"

#define CLOSE_GRACE_MS 5000

int network_parse_option(struct volume_config *config, const char *name,
			 const char *value, struct error *error)
{
	if (!strcmp(name, "raw"))
		return parse_switch(value, &config->raw, error);
	if (strcmp(name, "wait"))
		return NOT_AN_OPTION;
	return parse_number(value ?: "", 1, VOLUME_LONGEST_WAIT_S,
			    &config->wait_s, error);
}

int network_init(struct network_volume *network,
		 const struct volume_config *config, struct error *error)
{
	network->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (network->doorbell < 0)
		return fail_errno(error, "cannot create an eventfd");
	pthread_mutex_init(&network->lock, NULL);
	STAILQ_INIT(&network->gathered);
	STAILQ_INIT(&network->inbox);
	STAILQ_INIT(&network->waiting);
	network->volume.may_be_away = true;
	network->volume.has_other_paths = true;
	network->volume.needs_vetting = true;
	network->patience_ns = volume_patience_ns(config);
	network->down_since = now_ns();
	network->measured = config->size;
	return 0;
}

void network_destroy(struct network_volume *network)
{
	close(network->doorbell);
	pthread_mutex_destroy(&network->lock);
}

void network_wake(struct network_volume *network)
{
	eventfd_write(network->doorbell, 1);
}

static void post_to_inbox(struct network_volume *network,
			  struct volume_io_list *list)
{
	bool was_empty;

	pthread_mutex_lock(&network->lock);
	was_empty = STAILQ_EMPTY(&network->inbox);
	STAILQ_CONCAT(&network->inbox, list);
	pthread_mutex_unlock(&network->lock);
	if (was_empty)
		network_wake(network);
}

/* The task is that of the first I/O, which keeps the volume open until it has run. */
static void post_gathered(struct task *task)
{
	struct volume_io *io = container_of(task, struct volume_io, task);
	struct network_volume *network = to_network(io->volume);

	post_to_inbox(network, &network->gathered);
}

/*
 * One loop at a time gathers its I/O until its round ends, so that the thread can send
 * all of it at once. The I/O of other loops does not wait for that one.
 */
void network_submit(struct volume_io *io)
{
	struct network_volume *network = to_network(io->volume);
	struct volume_io_list alone = STAILQ_HEAD_INITIALIZER(alone), *list;
	struct volume_io *first;

	io->parts = 0;
	io->result = 0;
	pthread_mutex_lock(&network->lock);
	io->since = now_ns();
	first = STAILQ_FIRST(&network->gathered);
	list = !first || first->loop == io->loop ? &network->gathered : &alone;
	STAILQ_INSERT_TAIL(list, io, link);
	pthread_mutex_unlock(&network->lock);
	if (list == &alone) {
		post_to_inbox(network, &alone);
	} else if (!first) {
		io->task.run = post_gathered;
		loop_defer(io->loop, &io->task);
	}
}

bool network_is_down(const struct volume *volume)
{
	return volume->ops->submit == network_submit &&
	       to_network(volume)->down_since;
}

void network_drain(struct volume *volume, unsigned int grace_ms)
{
	struct network_volume *network = to_network(volume);

	pthread_mutex_lock(&network->lock);
	/* A second drain neither prolongs nor shortens one that has begun. */
	if (!grace_ms || !network->asked_grace_ns) {
		network->asked_grace_ns = grace_ms * NS_PER_MS;
		network->asked_at = now_ns();
	}
	pthread_mutex_unlock(&network->lock);
	network_wake(network);
}

int network_measure(struct volume *volume, uint64_t *size, struct error *error)
{
	*size = to_network(volume)->measured;
	return 0;
}

uint64_t network_deadline(const struct network_volume *network, uint64_t since)
{
	uint64_t usual = since + network->patience_ns;

	if (!network->grace_ns)
		return usual;
	return MIN(usual,
		   MAX(since, network->draining_since) + network->grace_ns);
}

/* Once an outage has outlasted our patience, new I/O fails at once. */
uint64_t network_overdue_at(const struct network_volume *network)
{
	const struct volume_io *io = STAILQ_FIRST(&network->waiting);
	uint64_t down_since = network->down_since;

	if (!io)
		return UINT64_MAX;
	return network_deadline(network,
				MIN(io->since, down_since ?: UINT64_MAX));
}

void network_collect(struct network_volume *network, uint64_t now)
{
	eventfd_read(network->doorbell, &(eventfd_t){ 0 });
	pthread_mutex_lock(&network->lock);
	STAILQ_CONCAT(&network->waiting, &network->inbox);
	network->grace_ns = network->asked_grace_ns;
	network->draining_since = network->asked_at;
	pthread_mutex_unlock(&network->lock);
	while (network_has_waiting(network) &&
	       network_overdue_at(network) <= now)
		network_finish(network, network_take(network), -ETIMEDOUT);
}

int network_sleep_ms(const struct network_volume *network, uint64_t wake)
{
	uint64_t now = now_ns();

	wake = MIN(MIN(wake, network_overdue_at(network)), now + NS_PER_S);
	return wake > now ? howmany(wake - now, NS_PER_MS) : 0;
}

bool network_has_waiting(struct network_volume *network)
{
	struct volume_io *io;

	while ((io = STAILQ_FIRST(&network->waiting)) &&
	       volume_io_is_abandoned(io))
		network_finish(network, network_take(network), -ECANCELED);
	return io;
}

struct volume_io *network_take(struct network_volume *network)
{
	struct volume_io *io = STAILQ_FIRST(&network->waiting);

	STAILQ_REMOVE_HEAD(&network->waiting, link);
	if (io->action == VOLUME_FLUSH)
		io->progress = network->writes;
	return io;
}

void network_finish(struct network_volume *network, struct volume_io *io,
		    int result)
{
	if (!result && io->action == VOLUME_FLUSH)
		network->flushed_writes =
			MAX(network->flushed_writes, io->progress);
	else if (!result && io->action != VOLUME_READ && !io->durable)
		network->writes++;
	volume_finish_later(io, result);
}

static int last_flush(struct volume *volume, struct error *error)
{
	struct volume_io io = { VOLUME_FLUSH, .is_internal = true,
				.loop = loop_create(error) };
	int result;

	if (!io.loop)
		return error->code;
	/* An earlier drain was for the hosts' I/O, and may have run out. */
	if (!volume->last_drain)
		network_drain(volume, 0);
	network_drain(volume, CLOSE_GRACE_MS);
	result = volume_run(volume, &io);
	loop_destroy(io.loop);
	return result ? fail(error, -result, "cannot flush %s: %s",
			     volume->config.name, strerror(-result)) :
			0;
}

int network_stop(struct network_volume *network, struct error *error)
{
	int result = network->writes > network->flushed_writes ?
			     last_flush(&network->volume, error) :
			     0;

	network->closing = true;
	network_wake(network);
	pthread_join(network->thread, NULL);
	return result;
}
