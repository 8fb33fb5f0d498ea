/* SPDX-License-Identifier: Apache-2.0 */
#include "terminal.h"

#include <stdio.h>

#include "base/parse.h"
#include "base/text.h"

#define COLUMN_GAP 2
#define PRINTABLE_SIZE (8 * KIB)

struct table_cell {
	struct table_cell *next;
	enum colour colour;
	size_t width;
	char text[];
};

/* Set where the output goes to a terminal that another process has. */
static struct {
	bool colour, progress;
} assumed;

static bool is_terminal(int fd)
{
	return isatty(fd) && !streq(getenv("TERM") ?: "", "dumb");
}

bool terminal_shows_colour(void)
{
	return assumed.colour || (!(getenv("NO_COLOR") ?: "")[0] && is_terminal(STDOUT_FILENO));
}

bool terminal_shows_progress(void)
{
	return assumed.progress || is_terminal(STDERR_FILENO);
}

void terminal_assume(bool colour, bool progress)
{
	assumed.colour = colour;
	assumed.progress = progress;
}

static void print_coloured(enum colour colour, const char *printable)
{
	static const char codes[][3] = { [COLOUR_BOLD] = "1",
		                         [COLOUR_DIM] = "2",
		                         [COLOUR_GREEN] = "32",
		                         [COLOUR_YELLOW] = "33",
		                         [COLOUR_RED] = "31" };

	if (colour == COLOUR_NONE || !terminal_shows_colour())
		fputs(printable, stdout);
	else
		printf("\033[%sm%s\033[0m", codes[colour], printable);
}

void print_text(enum colour colour, const char *string)
{
	cleanup_arena struct arena arena = { .limit = SIZE_MAX / 2 };
	size_t size = strlen(string) * strlen("\\xNN") + 1;
	char *buffer = arena_alloc(&arena, size);
	struct text printable;

	if (!buffer) {
		fputs("(out of memory)", stdout);
		return;
	}
	printable = text_over(buffer, size);
	text_add_printable(&printable, string);
	print_coloured(colour, buffer);
}

void print_line(enum colour colour, const char *format, ...)
{
	va_list arguments;
	char *line;

	va_start(arguments, format);
	if (vasprintf(&line, format, arguments) < 0)
		line = NULL;
	va_end(arguments);
	print_text(colour, line ?: "(out of memory)");
	putchar('\n');
	free(line);
}

/* The ranges that are two cells wide. wcwidth() needs a locale, which a static program cannot load. */
static size_t display_width(const char *string)
{
	size_t width = 0, length;
	uint32_t code = 0;

	for (; (length = utf8_decode(string, &code)) > 0; string += length)
		width += 1 + ((code >= 0x2e80 && code <= 0xd7a3) || (code >= 0xff00 && code <= 0xff60) ||
		              code >= 0x1f300);
	return width;
}

void table_init(struct table *table, const char *headings)
{
	char heading[32];

	*table = (struct table){ .arena.limit = 256 * MIB, .columns = 1 };
	for (const char *c = headings; *c; c++)
		table->columns += *c == '|' && table->columns < TABLE_COLUMNS_MAX;
	for (size_t i = 0; i < table->columns && next_word(&headings, "|", heading, sizeof(heading)); i++) {
		bool optional = has_suffix(heading, "?");

		heading[strlen(heading) - optional] = '\0';
		table_add(table, COLOUR_BOLD, heading);
		table->hidden[i] = optional;
	}
}

void table_add(struct table *table, enum colour colour, const char *string)
{
	size_t column = table->cells++ % table->columns;
	char buffer[PRINTABLE_SIZE];
	struct text printable = TEXT(buffer);
	struct table_cell *cell;

	table->hidden[column] &= !string[0];
	text_add_printable(&printable, string[0] ? string : "-");
	cell = arena_alloc(&table->arena, sizeof(*cell) + printable.length + 1);
	if (!cell)
		return;
	cell->colour = colour;
	cell->width = display_width(buffer);
	memcpy(cell->text, buffer, printable.length);
	table->widths[column] = MAX(table->widths[column], cell->width);
	*(table->last ? &table->last->next : &table->first) = cell;
	table->last = cell;
}

int table_finish(struct table *table)
{
	int r = table->arena.exhausted ? -ENOMEM : 0;
	size_t column = 0, padding = 0;

	for (const struct table_cell *cell = table->first; r == 0 && cell; cell = cell->next) {
		if (!table->hidden[column]) {
			printf("%*s", (int)padding, "");
			print_coloured(cell->colour, cell->text);
			padding = table->widths[column] - cell->width + COLUMN_GAP;
		}
		if (++column == table->columns) {
			putchar('\n');
			column = padding = 0;
		}
	}
	arena_done(&table->arena);
	return r;
}

void show_progress(const char *format, ...)
{
	char raw_buffer[80], buffer[80];
	struct text raw = TEXT(raw_buffer), printable = TEXT(buffer);

	if (!terminal_shows_progress())
		return;
	text_add_varargs(&raw, format);
	text_add_printable(&printable, raw_buffer);
	fprintf(stderr, "\r\033[K%s", buffer);
}

enum colour container_colour(const struct record *record)
{
	if (record->state == STATE_STUCK || record->cause >= CAUSE_OOM)
		return COLOUR_RED;
	return record->state == STATE_RUNNING    ? COLOUR_GREEN
	       : record->state == STATE_STOPPING ? COLOUR_YELLOW
	                                         : COLOUR_NONE;
}

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static bool same_line(const char *a, const char *b)
{
	size_t length = strcspn(a, "\n");

	return *a && *b && length == strcspn(b, "\n") && memcmp(a, b, length) == 0;
}

static bool comes_later(const char *line, const char *text)
{
	while (*text && !same_line(line, text))
		text = next_line(text);
	return *text;
}

static const char *show_line(char sign, const char *line)
{
	size_t indent = strspn(line, " \t");

	printf("%c %.*s", sign, (int)indent, line);
	print_line(sign == '+' ? COLOUR_GREEN : COLOUR_RED, "%.*s", (int)strcspn(line + indent, "\r\n"),
	           line + indent);
	return next_line(line);
}

void print_diff(const char *old, const char *new)
{
	while (*old || *new)
		if (same_line(old, new)) {
			old = next_line(old);
			new = next_line(new);
		} else if (*old && !(comes_later(old, new) && strlen(new) > strlen(old))) {
			old = show_line('-', old);
		} else {
			new = show_line('+', new);
		}
}
