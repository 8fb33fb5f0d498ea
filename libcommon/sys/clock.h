/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Deadlines use the monotonic clock. The wall clock only labels things for people. */

#include "base/text.h"

uint64_t now_ms(void);
uint64_t wall_ms(void);
/* How long ago a wall time was; 0 if the clock has since been set back past it. */
uint64_t wall_age_ms(uint64_t then_ms);
void sleep_ms(uint64_t ms);
/* The timeout for poll() or epoll_wait() that ends at a deadline, which may be NEVER. */
int timeout_until(uint64_t deadline_ms);
/* Polling soon after something began and less often later keeps the delay within a quarter of the wait. */
uint64_t backoff_ms(uint64_t waited_ms, uint64_t most_ms);

/* RFC 3339 in UTC, with milliseconds. */
#define FORMAT_TIME(wall_time_ms) FIGURE(format_time, wall_time_ms)
const char *format_time(uint64_t wall_time_ms, char buffer[static FIGURE_SIZE]);
/* RFC 3339, or a date alone, which means its midnight in UTC. */
int parse_time(const char *string, uint64_t *ret_wall_ms);
