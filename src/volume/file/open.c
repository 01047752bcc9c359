// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening, sizing and closing a file or block device. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "volume/file/internal.h"
#include "volume/loss.h"

static void note_usage(struct file_volume *file)
{
	struct statvfs system;
	struct stat status;

	if (file->device || fstat(file->fd, &status) ||
	    fstatvfs(file->fd, &system))
		return;
	file->allocated_bytes = status.st_blocks * (uint64_t)S_BLKSIZE;
	file->free_bytes = system.f_bavail * system.f_frsize;
}

static void file_usage(struct volume *volume, struct volume_usage *usage)
{
	const struct file_volume *file = to_file(volume);

	usage->thin = usage->has_free_bytes = !file->device;
	usage->used_bytes = usage->stored_bytes = file->allocated_bytes;
	usage->free_bytes = file->free_bytes;
}

/* A file that has shrunk has no hole past its end, where reads must fail. */
static uint64_t file_next_data(struct volume *volume, uint64_t offset,
			       uint64_t end)
{
	const struct file_volume *file = to_file(volume);
	off_t found;

	if (file->device)
		return offset;
	found = lseek(file->fd, offset, SEEK_DATA);
	if (found < 0 && errno == ENXIO)
		found = lseek(file->fd, 0, SEEK_END);
	return MAX(found, (off_t)offset);
}

static int file_measure(struct volume *volume, uint64_t *size,
			struct error *error)
{
	off_t end = lseek(to_file(volume)->fd, 0, SEEK_END);

	if (end < 0)
		return fail_errno(error, "cannot measure %s",
				  volume->config.path);
	*size = end;
	note_usage(to_file(volume));
	return 0;
}

static int file_grow(struct volume *volume, uint64_t size, struct error *error)
{
	struct file_volume *file = to_file(volume);
	const char *path = volume->config.path;
	uint64_t present = 0;

	if (file_measure(volume, &present, error))
		return error->code;
	if (present >= size)
		return 0;
	if (file->device || volume->config.read_only)
		return fail(error, EINVAL,
			    "%s has %" PRIu64 " bytes, and is %s", path,
			    present, file->device ? "a device" : "read-only");
	if (ftruncate(file->fd, size))
		return fail_errno(error, "cannot extend %s", path);
	return 0;
}

/*
 * File systems run direct writes past the end one at a time. Unlike setting the
 * length, allocating the last byte cannot cut off what is being written.
 */
static void file_extend(struct volume *volume, uint64_t size)
{
	fallocate(to_file(volume)->fd, 0, size - 1, 1);
}

static void free_file(struct file_volume *file)
{
	worker_stop(&file->discarder);
	io_workers_put(file->workers);
	pthread_mutex_destroy(&file->sync_lock);
	if (file->fd >= 0)
		close(file->fd);
	free(file);
}

static int file_close(struct volume *volume, struct error *error)
{
	struct file_volume *file = to_file(volume);
	int result = 0;

	if (!volume->config.read_only && fdatasync(file->fd))
		result = fail_errno(error, "cannot flush %s",
				    volume->config.path);
	else if (file->lost_writes)
		result = fail(error, EIO, "%s lost writes earlier",
			      volume->config.path);
	loss_settle(&file->loss, volume->origin.storage, volume,
		    result && (file->unflushed || file->lost_writes));
	free_file(file);
	return result;
}

static void file_forget_loss(struct volume *volume)
{
	struct file_volume *file = to_file(volume);

	loss_forget(volume->origin.storage);
	pthread_mutex_lock(&file->sync_lock);
	file->lost_writes = false;
	pthread_mutex_unlock(&file->sync_lock);
}

static const struct volume_ops file_ops = {
	.submit = file_submit,
	.takes_vectors = true,
	.grow = file_grow,
	.extend = file_extend,
	.measure = file_measure,
	.usage = file_usage,
	.next_data = file_next_data,
	.forget_loss = file_forget_loss,
	.close = file_close,
};

static int create_if_missing(const struct volume_config *config,
			     struct error *error)
{
	const char *path = config->path;
	int fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
	int result;

	if (fd < 0 && errno == EEXIST)
		return 0;
	if (fd < 0)
		return fail_errno(error, "cannot create %s", path);
	if (ftruncate(fd, config->size) || fsync(fd))
		result = fail_errno(error, "cannot create %s with that size",
				    path);
	else
		result = flush_folder_of(path, error);
	close(fd);
	if (result)
		unlink(path);
	else
		log_line("created %s", path);
	return result;
}

int file_check_type(const char *path, mode_t mode, struct error *error)
{
	if (!S_ISBLK(mode) && !S_ISREG(mode))
		return fail(error, EINVAL,
			    "%s is neither a file nor a block device", path);
	return 0;
}

int file_check_disk(const char *path, const uuid_t disk_id,
		    const struct origin *found, struct error *error)
{
	if (!uuid_is_null(disk_id) && uuid_compare(disk_id, found->storage))
		return fail(
			error, ESTALE,
			"%s is now another disk; correct the filename, best to one in /dev/disk/by-id, or remove disk_id to serve this disk under a new UUID",
			path);
	return 0;
}

static int claim(struct file_volume *file, const struct volume_config *config,
		 struct error *error)
{
	struct origin *origin = &file->volume.origin;
	struct statx status;

