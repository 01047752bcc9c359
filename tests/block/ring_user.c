// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What an application relies on of its buffers. Arguments: "buffers URI",
 * "device_memory URI", "give_up URI", "give_up_on_device URI", "partition URI" (in
 * a network namespace of its own) or "abandon URI TARGET_PID ROUNDS".
 */
#include <errno.h>
#include <signal.h>
#include <slingstone.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "check.h"

#define STREAMS 8
#define SIZE (256 * KIB)
#define POISON 0xee

static struct slingstone_device *device;
static const char *uri;
static pid_t target;

static void store(void *context, int result)
{
	*(int *)context = result;
}

static void connect_within(unsigned int timeout_ms)
{
	struct slingstone_options options = { sizeof(options), 0, timeout_ms };
	char error[SLINGSTONE_ERROR_SIZE];
	int result;

	/* A busy machine may miss a short timeout. */
	do
		result = slingstone_open(uri, &options, &device, error);
	while (result == -ETIMEDOUT && timeout_ms);
	if (result) {
		fprintf(stderr, "%s\n", error);
		exit(1);
	}
}

static void transfer(bool write, char *buffer, uint64_t offset, size_t length)
{
	int result = 1;

	CHECK(write ? !slingstone_write(device, buffer, offset, length, 0,
					store, &result) :
		      !slingstone_read(device, buffer, offset, length, store,
				       &result));
	while (result > 0)
		slingstone_poll(device, -1);
	CHECK(!result);
}

/* @seen is how the CPU reaches @buffer. */
static void round_trips(char *buffer, char *seen)
{
	static char plain[SIZE];

	for (size_t length = 512; length <= SIZE / 2; length *= 2) {
		size_t at = random() % 2 ? 4096 : random() % (SIZE / 2);

		for (size_t i = 0; i < SIZE; i++)
			seen[i] = random();
		transfer(true, buffer + at, length, length);
		transfer(false, plain, length, length);
		CHECK(!memcmp(plain, seen + at, length));
		memset(seen, 0, SIZE);
		transfer(false, buffer + at, length, length);
		CHECK(!memcmp(plain, seen + at, length));
		CHECK(is_zero(seen, at) &&
		      is_zero(seen + at + length, SIZE - at - length));
	}
}

static void write_from_read_only_memory(void)
{
	static char stored[SIZE];
	char *fixed = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < SIZE; i++)
		fixed[i] = random();
	CHECK(!mprotect(fixed, SIZE, PROT_READ));
	transfer(true, fixed, 0, SIZE);
	transfer(false, stored, 0, SIZE);
	CHECK(!memcmp(stored, fixed, SIZE));
	munmap(fixed, SIZE);
}

static void buffers(void)
{
	static char own[SIZE];
	char *given;
	int result = 1;

	connect_within(0);
	write_from_read_only_memory();
	/* The second is too large for a window. */
	for (size_t size = SIZE; size <= 256 * SIZE; size *= 256) {
		given = slingstone_allocate(device, size);
		CHECK(given && is_zero(given, SIZE));
		round_trips(given, given);
	}
	CHECK(!slingstone_allocate(device, 0));
	CHECK(slingstone_unregister(device, given) == -ENOENT);
	CHECK(!slingstone_register(device, own, SIZE, 0, 0));
	CHECK(slingstone_register(device, own + 1, 1, 0, 0) == -EEXIST);
	round_trips(own, own);
	CHECK(!slingstone_read(device, own, 0, SIZE, store, &result));
	CHECK(slingstone_unregister(device, own) == -EBUSY);
	CHECK(slingstone_poll(device, -1) == 1 && !result);
	CHECK(!slingstone_unregister(device, own));
	round_trips(own, own);
	CHECK(slingstone_register(device, own, SIZE, SLINGSTONE_CUDA_MEMORY,
				  0) == -EOPNOTSUPP);
	CHECK(strstr(slingstone_error(device), "device memory"));
	slingstone_close(device);
}

/* As the strict provider imitates it. */
static char *map_device_memory(char **seen)
{
	char *gpu;

	*seen = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	gpu = mremap(*seen, 0, SIZE, MREMAP_MAYMOVE);
	CHECK(!mprotect(gpu, SIZE, PROT_NONE));
	return gpu;
}

static void device_memory(void)
{
	char *seen, *gpu = map_device_memory(&seen);

	connect_within(0);
	CHECK(slingstone_register(device, gpu, SIZE, SLINGSTONE_ROCM_MEMORY,
				  0));
	CHECK(strstr(slingstone_error(device), "refuses that device memory"));
	CHECK(!slingstone_register(device, gpu, SIZE, SLINGSTONE_CUDA_MEMORY,
				   0));
	round_trips(gpu, seen);
	slingstone_close(device);
}

