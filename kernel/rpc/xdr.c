// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Moving RPC messages between xdr_bufs and the link's buffers. A head, pages
 * and a tail are not gapless, so whatever is not pure payload gets copied.
 */

#include <linux/highmem.h>
#include <linux/module.h>

#include "rpc/rpc.h"

struct xdr_buf kfr_view_bytes(const void *bytes, size_t len)
{
	return (struct xdr_buf){
		.head = { { (void *)bytes, len } },
		.len = len,
		.buflen = len,
	};
}
EXPORT_SYMBOL_GPL(kfr_view_bytes);

struct xdr_buf kfr_view_buf(const struct kfl_buf *buf)
{
	return (struct xdr_buf){
		.pages = buf->pages,
		.page_base = buf->offset,
		.page_len = buf->len,
		.len = buf->len,
		.buflen = buf->len,
	};
}
EXPORT_SYMBOL_GPL(kfr_view_buf);

static u32 kfr_put(const struct xdr_buf *to, u32 offset, void *bytes, u32 len)
{
	if (len)
		WARN_ON_ONCE(write_bytes_to_xdr_buf(to, offset, bytes, len));
	return offset + len;
}

/* The caller has checked both ranges. */
void kfr_copy(const struct xdr_buf *to, u32 to_offset,
	      const struct xdr_buf *from, u32 from_offset, u32 len)
{
	struct xdr_buf part;

	if (WARN_ON_ONCE(xdr_buf_subsegment(from, &part, from_offset, len)))
		return;
	kfl_count(bytes_copied, len);

	to_offset =
		kfr_put(to, to_offset, part.head->iov_base, part.head->iov_len);
	for (; part.page_len; part.pages++, part.page_base = 0) {
		u32 piece =
			min_t(u32, part.page_len, PAGE_SIZE - part.page_base);
		void *page = kmap_local_page(*part.pages);

		to_offset =
			kfr_put(to, to_offset, page + part.page_base, piece);
		kunmap_local(page);
		part.page_len -= piece;
	}
	kfr_put(to, to_offset, part.tail->iov_base, part.tail->iov_len);
}
EXPORT_SYMBOL_GPL(kfr_copy);

/* A payload takes its XDR padding out with it, though no chunk carries that. */
static u32 kfr_payload_end(const struct xdr_buf *xdr,
			   struct kfr_payload payload)
{
	return min_t(u32, payload.offset + xdr_align_size(payload.len),
		     xdr->len);
}

u32 kfr_len_without(const struct xdr_buf *xdr, struct kfr_payload payload)
{
	return payload.offset + xdr->len - kfr_payload_end(xdr, payload);
}
EXPORT_SYMBOL_GPL(kfr_len_without);

static void kfr_copy_without(const struct kfl_buf *buf, u32 offset,
			     const struct xdr_buf *xdr,
			     struct kfr_payload payload)
{
	struct xdr_buf to = kfr_view_buf(buf);
	u32 end = kfr_payload_end(xdr, payload);

	if (payload.offset)
		kfr_copy(&to, offset, xdr, 0, payload.offset);
	kfr_copy(&to, offset + payload.offset, xdr, end, xdr->len - end);
}

int kfr_linearise(struct kfl_buf *buf, struct kfl_conn *conn,
		  const struct xdr_buf *xdr, struct kfr_payload payload,
		  gfp_t gfp)
{
	int err = kfl_buf_alloc(buf, conn, kfr_len_without(xdr, payload), gfp);

	if (!err)
		kfr_copy_without(buf, 0, xdr, payload);
	return err;
}
EXPORT_SYMBOL_GPL(kfr_linearise);

/* A header and, for a KFW_RDMA_MSG, xdr without its payload. */
struct kfl_op *kfr_message_new(struct kfl_conn *conn,
			       const struct kfw_header *header,
			       const struct xdr_buf *xdr,
			       struct kfr_payload payload, gfp_t gfp)
{
	bool has_body = header->procedure == KFW_RDMA_MSG;
	u8 bytes[KFW_HEADER_MAX];
	size_t header_len = kfw_encode_header(bytes, header);
	struct kfl_op *op;

	op = kfl_message_new(
		conn,
		header_len + (has_body ? kfr_len_without(xdr, payload) : 0),
		gfp);
	if (!op)
		return NULL;
	memcpy(page_address(op->buf.pages[0]) + KFW_ENVELOPE_SIZE, bytes,
	       header_len);
	if (has_body)
		kfr_copy_without(&op->buf, KFW_ENVELOPE_SIZE + header_len, xdr,
				 payload);
	return op;
}
EXPORT_SYMBOL_GPL(kfr_message_new);

/* A callback or its reply (RFC 8167). Returns what send_request should. */
int kfr_send_callback_message(struct kfl_conn *conn, struct rpc_rqst *rqst)
{
	struct kfw_header header = {
		.xid = be32_to_cpu(rqst->rq_xid),
		.credits = KFR_CALLBACK_SLOTS,
		.procedure = KFW_RDMA_MSG,
	};
	struct kfl_op *op;

	if (rqst->rq_snd_buf.len > KFR_CALLBACK_MAX) {
		kfl_conn_fail(conn,
			      "a callback of %u bytes does not fit inline",
			      rqst->rq_snd_buf.len);
		return -EIO;
	}
	op = kfr_message_new(conn, &header, &rqst->rq_snd_buf,
			     (struct kfr_payload){}, KFL_GFP_BRIEF);
	if (!op)
		return -ENOBUFS;
	rqst->rq_xtime = ktime_get();
	kfl_count(callbacks, 1);
	kfl_submit_one(conn, op);
	return 0;
}
EXPORT_SYMBOL_GPL(kfr_send_callback_message);