	/* The type is checked first, since opening a pipe would wait. */
	if (statx(AT_FDCWD, config->path, 0, STATX_TYPE, &status))
		return fail_errno(error, "cannot open %s", config->path);
	file->device = S_ISBLK(status.stx_mode);
	if (file_check_type(config->path, status.stx_mode, error))
		return error->code;
	file->fd = open_claimed(config->path,
				config->read_only ? O_RDONLY : O_RDWR,
				!config->read_only, error);
	if (file->fd < 0)
		return error->code;
	file->volume.elastic = !file->device;
	if (origin_find(origin, file->fd, config->path, error) ||
	    file_check_disk(config->path, file_config(config)->disk_id, origin,
			    error))
		return error->code;
	if (!file->device || config->read_only)
		return 0;
	return worker_start(&file->discarder, error);
}

/* The smallest unit of direct I/O, or 0 if there is none. */
static unsigned int direct_unit(const struct file_volume *file)
{
	struct statx status;
	int sector;

	if (file->device)
		return ioctl(file->fd, BLKSSZGET, &sector) ? 0 : sector;
	if (statx(file->fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) ||
	    !(status.stx_mask & STATX_DIOALIGN))
		return 512;
	return status.stx_dio_offset_align;
}

/*
 * Linux keeps a failed write-back that nobody has been told of for whoever opens
 * the file next. The hosts of a target that was killed are still to hear of it.
 * Asking makes Linux forget the failure, so a note must take its place.
 */
static void take_over_failure(struct file_volume *file,
			      const struct volume_config *config)
{
	const uint8_t *storage = file->volume.origin.storage;

	if (!file->direct && fdatasync(file->fd) &&
	    (errno == EIO || means_full(-errno))) {
		file->lost_writes = true;
		loss_record(storage, 0);
	}
	file->lost_writes |= loss_recall(storage, NULL);
	file->volume.inherited_loss = file->lost_writes;
	if (file->lost_writes)
		loss_log(config->path);
}

static int choose_caching(struct file_volume *file,
			  struct volume_config *config, struct error *error)
{
	struct file_config *own = file_config(config);
	unsigned int unit = direct_unit(file);
	bool fits;

	if (!config->block_size)
		config->block_size = file->device && unit > 512 ? 4096 : 512;
	fits = unit && unit <= config->block_size;
	if (own->caching != FILE_CACHED &&
	    (own->caching != FILE_CACHING_AUTO || file->device))
		file->direct = fits && !fcntl(file->fd, F_SETFL, O_DIRECT);
	if (own->caching == FILE_DIRECT && !file->direct)
		return fail(error, EINVAL,
			    "%s cannot do direct I/O in %u-byte blocks",
			    config->path, config->block_size);
	if (own->caching == FILE_DIRECT_IF_ABLE)
		own->caching = file->direct ? FILE_DIRECT : FILE_CACHED;
	if (config->read_only)
		return 0;
	take_over_failure(file, config);
	/* After a failed write-back the cache shows data that the disk lacks. */
	if (!file->direct)
		posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

/*
 * Before Linux 6.12, io_uring makes the submitting thread wait for a frozen file
 * system to thaw, even for a write that must not wait.
 */
static bool freezing_blocks_submitter(void)
{
	struct utsname system;

	return uname(&system) || strverscmp(system.release, "6.12") < 0;
}

static int choose_workers(struct file_volume *file,
			  const struct volume_config *config,
			  struct error *error)
{
	struct statfs system;
	struct stat status;

	if (fstat(file->fd, &status) || fstatfs(file->fd, &system))
		return fail_errno(error, "cannot examine %s", config->path);
	file->in_memory = !file->device && system.f_type == TMPFS_MAGIC;
	file->writes_may_block = !file->device && freezing_blocks_submitter();
	file->workers = io_workers_get(
		file->device ? status.st_rdev : status.st_dev, error);
	return file->workers ? 0 : error->code;
}

/* It goes by the descriptor, since the path may lead elsewhere by now. */
static int reopen(const struct file_volume *file, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
	return open(path, flags | O_CLOEXEC);
}

int file_descriptor(struct volume *volume)
{
	return to_file(volume)->fd;
}

int file_open_uncached(struct volume *volume)
{
	const struct file_volume *file = to_file(volume);
	int access = volume->config.read_only ? O_RDONLY : O_RDWR, fd = -1;
	unsigned int unit = direct_unit(file);

	if (!file->direct && unit && unit <= 4096)
		fd = reopen(file, access | O_DIRECT);
	return fd >= 0 ? fd : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
}

bool file_excludes_writers(struct volume *volume)
{
	const struct file_volume *file = to_file(volume);
	bool read_only = volume->config.read_only;
	int fd;

	/* Taking our own lock again fails only if the file system has none. */
	if (!file->device)
		return !flock(file->fd,
			      (read_only ? LOCK_SH : LOCK_EX) | LOCK_NB);
	if (!read_only)
		return true;
	/* Readers do not claim a device, so that they can share it. */
	fd = reopen(file, O_RDONLY | O_EXCL);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

struct volume *file_open(struct volume_config *config, struct error *error)
{
	struct file_volume *file = calloc(1, sizeof(*file));

	if (!file) {
		fail_memory(error);
		return NULL;
	}
	file->volume.ops = &file_ops;
	file->volume.has_other_paths = true;
	file->volume.needs_vetting = true;
	file->fd = -1;
	pthread_mutex_init(&file->sync_lock, NULL);
	STAILQ_INIT(&file->syncing);
	STAILQ_INIT(&file->awaiting_sync);
	if ((config->size && !config->read_only &&
	     create_if_missing(config, error)) ||
	    claim(file, config, error) || choose_caching(file, config, error) ||
	    choose_workers(file, config, error)) {
		free_file(file);
		return NULL;
	}
	if (file_config(config)->keep_length)
		config->size = 0;
	return &file->volume;
}
