// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "ring/window.h"

#define USUAL_LANE (9 * MIB)

/* A missing file counts as empty. */
static uint64_t hash_file(const char *path)
{
	char text[256];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text));
	uuid_t digest;
	uint64_t hash;

	if (fd >= 0)
		close(fd);
	uuid_generate_sha1(digest, *uuid_get_template("oid"), text,
			   MAX(length, 0));
	memcpy(&hash, digest, sizeof(hash));
	return hash;
}

int window_map(struct window *window, int fd, struct error *error)
{
	struct statfs system;
	struct stat status;
	void *base;

	*window = (struct window){ fd };
	if (fstat(fd, &status) || fstatfs(fd, &system))
		return fail_errno(error, "cannot examine it");
	if (!S_ISREG(status.st_mode) || status.st_size < WINDOW_SMALLEST)
		return fail(
			error, EINVAL,
			"a window is a file or PCI resource of at least %u MiB",
			WINDOW_SMALLEST / MIB);
	base = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED,
		    fd, 0);
	if (base == MAP_FAILED)
		return fail_errno(error, "cannot map it");
	window->base = base;
	window->mapped = status.st_size;
	window->device = system.f_type == SYSFS_MAGIC;
	window->identity = (struct window_identity){
		hash_file("/etc/machine-id") ^
			hash_file("/proc/sys/kernel/hostname"),
		hash_file("/proc/sys/kernel/random/boot_id"),
		(uint64_t)status.st_dev << 40 ^ status.st_ino,
	};
	return 0;
}

void window_close(struct window *window)
{
	if (window->base)
		munmap(window->base, window->mapped);
	close(window->fd);
}

int window_divide(struct window *window, uint64_t size, struct error *error)
{
	unsigned int lanes = MAX(MIN(size / USUAL_LANE, WINDOW_MAX_LANES), 1);

	if (size < WINDOW_SMALLEST || size > window->mapped)
		return fail(error, EPROTO,
			    "the window has %zu bytes, but says %" PRIu64,
			    window->mapped, size);
	window->channel_count = 2 * lanes;
	window->data_start = roundup(
		sizeof(struct window_header) +
			window->channel_count * sizeof(struct window_channel),
		MIB);
	window->lane_size = rounddown((size - window->data_start) / lanes, MIB);
	return 0;
}

size_t window_data(const struct window *window, unsigned int channel,
		   size_t *size)
{
	struct window_channel *shared = window_channel(window, channel);

	*size = channel % 2 ? window->lane_size : sizeof(shared->admin_data);
	if (channel % 2)
		return window->data_start + channel / 2 * window->lane_size;
	return shared->admin_data - window->base;
}

static struct flock byte_lock(short type, unsigned int lock)
{
	return (struct flock){ .l_type = type, .l_start = lock, .l_len = 1 };
}

bool window_lock(struct window *window, unsigned int lock)
{
	struct flock range = byte_lock(F_WRLCK, lock);

	return !fcntl(window->fd, F_OFD_SETLK, &range);
}

void window_unlock(struct window *window, unsigned int lock)
{
	struct flock range = byte_lock(F_UNLCK, lock);

	fcntl(window->fd, F_OFD_SETLK, &range);
}

bool window_has_left(struct window *window, const struct window_identity *other,
		     unsigned int lock)
{
	struct flock range = byte_lock(F_WRLCK, lock);

	return other->boot == window->identity.boot &&
	       other->file == window->identity.file &&
	       !fcntl(window->fd, F_OFD_GETLK, &range) &&
	       range.l_type == F_UNLCK;
}

void window_write(void *to, const void *from, size_t length)
{
	const char *bytes = from;
	uint64_t *words = to, word;
	uint32_t half;

	for (; length >= sizeof(word); length -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		window_store(words++, word);
		bytes += sizeof(word);
	}
	if (length) {
		memcpy(&half, bytes, sizeof(half));
		__atomic_store_n((uint32_t *)words, half, __ATOMIC_RELAXED);
	}
}

void window_read(void *to, const void *from, size_t length)
{
	const uint64_t *words = from;
	uint64_t word;
	uint32_t half;

	for (; length >= sizeof(word); length -= sizeof(word)) {
		word = window_load(words++);
		to = mempcpy(to, &word, sizeof(word));
	}
	if (length) {
		half = __atomic_load_n((const uint32_t *)words,
				       __ATOMIC_RELAXED);
		memcpy(to, &half, sizeof(half));
	}
}
