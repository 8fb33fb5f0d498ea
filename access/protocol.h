/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What passes over the members' socket. Root speaks first, the client sends one request, and root replies.
 * The request is all that root reads of a member's. docs/security.md has the design.
 */

#include "lifecycle/job.h"

#define ACCESS_SOCKET_PATH RUNSTATEDIR "/quietus.sock"
#define ACCESS_PACKET_SIZE (128 * KIB)
#define ACCESS_WORDS_MAX 256

#define ACCESS_KIND_NAMES "command|job"
enum access_kind {
	ACCESS_COMMAND,
	ACCESS_JOB /* its packet carries the job's standard error */
};

/* Large, and mostly never written: give it static storage. */
struct access_request {
	enum access_kind kind;
	bool colour, progress; /* what the client's terminal can show */
	struct job_request job;
	unsigned word_count; /* a command's name and arguments */
	struct access_word {
		char text[1024];
	} words[ACCESS_WORDS_MAX];
};

int access_request_print(const struct access_request *request, struct text *text);
/* Parses in place into a zeroed request, and checks every value. */
int access_request_parse(char *data, struct access_request *ret, struct error *error);

/* What root's side may do for a member's command. */
enum member_right {
	MEMBER_MAY_NOT,
	MEMBER_MAY_READ,
	MEMBER_MAY_CANCEL, /* their own runs */
};

enum member_right access_right_for(const struct access_request *request);

/* The first byte of a reply. Text follows. */
enum access_reply {
	ACCESS_HELLO = 'H', /* the caller is a member; with the id that a job of theirs would get */
	ACCESS_REFUSED = 'R',
	ACCESS_NOTE = 'N', /* a line for the job's standard error */
	ACCESS_WAITING = 'W',
	ACCESS_ADMITTED = 'A', /* with the changes to the job's environment */
	ACCESS_OUTPUT = 'O',   /* it carries two pipes: the command's standard output and error */
	ACCESS_EXIT = 'X',     /* with the command's exit status */
};

/* It never waits for the client, which may not be reading. */
int access_reply(int socket, enum access_reply kind, const char *text);

#define ACCESS_FDS_MAX 2

/* Sends one packet, with `count` descriptors. It does not block. */
int access_send(int socket, const char *text, const int *fds, size_t count);
/*
 * Waits for one packet, and returns its length, or 0 at the end. `fds` gets its descriptors, or -1 for each
 * that is missing. With NULL, any that were sent are dropped.
 */
int access_receive(int socket, char packet[static ACCESS_PACKET_SIZE], int fds[ACCESS_FDS_MAX]);
