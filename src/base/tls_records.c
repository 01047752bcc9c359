// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Encrypting and decrypting. Given a socket, OpenSSL would make a system call
 * or two for each record. It works on memory here, so one call moves many.
 */
#include <errno.h>
#include <openssl/err.h>

#include "base/tls_internal.h"

static int take_input(BIO *bio, char *into, size_t length, size_t *taken)
{
	struct iovec *input = &((struct tls *)BIO_get_data(bio))->input;

	BIO_clear_retry_flags(bio);
	*taken = MIN(length, input->iov_len);
	if (!*taken) {
		BIO_set_retry_read(bio);
		return 0;
	}
	memcpy(into, input->iov_base, *taken);
	input->iov_base = (char *)input->iov_base + *taken;
	input->iov_len -= *taken;
	return 1;
}

static int add_output(BIO *bio, const char *bytes, size_t length, size_t *added)
{
	struct tls *tls = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	if (length > TLS_OUTPUT_SIZE - tls->output_end)
		return 0;
	memcpy(tls->output + tls->output_end, bytes, length);
	tls->output_end += length;
	*added = length;
	return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_make_bio_method(void)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "batches");

	if (method) {
		BIO_meth_set_read_ex(method, take_input);
		BIO_meth_set_write_ex(method, add_output);
		BIO_meth_set_ctrl(method, control);
	}
	return method;
}

void tls_note_failure(struct tls *tls)
{
	/* The first error is the cause. Later ones only say where it surfaced. */
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (!tls->problem.code)
		fail(&tls->problem, EPROTO, "%s",
		     reason ?: "the connection was closed");
	ERR_clear_error();
}

const char *tls_problem(const struct tls *tls)
{
	return tls->problem.code ? tls->problem.text : NULL;
}

void tls_supply(struct tls *tls, const void *bytes, size_t length)
{
	tls->input = (struct iovec){ (void *)bytes, length };
}

ssize_t tls_read(struct tls *tls, void *into, size_t length)
{
	if (!tls->established && !tls->problem.code)
		tls_shake_hands(tls);
	if (tls->established && !tls->problem.code) {
		if (SSL_read_ex(tls->ssl, into, length, &length))
			return length;
		if (!SSL_want_read(tls->ssl)) {
			if (SSL_get_error(tls->ssl, 0) == SSL_ERROR_ZERO_RETURN)
				return 0;
			tls_note_failure(tls);
		}
	}
	errno = tls->problem.code ? EPROTO : EAGAIN;
	return -1;
}

static void write_record(struct tls *tls, const char *bytes, size_t length)
{
	if (!tls->problem.code &&
	    !SSL_write_ex(tls->ssl, bytes, length, &length))
		tls_note_failure(tls);
}

/* Each record has a fixed cost at both ends, so small parts share one. */
size_t tls_seal(struct tls *tls, const struct iovec *parts, size_t count)
{
	size_t sealed = 0, gathered = 0;
	char record[TLS_RECORD];

	for (size_t i = 0; i < count; i++) {
		const char *next = parts[i].iov_base;
		size_t left = parts[i].iov_len;

		while (left && sealed < TLS_BATCH) {
			size_t step = MIN(left, TLS_RECORD - gathered);

			if (step < TLS_RECORD)
				memcpy(record + gathered, next, step);
			gathered = (gathered + step) % TLS_RECORD;
			if (!gathered)
				write_record(tls,
					     step < TLS_RECORD ? record : next,
					     TLS_RECORD);
			next += step;
			left -= step;
			sealed += step;
		}
	}
	if (gathered)
		write_record(tls, record, gathered);
	return tls->problem.code ? 0 : sealed;
}

struct iovec tls_output(const struct tls *tls)
{
	return (struct iovec){ tls->output + tls->output_start,
			       tls->output_end - tls->output_start };
}

void tls_output_sent(struct tls *tls, size_t length)
{
	tls->output_start += length;
	if (tls->output_start == tls->output_end) {
		tls->output_start = 0;
		tls->output_end = 0;
	}
}
