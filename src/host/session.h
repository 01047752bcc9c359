/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A session is a namespace that outlives its connections. After a loss it
 *
 *   1. reconnects, and finds the same disk again by its identity, on any path;
 *   2. waits until no write of an earlier connection can still land;
 *   3. checks that the target still has the writes that were not flushed;
 *   4. sends the unanswered operations again, in their order.
 *
 * Remote volumes, ublk devices and applications' reconnecting devices all use it.
 *
 * One thread at a time owns a session, and every hook and callback runs on that
 * thread, inside session_poll(). An operation's buffer belongs to the session from
 * session_submit() until its callback, and no connection touches it afterwards.
 */
#ifndef HOST_SESSION_H
#define HOST_SESSION_H

#include <slingstone.h>

#include "host/find.h"

enum session_action {
	SESSION_READ,
	SESSION_WRITE,
	SESSION_FLUSH,
	SESSION_ZERO, /* is written as data if the target lacks the command */
	SESSION_DISCARD, /* does nothing if the target lacks the command */
};

/* Whole blocks, of any length. The session splits it as the target needs. */
struct session_request {
	enum session_action action;
	bool durable;
	uint64_t offset, length;
	char *data;
	uint64_t since; /* when its patience began, by now_ns() */
	/* Optional. Once this is set, the request is failed instead of sent. */
	const atomic_bool *abandoned;
	slingstone_callback *done;
	void *context;
};

enum session_event {
	SESSION_CONNECTED,
	SESSION_DISCONNECTED,
	SESSION_ATTEMPT_FAILED,
	/* Writes and flushes fail from now on, as do reads of the lost blocks. */
	SESSION_WRITES_LOST,
	/* This connection has no fence file, and goes on without one. */
	SESSION_UNGUARDED,
};

struct session_settings {
	unsigned int depth; /* requests that it holds at once */
	unsigned int silence_ms; /* after which a connection is dead */
	unsigned int retry_ms; /* between attempts; 0 backs off to a second */
	/*
	 * A supervised session has a thread that polls it even when it is idle.
	 * It sends Keep Alive, stays connected, resolves a host name only once,
	 * and holds every request to its deadline. Any other session reconnects
	 * only when it has work, and its deadlines apply only while it cannot.
	 */
	bool supervised;
	/* Returns when a wait that began at @since has lasted too long. */
	uint64_t (*deadline)(void *context, uint64_t since);
	/* Optional. While the session waits for a target, this can end the wait. */
	bool (*interrupted)(void *context);
	/* Optional. @why is NULL for SESSION_CONNECTED and SESSION_WRITES_LOST. */
	void (*report)(void *context, enum session_event event,
		       const struct error *why);
	/* Optional. Registers memory with each new connection, or refuses it. */
	int (*prepare)(void *context, struct slingstone_device *connection);
	/*
	 * These two are for a team, whose controller has other I/O queues. The hook
	 * closes those, and returns whether they left a write unanswered.
	 */
	unsigned int more_queues;
	bool (*disconnecting)(void *context);
	void *context;
	/*
	 * Optional. With this, a fence holds up every such session on the same
	 * disk, in this process and in later ones that have the same @fence_key.
	 * It returns a descriptor of the folder for the files, or fails.
	 */
	int (*open_fence_folder)(struct error *error);
	uuid_t fence_key;
};

struct session;

/* Connects as slingstone_open() does, and fails if that first attempt does. */
struct session *session_open(const char *uri,
			     const struct session_settings *settings,
			     struct error *error);
/* For a namespace that host_find() has found earlier. Polling connects it. */
struct session *session_create(const struct host_namespace *wanted,
			       const struct session_settings *settings,
			       struct error *error);
/* Does not flush. Unfinished requests are called back with -ECANCELED. */
void session_close(struct session *session);

/* As the latest connection found it. */
const struct host_namespace *session_namespace(const struct session *session);
const struct slingstone_info *session_info(const struct session *session);
/* Returns NULL between connections. It is only for registering memory. */
struct slingstone_device *session_connection(const struct session *session);
/* When the target last stopped answering, or 0 while it answers. */
uint64_t session_down_since(const struct session *session);
/* The number of requests that have been submitted and not called back. */
unsigned int session_outstanding(const struct session *session);
/* Whether it needs polling about once a second, to flush in time. */
bool session_has_unflushed(const struct session *session);
/* How a flush of its own has failed, until a caller's flush has reported that. */
int session_flush_failure(const struct session *session);

/* Takes the addresses of @path, and reconnects once its I/O has been answered. */
void session_set_paths(struct session *session, const struct host_path *path);

/* Queues a copy of @request, or returns -EAGAIN. A callback may call this. */
int session_submit(struct session *session,
		   const struct session_request *request);
/*
 * Returns the number of callbacks made. It waits up to @timeout_ms for the first,
 * or without limit if that is -1, and may return early. An attempt to reconnect
 * takes as long as it takes, unless settings->interrupted() ends it.
 */
int session_poll(struct session *session, int timeout_ms);
/* Sleeps until the session needs polling, @fd is readable, or @wake has come. */
void session_wait(struct session *session, int fd, uint64_t wake);

/*
 * Any thread may call this. It stops the wait for earlier writes, and returns
 * false if the session was not waiting for any.
 */
bool session_lift_fence(struct session *session);

#endif
