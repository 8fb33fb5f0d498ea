/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/clock.h"

#include <limits.h>
#include <time.h>

#include "base/parse.h"

static uint64_t read_clock_ms(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * SECOND_MS + (uint64_t)time.tv_nsec / 1000000;
}

uint64_t now_ms(void)
{
	return read_clock_ms(CLOCK_MONOTONIC);
}

uint64_t wall_ms(void)
{
	return read_clock_ms(CLOCK_REALTIME);
}

uint64_t wall_age_ms(uint64_t then_ms)
{
	uint64_t now = wall_ms();

	return now > then_ms ? now - then_ms : 0;
}

void sleep_ms(uint64_t ms)
{
	struct timespec time = { .tv_sec = (time_t)(ms / SECOND_MS),
		                 .tv_nsec = (long)(ms % SECOND_MS) * 1000000 };

	nanosleep(&time, NULL);
}

int timeout_until(uint64_t deadline_ms)
{
	uint64_t now = now_ms();

	if (deadline_ms == NEVER)
		return -1;
	return deadline_ms > now ? (int)MIN(deadline_ms - now, INT_MAX) : 0;
}

uint64_t backoff_ms(uint64_t waited_ms, uint64_t most_ms)
{
	return MIN(waited_ms / 4 + 1, most_ms);
}

void text_add_time(struct text *text, uint64_t wall_time_ms)
{
	time_t seconds = (time_t)(wall_time_ms / SECOND_MS);
	struct tm utc = {};

	gmtime_r(&seconds, &utc);
	text_addf(text, "%04d-%02d-%02dT%02d:%02d:%02d.%03uZ", utc.tm_year + 1900, utc.tm_mon + 1,
	          utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, (unsigned)(wall_time_ms % SECOND_MS));
}

int parse_time(const char *string, uint64_t *ret_wall_ms)
{
	struct tm time = {};
	const char *rest = strptime(string, "%Y-%m-%d", &time);
	uint64_t ms = 0;
	long offset;
	time_t seconds;

	if (rest && *rest) {
		rest = strptime(rest, "T%H:%M:%S", &time);
		if (rest && *rest == '.')
			for (uint64_t scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
				ms += (uint64_t)(*rest - '0') * scale;
		rest = rest ? strptime(rest, "%z", &time) : NULL;
	}
	offset = time.tm_gmtoff;
	seconds = timegm(&time) - offset;
	if (!rest || *rest || seconds < 0)
		return -EINVAL;
	*ret_wall_ms = (uint64_t)seconds * SECOND_MS + ms;
	return 0;
}
