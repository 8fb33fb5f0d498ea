/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The checks of `quietus doctor`. Each adds findings, and changes nothing. */

#include "doctor/checkup.h"

void check_kernel(struct checkup *checkup);
void check_cgroups(struct checkup *checkup);
void check_config(struct checkup *checkup);
void check_state(struct checkup *checkup);
/* These two run the engines' programs and look at their processes, so they come before confinement. */
void check_engines(struct checkup *checkup);
void check_processes(struct checkup *checkup);
void check_gpus(struct checkup *checkup);
void check_containers(struct checkup *checkup);
