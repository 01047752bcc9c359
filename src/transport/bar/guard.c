// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "transport/bar/bar.h"
#include "transport/table.h"

/* The handler reads these, and so never follows a pointer that may be stale. */
static struct guarded {
	_Atomic(struct bar_port *) bar;
	_Atomic(char *) base;
	atomic_size_t size;
} guarded[2 * NVME_MAX_PORTS];

static struct sigaction previous;

static void bus_error(int number, siginfo_t *info, void *unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
		char *base = guarded[i].base;
		size_t size = guarded[i].size;
		struct bar_port *bar = guarded[i].bar;

		if (!base || (uintptr_t)info->si_addr - (uintptr_t)base >= size)
			continue;
		/* The thread that faulted holds a reference. */
		bar->truncated = true;
		if (mmap(base, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED |
				 MAP_NORESERVE,
			 -1, 0) != MAP_FAILED)
			return;
	}
	sigaction(SIGBUS, &previous, NULL);
	raise(SIGBUS);
}

/* Before any libfabric call, around which handlers are saved and restored. */
void bar_install_guard(void)
{
	struct sigaction action = { .sa_sigaction = bus_error,
				    .sa_flags = SA_SIGINFO };

	sigaction(SIGBUS, &action, &previous);
}

int bar_guard(struct bar_port *bar, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
		struct bar_port *none = NULL;

		if (atomic_compare_exchange_strong(&guarded[i].bar, &none,
						   bar)) {
			guarded[i].size = bar->window.mapped;
			guarded[i].base = bar->window.base;
			return 0;
		}
	}
	return fail(error, ENOSPC, "too many windows are still in use");
}

void bar_unguard(struct bar_port *bar)
{
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
		if (guarded[i].bar == bar) {
			guarded[i].base = NULL;
			guarded[i].bar = NULL;
		}
	}
}
