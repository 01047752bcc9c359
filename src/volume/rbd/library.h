/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* librbd and librados, which are large, and loaded only for a Ceph volume. */
#ifndef VOLUME_RBD_LIBRARY_H
#define VOLUME_RBD_LIBRARY_H

#include <rbd/librbd.h>

#include "base/error.h"

/* clang-format off */
#define CEPH_FUNCTIONS(each) \
	each(rados_create) each(rados_conf_read_file) each(rados_conf_set) \
	each(rados_connect) each(rados_cluster_fsid) each(rados_shutdown) \
	each(rados_ioctx_create) each(rados_ioctx_get_id) \
	each(rados_ioctx_destroy) \
	each(rbd_open) each(rbd_open_read_only) each(rbd_close) \
	each(rbd_get_id) each(rbd_get_size) each(rbd_resize2) \
	each(rbd_aio_create_completion) each(rbd_aio_get_return_value) \
	each(rbd_aio_release) each(rbd_aio_read) each(rbd_aio_write) \
	each(rbd_aio_write_zeroes) each(rbd_aio_discard) each(rbd_aio_flush)
/* clang-format on */

#define CEPH_POINTER(name) typeof(name) *name;

extern struct ceph_library {
	CEPH_FUNCTIONS(CEPH_POINTER)
} ceph;

int ceph_load(struct error *error);
/* Counts the threads that we no longer wait for, and that are still in Ceph. */
void ceph_count_strays(int change);

#endif
