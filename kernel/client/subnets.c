// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Lists of subnets, as module parameters give them. */

#include <linux/inet.h>
#include <net/ipv6.h>

#include "client/client.h"

#define KFC_ADDRESS_BITS 128
#define KFC_MAPPED_PREFIX 96 /* what precedes a mapped IPv4 address */

/* ADDRESS or ADDRESS/LENGTH. */
static bool kfc_subnet_parse(struct kfc_subnet *subnet, const char *text)
{
	const char *end;
	u8 skipped = 0, len;
	__be32 ip;

	if (in4_pton(text, -1, (u8 *)&ip, '/', &end)) {
		ipv6_addr_set_v4mapped(ip, &subnet->address);
		skipped = KFC_MAPPED_PREFIX;
	} else if (!in6_pton(text, -1, subnet->address.s6_addr, '/', &end)) {
		return false;
	}
	len = KFC_ADDRESS_BITS - skipped;
	if (*end && (*end != '/' || kstrtou8(end + 1, 10, &len)))
		return false;
	subnet->prefix = skipped + len;
	return subnet->prefix <= KFC_ADDRESS_BITS;
}

bool kfc_subnets_parse(struct kfc_subnets *list, const char *name)
{
	unsigned int i;

	for (i = 0; i < list->count; i++) {
		const char *text = list->texts[i];

		if (!kfc_subnet_parse(&list->subnets[i], text)) {
			pr_err("%s=%*pE is not a subnet such as 10.1.0.0/16\n",
			       name, (int)strlen(text), text);
			return false;
		}
	}
	return true;
}

bool kfc_subnets_contain(const struct kfc_subnets *list,
			 const struct sockaddr *address)
{
	struct in6_addr ip = kfl_as_ipv6(address);
	unsigned int i;

	for (i = 0; i < list->count; i++) {
		const struct kfc_subnet *subnet = &list->subnets[i];

		/* Or ::/0 would take in all of IPv4. */
		if (ipv6_addr_v4mapped(&ip) ==
			    ipv6_addr_v4mapped(&subnet->address) &&
		    ipv6_prefix_equal(&ip, &subnet->address, subnet->prefix))
			return true;
	}
	return false;
}
