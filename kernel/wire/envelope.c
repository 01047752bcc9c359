// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The envelope's codec. */

#include "cursor.h"
#include "wire.h"

void kfw_encode_envelope(u8 out[KFW_ENVELOPE_SIZE],
			 const struct kfw_envelope *envelope)
{
	out = kfw_put(out, 4, envelope->conn_id);
	out = kfw_put(out, 8, envelope->secret);
	out = kfw_put(out, 4, envelope->type);
	kfw_put(out, 4, envelope->length);
}

/* Even after a fault, conn_id and secret say whose it was, or are zero. */
enum kfw_fault kfw_decode_envelope(const void *bytes, size_t len,
				   struct kfw_envelope *envelope)
{
	struct kfw_reader in = { bytes, len, false };

	envelope->conn_id = kfw_get(&in, 4);
	envelope->secret = kfw_get(&in, 8);
	envelope->type = kfw_get(&in, 4);
	envelope->length = kfw_get(&in, 4);

	if (len < KFW_MESSAGE_MIN)
		return KFW_TRUNCATED;
	if (envelope->type < KFW_DATA || envelope->type > KFW_ECHO_REPLY)
		return KFW_BAD_TYPE;
	return envelope->length > in.left ? KFW_BAD_LENGTH : KFW_OK;
}
