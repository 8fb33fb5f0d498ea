/* SPDX-License-Identifier: Apache-2.0 */
#include "base/parse.h"

#include <signal.h>
#include <strings.h>

#include "base/text.h"

static unsigned digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return (unsigned)(c - '0');
	if ((c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'))
		return (unsigned)((c | 0x20) - 'a' + 10);
	return 16;
}

int parse_digits(const char **cursor, unsigned base, uint64_t *ret)
{
	const char *at = *cursor;
	uint64_t value = 0;

	for (; digit_value(*at) < base; at++)
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit_value(*at), &value))
			return -ERANGE;
	if (at == *cursor)
		return -EINVAL;
	*cursor = at;
	*ret = value;
	return 0;
}

uint64_t next_number(const char **cursor, unsigned base)
{
	uint64_t number = 0;

	*cursor += strspn(*cursor, " \t");
	parse_digits(cursor, base, &number);
	return number;
}

int parse_u64(const char *string, uint64_t *ret)
{
	uint64_t value;
	int r = parse_digits(&string, 10, &value);

	if (r < 0)
		return r;
	if (*string)
		return -EINVAL;
	*ret = value;
	return 0;
}

/* Low enough that adding a few durations to a time cannot overflow. */
#define DURATION_MAX_MS (UINT32_MAX * DAY_MS)

/* One term, such as "1.5m". Only a duration's sole term may go without a unit. */
static int parse_duration_term(const char **cursor, bool first, uint64_t *ret_ms)
{
	static const struct {
		char name[8];
		uint64_t ms;
	} units[] = { { "ms", 1 },
		      { "s", SECOND_MS },
		      { "sec", SECOND_MS },
		      { "seconds", SECOND_MS },
		      { "m", MINUTE_MS },
		      { "min", MINUTE_MS },
		      { "minutes", MINUTE_MS },
		      { "h", HOUR_MS },
		      { "hours", HOUR_MS },
		      { "d", 24 * HOUR_MS } };
	uint64_t whole, thousandths = 0, unit_ms = 0;
	const char *at = *cursor;
	size_t length;

	if (parse_digits(&at, 10, &whole) < 0)
		return -EINVAL;
	if (*at == '.' && digit_value(at[1]) < 10)
		for (uint64_t scale = 100; digit_value(*++at) < 10; scale /= 10)
			thousandths += digit_value(*at) * scale;
	at += strspn(at, " ");
	length = strcspn(at, "0123456789 ");
	if (first && !*at)
		unit_ms = SECOND_MS;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strlen(units[i].name) == length && strncasecmp(at, units[i].name, length) == 0)
			unit_ms = units[i].ms;
	if (unit_ms == 0 || whole > DURATION_MAX_MS / unit_ms)
		return -EINVAL;
	*cursor = at + length + strspn(at + length, " ");
	*ret_ms = whole * unit_ms + thousandths * unit_ms / 1000;
	return 0;
}

int parse_duration(const char *string, uint64_t *ret_ms)
{
	uint64_t total = 0, term;
	bool first = true;

	do {
		if (parse_duration_term(&string, first, &term) < 0 || term > DURATION_MAX_MS - total)
			return -EINVAL;
		total += term;
		first = false;
	} while (*string);
	*ret_ms = total;
	return 0;
}

/* Reads a number such as "1.5" in thousandths, and the blanks after it. */
static int parse_thousandths(const char **cursor, uint64_t *ret)
{
	if (parse_digits(cursor, 10, ret) < 0 || __builtin_mul_overflow(*ret, 1000, ret) || *ret > INT64_MAX)
		return -EINVAL;
	if (**cursor == '.')
		for (uint64_t place = 100; digit_value(*++*cursor) < 10; place /= 10)
			*ret += place * digit_value(**cursor);
	*cursor += strspn(*cursor, " ");
	return 0;
}

