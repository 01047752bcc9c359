// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Getting a descriptor to the device. */
#include <errno.h>
#include <fcntl.h>
#include <linux/idxd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "accel/iaa.h"

#define PORTAL_SIZE 4096

static int enqueue_by_write(struct iaa_queue *queue,
			    const struct iax_hw_desc *descriptor)
{
	return write(queue->fd, descriptor, sizeof(*descriptor)) < 0 ? -errno :
								       0;
}

#ifdef __x86_64__

#include <immintrin.h>

#define PORTAL_INSTRUCTIONS __attribute__((target("movdir64b,enqcmd")))

static PORTAL_INSTRUCTIONS int
enqueue_by_portal(struct iaa_queue *queue, const struct iax_hw_desc *descriptor)
{
	/* These stores are weakly ordered, and must follow the job's data. */
	_mm_sfence();
	if (!queue->dedicated)
		return _enqcmd(queue->portal, descriptor) ? -EAGAIN : 0;
	_movdir64b(queue->portal, descriptor);
	return 0;
}

/* Recent kernels refuse this without CAP_SYS_RAWIO. */
static void map_portal(struct iaa_queue *queue)
{
	void *portal = mmap(NULL, PORTAL_SIZE, PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, queue->fd, 0);

	if (portal == MAP_FAILED)
		return;
	queue->portal = portal;
	queue->enqueue = enqueue_by_portal;
}

#else

static void map_portal(struct iaa_queue *queue)
{
}

#endif

void iaa_queue_adopt(struct iaa_queue *queue, int fd)
{
	queue->fd = fd;
	queue->portal = NULL;
	queue->enqueue = enqueue_by_write;
	map_portal(queue);
}

int iaa_queue_open(struct iaa_queue *queue, struct error *error)
{
	int fd = open(queue->path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(error, "cannot open it");
	iaa_queue_adopt(queue, fd);
	return 0;
}

void iaa_queue_close(struct iaa_queue *queue)
{
	if (queue->portal)
		munmap(queue->portal, PORTAL_SIZE);
	close(queue->fd);
}
