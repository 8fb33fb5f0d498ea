/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The programs that the plugin runs in forked workers, so that the engine never waits for them: `quietus-hook
 * adopt` for containers that already run, and the commands of the recovery and metrics timers.
 */

#include "service.h"

/* The engine may list a container and its pod in different messages, so lists are collected first. */
void adoption_add(const Nri__SynchronizeRequest *running);
/* Drops a list that was cut short. The next connection brings a whole one. */
void adoption_forget(void);
/* Adopts the collected containers, now or when the current worker has ended. */
void adoption_start(const struct service *service);

/* `metrics_file` may be NULL. */
void periodic_start(const char *metrics_file);
/* Removes that file, which a node_exporter would go on serving after an uninstall. */
void periodic_stop(void);
