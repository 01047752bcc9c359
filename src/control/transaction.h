/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every change to the configuration is made inside a transaction, on the control
 * thread. One transaction is open at a time, and it ends within the callback that
 * began it.
 *
 * A change that can fail, such as adding a listener, takes effect at once and is
 * undone if the transaction aborts. A change that cannot be undone, such as
 * cutting off a host, cannot fail either. It takes effect at the commit, once the
 * configuration has been saved without the host. So the saved state and the
 * running target agree wherever a failure or a crash falls.
 *
 * An object that a transaction has removed stays listed until the commit. It must
 * not be passed to another operation.
 */
#ifndef CONTROL_TRANSACTION_H
#define CONTROL_TRANSACTION_H

#include "nvme/target.h"

struct control;
struct host_path;

/* The caller owns it, and may use it again. All zeroes suits most callers. */
struct transaction {
	/* Whether a removal waits, on the control thread, for running I/O. */
	enum nvme_wait wait;
	/*
	 * Optional. Takes over each volume that leaves the target, and closes it.
	 * Otherwise the control thread closes it, which waits for its storage.
	 */
	void (*close_volume)(struct transaction *transaction,
			     struct volume *volume);

	/* The rest is for transaction.c, and for control->save() to read. */
	struct change *changes;
	size_t change_count;
};

void control_begin(struct control *control, struct transaction *transaction);
/* Saves once, if anything has changed. If saving fails, this aborts. */
int control_commit(struct control *control, struct error *error);
/*
 * Undoes the changes, the latest first. A new volume stays in the target if I/O
 * is still running on it.
 */
void control_abort(struct control *control);
/* Commits if @result is 0. Otherwise it aborts, and returns @result. */
int control_end(struct control *control, int result, struct error *error);
/*
 * For cleaning up, which a full disk must not prevent. The changes take effect
 * even if saving fails, and the error tells that a restart would revert them.
 */
int control_commit_regardless(struct control *control, struct error *error);

/* Whether the open transaction removes @object, which saving must leave out. */
bool control_is_removed(const struct control *control, const void *object);

/* What saved state can store again by itself, without all the rest. */
enum change_subject {
	CHANGED_ANYTHING, /* so everything is stored again */
	CHANGED_KEY_FILE,
	CHANGED_VOLUME, /* with its limits */
	CHANGED_DEVICE,
	CHANGED_SUBSYSTEM, /* without what it holds, unless it is removed */
	CHANGED_HOST,
	CHANGED_NAMESPACE, /* with its viewers */
	CHANGED_LISTENER, /* with its ANA states */
};

/* Each operation describes to the open transaction what it has changed. */
struct change {
	void *object;
	struct nvme_subsystem *subsystem; /* that @object belongs to, if any */
	enum change_subject subject;
	void *whole; /* the subject, if @object is only a part of it */
	bool removes; /* @object is not to be saved */
	union {
		struct volume_limits limits;
		uint64_t size;
		bool any_local_host;
		struct host_path *path;
		struct nvme_host_keys keys;
	} old;
	/* Both are optional. One runs after saving, the other in an abort. */
	void (*apply)(struct control *control, const struct change *change);
	void (*undo)(struct control *control, const struct change *change);
};

/* Copies @change. If there is no memory for that, it undoes it and fails. */
int control_record(struct control *control, const struct change *change,
		   struct error *error);

#endif
