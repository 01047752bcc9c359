// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

#include "accel/isal.h"

struct isal_engine {
	struct isal_zstream deflater;
	struct inflate_state inflater;
	uint8_t level_memory[ISAL_DEF_LVL1_DEFAULT];
};

struct isal_engine *isal_create(void)
{
	return malloc(sizeof(struct isal_engine));
}

static int compress(struct isal_engine *engine, struct accel_job *job)
{
	struct isal_zstream *stream = &engine->deflater;

	isal_deflate_stateless_init(stream);
	stream->level = 1;
	stream->level_buf = engine->level_memory;
	stream->level_buf_size = sizeof(engine->level_memory);
	stream->hist_bits = ACCEL_WINDOW_BITS;
	stream->end_of_stream = 1;
	stream->next_in = (uint8_t *)job->input;
	stream->avail_in = job->input_length;
	stream->next_out = job->output;
	stream->avail_out = job->room;
	if (isal_deflate_stateless(stream) != COMP_OK)
		return -EOVERFLOW;
	job->produced = stream->total_out;
	return 0;
}

static int decompress(struct isal_engine *engine, struct accel_job *job)
{
	struct inflate_state *stream = &engine->inflater;
	int result;

	isal_inflate_init(stream);
	stream->next_in = (uint8_t *)job->input;
	stream->avail_in = job->input_length;
	stream->next_out = job->output;
	stream->avail_out = job->room;
	result = isal_inflate_stateless(stream);
	job->produced = stream->total_out;
	if (result == ISAL_DECOMP_OK)
		return 0;
	return result == ISAL_OUT_OVERFLOW ? -EOVERFLOW : -EBADMSG;
}

int isal_run(struct isal_engine *engine, struct accel_job *job)
{
	if (job->action == ACCEL_COMPRESS)
		return compress(engine, job);
	if (job->action == ACCEL_DECOMPRESS)
		return decompress(engine, job);
	if (job->input_length > job->room)
		return -EOVERFLOW;
	memcpy(job->output, job->input, job->input_length);
	job->produced = job->input_length;
	return 0;
}
