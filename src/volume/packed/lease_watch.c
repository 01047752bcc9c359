// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading the lease, and judging whether its holder is still alive. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/pool.h"
#include "volume/file/file.h"
#include "volume/machine.h"
#include "volume/packed/lease.h"
#include "volume/packed/packed.h"

#define WATCH_PAUSE_US 100000

uint64_t lease_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* A write is durable, so that no cache on the way hides it from a rival. */
static int run_on_base(struct lease *lease, enum volume_action action,
		       uint64_t offset)
{
	struct volume_io io = { action,
				.durable = action == VOLUME_WRITE,
				.is_internal = true,
				.offset = offset,
				.length = BLOCK,
				.data = lease->block,
				.loop = lease->loop };

	if (action == VOLUME_READ && lease->fd >= 0)
		posix_fadvise(lease->fd, 0, PACKED_FIRST_SIZE,
			      POSIX_FADV_DONTNEED);
	return volume_run(lease->base, &io);
}

int lease_fetch(struct lease *lease, uint64_t offset)
{
	ssize_t length = 0;

	if (!lease->loop)
		length = pread(lease->fd, lease->block, BLOCK, offset);
	else if (offset + BLOCK <= lease->base->size)
		return run_on_base(lease, VOLUME_READ, offset);
	if (length < 0)
		return -errno;
	if (length != BLOCK)
		memset(lease->block, 0, BLOCK);
	return 0;
}

int lease_read(struct lease *lease, uint64_t block, struct lease_record *record)
{
	int result = lease_fetch(lease, block * BLOCK);

	*record = (struct lease_record){};
	if (!result && is_lease_record(lease->block))
		memcpy(record, lease->block, sizeof(*record));
	return result;
}

int lease_write(struct lease *lease, uint64_t block,
		struct lease_record *record)
{
	ssize_t length;

	record->renewals++;
	record->time = time(NULL);
	record->checksum = lease_checksum(record);
	memset(lease->block, 0, BLOCK);
	memcpy(lease->block, record, sizeof(*record));
	if (lease->loop)
		return run_on_base(lease, VOLUME_WRITE, block * BLOCK);
	length = pwrite(lease->fd, lease->block, BLOCK, block * BLOCK);
	if (length < 0)
		return -errno;
	return length == BLOCK ? 0 : -EIO;
}

void lease_init(struct lease *lease, struct volume *base)
{
	*lease = (struct lease){ base, .fd = -1, .valid_until = UINT64_MAX };
	lease->label = volume_label(&volume_stored(base)->config);
	pthread_mutex_init(&lease->lock, NULL);
	pthread_cond_init(&lease->changed, NULL);
	STAILQ_INIT(&lease->deferred);
}

static void describe_ourselves(struct lease_record *ours)
{
	memcpy(ours->magic, LEASE_MAGIC, sizeof(ours->magic));
	uuid_generate_random(ours->token);
	machine_id(ours->machine);
	machine_boot_id(ours->boot);
	gethostname(ours->host_name, sizeof(ours->host_name) - 1);
	ours->process = getpid();
}

static int open_file(struct lease *lease, struct volume *file,
		     struct error *error)
{
	struct lease_record *ours = &lease->ours;
	struct stat status;

	lease->fd = file_open_uncached(file);
	if (lease->fd < 0 || fstat(lease->fd, &status))
		return fail_errno(error, "cannot open it for its lease");
	ours->device = S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev;
	ours->inode = S_ISBLK(status.st_mode) ? 0 : status.st_ino;
	ours->disk_sequence = disk_sequence(ours->device);
	ours->mount_sequence = mount_sequence(ours->device);
	if (file_excludes_writers(file))
		ours->flags |= LEASE_LOCKED;
	return 0;
}

static int prepare(struct lease *lease, struct error *error)
{
	struct volume *stored = volume_stored(lease->base);

	lease->block = pages_map(BLOCK);
	if (!lease->block)
		return fail_memory(error);
	describe_ourselves(&lease->ours);
	if (stored->config.kind == &file_kind &&
	    open_file(lease, stored, error))
		return error->code;
	if (lease->base->config.kind == &file_kind)
		return 0;
	lease->loop = loop_create(error);
	return lease->loop ? 0 : error->code;
}

