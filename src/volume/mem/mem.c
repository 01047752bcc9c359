// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A volume in memory, which is taken as blocks are first written. */
#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "volume/io_workers.h"
#include "volume/mem/mem.h"
#include "volume/mem/written.h"

struct mem_volume {
	struct volume volume;
	/* This has address space for the largest size, so growing moves nothing. */
	char *base;
	size_t reserved;
	size_t page;
	struct io_workers *workers;
	struct written written;
};

static struct mem_volume *to_mem(struct volume *volume)
{
	return container_of(volume, struct mem_volume, volume);
}

static uint64_t drop_length(const struct volume_io *io)
{
	uint64_t left = io->length - io->progress;

	return rounddown(left, to_mem(io->volume)->page);
}

static char *position(const struct volume_io *io)
{
	return to_mem(io->volume)->base + io->offset + io->progress;
}

static void prepare_drop(struct ring_op *op, struct io_uring_sqe *sqe)
{
	struct volume_io *io = container_of(op, struct volume_io, op);

	io_uring_prep_madvise(sqe, position(io), drop_length(io),
			      MADV_DONTNEED);
}

/* Storing zeroes in a page that was never written would take memory for it. */
static void clear_part_of_page(const struct volume_io *io, size_t length)
{
	if (!is_zero(position(io), length))
		memset(position(io), 0, length);
}

static void mark_rest(const struct volume_io *io, bool set)
{
	written_mark(&to_mem(io->volume)->written, io->offset + io->progress,
		     drop_length(io), set);
}

static void continue_clearing(struct volume_io *io)
{
	if (drop_length(io)) {
		mark_rest(io, false);
		io_workers_submit(to_mem(io->volume)->workers, io);
		return;
	}
	clear_part_of_page(io, io->length - io->progress);
	io->done(io, 0);
}

static void dropped(struct ring_op *op, int result)
{
	struct volume_io *io = container_of(op, struct volume_io, op);

	if (result < 0) {
		mark_rest(io, true);
		io->done(io, result);
		return;
	}
	io->progress += drop_length(io);
	continue_clearing(io);
}

/* Whole pages go back to the system, and then read as zeroes. */
static void clear(struct volume_io *io)
{
	uint64_t head =
		roundup(io->offset, to_mem(io->volume)->page) - io->offset;

	head = MIN(head, io->length);
	clear_part_of_page(io, head);
	io->progress = head;
	io->op.prepare = prepare_drop;
	io->op.done = dropped;
	continue_clearing(io);
}

static void transfer(struct volume_io *io)
{
	const struct iovec whole = { io->data, io->length };
	const struct iovec *part = io->data ? &whole : io->vector;

	for (; io->progress < io->length; io->progress += part++->iov_len) {
		if (io->action == VOLUME_READ)
			memcpy(part->iov_base, position(io), part->iov_len);
		else
			memcpy(position(io), part->iov_base, part->iov_len);
	}
}

static void mem_submit(struct volume_io *io)
{
	switch (io->action) {
	case VOLUME_READ:
		if (io->may_lend)
			io->lent = position(io);
		else
			transfer(io);
		break;
	case VOLUME_WRITE:
		transfer(io);
		written_mark(&to_mem(io->volume)->written, io->offset,
			     io->length, true);
		break;
	case VOLUME_ZERO:
	case VOLUME_DISCARD:
		clear(io);
		return;
	case VOLUME_FLUSH:
		break;
	}
	io->done(io, 0);
}

static int mem_grow(struct volume *volume, uint64_t size, struct error *error)
{
	struct mem_volume *mem = to_mem(volume);

	if (size > mem->reserved)
		return fail(
			error, ENOMEM,
			"the size is more than this machine's %zu MiB of memory",
			mem->reserved / MIB);
	if (mprotect(mem->base, size, PROT_READ | PROT_WRITE))
		return fail_errno(error, "cannot get that much memory");
	return 0;
}

static void mem_usage(struct volume *volume, struct volume_usage *usage)
{
	usage->thin = true;
	usage->used_bytes = written_bytes(&to_mem(volume)->written);
	usage->stored_bytes = usage->used_bytes;
}

static uint64_t mem_next_data(struct volume *volume, uint64_t offset,
			      uint64_t end)
{
	return written_next(&to_mem(volume)->written, offset, end);
}

static int mem_close(struct volume *volume, struct error *error)
{
	struct mem_volume *mem = to_mem(volume);

	io_workers_put(mem->workers);
	munmap(mem->base, mem->reserved);
	written_destroy(&mem->written);
	free(mem);
	return 0;
}

static const struct volume_ops mem_ops = {
	.submit = mem_submit,
	.takes_vectors = true,
	.grow = mem_grow,
	.usage = mem_usage,
	.next_data = mem_next_data,
	.close = mem_close,
};

static struct volume *mem_open(struct volume_config *config,
			       struct error *error)
{
	struct mem_volume *mem = calloc(1, sizeof(*mem));

	if (!mem) {
		fail_memory(error);
		return NULL;
	}
	mem->volume.ops = &mem_ops;
	mem->volume.starts_empty = true;
	/* It starts out empty, so no host may take it for an earlier one. */
	uuid_generate_random(mem->volume.origin.storage);
	origin_label_by_storage(&mem->volume.origin);
	mem->page = sysconf(_SC_PAGESIZE);
	mem->reserved = sysconf(_SC_PHYS_PAGES) * mem->page;
	mem->base = mmap(NULL, mem->reserved, PROT_NONE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mem->base == MAP_FAILED) {
		fail_errno(error,
			   "cannot reserve address space (see ulimit -v)");
		free(mem);
		return NULL;
	}
	/* With huge pages, each scattered write would take 2 MiB. */
	madvise(mem->base, mem->reserved, MADV_NOHUGEPAGE);
	mem->workers = io_workers_get(IO_WORKERS_MEMORY, error);
	if (!mem->workers ||
	    written_init(&mem->written, mem->reserved, mem->page, error)) {
		mem_close(&mem->volume, error);
		return NULL;
	}
	return &mem->volume;
}

static const char *describe(const struct volume *volume,
			    struct json_object *params)
{
	volume_describe_size(volume, params);
	return "bdev_malloc_create";
}

static const struct volume_method methods[] = {
	{ "bdev_malloc_create", VOLUME_METHOD_CREATE },
	{ "bdev_malloc_delete", VOLUME_METHOD_DELETE },
	{},
};

const struct volume_kind mem_kind = {
	.name = "mem",
	.open = mem_open,
	.prefix = "mem:",
	.usage = "mem:SIZE",
	.parse = volume_parse_size,
	.methods = methods,
	.read = volume_read_size,
	.describe = describe,
};
