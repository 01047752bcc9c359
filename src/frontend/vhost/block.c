// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* virtio-blk: what the device says of itself, and what its requests do. */
#include "frontend/vhost/internal.h"

/*
 * Larger requests go in steps through a buffer. A volume in memory would
 * otherwise hold up its thread for the whole copy.
 */
#define LARGEST_IN_PLACE (4 * MIB)

uint64_t vhost_block_features(const struct vhost_config *config)
{
	uint64_t always = 1 << VIRTIO_BLK_F_SIZE_MAX |
			  1 << VIRTIO_BLK_F_SEG_MAX |
			  1 << VIRTIO_BLK_F_BLK_SIZE | 1 << VIRTIO_BLK_F_FLUSH |
			  1 << VIRTIO_BLK_F_MQ;

	if (vhost_is_read_only(config))
		return always | 1 << VIRTIO_BLK_F_RO;
	return always | 1 << VIRTIO_BLK_F_DISCARD |
	       1 << VIRTIO_BLK_F_WRITE_ZEROES;
}

void vhost_block_describe(const struct volume *volume,
			  struct virtio_blk_config *description)
{
	uint32_t block = volume->config.block_size;

	description->capacity = volume->size / VHOST_SECTOR;
	description->size_max = VHOST_MAX_SEGMENT_SIZE;
	description->seg_max = VHOST_MAX_SEGMENTS;
	description->blk_size = block;
	description->wce = true;
	description->num_queues = VHOST_MAX_QUEUES;
	description->max_discard_sectors = VHOST_MAX_CLEARED / VHOST_SECTOR;
	description->max_discard_seg = 1;
	description->discard_sector_alignment = block / VHOST_SECTOR;
	description->max_write_zeroes_sectors =
		VHOST_MAX_CLEARED / VHOST_SECTOR;
	description->max_write_zeroes_seg = 1;
}

static const struct vhost_config *config_of(const struct vhost_request *request)
{
	return request->queue->session->config;
}

static int prepare_range(struct vhost_request *request,
			 enum volume_action action, uint64_t sector,
			 uint64_t length)
{
	const struct volume *volume = config_of(request)->volume;
	uint64_t size = volume->size, offset = sector * VHOST_SECTOR;

	if (sector > size / VHOST_SECTOR || length > size - offset ||
	    (offset | length) & (volume->config.block_size - 1) ||
	    (action != VOLUME_READ && vhost_is_read_only(config_of(request))))
		return VIRTIO_BLK_S_IOERR;
	request->action = action;
	request->offset = offset;
	request->left = length;
	return length ? VHOST_FOR_VOLUME : VIRTIO_BLK_S_OK;
}

static bool can_work_in_place(const struct vhost_request *request)
{
	const struct volume *volume = config_of(request)->volume;
	const struct vhost_chain *chain = &request->chain;
	uintptr_t bits = 0;

	for (unsigned int i = chain->first; i < chain->end; i++)
		bits |= (uintptr_t)chain->parts[i].iov_base |
			chain->parts[i].iov_len;
	return volume_may_use_guest_pages(volume) &&
	       request->left <= LARGEST_IN_PLACE &&
	       !(bits & (volume->config.block_size - 1));
}

static int prepare_transfer(struct vhost_request *request, bool reads,
			    uint64_t sector)
{
	const struct vhost_chain *chain = &request->chain;
	uint64_t length = reads ? chain->writable : chain->readable;
	int status;

	if ((reads ? chain->readable : chain->writable) ||
	    length > VHOST_MAX_SEGMENTS * VHOST_MAX_SEGMENT_SIZE)
		return VIRTIO_BLK_S_IOERR;
	request->reply_length = chain->writable;
	status = prepare_range(request, reads ? VOLUME_READ : VOLUME_WRITE,
			       sector, length);
	if (status != VHOST_FOR_VOLUME || can_work_in_place(request))
		return status;
	request->buffer =
		pool_get(&request->queue->pool, MIN(length, POOL_LARGEST));
	return request->buffer ? VHOST_FOR_VOLUME : VHOST_NO_BUFFER;
}

static int prepare_clearing(struct vhost_request *request,
			    enum volume_action action)
{
	struct virtio_blk_discard_write_zeroes range;
	uint32_t known_flags = 0;

	if (request->chain.readable != sizeof(range))
		return VIRTIO_BLK_S_IOERR;
	vhost_chain_copy(&request->chain, &range, sizeof(range), false);
	if (action == VOLUME_ZERO)
		known_flags = VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP;
	if (range.flags & ~known_flags)
		return VIRTIO_BLK_S_UNSUPP;
	if (range.num_sectors > VHOST_MAX_CLEARED / VHOST_SECTOR)
		return VIRTIO_BLK_S_IOERR;
	return prepare_range(request, action, range.sector,
			     range.num_sectors * VHOST_SECTOR);
}

