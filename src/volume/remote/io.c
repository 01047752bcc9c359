// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A remote volume's thread. It moves I/O from the volume's inbox into the session,
 * which does the connecting and fencing. What the session has no room for waits in
 * the volume's own line, under the same deadlines.
 */
#include "base/log.h"
#include "volume/notes.h"
#include "volume/remote/internal.h"

#define DEPTH 128
#define SILENCE_MS 6000

static void fail_flushes(struct remote *remote)
{
	if (!remote->fails_flushes)
		log_line(
			"the back end of the volume %s may have lost writes; flushes fail until the volume is created again",
			remote->name);
	remote->fails_flushes = true;
}

/* A back end may report a loss only once, but every host must hear of it. */
static int judge_flush(struct remote *remote, const struct volume_io *io,
		       int result)
{
	if (!result && (io->volume->inherited_loss || remote->fails_flushes))
		result = -EIO;
	if (remote_means_loss(result)) {
		fail_flushes(remote);
		loss_report(&remote->loss, remote->notes_key, io);
	}
	return result;
}

static void answered(void *context, int result)
{
	struct volume_io *io = context;
	struct remote *remote = to_remote(io->volume);

	if (io->action == VOLUME_FLUSH)
		result = judge_flush(remote, io, result);
	network_finish(&remote->network, io, result);
}

static void hand_over(struct remote *remote, struct volume_io *io)
{
	static const enum session_action actions[] = {
		[VOLUME_READ] = SESSION_READ,
		[VOLUME_WRITE] = SESSION_WRITE,
		[VOLUME_FLUSH] = SESSION_FLUSH,
		[VOLUME_ZERO] = SESSION_ZERO,
		[VOLUME_DISCARD] = SESSION_DISCARD,
	};
	const struct session_request request = {
		.action = actions[io->action],
		.durable = io->durable,
		.offset = io->offset,
		.length = io->length,
		.data = io->data,
		.since = io->since,
		.abandoned = io->abandoned,
		.done = answered,
		.context = io,
	};

	session_submit(remote->session, &request);
}

static void fill_session(struct remote *remote)
{
	while (session_outstanding(remote->session) < DEPTH &&
	       network_has_waiting(&remote->network))
		hand_over(remote, network_take(&remote->network));
}

/* The session calls this too, while it waits for a target. */
static bool collect(void *context)
{
	struct remote *remote = context;

	remote->network.down_since = session_down_since(remote->session);
	network_collect(&remote->network, now_ns());
	return remote->network.closing;
}

static uint64_t deadline(void *context, uint64_t since)
{
	const struct remote *remote = context;

	return network_deadline(&remote->network, since);
}

static void complain(struct remote *remote, const struct error *why)
{
	remote->network.connected = false;
	if (remote->network.closing || !strcmp(remote->complaint, why->text))
		return;
	memcpy(remote->complaint, why->text, strlen(why->text) + 1);
	log_limited("the volume %s is reconnecting: %s", remote->name,
		    why->text);
}

static void note_connection(struct remote *remote)
{
	char address[ADDRESS_TEXT];
	const struct host_namespace *ns = session_namespace(remote->session);

	if (*remote->complaint)
		log_limited("the volume %s is connected to %s", remote->name,
			    address_format(host_path_address(&ns->path,
							     ns->current_path),
					   address));
	*remote->complaint = '\0';
	remote->network.measured = ns->size;
	remote->current_path = ns->current_path;
	remote->network.connected = true;
}

/* The session keeps a loss that it has found for the next flush, but only in memory. */
static void note_loss(struct remote *remote)
{
	if (!remote->fails_flushes)
		loss_note_soon(&remote->loss, remote->notes_key);
	fail_flushes(remote);
}

static void report(void *context, enum session_event event,
		   const struct error *why)
{
	struct remote *remote = context;

	switch (event) {
	case SESSION_CONNECTED:
		note_connection(remote);
		break;
	case SESSION_DISCONNECTED:
	case SESSION_ATTEMPT_FAILED:
		complain(remote, why);
		break;
	case SESSION_WRITES_LOST:
		note_loss(remote);
		log_line(
			"the back end of the volume %s has lost writes that were not flushed; writes and flushes fail until the volume is created again",
			remote->name);
		break;
	case SESSION_UNGUARDED:
		log_limited(
			"the volume %s cannot guard against its own writes if this target is killed: %s",
			remote->name, why->text);
		break;
	}
}

int remote_create_session(struct remote *remote,
			  const struct volume_config *config,
			  struct error *error)
{
	struct session_settings settings = {
		.depth = DEPTH,
		.silence_ms = SILENCE_MS,
		.retry_ms =
			MIN(remote_config(config)->reconnect_delay_s * 1000ull,
			    UINT_MAX),
		.supervised = true,
		.deadline = deadline,
		.interrupted = collect,
		.report = report,
		.context = remote,
		.open_fence_folder = notes_open_folder,
	};
	struct host_namespace wanted;

	remote_wanted(config, &wanted);
	if (host_check_wanted(&wanted, error))
		return error->code;
	uuid_copy(settings.fence_key, remote->notes_key);
	remote->session = session_create(&wanted, &settings, error);
	return remote->session ? 0 : error->code;
}

static void take_new_paths(struct remote *remote)
{
	pthread_mutex_lock(&remote->network.lock);
	remote->has_new_paths = false;
	session_set_paths(remote->session, &remote->new_paths);
	pthread_mutex_unlock(&remote->network.lock);
}

void *remote_run(void *argument)
{
	struct remote *remote = argument;
	struct network_volume *network = &remote->network;

	pthread_setname_np(pthread_self(), "remote");
	while (!collect(remote)) {
		if (remote->has_new_paths)
			take_new_paths(remote);
		fill_session(remote);
		session_poll(remote->session, 0);
		if (remote_means_loss(session_flush_failure(remote->session)))
			note_loss(remote);
		/* Callbacks have made room, and connecting has emptied the inbox. */
		fill_session(remote);
		if (!network->closing && !remote->has_new_paths)
			session_wait(remote->session, network->doorbell,
				     network_overdue_at(network));
	}
	return NULL;
}
