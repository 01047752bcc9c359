/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * libslingstone: asynchronous block I/O on an NVMe target, from user space.
 *
 * A device is one connection to one namespace, for one thread at a time; more
 * threads open more devices. The library starts no thread and handles no
 * signal. Functions that return int give a negative errno on failure.
 */
#ifndef SLINGSTONE_H
#define SLINGSTONE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct slingstone_device;

/*
 * Zero stands for the default. Later versions only append fields, and a library
 * that does not know one refuses it with -E2BIG unless it is zero.
 */
struct slingstone_options {
	size_t size; /* sizeof(struct slingstone_options) */
	unsigned int
		depth; /* operations at once; 64, or fewer if the target says */
	unsigned int timeout_ms; /* of silence while we wait; 60 seconds */
	/*
	 * If this is not zero, the device reconnects, and operations wait this
	 * long for a target that is away. See slingstone_poll().
	 */
	unsigned int patience_ms;
	unsigned int reserved; /* zero */
};

/* Later versions only append fields. */
struct slingstone_info {
	size_t size; /* of this structure, in the library that runs */
	uint64_t bytes; /* when the device was opened */
	uint32_t block_size;
	uint32_t max_transfer; /* bytes in one read or write */
	uint32_t depth; /* as granted */
	uint32_t namespace_id;
	uint32_t read_only;
	uint32_t reserved;
	uint8_t uuid[16]; /* or its NGUID or EUI-64, or zeroes if it has none */
};

#define SLINGSTONE_ERROR_SIZE 1024

/*
 * Connects to a namespace, and waits until it is ready. @uri is one of
 *
 *   tcp://HOST[:PORT]/NQN[?OPTION&...]
 *   ofi://HOST[:PORT]/NQN[?OPTION&...]
 *   bar://PATH[/NQN][?OPTION&...]
 *
 * All take nsid=N (default: the first) and hostnqn=NQN; docs/block/library.md
 * has the other options. In an NQN, %XX stands for a byte.
 *
 * @options may be NULL. So may @error; if it is not, it has room for
 * SLINGSTONE_ERROR_SIZE bytes, and on failure says why.
 */
int slingstone_open(const char *uri, const struct slingstone_options *options,
		    struct slingstone_device **device, char *error);

/*
 * Does not flush. Unfinished operations are called back with -ECANCELED, and
 * may yet take effect. Not for use in a callback.
 */
void slingstone_close(struct slingstone_device *device);

const struct slingstone_info *
slingstone_get_info(struct slingstone_device *device);

/* Describes the latest failure, until the next call on the device. */
const char *slingstone_error(struct slingstone_device *device);

/*
 * Any memory will do for I/O. These two only spare each operation a copy or a
 * registration, except that a device's memory must be registered.
 *
 * The first returns zeroed pages that last until the device is closed, or NULL.
 */
void *slingstone_allocate(struct slingstone_device *device, size_t length);

enum slingstone_memory {
	SLINGSTONE_HOST_MEMORY,
	SLINGSTONE_CUDA_MEMORY,
	SLINGSTONE_ROCM_MEMORY,
	SLINGSTONE_LEVEL_ZERO_MEMORY,
};

/*
 * Lets the target read and write this memory until it is unregistered, or the
 * device closed. A GPU's memory, for which @gpu is the ordinal, is refused with
 * -EOPNOTSUPP unless the URI is ofi:// with the hmem option. A device has at
 * most 256 allocated and registered buffers, which may not overlap.
 */
int slingstone_register(struct slingstone_device *device, void *buffer,
			size_t length, enum slingstone_memory kind, int gpu);
/* -EBUSY while an operation uses it. */
int slingstone_unregister(struct slingstone_device *device, void *buffer);

/*
 * Called once for each accepted operation, from slingstone_poll(), with 0 or a
 * negative errno. It may submit more. The buffer is the library's until then.
 */
typedef void slingstone_callback(void *context, int result);

/* A flag: the data is on stable storage when the callback runs. */
#define SLINGSTONE_DURABLE 1u
/* A hint for writing zeroes: the blocks need not keep their storage. */
#define SLINGSTONE_DEALLOCATE 2u

/*
 * These queue an operation, which the next poll sends. Offsets and lengths are
 * in bytes, and multiples of the block size. -EAGAIN means that the depth is
 * used up: poll, then try again. Operations in flight together have no order.
 */
int slingstone_read(struct slingstone_device *device, void *buffer,
		    uint64_t offset, size_t length, slingstone_callback *done,
		    void *context);
int slingstone_write(struct slingstone_device *device, const void *buffer,
		     uint64_t offset, size_t length, unsigned int flags,
		     slingstone_callback *done, void *context);
/* Of at most 65,536 blocks. */
int slingstone_write_zeroes(struct slingstone_device *device, uint64_t offset,
			    uint64_t length, unsigned int flags,
			    slingstone_callback *done, void *context);
/* Of fewer than 2^32 blocks, which may then read as anything. */
int slingstone_discard(struct slingstone_device *device, uint64_t offset,
		       uint64_t length, slingstone_callback *done,
		       void *context);
/* Makes stable every write whose callback has run. */
int slingstone_flush(struct slingstone_device *device,
		     slingstone_callback *done, void *context);

/*
 * Sends and receives, and returns the number of callbacks made. It waits up to
 * @timeout_ms for the first, or without limit if that is -1, but returns 0 at
 * once if nothing is in flight. It may also return 0 early. Not for use in a
 * callback. Keep polling while anything is in flight: a target that is short of
 * buffers drops a host that leaves its transfers half done.
 *
 * Without patience_ms: if the connection is lost, everything in flight is called
 * back with the error, which this and every later call then returns. Open the
 * device again. Once its namespace has been replaced by another, a device's
 * operations fail with -ENODEV. After opening it again, compare the UUIDs.
 *
 * With patience_ms, this reconnects to the same disk and never to another, waits
 * until no earlier write can still land, and sends the unanswered operations
 * again. An attempt can block for longer than @timeout_ms. Once the patience has
 * run out, operations fail with -ETIMEDOUT until the target is back. If the target
 * has lost writes that were not flushed, reads of them fail with -EIO, as do all
 * later writes and flushes.
 */
int slingstone_poll(struct slingstone_device *device, int timeout_ms);

/*
 * Returns a descriptor for poll() or epoll, which is readable whenever
 * slingstone_poll(device, 0) has something to do. It belongs to the device, and
 * stays the same until that is closed. Do not read it.
 */
int slingstone_get_fd(struct slingstone_device *device);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
