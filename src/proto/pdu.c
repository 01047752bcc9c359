// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <isa-l/crc.h>

#include "proto/pdu.h"

uint32_t pdu_digest(const void *bytes, size_t length)
{
	return ~crc32_iscsi((unsigned char *)bytes, length, ~0u);
}

unsigned int pdu_header_length(enum pdu_type type)
{
	switch (type) {
	case PDU_CONNECT:
	case PDU_ACCEPT:
		return PDU_MAX_HEADER;
	case PDU_COMMAND:
		return 72;
	case PDU_HOST_TERMINATE:
	case PDU_TARGET_TERMINATE:
	case PDU_RESPONSE:
	case PDU_HOST_DATA:
	case PDU_TARGET_DATA:
	case PDU_READY:
		return 24;
	}
	return 0;
}

bool pdu_is_termination(enum pdu_type type)
{
	return type == PDU_HOST_TERMINATE || type == PDU_TARGET_TERMINATE;
}

bool pdu_takes_digests(enum pdu_type type)
{
	return type >= PDU_COMMAND;
}

const char *pdu_fault_text(enum pdu_fault fault)
{
	switch (fault) {
	case PDU_BAD_FIELD:
		return "an invalid field in a PDU header";
	case PDU_OUT_OF_SEQUENCE:
		return "a PDU out of sequence";
	case PDU_BAD_HEADER_DIGEST:
		return "a wrong header digest";
	case PDU_OUT_OF_RANGE:
		return "data outside the requested range";
	case PDU_OVER_LIMIT:
		return "a transfer over the limit";
	case PDU_UNSUPPORTED:
		return "an unsupported parameter";
	}
	return "an unknown fault";
}
