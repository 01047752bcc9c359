// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Preloaded, this kills the target before or after a system call that leaves
 * something on disk. Each such point takes one byte off the file "countdown",
 * if there is one, and the point that finds it empty is the last.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void pass_point(void)
{
	struct stat countdown;

	if (!stat("countdown", &countdown) &&
	    (!countdown.st_size ||
	     truncate("countdown", countdown.st_size - 1)))
		kill(getpid(), SIGKILL);
}

/* A failure has left nothing, and its errno is still wanted. */
static int after(long result)
{
	if (!result)
		pass_point();
	return result;
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	pass_point();
	return after(
		syscall(SYS_renameat2, from_folder, from, to_folder, to, 0));
}

/*
 * If there is a file "stable", flushes are points too. That file is then given the
 * length of what was flushed, which is all that a power cut would leave.
 */
int fdatasync(int fd)
{
	struct stat status;

	if (access("stable", F_OK) || fstat(fd, &status))
		return syscall(SYS_fdatasync, fd);
	pass_point();
	return after(syscall(SYS_fdatasync, fd) ?:
			     truncate("stable", status.st_size));
}

int listen(int fd, int backlog)
{
	return after(syscall(SYS_listen, fd, backlog));
}

int unlink(const char *path)
{
	pass_point();
	return syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}
