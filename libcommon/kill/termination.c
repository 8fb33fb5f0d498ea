/* SPDX-License-Identifier: Apache-2.0 */
#include "kill/termination.h"

#include <signal.h>
#include <sys/wait.h>

#include "cgroup/control.h"
#include "cgroup/members.h"
#include "run/record.h"
#include "sys/clock.h"

/* Looking for a core dump delays the kill, so it has a bound. */
#define DUMP_SEARCH_MAX 1024
#define LEFTOVERS_NAMED_MAX 5

_Static_assert(STEP_KINDS <= 64, "a step's bit must fit in uint64_t");

int termination_open(struct termination *termination, const struct store *store, const struct record *record)
{
	struct run_processes *processes = &termination->processes;
	int r;

	*termination = (struct termination){ .record = record };
	escalation_init(&termination->escalation, &record->settings);
	r = run_processes_open(processes, store, &record->run, record->boot_id, &record->init,
	                       &record->cgroup);
	for (size_t i = 0; i < RESERVED_FDS; i++)
		termination->reserve[i] = fcntl(processes->cgroup.dirs[CGROUP_MEMBERS], F_DUPFD_CLOEXEC, 0);
	return r;
}

static void release_reserve(struct termination *termination)
{
	for (size_t i = 0; i < RESERVED_FDS; i++)
		close_fd(&termination->reserve[i]);
}

void termination_close(struct termination *termination)
{
	release_reserve(termination);
	run_processes_close(&termination->processes);
}

bool termination_is_alive(struct termination *termination)
{
	termination->init_dead = termination->init_dead || process_is_dead(&termination->processes.init);
	if (!termination->init_dead)
		return true;
	release_reserve(termination);
	return run_processes_liveness(&termination->processes) != RUN_GONE;
}

struct tally {
	struct observation *observation;
	bool about_dumps;
};

static int count_process(pid_t pid, void *context)
{
	struct tally *tally = context;
	struct observation *observation = tally->observation;
	struct task_status status;
	char path[32];

	observation->processes++;
	observation->pid_sum += (uint64_t)pid;
	if (tally->about_dumps && observation->processes <= DUMP_SEARCH_MAX) {
		FORMAT(path, "/proc/%d", pid);
		observation->dumping_core |=
			task_status_read(AT_FDCWD, path, &status) == 0 && status.dumping_core;
	}
	return 0;
}

