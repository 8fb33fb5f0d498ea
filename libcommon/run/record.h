/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The record: all that quietus knows about one run of a container or job, and the types of its parts. */

#include "base/parse.h"
#include "base/util.h"
#include "cgroup/cgroup.h"
#include "format/document.h"
#include "run/oom_facts.h"
#include "sys/procfs.h"
#include "sys/users.h"

#define TOKEN_SIZE 17

/* One run of a container. `docker restart` keeps the id, so each run has a token of its own. */
struct run {
	char id[ID_SIZE];
	char token[TOKEN_SIZE];
};

void run_init(struct run *run, const char *id);
bool token_is_valid(const char *token);

/* A job's id is this prefix and so many hexadecimal digits. */
#define JOB_ID_PREFIX "job-"
#define JOB_ID_DIGITS 8
/* For where there is only an id: the name of a file in the history, or an event. */
bool id_is_of_job(const char *id);

/* Each list of names spells its enum, in order, for settings, records and JSON alike. */

#define INTEGRATION_NAMES "hook|wrapper|shim|job"
enum integration_kind {
	INTEGRATION_HOOK,
	INTEGRATION_WRAPPER,
	INTEGRATION_SHIM,
	INTEGRATION_JOB /* `quietus run` */
};

/* What an integration can do. The library goes by this, and never by its kind. */
struct integration {
	enum integration_kind kind;
	bool edits_spec;    /* it runs before the runtime, so it can change the spec and choose the runtime */
	bool needs_hooks;   /* it exits before the start, so quietus-hook must finish the admission */
	bool hosts_watcher; /* it polls the watcher in a loop of its own, which must never block */
	bool reports_exit;  /* the engine learns of the exit from it, so it can abandon a stuck container */
	bool makes_cgroup;  /* its `create` makes the run's cgroup, and puts it in the record */
	bool reports_delete; /* it always sends REQUEST_DELETED, before which the cgroup must stay */
};

#define STATE_NAMES "running|stopping|stuck|exited"
enum state {
	STATE_RUNNING,
	STATE_STOPPING,
	STATE_STUCK,
	STATE_EXITED
};

#define CAUSE_NAMES "none|exit|killed|oom|thrash|lost|timeout"
enum cause {
	CAUSE_NONE,
	CAUSE_EXIT,
	CAUSE_KILLED,
	CAUSE_OOM,
	CAUSE_THRASH,
	CAUSE_LOST,
	CAUSE_TIMEOUT
};

/* Who began the container's end. */
#define INITIATOR_NAMES "nobody|engine|operator|policy|recovery"
enum initiator {
	INITIATOR_NONE,
	INITIATOR_ENGINE,
	INITIATOR_OPERATOR,
	INITIATOR_POLICY,
	INITIATOR_RECOVERY
};

#define OOM_POLICY_NAMES "kill|stop|report"
enum oom_policy {
	OOM_POLICY_KILL,
	OOM_POLICY_STOP,
	OOM_POLICY_REPORT
};

#define KILL_METHOD_NAMES "auto|freezer|loop"
enum kill_method {
	KILL_METHOD_AUTO,
	KILL_METHOD_FREEZER,
	KILL_METHOD_LOOP
};

#define STUCK_ACTION_NAMES "abandon|wait"
enum stuck_action {
	STUCK_ACTION_ABANDON,
	STUCK_ACTION_WAIT
};

/* A broken config file degrades a container: it is observed, but a kill that was asked for is finished. */
#define MODE_NAMES "enforce|observe|degraded"
enum mode {
	MODE_ENFORCE,
	MODE_OBSERVE,
	MODE_DEGRADED
};

#define OOM_LIMIT_NAMES "none|container|nested|parent|host"
enum oom_limit {
	OOM_LIMIT_NONE,
	OOM_LIMIT_CONTAINER,
	OOM_LIMIT_NESTED,
	OOM_LIMIT_PARENT,
	OOM_LIMIT_HOST
};

#define WARNING_TARGET_NAMES "init|largest|all"
enum warning_target {
	WARNING_TO_INIT,
	WARNING_TO_LARGEST,
	WARNING_TO_ALL
};

