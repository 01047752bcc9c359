// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Data of each size at which the transport, or the NIC, changes its method. */
#include "node/qualify/trial.h"

#define AROUND(size) (size) - 1, (size), (size) + 1

static const size_t sizes[] = {
	1,
	2,
	3, /* XDR pads to four */
	AROUND(4 * KIB), /* a page */
	AROUND(16 * KIB), /* what a message holds by default */
	AROUND(17 * KIB), /* the message itself */
	AROUND(128 * KIB), /* kfi_cxi's cached descriptors */
	AROUND(MIB), /* the largest RPC */
	3 * MIB + 13,
};

static const struct way {
	const char *name, *description;
	unsigned int skew;
	bool cached;
} ways[] = {
	{ "direct", "direct" },
	{ "skewed", "direct from unaligned memory", ODD_SKEW },
	{ "cached", "through the page cache", 0, true },
};

static int move_each_size(struct trial *trial, const char *writer,
			  const struct way *way, typeof(piece_write) *move,
			  struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(sizes) && !trial_interrupted; i++) {
		struct piece piece = { .seed = trial->seed,
				       .size = sizes[i],
				       .skew = way->skew,
				       .cached = way->cached };

		snprintf(piece.name, sizeof(piece.name), "%s.%s.%zu", writer,
			 way->name, piece.size);
		for (const char *c = piece.name; *c; c++)
			piece.seed = scramble(piece.seed + *c);
		if (move(trial->folder, &piece, error))
			return error->code;
	}
	return 0;
}

bool sizes_write(struct trial *trial)
{
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		if (move_each_size(trial, trial->transport, &ways[i],
				   piece_write, &error)) {
			report_finding(trial->report, FAILED, "data",
				       "over %s: %s", trial->transport,
				       error.text);
			return false;
		}
	}
	return !trial_interrupted;
}

void sizes_verify(struct trial *trial, const char *writer)
{
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		if (move_each_size(trial, writer, &ways[i], piece_verify,
				   &error))
			report_finding(trial->report, FAILED, "data",
				       "written over %s, read over %s: %s",
				       writer, trial->transport, error.text);
		else if (!trial_interrupted)
			report_finding(
				trial->report, PASSED, "data",
				"written over %s, read over %s: %zu sizes from %zu to %zu bytes, %s",
				writer, trial->transport, ARRAY_SIZE(sizes),
				sizes[0], sizes[ARRAY_SIZE(sizes) - 1],
				ways[i].description);
	}
}
