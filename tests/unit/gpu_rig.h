/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A host of the drivers' files and an empty registry, in a temporary directory. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "gpu/container.h"
#include "gpu/registry/status.h"

#undef fail
#include <cmocka.h>

#define GPU0 "0000:0f:00.0"
#define GPU1 "0000:15:00.0"
#define GPU2 "0000:51:00.0"
#define GPU3 "10000:01:00.0"
#define EXCLUDED "0000:20:00.0"
#define UUID0 "GPU-aaaaaaaa-0000-4000-8000-00000000000a"
#define UUID1 "GPU-bbbbbbbb-0000-4000-8000-00000000000b"

extern struct rig {
	char root[64];
	struct store store;
	struct gpu_settings settings;
	struct gpu_context context;

	/* For the next rig_admit(). */
	struct gpu_options options;
	struct gpu_admission admission;
	enum mode mode;

	/* From the last one. */
	struct arena arena;
	struct record *record;
	struct error error;

	/* Opens of /proc/PID and of /var, which can block, and those made under the registry's lock. */
	unsigned slow_opens, slow_opens_under_lock;
} rig;

/* `parts` are those of tests/fixtures/gpu-host. */
void rig_open(const char *parts);
int rig_close(void **state);
void rig_write(const char *path, const char *contents);
void rig_remove(const char *path);

/* The spec is JSON with ' for ", or NULL for the last one again. */
int rig_admit(const char *id, const char *spec);
/* A container with a `gpus` setting and nothing else. */
int rig_ask(const char *id, const char *gpus);
void rig_release(void);
/* As `quietus gpu list` has it. The result lasts until the next call. */
const struct gpu_status *rig_status(const char *gpu);

/* A process that ends when the descriptor is closed. */
pid_t start_idler(int *ret_lifeline);
void end_idler(pid_t pid, int lifeline);

#define assert_contains(string, part)                                                                        \
	do {                                                                                                 \
		if (!strstr(string, part))                                                                   \
			fail_msg("no \"%s\" in \"%s\"", part, string);                                       \
	} while (0)

#define assert_refused(call, part)                                                                           \
	do {                                                                                                 \
		assert_true((call) < 0);                                                                     \
		assert_contains(rig.error.text, part);                                                       \
	} while (0)

#define RIG_TEST(name) cmocka_unit_test_teardown(name, rig_close)
