/* SPDX-License-Identifier: Apache-2.0 */
#include "findings/crash_report.h"

#include <limits.h>
#include <signal.h>

#include "base/parse.h"
#include "base/text.h"

/* x86's words. The kernel logs these only if the task has no handler, so each is a death. */
static const struct trap {
	char words[32];
	int signal;
} traps[] = {
	{ "general protection fault ip:", SIGSEGV }, { "general protection ip:", SIGSEGV },
	{ "trap invalid opcode ip:", SIGILL },       { "trap divide error ip:", SIGFPE },
	{ "trap stack segment ip:", SIGBUS },        { "trap segment not present ip:", SIGBUS },
	{ "trap alignment check ip:", SIGBUS },      { "trap int3 ip:", SIGTRAP },
};

static bool read_pid(const char **cursor, struct crash_report *report)
{
	uint64_t pid;

	if (parse_digits(cursor, 10, &pid) < 0 || pid == 0 || pid > INT_MAX)
		return false;
	report->pid = (int32_t)pid;
	return true;
}

static const char *parse_cause(const char *text, bool is_trap, struct crash_report *report)
{
	const char *rest;

	for (size_t i = 0; is_trap && i < ARRAY_SIZE(traps); i++)
		if ((rest = skip_prefix(text, "] ")) && (rest = skip_prefix(rest, traps[i].words))) {
			report->signal = traps[i].signal;
			report->general_protection = traps[i].signal == SIGSEGV;
			return rest;
		}
	rest = is_trap ? NULL : skip_prefix(text, "]: segfault at ");
	if (!rest || parse_digits(&rest, 16, &report->address) < 0)
		return NULL;
	report->signal = SIGSEGV;
	report->has_address = true;
	return skip_prefix(rest, " ip ");
}

/* "7f01 sp 7ffd error 4 in libc.so.6[1a2b,7f00+155000] likely on CPU 1 (core 1, socket 0)" */
static bool parse_place(const char *cursor, struct crash_report *report)
{
	const char *end;
	uint64_t code;

	cursor = strstr(cursor, " error");
	if (!cursor)
		return false;
	cursor += strlen(" error");
	cursor += strspn(cursor, ": ");
	if (parse_digits(&cursor, 16, &code) < 0)
		return false;
	end = strrchr(cursor, '[');
	if (!end || !skip_prefix(cursor, " in "))
		return !*cursor || skip_prefix(cursor, " likely on CPU ");
	cursor += strlen(" in ");
	FORMAT(report->file, "%.*s", (int)(end - cursor), cursor);
	return has_suffix(end, "]") || has_suffix(end, ")");
}

/*
 * "NAME[PID]: segfault at 8 ip ..." or "traps: NAME[PID] trap invalid opcode ip:...". The task chooses NAME,
 * but it is too short to hold a pid and the words after one.
 */
static bool parse_fault(const char *name, bool is_trap, struct crash_report *ret)
{
	for (int length = 0; length < TASK_NAME_SIZE && name[length]; length++) {
		const char *cursor = name + length + 1;

		*ret = (struct crash_report){};
		if (name[length] != '[' || !read_pid(&cursor, ret) ||
		    !(cursor = parse_cause(cursor, is_trap, ret)))
			continue;
		FORMAT(ret->comm, "%.*s", length, name);
		return parse_place(cursor, ret);
	}
	return false;
}

static const char *audit_field(const char *fields, const char *key)
{
	const char *found = strstr(fields, key);

	return found ? found + strlen(key) : "";
}

static bool audit_number(const char *fields, const char *key, unsigned base, uint32_t *ret)
{
	const char *digits = audit_field(fields, key);
	uint64_t number;

	if (parse_digits(&digits, base, &number) < 0 || number > UINT32_MAX)
		return false;
	*ret = (uint32_t)number;
	return true;
}

/* In quotes, or in hexadecimal if it has a space, a quote or a control character. */
static void audit_name(const char *value, char name[static TASK_NAME_SIZE])
{
	size_t length = strcspn(value, " ");

	if (value[0] == '"') {
		string_format(name, TASK_NAME_SIZE, "%.*s", (int)strcspn(value + 1, "\" "), value + 1);
		return;
	}
	for (size_t i = 0; i < MIN(length / 2, TASK_NAME_SIZE - 1); i++) {
		const char digits[] = { value[2 * i], value[2 * i + 1], '\0' }, *cursor = digits;

		name[i] = (char)next_number(&cursor, 16);
	}
}

/* "... pid=7 comm="a" exe="/a" sig=31 arch=c000003e syscall=63 ...". With sig=0 the call was only logged. */
static bool parse_seccomp(const char *fields, struct crash_report *ret)
{
	const char *pid = audit_field(fields, " pid=");
	uint32_t signal;

	*ret = (struct crash_report){ .signal = SIGSYS };
	audit_name(audit_field(fields, " comm="), ret->comm);
	return read_pid(&pid, ret) && audit_number(fields, " sig=", 10, &signal) && signal == SIGSYS &&
	       audit_number(fields, " arch=", 16, &ret->architecture) && ret->architecture != 0 &&
	       audit_number(fields, " syscall=", 10, &ret->call);
}

bool crash_report_parse(const char *message, struct crash_report *ret)
{
	const char *rest = skip_prefix(message, "audit: type=1326 ");

	if (rest)
		return parse_seccomp(rest, ret);
	rest = skip_prefix(message, "traps: ");
	return (rest && parse_fault(rest, true, ret)) || parse_fault(message, false, ret);
}
