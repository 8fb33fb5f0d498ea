/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* User names. A static program cannot load NSS modules, so it asks getent(1), through a launcher. */

#include "sys/launcher.h"

#define USER_NAME_SIZE 96

/* The program that user_name() needs behind this handle. */
struct launcher_program users_program(struct launcher *handle);
/* Gives the number for a user that has no name, or whose directory does not answer. It can block for 2 s. */
void user_name(const struct launcher *launcher, uint64_t uid, char name[static USER_NAME_SIZE]);

/* Both give UINT64_MAX if it is unknown. The second is who logged in, which sudo does not change. */
uint64_t process_real_uid(pid_t pid);
uint64_t process_login_uid(pid_t pid);
