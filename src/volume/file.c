// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening, sizing and closing a file or block device. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "volume/file.h"

/* A killed target holds its file until its last write has finished. */
#define CLAIM_PATIENCE_NS NS_PER_S
#define CLAIM_RETRY_US 10000

static int file_measure(struct volume *volume, uint64_t *size,
			struct error *error)
{
	off_t end = lseek(to_file(volume)->fd, 0, SEEK_END);

	if (end < 0)
		return fail_errno(error, "cannot measure %s",
				  volume->config.path);
	*size = end;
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
	if (fsync(file->fd)) {
		file->lost_writes = true;
		return fail_errno(error, "cannot flush %s", path);
	}
	return 0;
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
	close(file->fd);
	free(file);
	return result;
}

static const struct volume_ops file_ops = {
	.submit = file_submit,
	.grow = file_grow,
	.measure = file_measure,
	.close = file_close,
};

/* A flush of the file does not cover its name. */
static int create_empty(const char *path, struct error *error)
{
	int fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
	char copy[PATH_MAX];
	int result = 0;

	if (fd < 0)
		return errno == EEXIST ?
			       0 :
			       fail_errno(error, "cannot create %s", path);
	close(fd);
	snprintf(copy, sizeof(copy), "%s", path);
	fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fsync(fd))
		result = fail_errno(error, "cannot flush the folder of %s",
				    path);
	close(fd);
	return result;
}

/* Returns -1 with errno EBUSY if someone else has it. */
static int try_claim(const struct volume_config *config, bool device)
{
	int access = config->read_only ? O_RDONLY : O_RDWR;
	int lock = config->read_only ? LOCK_SH : LOCK_EX;
	int fd;

	/* This also keeps out a mount, and unlike a lock does not stop udev. */
	if (device && !config->read_only)
		access |= O_EXCL;
	fd = open(config->path, access | O_CLOEXEC);
	/* Some cluster file systems have no locks; that is not a conflict. */
	if (fd < 0 || device || !flock(fd, lock | LOCK_NB) ||
	    errno != EWOULDBLOCK)
		return fd;
	close(fd);
	errno = EBUSY;
	return -1;
}

static int claim(struct file_volume *file, const struct volume_config *config,
		 struct error *error)
{
	uint64_t deadline = now_ns() + CLAIM_PATIENCE_NS;
	struct stat status;

	if (stat(config->path, &status))
		return fail_errno(error, "cannot open %s", config->path);
	file->device = S_ISBLK(status.st_mode);
	if (!file->device && !S_ISREG(status.st_mode))
		return fail(error, EINVAL,
			    "%s is neither a file nor a block device",
			    config->path);
	while ((file->fd = try_claim(config, file->device)) < 0) {
		if (errno != EBUSY)
			return fail_errno(error, "cannot open %s",
					  config->path);
		if (now_ns() > deadline)
			return fail(
				error, EBUSY,
				"%s is in use: it is mounted, or another volume or program has it",
				config->path);
		usleep(CLAIM_RETRY_US);
	}
	return 0;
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

static int choose_caching(struct file_volume *file,
			  struct volume_config *config, struct error *error)
{
	unsigned int unit = direct_unit(file);
	bool fits;

	if (!config->block_size)
		config->block_size = file->device && unit > 512 ? 4096 : 512;
	fits = unit && unit <= config->block_size;
	file->direct = config->caching == VOLUME_CACHING_AUTO ?
			       file->device && fits :
			       config->caching == VOLUME_DIRECT;
	if (file->direct && (!fits || fcntl(file->fd, F_SETFL, O_DIRECT)))
		return fail(error, EINVAL,
			    "%s cannot do direct I/O in %u-byte blocks",
			    config->path, config->block_size);
	return 0;
}

struct volume *volume_open_file(struct volume_config *config,
				struct error *error)
{
	struct file_volume *file = calloc(1, sizeof(*file));

	if (!file) {
		fail_memory(error);
		return NULL;
	}
	file->volume.ops = &file_ops;
	file->fd = -1;
	if ((config->size && !config->read_only &&
	     create_empty(config->path, error)) ||
	    claim(file, config, error) || choose_caching(file, config, error)) {
		close(file->fd);
		free(file);
		return NULL;
	}
	return &file->volume;
}
