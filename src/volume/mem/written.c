// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/mman.h>

#include "volume/mem/written.h"

#define WORD_BITS 64

int written_init(struct written *written, uint64_t bytes, size_t page,
		 struct error *error)
{
	size_t size = howmany(bytes / page, WORD_BITS) * sizeof(uint64_t);
	void *words = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (words == MAP_FAILED)
		return fail_memory(error);
	madvise(words, size, MADV_NOHUGEPAGE);
	written->words = words;
	written->size = size;
	written->page_shift = __builtin_ctzl(page);
	return 0;
}

void written_destroy(struct written *written)
{
	if (written->words)
		munmap((void *)written->words, written->size);
}

/* Looking first keeps the poll groups from fighting over a cache line. */
static void mark_word(struct written *written, _Atomic uint64_t *word,
		      uint64_t bits, bool set)
{
	if (set && ~*word & bits)
		written->pages += __builtin_popcountll(
			~atomic_fetch_or(word, bits) & bits);
	else if (!set && *word & bits)
		written->pages -= __builtin_popcountll(
			atomic_fetch_and(word, ~bits) & bits);
}

void written_mark(struct written *written, uint64_t offset, uint64_t length,
		  bool set)
{
	uint64_t page = offset >> written->page_shift, count;
	uint64_t end = ((offset + length - 1) >> written->page_shift) + 1;

	for (; length && page < end; page += count) {
		count = MIN(end - page, WORD_BITS - page % WORD_BITS);
		mark_word(written, &written->words[page / WORD_BITS],
			  UINT64_MAX >> (WORD_BITS - count) << page % WORD_BITS,
			  set);
	}
}

uint64_t written_bytes(const struct written *written)
{
	int64_t pages = written->pages;

	return (uint64_t)MAX(pages, 0) << written->page_shift;
}

uint64_t written_next(const struct written *written, uint64_t offset,
		      uint64_t end)
{
	uint64_t page = offset >> written->page_shift;

	while (page << written->page_shift < end) {
		uint64_t rest = written->words[page / WORD_BITS] >>
				page % WORD_BITS;

		if (rest)
			return MAX((page + __builtin_ctzll(rest))
					   << written->page_shift,
				   offset);
		page = roundup(page + 1, WORD_BITS);
	}
	return end;
}
