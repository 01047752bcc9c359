/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Wiping a secret leaves the copies that memcpy() made in vector registers. The
 * dynamic linker and signals save those on the stack, and new threads inherit
 * them.
 */
#ifndef BASE_SCRUB_H
#define BASE_SCRUB_H

/* Clears the registers, and the stack that the caller's callees have used. */
void scrub_thread(void);

#endif
