// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "volume/rbd/library.h"

struct ceph_library ceph;

static struct error load_error;
static atomic_int strays;

static bool find(void *library, void *pointer, const char *name)
{
	void *function = dlsym(library, name);

	memcpy(pointer, &function, sizeof(function));
	return function;
}

#define FIND(name) found = found && find(library, &ceph.name, #name);

static void open_library(void)
{
	/* It brings librados with it. */
	void *library = dlopen("librbd.so.1", RTLD_NOW);
	bool found = library;

	CEPH_FUNCTIONS(FIND)
	if (!found)
		fail(&load_error, ELIBACC, "cannot load librbd: %s", dlerror());
}

int ceph_load(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, open_library);
	if (load_error.code)
		*error = load_error;
	return load_error.code;
}

/* Ceph's destructors would pull its globals from under those threads. */
static void skip_destructors(int status, void *unused)
{
	if (!strays)
		return;
	fflush(NULL);
	_exit(status);
}

void ceph_count_strays(int change)
{
	/* Each time, since the latest handler runs first. */
	if (!atomic_fetch_add(&strays, change))
		on_exit(skip_destructors, NULL);
}
