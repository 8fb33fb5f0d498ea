/* SPDX-License-Identifier: Apache-2.0 */
/* The finding `no-stop-handler`: the kernel has dropped the stop signal, so only SIGKILL will end the run. */
#include <signal.h>

#include "findings/kind.h"

/* One reading can fall between two states of an init that waits for signals, so several must agree. */
#define READING_GAP_MS 200
#define READINGS 3

struct stop_state {
	uint64_t next_ms;
	unsigned readings;
};

enum disposition {
	SIGNAL_RECEIVED, /* or unknown */
	SIGNAL_IGNORED,
	SIGNAL_UNHANDLED,
};

static int sent_stop_signal(const struct watched_run *run)
{
	int own = run->record.stop_signal;

	if (watched_has_noted(run, STEP_STOP))
		return own;
	if (!watched_has_noted(run, STEP_ENGINE_STOP))
		return 0;
	return run->engine_signals & signal_bit(own) ? own : SIGTERM;
}

static enum disposition read_disposition(const struct look *look, int signal)
{
	int dir = look->processes->init.proc_dir;
	struct task_status status;
	char wchan[WCHAN_SIZE] = "";

	if (task_status_read(dir, ".", &status) < 0 || task_is_dying(&status))
		return SIGNAL_RECEIVED;
	/* A blocked signal stays pending, for a signalfd or for sigwait(). */
	if ((status.caught_signals | status.blocked_signals | status.pending_signals) & signal_bit(signal))
		return SIGNAL_RECEIVED;
	/* During sigwait(), as in tini, the signals that it waits for are shown as unblocked. */
	task_read_wchan(dir, wchan);
	if (strstr(wchan, "sigtimedwait") || (status.state == 'S' && !wchan[0]))
		return SIGNAL_RECEIVED;
	if (status.ignored_signals & signal_bit(signal))
		return SIGNAL_IGNORED;
	return look->record->own_pid_namespace ? SIGNAL_UNHANDLED : SIGNAL_RECEIVED;
}

static void report(struct look *look, int signal, enum disposition disposition)
{
	const struct record *record = look->record;
	char comm[COMM_SIZE], name[16], message[FINDING_TEXT_SIZE];
	const char *advice = "Handle the signal in the program, or run the container with --init. If a shell "
			     "starts the program, let it use exec.";

	if (disposition == SIGNAL_IGNORED)
		advice = "Handle the signal in the program, or choose a stop signal that it handles.";
	else if (record->pod[0])
		advice = "Handle the signal in the program, or start it through an init such as tini, as "
			 "Docker's --init does. If a shell starts the program, let it use exec.";
	proc_read_comm(record->init.pid, comm);
	if (sigabbrev_np(signal))
		FORMAT(name, "SIG%s", sigabbrev_np(signal));
	else
		FORMAT(name, "signal %d", signal);
	FORMAT(message, "Its %s, '%s', %s %s, so a stop takes its whole time", record_init_noun(record), comm,
	       disposition == SIGNAL_IGNORED ? "ignores" : "is pid 1 and has no handler for", name);
	finding_add(look, 0, false, message, advice);
}

static void look_at_stop(struct look *look)
{
	struct stop_state *state = look_state(look, struct stop_state);
	struct watched_run *run = look->run;
	int signal = state->readings < READINGS && !run->init_ended ? sent_stop_signal(run) : 0;

	if (signal == 0)
		return;
	if (run->now_ms >= state->next_ms) {
		enum disposition disposition = read_disposition(look, signal);

		state->next_ms = run->now_ms + READING_GAP_MS;
		if (disposition == SIGNAL_RECEIVED)
			state->readings = READINGS;
		else if (++state->readings == READINGS)
			report(look, signal, disposition);
	}
	if (state->readings < READINGS)
		watched_wake_by(run, state->next_ms);
}

const struct finding_kind no_stop_handler_finding = { "no-stop-handler", LOOK_AT_POLL, look_at_stop };
