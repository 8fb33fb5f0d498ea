/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What the commands of `quietus` share. */

#include <getopt.h>
#include <stdio.h>

#include "config/host.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_STUCK = 3,
	EXIT_NOT_ROOT = 4,
	EXIT_NOT_RUN = 125, /* of `run`, since any lower status could be its command's */
};

struct command {
	const char *name;
	const char *summary; /* one line, for `quietus --help` */
	const char *help;    /* for `quietus NAME --help`, from "Usage:" on */
	/* argv[0] is the command's name. Returns an exit status. */
	int (*run)(struct host *host, int argc, char **argv);
	unsigned needs;     /* enum host_needs */
	bool for_members;   /* without root it may run quietus-access, which confinement would disarm */
	bool takes_command; /* its options end at the first operand */
	bool unconfined;    /* it runs other programs, or confines itself later */
};

extern const struct command doctor_command, events_command, gpu_command, kill_command, metrics_command,
	ps_command, recover_command, run_command, setup_command, unstick_command, why_command;

/* Names the command whose help the functions below refer to. */
void cli_begin(const struct command *command);
/* getopt_long() for the current command. It answers --help and bad options itself, and exits. */
int next_option(int argc, char **argv, const struct option *options);

/* Each prints one line on standard error and returns the exit status. */
int usage_error(const char *format, ...) printf_like(1, 2);
int report_error(const struct error *error);
#define report_failure(cause, ...)                                                                           \
	({                                                                                                   \
		struct error error_;                                                                         \
		error_set(&error_, cause, __VA_ARGS__);                                                      \
		report_error(&error_);                                                                       \
	})
/* "unknown KIND 'WORD'", with the nearest of the choices, which are separated by "|". */
int unknown_word(const char *kind, const char *word, const char *choices);
/* EXIT_OK if next_option() has left no argument over. */
int require_no_operands(int argc, char **argv);
/* True for root, and for a user who has rootless containers under quietus. */
bool has_state(const struct host *host);
/* EXIT_OK for those. */
int require_state(const struct host *host);
/* EXIT_OK for root; else says that `what` needs root. */
int require_root(const struct host *host, const char *what);

/* Prints indented JSON on standard output and returns the exit status. */
int print_json(const struct json *value);
