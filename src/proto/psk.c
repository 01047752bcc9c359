// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>

#include "proto/psk.h"

#define IDENTITY_START "NVMe0R01 "
#define VERSION_AT 4

static int version_of(enum psk_form form)
{
	return form == PSK_VERSION_1 || form == PSK_VERSION_1_OLD_LABELS;
}

/* HKDF-Extract and then HKDF-Expand-Label, in place. */
static bool derive_next(struct tls_psk *psk, enum psk_form form,
			const char *label, const char *context)
{
	char info[32 + TLS_IDENTITY_SIZE] = { digest_size(psk->hash), 0 };
	int length;

	if (!hkdf_extract(psk->hash, psk->secret, psk->secret))
		return false;
	if (form == PSK_VERSION_1 || form == PSK_VERSION_0)
		return hkdf_expand_label(psk->hash, psk->secret, label, context,
					 strlen(context), psk->secret);
	/* The size is little-endian here, and the texts have no lengths. */
	length = snprintf(info + 2, sizeof(info) - 2, "tls13 %s%s", label,
			  context);
	return hkdf_expand(psk->hash, psk->secret, info, 2 + length,
			   psk->secret);
}

/* Appends the digest of the retained key, and derives the secret from that. */
static bool finish_version_1(struct tls_psk *psk, const struct psk_names *names,
			     enum psk_form form)
{
	char text[TLS_IDENTITY_SIZE], *end = strchr(psk->identity, '\0');
	size_t size = digest_size(psk->hash);
	uint8_t digest[DIGEST_MAX];

	snprintf(text, sizeof(text), "%s %s NVMe-over-Fabrics", names->host,
		 names->subsystem);
	if (!digest_hmac(psk->hash, psk->secret, size, text, strlen(text),
			 digest))
		return false;
	*end++ = ' ';
	base64_encode(digest, size, end);
	snprintf(text, sizeof(text), "%02d %.100s", psk->hash, end);
	return derive_next(psk, form, "nvme-tls-psk", text);
}

bool psk_derive(struct tls_psk *psk, const struct nvme_key *key,
		const struct psk_names *names, enum psk_form form)
{
	static_assert(sizeof(IDENTITY_START) + sizeof(*names) +
				      BASE64_LENGTH(DIGEST_MAX) <=
			      TLS_IDENTITY_SIZE,
		      "fits");

	psk->hash = key->length == 32 ? DIGEST_SHA256 : DIGEST_SHA384;
	memcpy(psk->secret, key->bytes, key->length);
	snprintf(psk->identity, sizeof(psk->identity), "NVMe%d%c%02d %s %s",
		 version_of(form), names->is_generated ? 'G' : 'R', psk->hash,
		 names->host, names->subsystem);
	/* A key that names no hash is the retained key already. */
	if (key->hash && !derive_next(psk, form, "HostNQN", names->host))
		return false;
	if (version_of(form))
		return finish_version_1(psk, names, form);
	return derive_next(psk, form, "nvme-tls-psk", psk->identity);
}

static bool take_name(const char **text, char name[NVME_NQN_MAX + 1])
{
	size_t length = strcspn(*text, " ");

	if (!length || length > NVME_NQN_MAX)
		return false;
	memcpy(name, *text, length);
	name[length] = '\0';
	*text += length + ((*text)[length] == ' ');
	return true;
}

bool psk_parse_identity(const char *identity, struct psk_names *names)
{
	names->is_generated = !strncmp(identity, "NVMe1G0", 7);
	if (!names->is_generated && strncmp(identity, "NVMe0R0", 7) &&
	    strncmp(identity, "NVMe1R0", 7))
		return false;
	if (strcspn(identity, " ") != strlen(IDENTITY_START) - 1 ||
	    !strchr(identity, ' '))
		return false;
	identity += strlen(IDENTITY_START);
	return take_name(&identity, names->host) &&
	       take_name(&identity, names->subsystem);
}

bool psk_match(struct tls_psk *psk, const struct nvme_key *key,
	       const struct psk_names *names, const struct tls_offer *offer)
{
	enum psk_form last = names->is_generated ? PSK_VERSION_1 :
						   PSK_FORMS - 1;

	for (enum psk_form form = 0; form <= last; form++) {
		if (offer->identity[VERSION_AT] == '0' + version_of(form) &&
		    psk_derive(psk, key, names, form) &&
		    tls_offer_fits(offer, psk))
			return true;
	}
	explicit_bzero(psk, sizeof(*psk));
	return false;
}
