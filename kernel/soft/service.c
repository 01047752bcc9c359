// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sharing a NIC, by the Cassini driver's rules. A reservation is tested only
 * against other reservations, not against use. It keeps list entries from
 * other domains, but not queues: those go to whoever opens them first.
 */

#include "soft.h"

#define SOFT_ENTRY_POOLS 15

static const struct soft_limit {
	const char *name;
	unsigned int nic, domain, by_default;
	unsigned int ethernet; /* what the NIC's own interface holds */
} soft_limits[] = {
	[SOFT_EVENT_QUEUES] = { "event queues", 2047, 256, 16, 1 },
	[SOFT_TX_QUEUES] = { "transmit queues", 1024, 128, 8, 1 },
	[SOFT_RX_QUEUES] = { "receive queues", 512, 128, 8, 1 },
	[SOFT_ENTRIES] = { "list entries an engine", 16384, 16384, 1024, 1024 },
};

static const struct soft_limit *soft_limit_of(enum soft_resource kind)
{
	return &soft_limits[min_t(int, kind, SOFT_ENTRIES)];
}

void soft_stock_init(struct soft_stock *stock)
{
	int kind;

	spin_lock_init(&stock->lock);
	stock->entry_pools = 1;
	for (kind = 0; kind < SOFT_RESOURCES; kind++) {
		stock->reserved[kind] = soft_limit_of(kind)->ethernet;
		stock->used[kind] = stock->reserved[kind];
	}
}

static size_t soft_amount(const struct kfi_info *asked, enum soft_resource kind)
{
	if (!asked)
		return soft_limit_of(kind)->by_default;
	switch (kind) {
	case SOFT_EVENT_QUEUES:
		return asked->domain_attr->cq_cnt;
	case SOFT_TX_QUEUES:
		return asked->domain_attr->tx_ctx_cnt;
	case SOFT_RX_QUEUES:
		return asked->domain_attr->rx_ctx_cnt;
	default:
		return DIV_ROUND_UP(asked->rx_attr->size *
					    asked->domain_attr->rx_ctx_cnt,
				    SOFT_ENGINES);
	}
}

/* Under the lock. */
static int soft_service_fits(const struct soft_service *service)
{
	const struct soft_stock *stock = service->stock;
	int kind;

	for (kind = 0; kind <= SOFT_ENTRIES; kind++) {
		const struct soft_limit *limit = soft_limit_of(kind);
		unsigned int wanted = service->reserved[kind];
		unsigned int left = limit->nic - stock->reserved[kind];

		if (wanted > limit->domain)
			return -EINVAL;
		if (wanted > left) {
			pr_info_ratelimited(
				"kfi_soft: cannot reserve %u %s: %u are left\n",
				wanted, limit->name, left);
			return -ENOSPC;
		}
	}
	if (service->reserved[SOFT_ENTRIES] &&
	    stock->entry_pools == SOFT_ENTRY_POOLS) {
		pr_info_ratelimited(
			"kfi_soft: no more domains can reserve list entries\n");
		return -ENOSPC;
	}
	return 0;
}

/* Under the lock. */
static void soft_service_book(const struct soft_service *service, int sign)
{
	int kind;

	for (kind = 0; kind < SOFT_RESOURCES; kind++)
		service->stock->reserved[kind] +=
			sign * service->reserved[kind];
	if (service->reserved[SOFT_ENTRIES])
		service->stock->entry_pools += sign;
}

int soft_service_open(struct soft_service *service, struct soft_stock *stock,
		      const struct kfi_info *asked)
{
	int kind, err;

	*service = (struct soft_service){ .stock = stock };
	for (kind = 0; kind < SOFT_RESOURCES; kind++)
		service->reserved[kind] = soft_amount(asked, kind);

	spin_lock(&stock->lock);
	err = soft_service_fits(service);
	if (!err)
		soft_service_book(service, 1);
	spin_unlock(&stock->lock);
	return err;
}

void soft_service_close(struct soft_service *service)
{
	WARN_ON(memchr_inv(service->used, 0, sizeof(service->used)));
	spin_lock(&service->stock->lock);
	soft_service_book(service, -1);
	spin_unlock(&service->stock->lock);
}

bool soft_service_take(struct soft_service *service, enum soft_resource kind)
{
	const struct soft_limit *limit = soft_limit_of(kind);
	struct soft_stock *stock = service->stock;
	bool borrows, granted;

	spin_lock(&stock->lock);
	borrows = service->used[kind] >= service->reserved[kind];
	granted = stock->used[kind] < limit->nic &&
		  service->used[kind] < limit->domain;
	if (borrows && kind >= SOFT_ENTRIES &&
	    stock->reserved[kind] + stock->borrowed[kind] >= limit->nic)
		granted = false;
	if (granted) {
		service->used[kind]++;
		stock->used[kind]++;
		stock->borrowed[kind] += borrows;
	}
	spin_unlock(&stock->lock);
	return granted;
}

void soft_service_give(struct soft_service *service, enum soft_resource kind)
{
	struct soft_stock *stock = service->stock;

	spin_lock(&stock->lock);
	stock->borrowed[kind] -= service->used[kind] > service->reserved[kind];
	stock->used[kind]--;
	service->used[kind]--;
	spin_unlock(&stock->lock);
}

/* A receive context has one engine, so only a quarter of the reservation. */
enum soft_resource soft_service_next_engine(struct soft_service *service)
{
	unsigned int engine;

	spin_lock(&service->stock->lock);
	engine = service->next_engine++ % SOFT_ENGINES;
	spin_unlock(&service->stock->lock);
	return SOFT_ENTRIES + engine;
}
