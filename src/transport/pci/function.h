/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An NVMe PCIe function, as whatever attaches it to a machine sees it. The
 * attachment runs on one poll group, the function's home, and makes every call
 * from there. The function's I/O queues may run on others.
 */
#ifndef TRANSPORT_PCI_FUNCTION_H
#define TRANSPORT_PCI_FUNCTION_H

#include <linux/pci_regs.h>

#include "base/guest.h"
#include "nvme/transport.h"

#define PCI_BAR_SIZE (16 * KIB)
#define PCI_QUEUES (NVME_MAX_IO_QUEUES + 1)
#define PCI_VECTORS PCI_QUEUES
#define PCI_MSI_VECTORS 32

struct pci_function;

/*
 * What the machine has lent the function, which gives it all back in the end.
 * The attachment may read it at any time, but changes it only in paused().
 */
struct pci_machine {
	struct guest_memory memory; /* in whole pages */
	int vectors[PCI_VECTORS]; /* an eventfd for each interrupt, or -1 */
};

enum pci_pause {
	PCI_RUNNING,
	/* No queue uses the machine, but volumes may be working on its pages. */
	PCI_PAUSED,
	/* Nothing uses it. This lasts as long as the slowest such operation. */
	PCI_DRAINED,
};

struct pci_attachment {
	/* Returns -1 and sets errno on failure. */
	int (*start)(struct pci_attachment *attachment, struct loop *home);
	/* The pause has been reached. It ends when this returns. */
	void (*paused)(struct pci_attachment *attachment);
	/*
	 * The attachment must make no more calls. This is the last call on the
	 * home thread, and it comes even if start() has failed.
	 */
	void (*stop)(struct pci_attachment *attachment);
	/*
	 * This follows on any poll group, once nothing uses the machine's memory.
	 * Only then may the machine learn that the function has gone.
	 */
	void (*destroy)(struct pci_attachment *attachment);

	struct pci_function *function;
	struct pci_machine *machine;
	bool uses_msi; /* in place of MSI-X */
};

/*
 * Call this on the port's loop. If it returns false, the caller still owns the
 * attachment.
 */
bool pci_function_add(struct nvme_port *port, const char *subsystem_nqn,
		      struct pci_attachment *attachment);
/*
 * This is safe from any callback, because stop() comes later. It logs
 * @reason unless that is NULL.
 */
void pci_function_close(struct pci_function *function, const char *reason);
/* Asks for a call of paused(). Only one pause may be under way. */
void pci_function_pause(struct pci_function *function, enum pci_pause pause);
/* Resets a drained function, as a reset of the machine does. */
void pci_function_reset(struct pci_function *function);

/* The range must lie inside the configuration space. */
void pci_config_read(struct pci_function *function, uint32_t offset,
		     uint32_t size, uint8_t *bytes);
void pci_config_write(struct pci_function *function, uint32_t offset,
		      uint32_t size, const uint8_t *bytes);
/* An access that makes no sense reads zeroes and writes nothing. */
uint64_t pci_bar_read(struct pci_function *function, uint32_t offset,
		      uint32_t size);
void pci_bar_write(struct pci_function *function, uint32_t offset,
		   uint32_t size, uint64_t value);

#endif
