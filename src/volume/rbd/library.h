/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* librbd and librados, which are large, and loaded only for a Ceph volume. */
#ifndef VOLUME_RBD_LIBRARY_H
#define VOLUME_RBD_LIBRARY_H

#include <rbd/librbd.h>

#include "base/error.h"

#define CEPH_POINTER(name) typeof(name) *name

extern struct ceph_library {
	CEPH_POINTER(rados_create);
	CEPH_POINTER(rados_conf_read_file);
	CEPH_POINTER(rados_conf_set);
	CEPH_POINTER(rados_connect);
	CEPH_POINTER(rados_cluster_fsid);
	CEPH_POINTER(rados_shutdown);
	CEPH_POINTER(rados_ioctx_create);
	CEPH_POINTER(rados_ioctx_get_id);
	CEPH_POINTER(rados_ioctx_destroy);
	CEPH_POINTER(rbd_open);
	CEPH_POINTER(rbd_open_read_only);
	CEPH_POINTER(rbd_close);
	CEPH_POINTER(rbd_config_image_list);
	CEPH_POINTER(rbd_config_image_list_cleanup);
	CEPH_POINTER(rbd_get_id);
	CEPH_POINTER(rbd_get_size);
	CEPH_POINTER(rbd_resize2);
	CEPH_POINTER(rbd_aio_create_completion);
	CEPH_POINTER(rbd_aio_get_return_value);
	CEPH_POINTER(rbd_aio_release);
	CEPH_POINTER(rbd_aio_read);
	CEPH_POINTER(rbd_aio_write);
	CEPH_POINTER(rbd_aio_write_zeroes);
	CEPH_POINTER(rbd_aio_discard);
	CEPH_POINTER(rbd_aio_flush);
} ceph;

int ceph_load(struct error *error);
/* Counts the threads that we no longer wait for, and that are still in Ceph. */
void ceph_count_strays(int change);

#endif
