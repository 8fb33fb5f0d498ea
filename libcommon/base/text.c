/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

struct text text_over(char *buffer, size_t size)
{
	buffer[0] = '\0';
	return (struct text){ .data = buffer, .size = size };
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
	size_t room = text->size - text->length - 1;

	if (length > room) {
		length = room;
		text->truncated = true;
	}
	memcpy(text->data + text->length, bytes, length);
	text->length += length;
	text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
	text_add_bytes(text, string, strlen(string));
}

void text_addv(struct text *text, const char *format, va_list arguments)
{
	size_t room = text->size - text->length;
	int length = vsnprintf(text->data + text->length, room, format, arguments);

	if (length < 0 || (size_t)length >= room) {
		text->truncated = true;
		text->length = length < 0 ? text->length : text->size - 1;
		text->data[text->length] = '\0';
		return;
	}
	text->length += (size_t)length;
}

void text_addf(struct text *text, const char *format, ...)
{
	text_add_varargs(text, format);
}

void text_separate(struct text *text, const char *separator)
{
	if (text->length > 0)
		text_add(text, separator);
}

void text_mark_cut(struct text *text)
{
	if (!text->truncated || text->length < 3)
		return;
	/* Not in the middle of a character. */
	for (text->length -= 3; text->length > 0 && (text->data[text->length] & 0xc0) == 0x80;)
		text->length--;
	text_add(text, "...");
}

size_t utf8_decode(const char *string, uint32_t *ret_code)
{
	static const uint32_t least[] = { 0, 1, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;
	size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);

	if ((bytes[0] & 0xc0) == 0x80 || bytes[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*ret_code = code;
	return length;
}

bool code_point_is_printable(uint32_t code)
{
	/* The controls, the line separators, and Unicode's format characters that have no glyph. In order. */
	static const struct {
		uint32_t first, last;
	} unprintable[] = {
		{ 0x0, 0x1f },        /* C0 controls */
		{ 0x7f, 0x9f },       /* DEL, C1 controls */
		{ 0xad, 0xad },       /* soft hyphen */
		{ 0x61c, 0x61c },     /* Arabic letter mark */
		{ 0x180e, 0x180e },   /* Mongolian vowel separator */
		{ 0x200b, 0x200f },   /* zero-width space and joiners, direction marks */
		{ 0x2028, 0x202e },   /* line and paragraph separators, direction overrides */
		{ 0x2060, 0x206f },   /* invisible operators, direction isolates */
		{ 0xfeff, 0xfeff },   /* byte order mark */
		{ 0xfff9, 0xfffb },   /* annotation marks */
		{ 0x13430, 0x1343f }, /* format controls of hieroglyphs, */
		{ 0x1bca0, 0x1bca3 }, /* of shorthand */
		{ 0x1d173, 0x1d17a }, /* and of music */
		{ 0xe0000, 0xe007f }, /* tags */
	};

	for (size_t i = 0; i < ARRAY_SIZE(unprintable) && code >= unprintable[i].first; i++)
		if (code <= unprintable[i].last)
			return false;
	return true;
}

void text_add_printable(struct text *text, const char *string)
{
	while (*string) {
		uint32_t code = 0;
		size_t length = utf8_decode(string, &code);

		/* Half a character at the end of the buffer would be invalid UTF-8 again. */
		if (text->size - text->length <= 4) {
			text->truncated = true;
			text_mark_cut(text);
			return;
		}
		if (length > 0 && code_point_is_printable(code)) {
			text_add_bytes(text, string, length);
			string += length;
		} else {
			text_addf(text, "\\x%02x", (unsigned char)*string++);
		}
	}
}

static const char *format_figure(char *buffer, uint64_t whole, const char *unit)
{
	string_format(buffer, FIGURE_SIZE, "%" PRIu64 "%s", whole, unit);
	return buffer;
}

const char *format_size(uint64_t bytes, char buffer[static FIGURE_SIZE])
{
	static const char units[][5] = { " B", " KiB", " MiB", " GiB", " TiB" };
	size_t unit = 0;
	uint64_t tenths = 0;

	for (; bytes >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++) {
		tenths = bytes % 1024 * 10 / 1024;
		bytes /= 1024;
	}
	if (tenths == 0)
		return format_figure(buffer, bytes, units[unit]);
	string_format(buffer, FIGURE_SIZE, "%" PRIu64 ".%" PRIu64 "%s", bytes, tenths, units[unit]);
	return buffer;
}

const char *format_duration(uint64_t ms, char buffer[static FIGURE_SIZE])
{
	if (ms > 0 && ms % HOUR_MS == 0)
		return format_figure(buffer, ms / HOUR_MS, "h");
	if (ms > 0 && ms % MINUTE_MS == 0)
		return format_figure(buffer, ms / MINUTE_MS, "m");
	return ms % SECOND_MS == 0 ? format_figure(buffer, ms / SECOND_MS, "s")
	                           : format_figure(buffer, ms, "ms");
}

const char *format_age(uint64_t ms, char buffer[static FIGURE_SIZE])
{
	if (ms >= 2 * DAY_MS)
		return format_figure(buffer, ms / DAY_MS, "d");
	if (ms >= 2 * HOUR_MS)
		return format_figure(buffer, ms / HOUR_MS, "h");
	if (ms >= 2 * MINUTE_MS)
		return format_figure(buffer, ms / MINUTE_MS, "m");
	if (ms >= 10 * SECOND_MS)
		return format_figure(buffer, ms / SECOND_MS, "s");
	string_format(buffer, FIGURE_SIZE, "%" PRIu64 ".%" PRIu64 "s", ms / SECOND_MS, ms % SECOND_MS / 100);
	return buffer;
}

bool string_copy(char *buffer, size_t size, const char *string)
{
	struct text text = text_over(buffer, size);

	text_add(&text, string);
	return !text.truncated;
}

bool string_format(char *buffer, size_t size, const char *format, ...)
{
	struct text text = text_over(buffer, size);

	text_add_varargs(&text, format);
	return !text.truncated;
}

void string_abbreviate(char *buffer, size_t size, const char *format, ...)
{
	struct text text = text_over(buffer, size);

	text_add_varargs(&text, format);
	text_mark_cut(&text);
}

char *string_trim(char *string)
{
	static const char space[] = " \t\r\n";
	size_t length;

	string += strspn(string, space);
	length = strlen(string);
	while (length > 0 && strchr(space, string[length - 1]))
		string[--length] = '\0';
	return string;
}

unsigned line_number(const char *text, const char *place)
{
	unsigned line = 1;

	for (; text < place; text++)
		line += *text == '\n';
	return line;
}

uint64_t string_hash(uint64_t hash, const char *string)
{
	/* The terminator counts, so that "ab" then "c" differs from "a" then "bc". */
	do
		hash = (hash ^ (unsigned char)*string) * UINT64_C(0x100000001b3);
	while (*string++);
	return hash;
}
