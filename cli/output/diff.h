/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The lines that go and come. Not the shortest difference in general, but a true one. */
void print_diff(const char *old, const char *new);