static int prepare_flush(struct vhost_request *request)
{
	request->action = VOLUME_FLUSH;
	request->offset = 0;
	request->left = 0;
	return vhost_is_read_only(config_of(request)) ? VIRTIO_BLK_S_OK :
							VHOST_FOR_VOLUME;
}

static int tell_serial(struct vhost_request *request)
{
	const char *text = config_of(request)->serial;
	char serial[VIRTIO_BLK_ID_BYTES] = "";

	if (request->chain.readable)
		return VIRTIO_BLK_S_IOERR;
	memcpy(serial, text, strnlen(text, sizeof(serial)));
	request->reply_length = MIN(sizeof(serial), request->chain.writable);
	vhost_chain_copy(&request->chain, serial, request->reply_length, true);
	return VIRTIO_BLK_S_OK;
}

int vhost_block_prepare(struct vhost_request *request)
{
	struct vhost_chain *chain = &request->chain;
	struct virtio_blk_outhdr header;

	request->buffer = NULL;
	request->reply_length = 0;
	request->gave_up = false;
	if (chain->incomplete || chain->readable < sizeof(header))
		return VIRTIO_BLK_S_IOERR;
	vhost_chain_copy(chain, &header, sizeof(header), false);
	chain->readable -= sizeof(header);

	switch (header.type) {
	case VIRTIO_BLK_T_IN:
		return prepare_transfer(request, true, header.sector);
	case VIRTIO_BLK_T_OUT:
		return prepare_transfer(request, false, header.sector);
	case VIRTIO_BLK_T_FLUSH:
		return prepare_flush(request);
	case VIRTIO_BLK_T_DISCARD:
		return prepare_clearing(request, VOLUME_DISCARD);
	case VIRTIO_BLK_T_WRITE_ZEROES:
		return prepare_clearing(request, VOLUME_ZERO);
	case VIRTIO_BLK_T_GET_ID:
		return tell_serial(request);
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

/* A transfer that is larger than its buffer takes several steps. */
static uint64_t step_length(const struct vhost_request *request)
{
	return request->buffer ? MIN(request->left, POOL_LARGEST) :
				 request->left;
}

static void take_next_step(struct task *task)
{
	vhost_block_submit(container_of(task, struct vhost_request, stepper));
}

static void volume_done(struct volume_io *io, int result)
{
	struct vhost_request *request =
		container_of(io, struct vhost_request, io);
	uint64_t length = step_length(request);

	request->queue->held -= request->weight;
	request->weight = 0;
	request->gave_up = means_away(result) || result == -ECANCELED;
	if (!result && request->buffer && request->action == VOLUME_READ)
		vhost_chain_copy(&request->chain, request->buffer, length,
				 true);
	request->offset += length;
	request->left -= length;
	if (result || !request->left) {
		vhost_ring_complete(request, result ? VIRTIO_BLK_S_IOERR :
						      VIRTIO_BLK_S_OK);
		return;
	}
	request->stepper.run = take_next_step;
	loop_defer(request->queue->loop, &request->stepper);
}

static void note_held(struct vhost_request *request)
{
	request->weight = MAX(request->left, VHOST_LEAST_WEIGHT);
	request->queue->held += request->weight;
}

void vhost_block_submit(struct vhost_request *request)
{
	struct vhost_session *session = request->queue->session;
	struct vhost_chain *chain = &request->chain;
	struct volume_io *io = &request->io;
	enum volume_action action = request->action;

	io->action = action;
	/* A driver that knows of no cache will never flush it. */
	io->durable = (action == VOLUME_WRITE || action == VOLUME_ZERO) &&
		      !vhost_agreed(session, VIRTIO_BLK_F_FLUSH);
	io->offset = request->offset;
	io->length = step_length(request);
	io->data = request->buffer;
	io->vector = &chain->parts[chain->first];
	io->vector_count = chain->end - chain->first;
	io->abandoned = &session->abandoned;
	io->may_go_unseen = &request->queue->paused;
	io->loop = request->queue->loop;
	io->done = volume_done;
	if (request->buffer && action == VOLUME_WRITE)
		vhost_chain_copy(chain, request->buffer, io->length, false);
	if (vhost_memory_lost(session) || session->abandoned)
		volume_done(io, -ECANCELED);
	else if (!volume_submit(session->config->volume, io))
		note_held(request);
}
