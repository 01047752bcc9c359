// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Starts UCX, and prints the versions of libfabric and UCX. */
#include <rdma/fabric.h>
#include <stdio.h>
#include <ucp/api/ucp.h>

int main(void)
{
	ucp_params_t wanted = { UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG };
	unsigned int major, minor, release;
	ucp_context_h context;

	if (ucp_init(&wanted, NULL, &context) != UCS_OK)
		return 1;
	ucp_cleanup(context);
	ucp_get_version(&major, &minor, &release);
	printf("%u.%u %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
	       major, minor);
	return 0;
}