/* After a crash or an OOM kill the end of the log matters most, so neither counts. */
static bool was_interrupted(const struct record *record)
{
	int signal = record->wait_status > 0 && WIFSIGNALED(record->wait_status)
	                     ? WTERMSIG(record->wait_status)
	                     : 0;

	if (signal == SIGKILL)
		return record->oom.victim_pid != record->init.pid;
	return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

static struct observation look(struct termination *termination, uint64_t now_ms, bool examine_init)
{
	const struct escalation *escalation = &termination->escalation;
	struct observation observation = { .alive = termination_is_alive(termination) };
	bool idle = escalation->phase == ESCALATION_IDLE;
	struct tally tally = { &observation };

	if (!observation.alive)
		return observation;
	if (!idle)
		release_reserve(termination);
	observation.init_dying = termination->init_dead ||
	                         ((examine_init || !idle) && process_is_dying(&termination->processes.init));
	if (idle && !observation.init_dying)
		return observation;
	observation.init_interrupted = was_interrupted(termination->record);
	tally.about_dumps = escalation_needs_core_dumps(escalation, now_ms, observation.init_dying);
	cgroup_each_pid(&termination->processes.cgroup, count_process, &tally);
	observation.memory_bytes = cgroup_memory_used(&termination->processes.cgroup);
	observation.frozen =
		escalation->phase == ESCALATION_FREEZING && cgroup_is_frozen(&termination->processes.cgroup);
	return observation;
}

struct leftovers {
	struct text names;
	unsigned count;
	pid_t init;
};

static int add_leftover(pid_t pid, void *context)
{
	struct leftovers *leftovers = context;
	char comm[COMM_SIZE];

	if (pid == leftovers->init || ++leftovers->count > LEFTOVERS_NAMED_MAX)
		return 0;
	proc_read_comm(pid, comm);
	text_separate(&leftovers->names, ", ");
	text_addf(&leftovers->names, "'%s' (pid %d)", comm, pid);
	return 0;
}

/* Returns whether there are any. */
static bool name_leftovers(struct termination *termination)
{
	struct leftovers leftovers = { TEXT(termination->leftovers), .init = termination->record->init.pid };

	cgroup_each_pid(&termination->processes.cgroup, add_leftover, &leftovers);
	if (leftovers.count > LEFTOVERS_NAMED_MAX)
		text_addf(&leftovers.names, " and %u more", leftovers.count - LEFTOVERS_NAMED_MAX);
	return leftovers.count > 0;
}

static uint64_t kill_processes(struct termination *termination, unsigned actions,
                               const struct observation *observation)
{
	const struct cgroup *cgroup = &termination->processes.cgroup;
	uint64_t steps = 0;

	if (actions & DO_KILL_INIT) {
		termination->killed_init |= process_signal(&termination->processes.init, SIGKILL) == 0 &&
		                            !observation->init_dying;
		steps |= step_bit(STEP_KILL);
	}
	if ((actions & DO_FREEZE) && cgroup_freeze(cgroup) == 0)
		steps |= step_bit(STEP_FREEZE);
	if (((actions & DO_KILL_CGROUP) && cgroup_kill(cgroup) < 0) || (actions & DO_SWEEP))
		cgroup_signal(cgroup, SIGKILL);
	return steps;
}

static void send_to_stop(const struct termination *termination, int signal)
{
	const struct run_processes *processes = &termination->processes;
	bool to_all = termination->record->settings.stops_all;

	if (to_all)
		cgroup_signal(&processes->cgroup, signal);
	if (!to_all || !cgroup_contains(&processes->cgroup, &processes->init))
		process_signal(&processes->init, signal);
}

static uint64_t act(struct termination *termination, unsigned actions, const struct observation *observation)
{
	const struct cgroup *cgroup = &termination->processes.cgroup;
	uint64_t steps = kill_processes(termination, actions, observation);

	if (actions & DO_SIGNAL) {
		send_to_stop(termination, termination->record->stop_signal);
		send_to_stop(termination, SIGCONT);
		steps |= step_bit(STEP_STOP);
	}
	/* A paused container could not act on the stop signal either. */
	if ((actions & (DO_THAW | DO_SIGNAL)) && cgroup_thaw(cgroup))
		steps |= step_bit(STEP_THAW);
	if ((actions & DO_CLEAR_OBSTACLES) && cgroup_lift_cpu_quota(cgroup))
		steps |= step_bit(STEP_LIFT_CPU_QUOTA);
	if ((actions & DO_CLEAR_OBSTACLES) && cgroup_enable_oom_killer(cgroup))
		steps |= step_bit(STEP_ENABLE_OOM_KILLER);
	if (actions & DO_RELEASE_MEMORY)
		steps |= step_bit(STEP_RELEASE_MEMORY);
	if (actions & NOTE_FREEZER_TIMEOUT)
		steps |= step_bit(STEP_FREEZE_TIMEOUT);
	return steps;
}

uint64_t termination_step(struct termination *termination, uint64_t now_ms, bool examine_init)
{
	struct observation observation = look(termination, now_ms, examine_init);
	unsigned actions = escalation_step(&termination->escalation, now_ms, &observation);
	uint64_t steps = 0;

	if ((actions & NOTE_LEFTOVERS) && name_leftovers(termination))
		steps = step_bit(STEP_LEFTOVERS);
	if (mode_allows_kill(termination->record))
		steps |= act(termination, actions, &observation);
	else if (actions & DO_RELEASE_MEMORY) /* Still alive, so the kill would have mattered. */
		steps |= step_bit(STEP_WOULD_KILL);
	if (actions & NOTE_CORE_DUMP)
		steps |= step_bit(STEP_CORE_DUMP);
	if (actions & NOTE_STUCK)
		steps |= step_bit(STEP_STUCK);
	if (actions & NOTE_GONE)
		steps |= step_bit(STEP_EXIT);
	return steps;
}

static int release_memory_of(pid_t pid, void *diagnosed)
{
	cleanup_process struct process process;

	/* process_mrelease() fails for any process that is not dying. */
	if (process_open_pid(&process, pid) == 0 && (*(bool *)diagnosed || process_can_run(&process)))
		process_release_memory(&process);
	return 0;
}

void termination_release_memory(const struct termination *termination, bool diagnosed)
{
	cgroup_each_pid(&termination->processes.cgroup, release_memory_of, &diagnosed);
}

int terminate_unrecorded(const struct store *store, struct record *record, uint64_t grace_ms)
{
	struct termination termination;
	int r = termination_open(&termination, store, record);
	uint64_t steps = 0;

	record->initiator = INITIATOR_OPERATOR;
	escalation_stop(&termination.escalation, now_ms(), grace_ms);
	while (r == 0 && !(steps & (step_bit(STEP_EXIT) | step_bit(STEP_STUCK)))) {
		sleep_ms((uint64_t)timeout_until(termination.escalation.next_ms));
		steps = termination_step(&termination, now_ms(), true);
	}
	termination_close(&termination);
	return r < 0 ? r : (steps & step_bit(STEP_EXIT)) ? STATE_EXITED : STATE_STUCK;
}
