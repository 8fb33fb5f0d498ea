/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Gives containers that run already to `quietus-hook adopt`, in a worker, since the engine must not wait. */

#include "service.h"

/* The engine may list a container and its pod in different messages, so lists are collected first. */
void adoption_add(const Nri__SynchronizeRequest *running);
/* For a list that was cut short. The next connection brings a whole one. */
void adoption_forget(void);
/* Starts on what has been collected, now or after the last worker. */
void adoption_start(const struct service *service);