int parse_size(const char *string, uint64_t *ret_bytes)
{
	uint64_t thousandths;
	int power;

	if (parse_thousandths(&string, &thousandths) < 0)
		return -EINVAL;
	power = *string ? parse_choice("b|k|m|g|t", (char[]){ *string++, '\0' }) : 0;
	if (power < 0 || (*string && (power == 0 || parse_choice("i|b|ib", string) < 0)) ||
	    __builtin_mul_overflow(thousandths, UINT64_C(1) << 10 * power, &thousandths))
		return -EINVAL;
	*ret_bytes = thousandths / 1000;
	return 0;
}

int parse_percentage(const char *string, uint64_t *ret_per_million)
{
	uint64_t thousandths;

	if (parse_thousandths(&string, &thousandths) < 0 || !streq(string, "%") || thousandths > UINT32_MAX)
		return -EINVAL;
	*ret_per_million = thousandths * 10;
	return 0;
}

int parse_choice(const char *choices, const char *word)
{
	char choice[32];

	for (int index = 0; next_word(&choices, "|", choice, sizeof(choice)); index++)
		if (strcasecmp(choice, word) == 0)
			return index;
	return -EINVAL;
}

const char *choice_name(const char *choices, unsigned index, char name[static 32])
{
	while (next_word(&choices, "|", name, 32))
		if (index-- == 0)
			return name;
	name[0] = '\0';
	return name;
}

int parse_bool(const char *string, bool *ret)
{
	int index = parse_choice("false|true|no|yes|off|on|0|1", string);

	if (index < 0)
		return index;
	*ret = index % 2;
	return 0;
}

int parse_signal(const char *string)
{
	uint64_t number;

	if (parse_u64(string, &number) == 0)
		return number < NSIG ? (int)number : -EINVAL;
	if (strncasecmp(string, "SIG", 3) == 0)
		string += 3;
	if (strncasecmp(string, "RTMIN+", 6) == 0 && parse_u64(string + 6, &number) == 0)
		return number <= (uint64_t)(SIGRTMAX - SIGRTMIN) ? SIGRTMIN + (int)number : -EINVAL;
	for (int signal = 1; signal < 32; signal++)
		if (sigabbrev_np(signal) && strcasecmp(string, sigabbrev_np(signal)) == 0)
			return signal;
	return -EINVAL;
}

bool id_is_valid(const char *id)
{
	size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.");

	return length > 0 && length < ID_SIZE && !id[length] && !streq(id, ".") && !streq(id, "..");
}

const char *keyed_find(const char *lines, const char *key)
{
	for (const char *line = lines; *line; line += *line == '\n') {
		const char *rest = skip_prefix(line, key);

		if (rest && (*rest == ':' || *rest == ' ' || *rest == '\t'))
			return rest + 1 + strspn(rest + 1, " \t");
		line = strchrnul(line, '\n');
	}
	return NULL;
}

int keyed_u64(const char *lines, const char *key, uint64_t *ret)
{
	const char *value = keyed_find(lines, key);

	return value ? parse_digits(&value, 10, ret) : -ENODATA;
}

int keyed_string(const char *lines, const char *key, char *buffer, size_t size)
{
	const char *value = keyed_find(lines, key);
	struct text text = text_over(buffer, size);

	if (!value)
		return -ENODATA;
	text_add_bytes(&text, value, strcspn(value, "\n"));
	return 0;
}

bool next_word(const char **cursor, const char *separators, char *buffer, size_t size)
{
	const char *word = *cursor + strspn(*cursor, separators);
	size_t length = strcspn(word, separators);
	struct text text = text_over(buffer, size);

	text_add_bytes(&text, word, length);
	*cursor = word + length;
	return length > 0;
}

bool has_word(const char *list, const char *separators, const char *word)
{
	for (size_t length; *(list += strspn(list, separators)); list += length) {
		length = strcspn(list, separators);
		if (strncmp(list, word, length) == 0 && !word[length])
			return true;
	}
	return false;
}

unsigned edit_distance(const char *a, const char *b)
{
	unsigned row[65];
	size_t width = strnlen(b, ARRAY_SIZE(row) - 1);

	for (size_t j = 0; j < ARRAY_SIZE(row); j++)
		row[j] = (unsigned)j;
	for (; *a; a++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 1; j <= width; j++) {
			unsigned replaced = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[width];
}
