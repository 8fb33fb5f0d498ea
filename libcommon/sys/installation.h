/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A self-contained installation is one directory with the programs and quietus.conf, as on a Kubernetes node
 * whose /usr is read-only. A program that runs from one looks there, and not at the paths that it was built
 * with.
 */

#include "base/util.h"

#define CONFIG_NAME "quietus.conf"
#define INSTALLED_PATH_SIZE 256

/* Gives `usual`, or the file of that name in this program's self-contained installation. */
const char *installed_path(const char *usual, char buffer[static INSTALLED_PATH_SIZE]);
/* The result lasts until the end of the block. */
#define INSTALLED(usual) installed_path(usual, (char[INSTALLED_PATH_SIZE]){ 0 })
