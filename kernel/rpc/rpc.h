/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the client and the server both do with SUNRPC's buffers and requests. */
#ifndef KFR_RPC_H
#define KFR_RPC_H

#include <linux/sunrpc/xdr.h>
#include <linux/sunrpc/xprt.h>

#include "link/link.h"

/* Callbacks travel inline, and so fit whatever the handshake settles. */
#define KFR_CALLBACK_MAX (KFW_INLINE_MIN - KFW_HEADER_MIN)
#define KFR_CALLBACK_SLOTS 16

/* The part of an RPC message that a Read or Write chunk carries instead. */
struct kfr_payload {
	u32 offset, len;
};

/* xdr.c */
struct xdr_buf kfr_view_bytes(const void *bytes, size_t len);
struct xdr_buf kfr_view_buf(const struct kfl_buf *buf);
void kfr_copy(const struct xdr_buf *to, u32 to_offset,
	      const struct xdr_buf *from, u32 from_offset, u32 len);
u32 kfr_len_without(const struct xdr_buf *xdr, struct kfr_payload payload);
int kfr_linearise(struct kfl_buf *buf, struct kfl_conn *conn,
		  const struct xdr_buf *xdr, struct kfr_payload payload,
		  gfp_t gfp);
struct kfl_op *kfr_message_new(struct kfl_conn *conn,
			       const struct kfw_header *header,
			       const struct xdr_buf *xdr,
			       struct kfr_payload payload, gfp_t gfp);
int kfr_send_callback_message(struct kfl_conn *conn, struct rpc_rqst *rqst);

/* request.c */
int kfr_set_address(struct rpc_xprt *xprt, const struct xprt_create *args);
void kfr_set_port(struct rpc_xprt *xprt, unsigned short port);
void kfr_free_address(struct rpc_xprt *xprt);
struct rpc_rqst *kfr_claim(struct rpc_xprt *xprt, u32 xid);
u32 kfr_fill_reply(struct rpc_rqst *rqst, const struct xdr_buf *reply);
void kfr_complete(struct rpc_rqst *rqst, u32 len);
void kfr_unclaim(struct rpc_rqst *rqst);

#endif
