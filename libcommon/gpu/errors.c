/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/errors.h"

#include <inttypes.h>
#include <sys/epoll.h>

#include "cgroup/members.h"
#include "gpu/devices/xid.h"
#include "gpu/registry/out_of_service.h"
#include "sys/clock.h"
#include "sys/kernel_log.h"

/* A flood of log records must not delay a kill. The rest is read at the next poll, if there is one. */
#define RECORDS_PER_POLL_MAX 64
#define RECORDS_AT_EXIT_MAX 4096
#define BURST_MS MINUTE_MS

void gpu_errors_prepare(struct record *record, const struct gpu_settings *settings)
{
	struct inventory *inventory;
	struct gpu_set leased;
	struct text watched;

	if (!record->gpus[0] || access(NVIDIA_PROC_PATH, F_OK) < 0 ||
	    !(inventory = pages_new(sizeof(*inventory))))
		return;
	inventory_load(inventory, settings->devices);
	inventory_parse_ids(inventory, record->gpus, &leased);
	watched = TEXT(record->gpu_errors.watched);
	gpu_set_foreach(i, &leased) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->vendor != GPU_VENDOR_NVIDIA)
			continue;
		text_separate(&watched, ",");
		text_add(&watched, gpu->address);
		if (gpu->is_slice)
			text_addf(&watched, "/%u", gpu->gpu_instance);
	}
	pages_free(inventory, sizeof(*inventory));
}

/* Whether the Xid is of one of the run's GPUs, and its address. A fatal Xid concerns every slice of its GPU.
 */
static bool concerns_run(const struct gpu_errors *errors, const struct xid *xid,
                         char ret[static GPU_ADDRESS_SIZE])
{
	bool of_one_instance = xid->kind != XID_FATAL && xid->kind != XID_RECOVERED && xid->gpu_instance >= 0;
	char word[GPU_ADDRESS_SIZE + 16];

	for (const char *cursor = errors->watched; next_word(&cursor, ",", word, sizeof(word));) {
		char *instance = word;
		uint64_t number = 0;

		string_copy(ret, GPU_ADDRESS_SIZE, strsep(&instance, "/"));
		if (xid_slot_has(xid->slot, ret) &&
		    (!of_one_instance || !instance ||
		     (parse_u64(instance, &number) == 0 && number == (uint64_t)xid->gpu_instance)))
			return true;
	}
	return false;
}

void xid_monitor_open(struct xid_monitor *monitor, struct watched_run *run)
{
	*monitor = (struct xid_monitor){ .run = run, .log = -1 };
	if (!run->record.gpu_errors.watched[0] || run->record.state == STATE_EXITED)
		return;
	monitor->log = kernel_log_open();
	if (monitor->log < 0)
		return;
	lseek(monitor->log, 0, SEEK_END);
	watched_listen(run, monitor->log, EPOLLIN);
}

void xid_monitor_close(struct xid_monitor *monitor)
{
	close_fd(&monitor->log);
}

/* The GPU may be shared. A process that has gone, as one does after such an error, may have been ours. */
static bool is_of_another(const struct xid_monitor *monitor, pid_t pid)
{
	cleanup_process struct process process;

	return process_open_pid(&process, pid) == 0 &&
	       (monitor->run->record.state == STATE_EXITED ||
	        !cgroup_contains(&monitor->run->termination.processes.cgroup, &process)) &&
	       !process_is_dead(&process) && !process_is_dying(&process);
}

static void note(struct xid_monitor *monitor, struct gpu_error *error, const struct xid *xid,
                 const char *address, enum step_kind step)
{
	error->at_ms = wall_ms();
	error->xid = xid->code;
	error->pid = xid->pid;
	error->caused_by = (uint64_t)xid->caused_by;
	COPY(error->address, address);
	COPY(error->comm, xid->comm);
	watched_note(monitor->run, step);
}

/* The first Xid of a burst is reported, unless it blames the program for what may be the GPU's error. */
static bool is_news(const struct gpu_error *told, const struct xid *xid)
{
	return told->count == 0 || wall_age_ms(told->at_ms) >= BURST_MS ||
	       (xid_kind_of(told->xid) == XID_APPLICATION &&
	        (xid->kind == XID_HARDWARE || xid->kind == XID_UNEXPLAINED));
}

