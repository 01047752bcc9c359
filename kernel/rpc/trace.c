// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Defines the tracepoints that the client and the server use. */

#include "rpc/rpc.h"

#define CREATE_TRACE_POINTS
#include "rpc/trace.h"

EXPORT_TRACEPOINT_SYMBOL_GPL(kfc_call);
EXPORT_TRACEPOINT_SYMBOL_GPL(kfs_call);
EXPORT_TRACEPOINT_SYMBOL_GPL(kfs_dispatch);
EXPORT_TRACEPOINT_SYMBOL_GPL(kfs_reply);
EXPORT_TRACEPOINT_SYMBOL_GPL(kfc_reply);
EXPORT_TRACEPOINT_SYMBOL_GPL(kfc_complete);
