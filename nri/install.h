/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* From a pod's container onto its node. */

#include "base/error.h"

/*
 * Joins the node's namespaces, and makes `directory` there a self-contained installation of the image's
 * programs and its config file. What runs from it afterwards holds nothing of the pod's but the cgroup.
 */
int install_on_node(const char *directory, struct error *error);
