// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "transport/ip.h"

int ip_resolve(struct address *address, int family, struct error *error)
{
	if (*address->options)
		return fail(error, EINVAL, "this transport takes no options");
	return ip_resolve_host(address, family, error);
}

int ip_resolve_host(struct address *address, int family, struct error *error)
{
	struct addrinfo *found, *chosen;

	if (!*address->port)
		snprintf(address->port, sizeof(address->port),
			 NVME_DEFAULT_PORT);
	if (address_resolve(address, family, &found, error))
		return error->code;
	/* Whoever listens on "localhost" expects 127.0.0.1. */
	for (chosen = found; chosen && chosen->ai_family != AF_INET;)
		chosen = chosen->ai_next;
	address_from_socket(address, (chosen ?: found)->ai_addr);
	freeaddrinfo(found);
	return 0;
}

void capsule_describe(struct nvme_controller_data *data, uint32_t data_size)
{
	data->sgls |= NVME_SGLS_SUPPORTED | NVME_SGLS_OFFSETS;
	data->ioccsz = (sizeof(struct nvme_command) + data_size) / 16;
	data->iorcsz = sizeof(struct nvme_completion) / 16;
	data->msdbd = 1;
}

static enum nvme_status locate_inside(struct nvme_request *request,
				      uint32_t size)
{
	const struct nvme_sgl *sgl = &request->command.sgl;

	if (!sgl->length)
		return NVME_SUCCESS;
	if (nvme_direction(&request->command) == NVME_TO_HOST)
		return NVME_SGL_TYPE_INVALID;
	if (sgl->address > size)
		return NVME_SGL_OFFSET_INVALID;
	if (sgl->length > size - sgl->address)
		return NVME_SGL_LENGTH_INVALID;
	/* Volumes need their data aligned. */
	if (sgl->address)
		memmove(request->slot, (char *)request->slot + sgl->address,
			sgl->length);
	request->data = request->slot;
	request->length = sgl->length;
	return NVME_SUCCESS;
}

enum nvme_status capsule_locate_data(struct nvme_request *request,
				     uint32_t size,
				     capsule_locator *locate_outside)
{
	request->data = NULL;
	request->length = 0;
	if (nvme_direction(&request->command) == NVME_NO_DATA)
		return NVME_SUCCESS;
	if (request->command.sgl.type == NVME_SGL_IN_CAPSULE)
		return locate_inside(request, size);
	return locate_outside(request, size);
}
