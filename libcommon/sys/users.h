/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Users' names and processes' uids. A static program cannot load NSS modules, so it runs getent(1) through
 * the launcher.
 */

#include "sys/launcher.h"

#define USER_NAME_SIZE 96

/* The program that user_name() needs behind this handle. */
struct launcher_program users_program(struct launcher *handle);
/* Gives the uid as text if the user has no name, or if the look-up times out. It can block for 2 s. */
void user_name(const struct launcher *launcher, uint64_t uid, char name[static USER_NAME_SIZE]);

/* Both give UINT64_MAX if it is unknown. The second is who logged in, which sudo does not change. */
uint64_t process_real_uid(pid_t pid);
uint64_t process_login_uid(pid_t pid);
