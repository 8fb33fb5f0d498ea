/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Tables, colour and progress. Every string is made printable on its way out. */

#include "base/memory.h"
#include "run/record.h"

enum colour {
	COLOUR_NONE,
	COLOUR_BOLD,
	COLOUR_DIM,
	COLOUR_GREEN,
	COLOUR_YELLOW,
	COLOUR_RED
};

bool terminal_shows_colour(void);
bool terminal_shows_progress(void);
/* For output that another process copies to its terminal. */
void terminal_assume(bool colour, bool progress);

/* To standard output. Colour appears only on a terminal, and not with NO_COLOR. */
void print_text(enum colour colour, const char *string);
void print_line(enum colour colour, const char *format, ...) printf_like(2, 3);

#define TABLE_COLUMNS_MAX 16

struct table {
	struct arena arena;
	size_t columns, cells, widths[TABLE_COLUMNS_MAX];
	bool hidden[TABLE_COLUMNS_MAX];
	struct table_cell *first, *last;
};

/* The headings are separated by "|". One that ends in "?" is left out if all its cells are empty. */
void table_init(struct table *table, const char *headings);
/* Cells fill each row from the left. An empty one shows as "-". */
void table_add(struct table *table, enum colour colour, const char *string);
/* Prints the table and frees it. Gives -ENOMEM if a cell was lost. */
int table_finish(struct table *table);

/* One line on standard error that the next call replaces, if that is a terminal. "" clears it. */
void show_progress(const char *format, ...) printf_like(1, 2);

enum colour container_colour(const struct record *record);

/* Prints the removed and the added lines. The diff is correct, but not always minimal. */
void print_diff(const char *old, const char *new);