static char *streams[STREAMS];

static size_t length_of(int stream)
{
	return stream % 4 < 3 ? SIZE : 4096;
}

/* Odd streams write their number; the others read. */
static void keep_going(void *context, int result)
{
	int stream = (char **)context - streams;

	if (result)
		return;
	if (stream % 2)
		slingstone_write(device, streams[stream], stream * SIZE,
				 length_of(stream), 0, keep_going, context);
	else
		slingstone_read(device, streams[stream], stream * SIZE,
				length_of(stream), keep_going, context);
}

/* Another process stops it, so that it can happen at any point of ours. */
static void freeze_soon(void)
{
	useconds_t delay = 30000 + random() % 10000;

	if (fork())
		return;
	usleep(delay);
	kill(target, SIGSTOP);
	_exit(0);
}

/* Gives up on a frozen target, reuses every buffer, and lets it run again. */
static void abandon_once(bool allocated)
{
	static char own[STREAMS * SIZE], stored[SIZE];
	struct slingstone_device *abandoned;
	char *memory;
	int result;

	connect_within(250);
	memory = allocated ? slingstone_allocate(device, sizeof(own)) : own;
	for (int i = 0; i < STREAMS; i++) {
		streams[i] = memset(memory + i * SIZE, i, SIZE);
		keep_going(&streams[i], 0);
	}
	freeze_soon();
	do
		result = slingstone_poll(device, -1);
	while (result >= 0);
	CHECK(result == -ETIMEDOUT && wait(NULL) > 0);
	memset(memory, POISON, sizeof(own));
	kill(target, SIGCONT);

	abandoned = device;
	connect_within(0);
	for (int i = 0; i < STREAMS; i++) {
		transfer(false, stored, i * SIZE, SIZE);
		CHECK(!memchr(stored, POISON, SIZE));
	}
	for (size_t i = 0; i < sizeof(own); i++)
		CHECK(memory[i] == (char)POISON);
	slingstone_close(abandoned);
	slingstone_close(device);
}

/*
 * The strict provider stalls this write's message. At exit, it checks that we have
 * no use of the memory that it was given.
 */
static void give_up(void)
{
	static char own[SIZE];
	int result = 1;

	connect_within(500);
	CHECK(!slingstone_write(device, own, 0, SIZE, 0, store, &result));
	CHECK(slingstone_poll(device, -1) == -ETIMEDOUT && result < 0);
	slingstone_close(device);
}

/* The strict provider is slow to fetch this read's data. */
static void give_up_on_device(void)
{
	char *seen, *gpu = map_device_memory(&seen);
	int result = 1;

	connect_within(1000);
	CHECK(!slingstone_register(device, gpu, SIZE, SLINGSTONE_CUDA_MEMORY,
				   0));
	CHECK(!slingstone_read(device, gpu, 0, SIZE, store, &result));
	CHECK(slingstone_poll(device, -1) == -ETIMEDOUT && result < 0);
	slingstone_close(device);
}

/* The network fails under a write, and takes our reset with it. */
static void partition(void)
{
	static char old[4096] = "old", new[4096] = "new", stored[4096];
	int result = 1;

	connect_within(1000);
	transfer(false, stored, 0, sizeof(stored));
	usleep(300000); /* for the last acknowledgements */
	CHECK(!system("ip link set lo down"));
	CHECK(!slingstone_write(device, old, 0, sizeof(old), 0, store,
				&result));
	CHECK(slingstone_poll(device, -1) < 0 && result < 0);
	slingstone_close(device);
	usleep(2600000); /* so that retransmissions have become rare */
	CHECK(!system("ip link set lo up"));
	connect_within(0);
	transfer(true, new, 0, sizeof(new));
	/* Until the kernel has given up sending what we abandoned. */
	while (!system("ss -Htn state fin-wait-1 | grep -q ."))
		usleep(50000);
	usleep(200000);
	transfer(false, stored, 0, sizeof(stored));
	CHECK(!strcmp(stored, "new"));
	slingstone_close(device);
}

int main(int argc, char **argv)
{
	uri = argv[2];
	if (!strcmp(argv[1], "buffers")) {
		buffers();
	} else if (!strcmp(argv[1], "partition")) {
		partition();
	} else if (!strcmp(argv[1], "give_up")) {
		give_up();
	} else if (!strcmp(argv[1], "give_up_on_device")) {
		give_up_on_device();
	} else if (!strcmp(argv[1], "device_memory")) {
		device_memory();
	} else {
		target = atoi(argv[3]);
		for (int round = atoi(argv[4]); round; round--)
			abandon_once(round % 2);
	}
	return 0;
}
