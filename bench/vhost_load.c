// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Loads any vhost-user-blk server as Linux in a guest would: one queue, indirect
 * descriptors, scattered pages, event indexes, and sleep until an interrupt.
 * Prints requests a second. Every page of the disk must begin with its own
 * offset, or else with zeroes; reads check that, and writes keep it so.
 */
#include <err.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_ring.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/unix_message.h"
#include "base/unix_socket.h"
#include "proto/vhost.h"

#define PAGE 4096
#define QUEUE_SIZE 128
#define MAX_DEPTH 64
#define MAX_PAGES 64
#define PATIENCE_S 30

struct request {
	alignas(CACHE_LINE) struct vring_desc table[MAX_PAGES + 2];
	struct virtio_blk_outhdr header;
	uint8_t status;
};

/* A guest's address is an offset into this. */
struct memory {
	char rings[2 * PAGE];
	struct request requests[MAX_DEPTH];
	/* By page and then request, so that no request has two in a row. */
	alignas(PAGE) uint64_t data[MAX_PAGES][MAX_DEPTH][PAGE / 8];
};

static struct {
	bool random, writes, blank;
	unsigned int pages, depth;
	uint64_t disk_size, next_offset;
} load;

static struct memory *memory;
static struct vring ring;
static struct vhost_message message;
static int server, kick, call;
static uint16_t offered, kicked, seen;

static void tell(uint32_t type, size_t size, int fd)
{
	message.header = (struct vhost_header){ type, VHOST_VERSION, size };
	if (!unix_send(server, &message.header, sizeof(message.header) + size,
		       fd))
		err(1, "cannot send message %u", type);
}

static void ask(uint32_t type, size_t size, size_t reply_size)
{
	tell(type, size, -1);
	if (unix_receive(server, &(struct unix_inbox){}, &message.header,
			 sizeof(message.header) + reply_size))
		errx(1, "message %u got no answer", type);
}

/* As a queue's index and value, the low half is the index: always 0. */
static void tell_number(uint32_t type, uint64_t number, int fd)
{
	message.payload.number = number;
	tell(type, sizeof(number), fd);
}

static void negotiate(const char *path)
{
	const uint64_t features =
		1ull << VIRTIO_F_VERSION_1 | 1 << VIRTIO_RING_F_INDIRECT_DESC |
		1 << VIRTIO_RING_F_EVENT_IDX | 1 << VIRTIO_BLK_F_FLUSH |
		1 << VHOST_F_PROTOCOL_FEATURES;
	const size_t config_size = offsetof(union vhost_payload, config.bytes) +
				   sizeof(load.disk_size);
	struct sockaddr_un address;

	server = socket(AF_UNIX, SOCK_STREAM, 0);
	if (unix_address(path, &address, &(struct error){}) ||
	    connect(server, (struct sockaddr *)&address, sizeof(address)))
		err(1, "cannot reach %s", path);
	ask(VHOST_GET_FEATURES, 0, sizeof(features));
	if (features & ~message.payload.number)
		errx(1, "the server lacks a feature");
	tell_number(VHOST_SET_PROTOCOL_FEATURES, VHOST_PROTOCOL_CONFIG, -1);
	tell(VHOST_SET_OWNER, 0, -1);
	tell_number(VHOST_SET_FEATURES, features, -1);
	message.payload =
		(union vhost_payload){ .config.size = sizeof(load.disk_size) };
	ask(VHOST_GET_CONFIG, config_size, config_size);
	memcpy(&load.disk_size, message.payload.config.bytes,
	       sizeof(load.disk_size));
	load.disk_size *= 512;
}

static void start_queue(void)
{
	int fd = memfd_create("guest", 0);

	memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED,
		      fd, 0);
	if (memory == MAP_FAILED || ftruncate(fd, sizeof(*memory)))
		err(1, "cannot make the guest's memory");
	memset(memory, 0, sizeof(*memory));
	vring_init(&ring, QUEUE_SIZE, memory->rings, PAGE);
	kick = eventfd(0, EFD_NONBLOCK);
	call = eventfd(0, 0);

	message.payload = (union vhost_payload){
		.memory = { 1,
			    0,
			    { { 0, sizeof(*memory), (uintptr_t)memory } } }
	};
	tell(VHOST_SET_MEM_TABLE,
	     offsetof(union vhost_payload, memory.regions[1]), fd);
	tell_number(VHOST_SET_VRING_NUM, (uint64_t)QUEUE_SIZE << 32, -1);
	tell_number(VHOST_SET_VRING_BASE, 0, -1);
	message.payload =
		(union vhost_payload){ .rings = { 0, 0, (uintptr_t)ring.desc,
						  (uintptr_t)ring.used,
						  (uintptr_t)ring.avail } };
	tell(VHOST_SET_VRING_ADDR, sizeof(message.payload.rings), -1);
	tell_number(VHOST_SET_VRING_CALL, 0, call);
	tell_number(VHOST_SET_VRING_KICK, 0, kick);
	tell_number(VHOST_SET_VRING_ENABLE, 1ull << 32, -1);
}