#define STEP_NAMES                                                                                           \
	"start|cannot-warn|would-warn|oom-warning|gpu-error|gpu-fault|gpu-idle|"                             \
	"oom|oom-hang|thrash|timeout|would-kill|would-stop|engine-stop|cancel|leftovers|"                    \
	"stop|core-dump|kill|freeze|"                                                                        \
	"freeze-timeout|thaw|"                                                                               \
	"lift-cpu-quota|enable-oom-killer|release-memory|unstick|stuck|quarantine|stuck-program|abandon|"    \
	"orphan|rearm|move-back|left-cgroup|fail-exit|exit|release|output-unread|cgroup-busy"
enum step_kind {
	STEP_START,
	STEP_CANNOT_WARN,
	STEP_WOULD_WARN,
	STEP_OOM_WARNING,
	STEP_GPU_ERROR,
	STEP_GPU_FAULT,
	STEP_GPU_IDLE,
	STEP_OOM,
	STEP_OOM_HANG,
	STEP_THRASH,
	STEP_TIMEOUT,
	STEP_WOULD_KILL,
	STEP_WOULD_STOP,
	STEP_ENGINE_STOP,
	STEP_CANCEL,
	STEP_LEFTOVERS,
	STEP_STOP,
	STEP_CORE_DUMP,
	STEP_KILL,
	STEP_FREEZE,
	STEP_FREEZE_TIMEOUT,
	STEP_THAW,
	STEP_LIFT_CPU_QUOTA,
	STEP_ENABLE_OOM_KILLER,
	STEP_RELEASE_MEMORY,
	STEP_UNSTICK,
	STEP_STUCK,
	STEP_QUARANTINE,
	STEP_STUCK_PROGRAM,
	STEP_ABANDON,
	STEP_ORPHAN,
	STEP_REARM,
	STEP_MOVE_BACK,
	STEP_LEFT_CGROUP,
	STEP_FAIL_EXIT,
	STEP_EXIT,
	STEP_RELEASE,
	STEP_OUTPUT_UNREAD,
	STEP_CGROUP_BUSY,
	STEP_KINDS,
};

#define STEPS_MAX 80
#define SURVIVORS_MAX 64
#define NAMESPACE_SIZE 512
#define NAME_SIZE 256
#define GPU_LIST_SIZE (16 * KIB)
#define BUNDLE_SIZE 1024
#define JOB_COMMAND_SIZE 512
#define LEFTOVERS_SIZE 192
#define JOB_LIST_SIZE 128

/* One of the two is 0. */
struct size_or_share {
	uint64_t bytes, per_million;
};

static inline uint64_t size_of_share(struct size_or_share amount, uint64_t whole_bytes)
{
	return amount.bytes
	               ?: whole_bytes / MILLION * amount.per_million +
	                          whole_bytes % MILLION * amount.per_million / MILLION;
}

struct warning_settings {
	int32_t signal; /* 0 is off */
	enum warning_target target;
	struct size_or_share reserve;
};

/* The settings that are fixed at admission. */
struct run_settings {
	enum mode mode;
	enum oom_policy oom_policy;
	enum kill_method kill_method;
	enum stuck_action stuck_action;
	uint64_t stop_grace_ms, stuck_timeout_ms, check_interval_ms;
	uint64_t thrash_timeout_ms, host_thrash_timeout_ms; /* 0 is off */
	uint64_t extra_grace_ms;    /* the part of stop_grace that is beyond the host's */
	uint64_t gpu_idle_limit_ms; /* 0 is off */
	uint64_t host_memory_bytes; /* job_memory_per_gpu for all of a job's GPUs; 0 is off */
	bool stops_all; /* every process gets the stop signal and the grace, also once init has ended */
	bool announce;  /* not stored, since only the first watcher has the container's log */
	struct warning_settings warning;
};

/* How long after one of the host's limits SIGKILL comes. */
static inline uint64_t grace_at_host_limit_ms(const struct run_settings *settings)
{
	return settings->stop_grace_ms - MIN(settings->stop_grace_ms, settings->extra_grace_ms);
}

#define TIME_LIMIT_MAX_MS (365 * DAY_MS)

