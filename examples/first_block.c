// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Prints the first 4 KiB of the namespace at the URI given. */
#include <slingstone.h>
#include <stdio.h>

static void done(void *context, int result)
{
	*(int *)context = result;
}

int main(int argc, char **argv)
{
	char error[SLINGSTONE_ERROR_SIZE] = "Usage: first_block URI";
	struct slingstone_device *device;
	char block[4096];
	int result = 1;

	if (argc != 2 || slingstone_open(argv[1], NULL, &device, error)) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	/* The read is only queued. Polling sends it, and later calls done(). */
	if (!slingstone_read(device, block, 0, sizeof(block), done, &result))
		while (result > 0)
			slingstone_poll(device, -1);
	if (result)
		fprintf(stderr, "%s\n", slingstone_error(device));
	else
		fwrite(block, sizeof(block), 1, stdout);
	slingstone_close(device);
	return result != 0;
}
