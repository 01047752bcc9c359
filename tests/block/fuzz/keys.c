// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What a peer or a file gives to the parsers of authentication and TLS. The first
 * byte of the input picks the parser. Nothing here has the key, so whatever passes
 * has been let in wrongly.
 */
#include "base/stream.h"
#include "proto/dhchap.h"
#include "proto/psk.h"
#include "check.h"
#include "fuzz/fuzz.h"

#define HOST "nqn.2026-01.org.example:host"
#define SUBSYSTEM "nqn.2026-01.org.example:disk"

static const struct nvme_key keys[NVME_KEY_ROLES] = {
	{ false, DIGEST_SHA256, 32, "the host's" },
	{ false, DIGEST_SHA512, 64, "the controller's" },
	{ true, DIGEST_SHA256, 32, "for TLS" },
};

/* Each message lies behind two bytes of length. Returns its length. */
static size_t next_message(struct iovec *input, struct dhchap_message *message)
{
	uint8_t *bytes = input->iov_base;
	size_t length =
		MIN(MIN((size_t)(bytes[0] | bytes[1] << 8), input->iov_len - 2),
		    sizeof(*message));

	memset(message, 0, sizeof(*message));
	memcpy(message, bytes + 2, length);
	*input = (struct iovec){ bytes + 2 + length,
				 input->iov_len - 2 - length };
	return length;
}

/* An empty message stands for an Authentication Receive. */
static void to_controller(struct iovec input)
{
	struct dhchap dhchap = { HOST, SUBSYSTEM, DHCHAP_NEW_TLS_KEY };
	struct dhchap_message message;

	while (input.iov_len >= 2) {
		size_t length = next_message(&input, &message);

		if (length)
			dhchap_controller_take(&dhchap, keys, &message, length);
		else
			CHECK(dhchap_controller_give(&dhchap, &message,
						     sizeof(message)) <=
			      sizeof(message));
		CHECK(!dhchap.passed && dhchap.next != DHCHAP_SUCCESS1 &&
		      !dhchap.generated.length);
	}
	dhchap_end(&dhchap);
}

static void to_host(struct iovec input)
{
	struct dhchap dhchap = { HOST, SUBSYSTEM };
	struct dhchap_message message;

	dhchap_host_begin(&dhchap, &message);
	dhchap.transaction = 0x1234; /* as in the seeds */
	while (input.iov_len >= 2 && !dhchap.failure) {
		next_message(&input, &message);
		CHECK(dhchap_host_answer(&dhchap, keys, &message) <=
		      sizeof(message));
		CHECK(!dhchap.passed);
	}
	dhchap_end(&dhchap);
}

static void to_key_parser(struct iovec input)
{
	struct nvme_key key;
	struct error error;
	int result =
		nvme_key_parse(&key, input.iov_base, input.iov_len, &error);

	CHECK(result ? !key.length : key.length >= 32 && key.length <= 64);
}

static int find(void *unused, const struct tls_offer *offer,
		struct tls_psk *psk, struct error *error)
{
	struct psk_names names;

	CHECK(!psk_parse_identity(offer->identity, &names) ||
	      !psk_match(psk, &keys[NVME_TLS_KEY], &names, offer));
	return fail(error, 1, "no key fits");
}

static void to_tls_server(struct iovec input)
{
	struct tls *tls = tls_server(find, NULL, &(struct error){});
	char byte;

	tls_supply(tls, input.iov_base, input.iov_len);
	CHECK(tls_read(tls, &byte, 1) < 0 && !tls_is_established(tls));
	tls_free(tls);
}

/* OpenSSL would stop most inputs before they came this far. */
static void to_offer_parser(struct iovec input)
{
	struct tls_offer offer;
	struct tls_psk psk;

	if (tls_offer_parse(&offer, input, input))
		find(NULL, &offer, &psk, &(struct error){});
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
	static void (*const parsers[])(struct iovec) = {
		to_controller, to_host,		to_key_parser,
		to_tls_server, to_offer_parser,
	};

	if (size)
		parsers[*input % ARRAY_SIZE(parsers)](
			(struct iovec){ (void *)(input + 1), size - 1 });
	return 0;
}
