/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/clock.h"

#include <limits.h>
#include <time.h>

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

static unsigned days_in_year(uint64_t year)
{
	return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 366 : 365;
}

/* Not gmtime_r(): it loads the time zone onto the heap, and adds 95 KiB to every static program. */
const char *format_time(uint64_t wall_time_ms, char buffer[static FIGURE_SIZE])
{
	const unsigned days_in_400_years = 146097, ms = (unsigned)(wall_time_ms % (24 * HOUR_MS));
	uint64_t days = wall_time_ms / (24 * HOUR_MS);
	unsigned month_days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }, month = 0;
	unsigned year = 1970 + 400 * (unsigned)(days / days_in_400_years),
		 day = (unsigned)(days % days_in_400_years);

	while (day >= days_in_year(year))
		day -= days_in_year(year++);
	month_days[1] += days_in_year(year) - 365;
	while (month < 11 && day >= month_days[month])
		day -= month_days[month++];
	string_format(buffer, FIGURE_SIZE, "%04u-%02u-%02uT%02u:%02u:%02u.%03uZ", year, month + 1, day + 1,
	              ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, ms % 1000);
	return buffer;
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
