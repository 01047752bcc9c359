// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The configuration space: one 32-bit BAR, an interrupt pin, no capabilities. */
#include "transport/pci/internal.h"

#define FOUR_BYTES(value)                                                    \
	(uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), \
		(uint8_t)((value) >> 24)
#define IDS FOUR_BYTES(PCI_OUR_DEVICE << 16 | PCI_OUR_VENDOR)
#define NVME_CLASS 0x010802
#define PIN_A 1

static const uint8_t at_reset[PCI_CFG_SPACE_SIZE] = {
	[PCI_VENDOR_ID] = IDS,
	[PCI_CLASS_REVISION] = FOUR_BYTES(NVME_CLASS << 8),
	[PCI_SUBSYSTEM_VENDOR_ID] = IDS,
	[PCI_INTERRUPT_PIN] = PIN_A,
};

static const uint8_t writable[PCI_CFG_SPACE_SIZE] = {
	[PCI_COMMAND] = FOUR_BYTES(PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER |
				   PCI_COMMAND_INTX_DISABLE),
	[PCI_CACHE_LINE_SIZE] = UINT8_MAX,
	[PCI_BASE_ADDRESS_0] = FOUR_BYTES(~(PCI_BAR_SIZE - 1)),
	[PCI_INTERRUPT_LINE] = UINT8_MAX,
};

void pci_config_reset(struct pci_function *function)
{
	memcpy(function->config, at_reset, sizeof(at_reset));
}

static uint16_t command_of(const struct pci_function *function)
{
	const uint8_t *command = &function->config[PCI_COMMAND];

	return command[0] | command[1] << 8;
}

bool pci_is_bus_master(const struct pci_function *function)
{
	return command_of(function) & PCI_COMMAND_MASTER;
}

bool pci_may_interrupt(const struct pci_function *function)
{
	return !(command_of(function) & PCI_COMMAND_INTX_DISABLE);
}

static bool fits(uint32_t offset, uint32_t size)
{
	return size <= sizeof(uint32_t) && offset <= PCI_CFG_SPACE_SIZE - size;
}

uint32_t pci_config_read(struct pci_function *function, uint32_t offset,
			 uint32_t size)
{
	uint32_t value = 0;

	function->config[PCI_STATUS] =
		pci_has_unseen_completions(function) ? PCI_STATUS_INTERRUPT : 0;
	if (fits(offset, size))
		memcpy(&value, &function->config[offset], size);
	return value;
}

void pci_config_write(struct pci_function *function, uint32_t offset,
		      uint32_t size, uint32_t value)
{
	if (!fits(offset, size))
		return;
	for (; size--; offset++, value >>= 8) {
		function->config[offset] &= ~writable[offset];
		function->config[offset] |= value & writable[offset];
	}
	pci_resume(function);
}
