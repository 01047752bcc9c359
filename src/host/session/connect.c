// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Beginning and ending a session's connections. It also connects anew when the
 * target announces a change of namespaces or of ANA states. That finds growth, a
 * number that has passed to another disk, and a better path.
 */
#include <errno.h>

#include "host/session/internal.h"

#define FIRST_RETRY_MS 20
#define LONGEST_RETRY_MS 1000

static void report(struct session *session, enum session_event event,
		   const struct error *why)
{
	if (session->settings.report)
		session->settings.report(session->settings.context, event, why);
}

bool session_wants_connection(const struct session *session)
{
	return session->settings.supervised || session->outstanding ||
	       session_has_unflushed(session);
}

static int start_io(struct session *session, struct slingstone_device *device,
		    struct error *error)
{
	const struct session_settings *settings = &session->settings;
	bool had_lost = session->unflushed->lost;

	if (host_start_io(device) ||
	    (settings->prepare &&
	     settings->prepare(settings->context, device))) {
		*error = device->error;
		return error->code;
	}
	if (unflushed_resume(session->unflushed, device, error))
		return error->code;
	if (session->unflushed->lost && !had_lost)
		report(session, SESSION_WRITES_LOST, NULL);
	return 0;
}

static int admit(struct session *session, struct slingstone_device *device,
		 struct error *error)
{
	if (fence_pass(&session->fences, device, error))
		return error->code;
	/* A full or read-only file system must not take the disk away. */
	if (session->may_write && fence_record(&session->fences, error))
		report(session, SESSION_UNGUARDED, error);
	if (!start_io(session, device, error))
		return 0;
	fence_leave(&session->fences, false);
	return error->code;
}

int session_connect(struct session *session, struct error *error)
{
	struct search search;

	search_begin(&search, &session->wanted, &session->model);
	search.pins_address = session->settings.supervised;
	if (search_run(&search)) {
		*error = search.problem;
		/* With several paths, the refusal may not be the old target's. */
		if (error->code == -ECONNREFUSED &&
		    !session->wanted.path.failover.count)
			fence_note_refusal(&session->fences);
		return error->code;
	}
	if (admit(session, search.found, error)) {
		slingstone_close(search.found);
		return error->code;
	}
	session->device = search.found;
	session->info = search.found->info;
	session->lost.code = 0;
	session->keep_alive_at = 0;
	session->look_at = 0;
	/* Without Keep Alive, only an answer shows that the target has recovered. */
	if (session->settings.supervised)
		session->down_since = 0;
	return 0;
}

void session_reconnect(struct session *session)
{
	struct error error;

	if (!session_connect(session, &error)) {
		session->retry_ms = 0;
		report(session, SESSION_CONNECTED, NULL);
		return;
	}
	session->absence = error;
	session->retry_ms =
		session->settings.retry_ms ?:
			MIN(2 * MAX(session->retry_ms, FIRST_RETRY_MS),
			    LONGEST_RETRY_MS);
	session->next_attempt = now_ns() + session->retry_ms * NS_PER_MS;
	report(session, SESSION_ATTEMPT_FAILED, &error);
}

/* A target that takes connections and then drops them must not make us spin. */
static unsigned int first_delay_ms(const struct session *session)
{
	if (session->settings.supervised)
		return session->absence.code ? FIRST_RETRY_MS : 1;
	return session->down_since ? session->settings.retry_ms : 0;
}

void session_disconnect(struct session *session)
{
	/* A window has no network in which a write could be delayed. */
	bool has_network = session->model.transport != &host_bar;
	const struct session_settings *settings = &session->settings;
	bool unanswered = settings->disconnecting &&
			  settings->disconnecting(settings->context);

	/* Closing fails the commands in flight, which would replace the reason. */
	session->absence = session->lost;
	slingstone_close(session->device);
	session->device = NULL;
	/* A path that has just failed is tried last, since it may be silent. */
	if (session->lost.code)
		session->wanted.current_path =
			(session->wanted.current_path + 1) %
			host_path_count(&session->wanted.path);
	unanswered |= session_take_back(session);
	fence_leave(&session->fences, unanswered && has_network);
	session->next_attempt = now_ns() + first_delay_ms(session) * NS_PER_MS;
	if (!session->down_since && session_wants_connection(session))
		session->down_since = now_ns();
	if (session->absence.code)
		report(session, SESSION_DISCONNECTED, &session->absence);
}
