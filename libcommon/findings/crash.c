/* SPDX-License-Identifier: Apache-2.0 */
/* The findings `crash` and `seccomp`: a process has died of a fault, of abort(), or of a forbidden call. */
#include <inttypes.h>
#include <signal.h>

#include "findings/kind.h"

#include "libcommon/sys/call_names.inc"

/* Below this, an address is a null pointer plus an offset. */
#define NULL_PAGE_SIZE 4096

static const char *signal_meaning(int signal)
{
	switch (signal) {
	case SIGSEGV:
		return "a bad memory access";
	case SIGBUS:
		return "a bus error";
	case SIGILL:
		return "an illegal instruction";
	case SIGFPE:
		return "an arithmetic error";
	case SIGABRT:
		return "an abort";
	default:
		return "a breakpoint";
	}
}

static const char *crash_advice(const struct crash_report *report, const struct record *record)
{
	/* The kernel drops a SIGABRT for pid 1, so libc's abort() goes on to a privileged instruction. */
	if (report->general_protection && report->pid == record->init.pid && record->own_pid_namespace &&
	    (skip_prefix(report->file, "libc") || skip_prefix(report->file, "ld-musl")))
		return "abort() in pid 1 ends this way too. Look for its message in the log, or take a core "
		       "dump.";
	switch (report->signal) {
	case SIGILL:
		return "Check that the program was built for this processor. Some languages also trap this "
		       "way "
		       "on a failed check.";
	case SIGBUS:
		return "Check whether a file that it had mapped was cut short, or its file system was full.";
	case SIGABRT:
		return "A program aborts on a failed check. Look for its message in the log, or take a core "
		       "dump.";
	default:
		return "A core dump or a debugger can show where it happened.";
	}
}

static void look_for_crash(struct look *look)
{
	const struct death *death = look->death;
	const struct crash_report *report = &death->report;
	char message[FINDING_TEXT_SIZE];
	struct text text = TEXT(message);

	if (report->signal == SIGSYS)
		return;
	if (death->evidence == DEATH_EXIT_CODE)
		text_addf(&text, "Exit code %d means a probable crash of a child process",
		          128 + report->signal);
	else
		death_add_process(&text, death, look->record);
	text_addf(&text, "%s with SIG%s (%s)", death->evidence == DEATH_EXIT_CODE ? "" : " crashed",
	          sigabbrev_np(report->signal), signal_meaning(report->signal));
	if (report->file[0])
		text_addf(&text, " in %s", report->file);
	if (report->has_address)
		text_addf(&text, ", accessing address 0x%" PRIx64 "%s", report->address,
		          report->address < NULL_PAGE_SIZE ? ", probably through a null pointer" : "");
	finding_add(look, (uint64_t)report->pid, death->ended_run, message,
	            crash_advice(report, look->record));
}

static void add_call(struct text *text, const struct crash_report *report)
{
	char name[32] = "";

	if (report->architecture == NATIVE_ARCHITECTURE)
		choice_name(SYSTEM_CALL_NAMES, report->call, name);
	if (name[0] && !streq(name, "-"))
		text_addf(text, "the system call %s (%" PRIu32 ")", name, report->call);
	else
		text_addf(text, "system call %" PRIu32 " of architecture %" PRIx32, report->call,
		          report->architecture);
}

static const char *seccomp_advice(const struct record *record)
{
	if (record->integration == INTEGRATION_JOB)
		return "Allow the call in the program's own filter, or in the one that it has inherited.";
	if (record->pod[0])
		return "Allow the call in the pod's seccompProfile, or in the program's own filter.";
	return "Allow the call in the profile of --security-opt seccomp, or in the program's own filter.";
}

static void look_for_seccomp_kill(struct look *look)
{
	const struct death *death = look->death;
	char message[FINDING_TEXT_SIZE], advice[FINDING_TEXT_SIZE];
	struct text text = TEXT(message);

	if (death->report.signal != SIGSYS)
		return;
	if (death->evidence == DEATH_EXIT_CODE) {
		text_addf(&text, "Exit code %d means a probable kill of a child process by seccomp (SIGSYS)",
		          128 + SIGSYS);
	} else if (death->evidence == DEATH_STATUS) {
		death_add_process(&text, death, look->record);
		text_add(&text, " was killed by SIGSYS, probably from seccomp for a forbidden system call");
	} else {
		death_add_process(&text, death, look->record);
		text_add(&text, " was killed by seccomp (SIGSYS) for ");
		add_call(&text, &death->report);
	}
	FORMAT(advice, "%s%s",
	       death->evidence == DEATH_LOGGED ? "" : "The host's audit log may name the call (type 1326). ",
	       seccomp_advice(look->record));
	finding_add(look, (uint64_t)death->report.pid, true, message, advice);
}

const struct finding_kind crash_finding = { "crash", LOOK_AT_DEATH, look_for_crash };
const struct finding_kind seccomp_finding = { "seccomp", LOOK_AT_DEATH, look_for_seccomp_kill };