#define TIME_LIMIT_NAMES "max_runtime|gpu_time_limit|--time|gpu_idle_limit"
enum time_limit_source {
	LIMIT_MAX_RUNTIME,
	LIMIT_GPU_TIME,
	LIMIT_JOB_TIME,
	LIMIT_GPU_IDLE /* set only once it has been reached */
};

/*
 * When a run must end: the earliest of its limits. The earliest that the host has set is kept too, since the
 * run's own grace period may not extend past it.
 */
struct time_limit {
	uint64_t deadline_ms; /* monotonic; 0 without a limit */
	uint64_t length_ms;
	enum time_limit_source source;
	uint64_t host_deadline_ms, host_length_ms; /* 0 if the host has set none */
};

static inline void time_limit_tighten(struct time_limit *limit, struct time_limit other)
{
	if (other.length_ms > 0 && other.deadline_ms < (limit->deadline_ms ?: NEVER)) {
		limit->deadline_ms = other.deadline_ms;
		limit->length_ms = other.length_ms;
		limit->source = other.source;
	}
	if (other.host_length_ms > 0 && other.host_deadline_ms < (limit->host_deadline_ms ?: NEVER)) {
		limit->host_deadline_ms = other.host_deadline_ms;
		limit->host_length_ms = other.host_length_ms;
	}
}

/* A limit that begins now. A length of 0 is no limit. */
static inline struct time_limit time_limit_from(uint64_t now_ms, uint64_t length_ms,
                                                enum time_limit_source source)
{
	return (struct time_limit){ length_ms ? now_ms + length_ms : 0, length_ms, source };
}

/* The same for a limit that the host has set. */
static inline struct time_limit host_time_limit_from(uint64_t now_ms, uint64_t length_ms,
                                                     enum time_limit_source source)
{
	struct time_limit limit = time_limit_from(now_ms, length_ms, source);

	limit.host_deadline_ms = limit.deadline_ms;
	limit.host_length_ms = length_ms;
	return limit;
}

static inline bool time_limit_is_hosts(const struct time_limit *limit)
{
	/* An earlier release's record has only the source. */
	return limit->source == LIMIT_GPU_TIME || limit->deadline_ms == limit->host_deadline_ms;
}

/* Only for a limit that has a deadline. */
static inline uint64_t time_limit_left_ms(const struct time_limit *limit, uint64_t now_ms)
{
	return limit->deadline_ms - MIN(limit->deadline_ms, now_ms);
}

/* When the stop signal is due, or NEVER. Extra grace is taken from the host's limit, up to half of it. */
static inline uint64_t time_limit_stop_ms(const struct time_limit *limit, uint64_t extra_grace_ms)
{
	uint64_t hosts_ms = limit->host_deadline_ms - MIN(extra_grace_ms, limit->host_length_ms / 2);

	return MIN(limit->deadline_ms ?: NEVER, limit->host_deadline_ms ? hosts_ms : NEVER);
}

#define GPU_WARNING_SIZE 320

struct gpu_error {
	uint64_t count; /* 0 if there has been none */
	/* A fault is logged in several lines, and these fields come from the first, which says most. */
	uint64_t at_ms; /* wall clock */
	int32_t xid, pid;
	uint64_t caused_by; /* an earlier Xid, if the driver names one */
	char address[24];
	char comm[COMM_SIZE];
};

/* What NVIDIA's driver has logged about a run's GPUs, and who else may be using them. */
struct gpu_errors {
	char warning[GPU_WARNING_SIZE]; /* from its leases, for its log at the start; not stored */
	struct gpu_error application;   /* the latest that is not fatal, whoever caused it */
	struct gpu_error fatal;         /* the first */
	char watched[8 * KIB]; /* between commas, each GPU's address, and "/GPU-INSTANCE" for a slice */
};

struct oom_facts {
	uint64_t kills, events;
	enum oom_limit limit;
	uint64_t limit_bytes, peak_bytes; /* 0 if unknown */
	uint64_t peak_is_lower_bound;     /* 1 if the kernel's own could not be read at the end */
	int32_t victim_pid;               /* 0 if unknown */
	char victim[COMM_SIZE];
	uint64_t victim_from_exec; /* 1 if that is known; a number, so that 0 need not be stored */
	uint64_t killed_at_ms;     /* wall clock, of the last kill; 0 if an older release did not store it */
	uint64_t idle_since_ms;    /* monotonic: since when it has used no CPU after that kill; or 0 */
};

