/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The containers of a pod, as containerd and CRI-O run them. */

#include <limits.h>
#include <sys/types.h>

#include "base/util.h"

#define SANDBOXED_RUNTIMES "kata,runsc,gvisor,krun,firecracker,untrusted"

/* Whether a runtime handler's name contains one of the words of a list such as that. */
bool cri_handler_is_sandboxed(const char *handler, const char *sandboxed);
/*
 * Whether a process is in a cgroup that is named for the container. The process that a sandboxed runtime
 * gives as init is its pod's, and a reused pid can be any process.
 */
bool cri_init_is_native(pid_t init, const char *id);
/* The bundle of a running container, which NRI does not tell. */
int cri_find_bundle(pid_t init, const char *id, char bundle[static PATH_MAX]);
/* Its init, or -ESRCH. CRI-O before 1.36 tells NRI only the `cgroupsPath` of its spec. */
pid_t cri_find_init(const char *cgroups_path, const char *id);