/* The rest of a record that is torn or damaged must not be believed. */
static bool has_state(const struct lease_record *record, enum lease_state state)
{
	return record->checksum == lease_checksum(record) &&
	       record->state == state;
}

static bool is_vacant(const struct lease_record *record)
{
	return !is_lease_record(record) || has_state(record, LEASE_RELEASED);
}

static bool was_held_on_our_disk(const struct lease *lease)
{
	const struct lease_record *ours = &lease->ours, *found = &lease->found;

	return lease->fd >= 0 && has_state(found, LEASE_HELD) &&
	       !uuid_is_null(ours->boot) &&
	       !uuid_compare(found->boot, ours->boot) &&
	       found->device == ours->device &&
	       found->disk_sequence == ours->disk_sequence;
}

/* Linux frees a dead process's lock only when its last write has ended. */
static bool we_have_the_holders_lock(const struct lease *lease)
{
	return was_held_on_our_disk(lease) &&
	       lease->found.inode == lease->ours.inode &&
	       lease->found.flags & lease->ours.flags & LEASE_LOCKED;
}

/*
 * Machines that boot one image can share an ID and a name. The time tells a live
 * twin from this machine's own past.
 */
static bool holder_died_in_our_reboot(const struct lease *lease)
{
	const struct lease_record *ours = &lease->ours, *found = &lease->found;
	uint64_t least_age = MAX(lease_clock(), LEASE_TAKEOVER_NS) / NS_PER_S;

	return has_state(found, LEASE_HELD) && !uuid_is_null(ours->machine) &&
	       !uuid_compare(found->machine, ours->machine) &&
	       !memcmp(found->host_name, ours->host_name,
		       sizeof(ours->host_name)) &&
	       uuid_compare(found->boot, ours->boot) &&
	       found->time + least_age <= (uint64_t)time(NULL);
}

static int read_holder(struct lease *lease, struct error *error)
{
	int result = lease_read(lease, LEASE_BLOCK, &lease->found);

	return result ? fail(error, -result, "cannot read its lease: %s",
			     strerror(-result)) :
			0;
}

static int watch(struct lease *lease, struct error *error)
{
	const struct lease_record *found = &lease->found, first = *found;
	uint64_t end = lease_clock() + LEASE_TAKEOVER_NS;
	bool over;

	do {
		usleep(WATCH_PAUSE_US);
		/* The read that decides must begin after the time is up. */
		over = lease_clock() > end;
		if (read_holder(lease, error))
			return error->code;
		if (is_vacant(found))
			return 0;
		if (memcmp(found, &first, sizeof(first)))
			return fail(
				error, EBUSY,
				"it is in use by another target, process %u on %.64s",
				found->process, found->host_name);
	} while (!over);
	log_line("%s: process %u on %.64s left it open, and is gone",
		 lease->label, found->process, found->host_name);
	return 0;
}

int lease_await_vacancy(struct lease *lease, struct error *error)
{
	if (!lease->base->has_other_paths)
		return 0;
	if (prepare(lease, error) || read_holder(lease, error))
		return error->code;
	if (!is_vacant(&lease->found) && !we_have_the_holders_lock(lease) &&
	    !holder_died_in_our_reboot(lease) && watch(lease, error))
		return error->code;
	/* The last holder may have changed what this machine has cached. */
	if (lease->fd >= 0)
		posix_fadvise(lease->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

/* A file system that was mounted again may have crashed, as at a power loss. */
bool lease_holder_was_killed(const struct lease *lease, uint64_t generation)
{
	return was_held_on_our_disk(lease) &&
	       !volume_stored(lease->base)->inherited_loss &&
	       lease->found.mount_sequence == lease->ours.mount_sequence &&
	       lease->found.generation == generation &&
	       !(lease->found.flags & LEASE_WRITES_FAILED);
}