/* The memory.high that quietus has set, or 0, and the one that it replaced, or 0 for none. */
struct throttle_setting {
	uint64_t bytes, replaced_bytes;
};

/* The warnings before an OOM. The figures and the process are those of the last. */
struct warning_facts {
	uint64_t count, used_bytes, limit_bytes;
	uint64_t own_bytes; /* the container's part of what was used, if the limit was a parent's; else 0 */
	uint64_t unfit_limit_bytes; /* the last limit that had no room for the reserve, or 0 for no limit */
	bool outstanding;           /* memory has not fallen since */
	int32_t pid;                /* 0 unless it went to the largest */
	char comm[COMM_SIZE];
	struct throttle_setting throttle;
};

/* The figures and the process of one warning. */
struct past_warning {
	uint64_t at_ms; /* the same as its step's */
	uint64_t used_bytes, limit_bytes, own_bytes;
	char comm[COMM_SIZE]; /* "" unless it went to the largest */
};

struct past_warnings {
	unsigned count;
	struct past_warning list[STEPS_MAX];
};

/* The host's file from which Kubernetes takes a container's termination message. */
struct termination_log {
	uint64_t inode;  /* 0 if there is none */
	uint64_t device; /* 0 in a record of 0.2.0 */
	char path[256];
};

/* What the engine says of the container besides its name. Each is "" if unknown. */
struct engine_facts {
	char image[192];
	char service[96];    /* Compose's PROJECT/SERVICE */
	char directory[192]; /* Docker's, which has the settings that `docker update` can change */
};

/* A run's owner, as the kernel's credentials show. Most containers have none, and the name is "". */
struct person {
	uint64_t uid;
	char name[USER_NAME_SIZE];
};

static inline bool is_same_person(const struct person *a, const struct person *b)
{
	return a->name[0] && b->name[0] && a->uid == b->uid;
}

/* Packed, since every watcher has room for STEPS_MAX of them. */
struct __attribute__((packed)) step {
	uint8_t kind;   /* an enum step_kind */
	uint64_t at_ms; /* wall clock */
};

/* Paths come last in a reason, each after one of these clauses, so that they can be redacted. */
#define REASON_MOUNT_CLAUSE ", on the mount "
#define REASON_FILE_CLAUSE ", while using "

struct survivor {
	int32_t pid;
	uint64_t device;  /* of the file system that its system call leads to; 0 if unknown */
	uint64_t wait_id; /* `device` holds for as long as this is the task's wait; 0 if not fully examined */
	uint64_t file_at; /* where in `reason` the file is named; 0 if it is not */
	char state[2];
	char comm[COMM_SIZE];
	char wchan[WCHAN_SIZE];
	char remedy[512];
	char reason[PATH_MAX + 512];
};

struct survivors {
	uint64_t total; /* may exceed the list */
	unsigned count;
	struct survivor list[SURVIVORS_MAX];
};

#define FINDING_KIND_SIZE 24
#define FINDING_TEXT_SIZE 400
#define FINDINGS_MAX 24

/* A cause of a death or a hang that is no OOM; see findings/kind.h. */
struct finding {
	char kind[FINDING_KIND_SIZE];
	uint64_t subject; /* tells apart the findings of one kind */
	uint64_t at_ms;   /* wall clock */
	bool for_log;     /* it ended the run or made a call fail */
	char message[FINDING_TEXT_SIZE], advice[FINDING_TEXT_SIZE];
};

struct findings {
	unsigned count;
	struct finding list[FINDINGS_MAX];
};

struct record {
	struct run run;
	char namespace_name[NAMESPACE_SIZE]; /* containerd's namespace or the runtime's root, or "" */
	char bundle[BUNDLE_SIZE];
	char name[NAME_SIZE], pod[320]; /* the engine's, or ""; a pod is NAMESPACE/NAME */
	struct engine_facts engine;
	char boot_id[BOOT_ID_SIZE];
	enum integration_kind integration;
	struct run_settings settings;
	int32_t stop_signal;
	bool own_pid_namespace;
	struct process_id init;
	struct person person;
	struct time_limit time_limit;
	uint64_t gpus_since_ms; /* wall clock; 0 from a release that did not store it */

