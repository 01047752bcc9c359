/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What hosts have decided about who may use a namespace: its registrations, its
 * reservation and its write protection.
 *
 * A state that a namespace points to is never changed. The target's reservation
 * thread makes a changed copy, saves it, and then swaps it in under the target's
 * lock. Only that thread may therefore read a state without the lock.
 */
#ifndef NVME_RESERVATION_STATE_H
#define NVME_RESERVATION_STATE_H

#include "nvme/target.h"
#include "proto/reservation.h"

#define NVME_MAX_REGISTRANTS NVME_MAX_HOSTS

struct nvme_registrant {
	uuid_t host;
	uint64_t key; /* never 0 */
};

struct nvme_reservations {
	uint32_t generation;
	enum nvme_reservation_type type;
	uuid_t holder; /* unless every registrant holds this type */
	bool persists; /* through a power loss, as write protection always does */
	bool write_protected;
	unsigned int count;
	struct nvme_registrant registrants[];
};

/* rules.c */
/* Returns an empty state with room for @count registrants, or NULL. */
struct nvme_reservations *reservations_allocate(unsigned int count);
/* The copy has room for one more registrant. */
struct nvme_reservations *
reservations_copy(const struct nvme_reservations *state);
const struct nvme_registrant *
reservations_find(const struct nvme_reservations *state, const uuid_t host);
bool reservations_held_by(const struct nvme_reservations *state,
			  const uuid_t host);
bool reservations_admit(const struct nvme_reservations *state,
			const uuid_t host, bool writes);
/*
 * Carries out a Register, Acquire or Release from @host on a copy. If it fails,
 * the copy must be thrown away.
 */
enum nvme_status reservations_apply(struct nvme_reservations *state,
				    const uuid_t host,
				    const struct nvme_command *command,
				    struct nvme_reservation_keys keys);
/* What @host is to be told of the change that another host's @command made. */
enum nvme_reservation_notice
reservations_notice(const struct nvme_reservations *before,
		    const struct nvme_reservations *after, const uuid_t host,
		    const struct nvme_command *command);

static inline bool reservations_need_file(const struct nvme_reservations *state)
{
	return state->persists || state->write_protected;
}

#define DRAFT_SUFFIX ".new"

/* file.c. @uuid is the namespace's. A missing file holds an empty state. */
struct nvme_reservations *reservations_load(const char *path, const uuid_t uuid,
					    struct error *error);
int reservations_save(const struct nvme_reservations *state, const char *path,
		      const uuid_t uuid, struct error *error);

/* notices.c */
void reservations_notify_locked(struct nvme_controller *controller, uint32_t id,
				enum nvme_reservation_notice notice);

#endif
