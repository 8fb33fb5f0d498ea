/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The one connection to the engine, made again whenever it ends. */

#include "service.h"

/* `status` is from plugin_status_open(), and is kept up to date. */
void connection_start(const struct service *service, const char *socket_path, int status);