	enum state state;
	enum cause cause;
	enum initiator initiator;
	int32_t wait_status; /* of init; negative if unknown */
	struct oom_facts oom;
	struct termination_log termination_log;
	unsigned step_count;
	struct step steps[STEPS_MAX];

	/* From the cgroup's paths on, most pages stay untouched, and so cost nothing. */
	struct cgroup_id cgroup;
	char gpus[GPU_LIST_SIZE];
	char command[JOB_COMMAND_SIZE]; /* a job's, with its arguments; else "" */
	/* The ids, between commas, of the jobs that its GPUs came from: by a ticket, or by running inside. */
	char parent_jobs[JOB_LIST_SIZE];
	char leftovers[LEFTOVERS_SIZE]; /* in words, what a job's command left running and quietus stopped */
	struct autopsy autopsy;         /* the latest */
	struct gpu_errors gpu_errors;
	struct warning_facts warnings;
	struct past_warnings past_warnings;
	struct findings findings;
	struct survivors survivors;
};

/* What distinguishes containers that have the same id. */
struct container_key {
	const char *id;
	enum integration_kind integration;
	const char *namespace_name;
	const char *bundle; /* for a caller that knows no namespace; else NULL */
};

struct container_key record_key(const struct record *record);
bool record_is_of(const struct record *record, const struct container_key *key);
/* Whether `other` is a run of the same container, before or after a restart. */
bool record_same_container(const struct record *record, const struct record *other);

/* NULL without memory. */
struct record *record_new(void);
void record_free(struct record **record);
#define cleanup_record __attribute__((cleanup(record_free)))
void record_clear(struct record *record);
void record_copy(struct record *to, const struct record *from);

/* Adds a step at the present time. Only OOMs and their warnings repeat. Returns whether it was added. */
bool record_add_step(struct record *record, enum step_kind kind);
/* NULL unless the step is a warning whose figures were stored. */
const struct past_warning *record_past_warning(const struct record *record, const struct step *step);
/* The first such step, or NULL. */
const struct step *record_step(const struct record *record, enum step_kind kind);
/* The exit code that the engine reports. Negative if unknown. */
int record_exit_code(const struct record *record);

static inline bool record_belongs_to(const struct record *record, uint64_t uid)
{
	return record->person.name[0] && record->person.uid == uid;
}

static inline bool record_has_time_left(const struct record *record)
{
	return record->state == STATE_RUNNING && record->time_limit.deadline_ms > 0;
}

/* What people call the run, and its first process. */
static inline const char *record_noun(const struct record *record)
{
	return record->integration == INTEGRATION_JOB ? "job" : "container";
}

static inline const char *record_init_noun(const struct record *record)
{
	return record->integration == INTEGRATION_JOB ? "command" : "init";
}

/* What each `mode` lets quietus do. Nothing else compares modes. */

/* It applies its policies: it refuses containers, acts on an OOM, and ends what init leaves behind. */
static inline bool mode_enforces(const struct run_settings *settings)
{
	return settings->mode == MODE_ENFORCE;
}

/* The host asked for no interference at all, not even with a GPU that is given twice. */
static inline bool mode_observes(const struct run_settings *settings)
{
	return settings->mode == MODE_OBSERVE;
}

/* Whether it may finish the container's end, given who began that. */
static inline bool mode_allows_kill(const struct record *record)
{
	if (mode_observes(&record->settings))
		return record->initiator == INITIATOR_OPERATOR;
	return mode_enforces(&record->settings) || record->initiator != INITIATOR_NONE;
}

/* With a broken config file, a policy may not be the one that was meant. */
static inline void mode_degrade(struct run_settings *settings)
{
	if (mode_enforces(settings))
		settings->mode = MODE_DEGRADED;
}

static inline bool mode_is_degraded(const struct run_settings *settings)
{
	return settings->mode == MODE_DEGRADED;
}
