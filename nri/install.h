/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Installs quietus from the chart's image onto the node. */

#include "base/error.h"

/*
 * Joins the node's namespaces, and makes `directory` there a self-contained installation of the image's
 * programs and its config file. What runs from it afterwards shares only the pod's cgroup.
 */
int install_on_node(const char *directory, struct error *error);