static void take_record(char *record, void *context)
{
	struct xid_monitor *monitor = context;
	struct gpu_errors *errors = &monitor->run->record.gpu_errors;
	char address[GPU_ADDRESS_SIZE];
	struct xid xid;

	if (!xid_parse(record, &xid) || !concerns_run(errors, &xid, address))
		return;
	/* Store the fault now, since kmsg may wrap. */
	if (xid.kind == XID_FATAL || xid.kind == XID_RECOVERED)
		gpu_fault_note(monitor->run->store, &xid);
	if (xid.kind == XID_FATAL) {
		if (errors->fatal.count == 0)
			note(monitor, &errors->fatal, &xid, address, STEP_GPU_FAULT);
		/* A line without an Xid mostly repeats the one before it. */
		errors->fatal.count += errors->fatal.count == 0 || xid.code != XID_NONE_OFF_BUS;
		monitor->run->unsaved = true;
	} else if (xid.kind != XID_HARMLESS && xid.kind != XID_RECOVERED &&
	           !(xid_hits_one_process(&xid) && is_of_another(monitor, xid.pid))) {
		if (is_news(&errors->application, &xid))
			note(monitor, &errors->application, &xid, address, STEP_GPU_ERROR);
		errors->application.count++;
		monitor->run->unsaved = true;
	}
}

void xid_monitor_poll(struct xid_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	bool exited = run->record.state == STATE_EXITED;

	if (monitor->log < 0)
		return;
	if (kernel_log_read(monitor->log, exited ? RECORDS_AT_EXIT_MAX : RECORDS_PER_POLL_MAX, take_record,
	                    monitor))
		watched_wake_by(run, run->now_ms);
	if (!exited)
		return;
	watched_unlisten(run, monitor->log);
	close_fd(&monitor->log);
}

void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind)
{
	const struct gpu_error *error =
		kind == STEP_GPU_FAULT ? &record->gpu_errors.fatal : &record->gpu_errors.application;

	text_add(text, "the driver logged ");
	text_add_xid(text, error->xid);
	text_addf(text, " on GPU %s", error->address);
	if (kind == STEP_GPU_ERROR && error->comm[0])
		text_addf(text, " for '%s' (host pid %d)", error->comm, error->pid);
	if (error->caused_by)
		text_addf(text, ", caused by Xid %" PRIu64, error->caused_by);
	if (error->count > 1)
		text_addf(text, ", and %" PRIu64 " more", error->count - 1);
}

enum step_kind report_gravest_gpu_step(const struct record *record)
{
	if (record->gpu_errors.fatal.count > 0)
		return STEP_GPU_FAULT;
	return record->gpu_errors.application.count > 0 ? STEP_GPU_ERROR : STEP_KINDS;
}

const char *report_gpu_advice(const struct record *record)
{
	const struct gpu_error *error = &record->gpu_errors.application;

	if (record->gpu_errors.fatal.count > 0)
		return "The GPU is at fault, and is withheld until it has been reset. Run the job again on "
		       "another.";
	if (error->caused_by)
		return "The driver says that an earlier Xid caused this one. The host's kernel log has it.";
	if (error->xid == XID_CONTEXT_SWITCH_TIMEOUT)
		return "This Xid does not tell what caused it. The GPU stays in use, but NVIDIA's Xid "
		       "catalogue advises a reset.";
	switch (xid_kind_of(error->xid)) {
	case XID_APPLICATION:
		return "Such an error is usually the program's, and the GPU stays in use. NVIDIA's "
		       "compute-sanitizer can find the place.";
	case XID_HARDWARE:
		return "That is an error of the GPU's hardware or firmware. The GPU stays in use; if it "
		       "happens again, tell the host's administrator.";
	default:
		return "quietus cannot tell what caused it, and the GPU stays in use. NVIDIA's Xid catalogue "
		       "describes each number.";
	}
}
