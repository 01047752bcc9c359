// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Adding, starting, stopping and deleting ublk devices. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frontend/ublk.h"

#define CONTROL_PATH "/dev/ublk-control"
#define SECTOR_SHIFT 9
#define ANY_DEVICE UINT32_MAX
#define NO_QUEUE UINT16_MAX
/* Deleting waits for whoever still has the device open. */
#define DELETE_PATIENCE_S 2

/* These came with Linux 6.16. Older kernels pass over the flag. */
#define FLAG_UPDATE_SIZE (1ull << 10)
#define COMMAND_UPDATE_SIZE 0x15

#define READING(number) UBLK_ENCODED(_IOC_READ, number, ublksrv_ctrl_cmd)
#define WRITING(number) \
	UBLK_ENCODED(_IOC_READ | _IOC_WRITE, number, ublksrv_ctrl_cmd)

static void load_driver(void)
{
	static const char *const arguments[] = { "modprobe", "-q", "ublk_drv",
						 NULL };
	pid_t child;

	if (!posix_spawn(&child, "/sbin/modprobe", NULL, NULL,
			 (char **)arguments, environ))
		waitpid(child, NULL, 0);
}

int ublk_check_support(struct error *error)
{
	if (access(CONTROL_PATH, F_OK))
		load_driver();
	if (!access(CONTROL_PATH, R_OK | W_OK))
		return 0;
	if (errno != ENOENT)
		return fail_errno(error, "ublk needs root; cannot use %s",
				  CONTROL_PATH);
	return fail(
		error, ENODEV,
		"this kernel lacks ublk, or 'modprobe ublk_drv' needs root: there is no %s. It takes Linux 6.4 or later with CONFIG_BLK_DEV_UBLK",
		CONTROL_PATH);
}

/* Returns the driver's result. */
static int submit(int fd, uint32_t operation, struct ublksrv_ctrl_cmd *command)
{
	struct __kernel_timespec patience = { DELETE_PATIENCE_S };
	struct io_uring_sqe *sqe;
	struct io_uring_cqe *cqe;
	struct io_uring ring;
	int result = io_uring_queue_init(2, &ring, IORING_SETUP_SQE128);

	if (result)
		return result;
	sqe = io_uring_get_sqe(&ring);
	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, fd, NULL, 0, 0);
	sqe->cmd_op = operation;
	memcpy(sqe->cmd, command, sizeof(*command));
	io_uring_submit(&ring);
	do
		result = io_uring_wait_cqe_timeout(
			&ring, &cqe,
			_IOC_NR(operation) == UBLK_CMD_DEL_DEV ? &patience :
								 NULL);
	while (result == -EINTR);
	result = result ?: cqe->res;
	io_uring_queue_exit(&ring);
	return result;
}

static int control(uint32_t operation, struct ublksrv_ctrl_cmd command,
		   const char *what, struct error *error)
{
	int fd = open(CONTROL_PATH, O_RDWR | O_CLOEXEC), result;

	if (fd < 0)
		return fail_errno(error, "cannot open %s", CONTROL_PATH);
	command.queue_id = NO_QUEUE;
	result = submit(fd, operation, &command);
	close(fd);
	if (result >= 0)
		return 0;
	return fail(error, -result, "cannot %s the ublk device: %s%s", what,
		    strerror(-result),
		    command.dev_id == ANY_DEVICE ?
			    " (it takes Linux 6.4 or later)" :
			    "");
}

static struct ublk_params describe(const struct slingstone_info *info)
{
	uint8_t shift = __builtin_ctz(info->block_size);
	struct ublk_params params = {
		.len = sizeof(params),
		.types = UBLK_PARAM_TYPE_BASIC | UBLK_PARAM_TYPE_DISCARD,
		.basic = {
			.attrs = UBLK_ATTR_VOLATILE_CACHE | UBLK_ATTR_FUA |
				 (info->read_only ? UBLK_ATTR_READ_ONLY : 0),
			.logical_bs_shift = shift,
			.physical_bs_shift = shift,
			.io_min_shift = shift,
			.io_opt_shift = shift,
			.max_sectors = MIN(info->max_transfer, UBLK_MAX_TRANSFER) >> SECTOR_SHIFT,
			.dev_sectors = info->bytes >> SECTOR_SHIFT,
		},
		.discard = {
			.discard_granularity = info->block_size,
			.max_discard_sectors = 1024 * MIB >> SECTOR_SHIFT,
			.max_discard_segments = 1,
			/*
			 * This is the most that one command can zero if the blocks
			 * have 512 bytes.
			 */
			.max_write_zeroes_sectors = 65536,
		},
	};

	return params;
}

int ublk_add(const struct slingstone_info *info, unsigned int queue_count,
	     uint64_t token, struct error *error)
{
	struct ublk_params params = describe(info);
	struct ublksrv_ctrl_dev_info device = {
		.nr_hw_queues = queue_count,
		.queue_depth = UBLK_DEPTH,
		.max_io_buf_bytes = UBLK_MAX_TRANSFER,
		.dev_id = ANY_DEVICE,
		.flags = FLAG_UPDATE_SIZE,
		.ublksrv_flags = token,
	};

	if (control(WRITING(UBLK_CMD_ADD_DEV),
		    (struct ublksrv_ctrl_cmd){ ANY_DEVICE, 0, sizeof(device),
					       (uintptr_t)&device },
		    "add", error))
		return error->code;
	if (!control(WRITING(UBLK_CMD_SET_PARAMS),
		     (struct ublksrv_ctrl_cmd){ device.dev_id, 0,
						sizeof(params),
						(uintptr_t)&params },
		     "describe", error))
		return device.dev_id;
	ublk_delete(device.dev_id, token, &(struct error){});
	return error->code;
}

int ublk_get_cpus(unsigned int number, unsigned int queue, cpu_set_t *cpus,
		  struct error *error)
{
	CPU_ZERO(cpus);
	return control(
		READING(UBLK_CMD_GET_QUEUE_AFFINITY),
		(struct ublksrv_ctrl_cmd){
			number, 0, sizeof(*cpus), (uintptr_t)cpus, { queue } },
		"examine", error);
}

int ublk_resize(unsigned int number, uint64_t bytes, struct error *error)
{
	return control(WRITING(COMMAND_UPDATE_SIZE),
		       (struct ublksrv_ctrl_cmd){
			       number, .data[0] = bytes >> SECTOR_SHIFT },
		       "enlarge", error);
}

int ublk_start(unsigned int number, struct error *error)
{
	return control(WRITING(UBLK_CMD_START_DEV),
		       (struct ublksrv_ctrl_cmd){ number, .data[0] = getpid() },
		       "start", error);
}

int ublk_stop(unsigned int number, struct error *error)
{
	return control(WRITING(UBLK_CMD_STOP_DEV),
		       (struct ublksrv_ctrl_cmd){ number }, "stop", error);
}

int ublk_delete(unsigned int number, uint64_t token, struct error *error)
{
	struct ublksrv_ctrl_dev_info device = {};
	int result =
		control(READING(UBLK_CMD_GET_DEV_INFO),
			(struct ublksrv_ctrl_cmd){ number, 0, sizeof(device),
						   (uintptr_t)&device },
			"examine", error);

	if (!result && device.ublksrv_flags == token)
		result = control(WRITING(UBLK_CMD_DEL_DEV),
				 (struct ublksrv_ctrl_cmd){ number }, "delete",
				 error);
	/* After a timeout it is deleted, and its number is freed later. */
	return result == -ENODEV || result == -ETIME ? 0 : result;
}