static struct vring_desc describe(void *bytes, uint32_t length, uint16_t flags,
				  uint16_t next)
{
	return (struct vring_desc){ (char *)bytes - (char *)memory, length,
				    flags | (next ? VRING_DESC_F_NEXT : 0),
				    next };
}

static void submit(uint16_t head)
{
	struct request *request = &memory->requests[head];
	uint64_t size = load.pages * PAGE, slots = load.disk_size / size;
	uint64_t offset =
		(load.random ? (uint64_t)random() : load.next_offset++) %
		slots * size;
	struct vring_desc *table = request->table;

	request->header.type = load.writes ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN;
	request->header.sector = offset / 512;
	request->status = VIRTIO_BLK_S_IOERR;
	table[0] = describe(&request->header, sizeof(request->header), 0, 1);
	for (unsigned int i = 0; i < load.pages; i++) {
		if (load.writes)
			memory->data[i][head][0] = offset + i * PAGE;
		table[i + 1] = describe(memory->data[i][head], PAGE,
					load.writes ? 0 : VRING_DESC_F_WRITE,
					i + 2);
	}
	table[load.pages + 1] =
		describe(&request->status, 1, VRING_DESC_F_WRITE, 0);
	ring.desc[head] = describe(table, (load.pages + 2) * sizeof(*table),
				   VRING_DESC_F_INDIRECT, 0);
	ring.avail->ring[offered++ % QUEUE_SIZE] = head;
	__atomic_store_n(&ring.avail->idx, offered, __ATOMIC_RELEASE);
}

static void check(uint16_t head)
{
	const struct request *request = &memory->requests[head];
	unsigned int last = load.pages - 1;
	uint64_t tag = request->header.sector * 512 + last * PAGE;

	if (request->status)
		errx(1, "a request failed");
	if (!load.writes &&
	    memory->data[last][head][0] != (load.blank ? 0 : tag))
		errx(1, "a read returned the wrong data");
}

static bool has_news(void)
{
	return __atomic_load_n(&ring.used->idx, __ATOMIC_ACQUIRE) != seen;
}

static void kick_and_wait(void)
{
	vring_used_event(&ring) = seen;
	atomic_thread_fence(memory_order_seq_cst);
	if (vring_need_event(vring_avail_event(&ring), offered, kicked))
		eventfd_write(kick, 1);
	kicked = offered;
	while (!has_news())
		eventfd_read(call, &(eventfd_t){ 0 });
}

static double run(double seconds)
{
	uint64_t start = now_ns(), end = start + seconds * NS_PER_S, done = 0;

	for (unsigned int head = 0; head < load.depth; head++)
		submit(head);
	while (seen != offered) {
		bool more;

		kick_and_wait();
		more = now_ns() < end;
		for (unsigned int i = 0; i < load.depth && has_news(); i++) {
			uint16_t head = ring.used->ring[seen++ % QUEUE_SIZE].id;

			check(head);
			done++;
			if (more)
				submit(head);
		}
	}
	return done * (double)NS_PER_S / (now_ns() - start);
}

int main(int count, char **words)
{
	if (count != 7)
		errx(2,
		     "usage: SOCKET [rand]read|write KIB DEPTH SECONDS blank|tagged");
	load.random = strstr(words[2], "rand");
	load.writes = strstr(words[2], "write");
	load.pages = atoi(words[3]) * KIB / PAGE;
	load.depth = atoi(words[4]);
	load.blank = !strcmp(words[6], "blank");
	if (load.pages - 1 >= MAX_PAGES || load.depth - 1 >= MAX_DEPTH)
		errx(2, "the size is 4 to 256 KiB, and the depth 1 to 64");
	alarm(atof(words[5]) + PATIENCE_S);
	negotiate(words[1]);
	start_queue();
	printf("%.0f\n", run(atof(words[5])));
	return 0;
}
