// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Preloaded, this says that a hole begins wherever SEEK_DATA has just found data,
 * except at the start. A file does so if that data was only cached zeroes, and has
 * left the cache since.
 */
#include <sys/syscall.h>
#include <unistd.h>

off_t lseek(int fd, off_t offset, int whence)
{
	return syscall(SYS_lseek, fd, offset,
		       whence == SEEK_HOLE && offset ? SEEK_SET : whence);
}
