/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/gpu_errors.h"

#include <sys/epoll.h>

#include "cgroup/members.h"
#include "gpu/errors.h"
#include "gpu/registry/disabled.h"
#include "sys/clock.h"
#include "sys/kernel_log.h"

/* A storm in the log must not hold up a kill. What is left waits for the next poll, while there is one. */
#define RECORDS_PER_POLL_MAX 64
#define RECORDS_AT_EXIT_MAX 4096
#define BURST_MS MINUTE_MS

void watcher_open_gpu_log(struct watcher *watcher)
{
	if (!watcher->record.gpu_errors.watched[0] || watcher->record.state == STATE_EXITED)
		return;
	watcher->gpu_log = kernel_log_open();
	if (watcher->gpu_log < 0)
		return;
	lseek(watcher->gpu_log, 0, SEEK_END);
	watcher_listen(watcher, watcher->gpu_log, EPOLLIN);
}

/* The GPU may be shared. A process that has gone, as one does after such an error, may have been ours. */
static bool is_of_another(const struct watcher *watcher, pid_t pid)
{
	cleanup_process struct process process;

	return process_open_pid(&process, pid) == 0 &&
	       (watcher->record.state == STATE_EXITED ||
	        !cgroup_contains(&watcher->termination.processes.cgroup, &process)) &&
	       !process_is_dead(&process) && !process_is_dying(&process);
}

static void note(struct watcher *watcher, struct gpu_error *error, const struct xid *xid, const char *address,
                 enum step_kind step)
{
	error->at_ms = wall_ms();
	error->xid = xid->code;
	error->pid = xid->pid;
	error->caused_by = (uint64_t)xid->caused_by;
	COPY(error->address, address);
	COPY(error->comm, xid->comm);
	watcher_note(watcher, step);
}

/* Of a burst the first is told, unless that would blame the program for what may be the GPU's error. */
static bool is_news(const struct gpu_error *told, const struct xid *xid)
{
	return told->count == 0 || wall_age_ms(told->at_ms) >= BURST_MS ||
	       (xid_kind_of(told->xid) == XID_APPLICATION &&
	        (xid->kind == XID_HARDWARE || xid->kind == XID_UNEXPLAINED));
}

static void take_record(char *record, void *context)
{
	struct watcher *watcher = context;
	struct gpu_errors *errors = &watcher->record.gpu_errors;
	char address[GPU_ADDRESS_SIZE];
	struct xid xid;

	if (!xid_parse(record, &xid) || !gpu_errors_concern(errors, &xid, address))
		return;
	/* Nobody else may look at the GPU before the log has forgotten. */
	if (xid.kind == XID_FATAL || xid.kind == XID_RECOVERED)
		gpu_fault_note(&watcher->host->store, &xid);
	if (xid.kind == XID_FATAL) {
		if (errors->fatal.count == 0)
			note(watcher, &errors->fatal, &xid, address, STEP_GPU_FAULT);
		/* A line without an Xid mostly repeats the one before it. */
		errors->fatal.count += errors->fatal.count == 0 || xid.code != XID_NONE_OFF_BUS;
		watcher->unsaved = true;
	} else if (xid.kind != XID_HARMLESS && xid.kind != XID_RECOVERED &&
	           !(xid_hits_one_process(&xid) && is_of_another(watcher, xid.pid))) {
		if (is_news(&errors->application, &xid))
			note(watcher, &errors->application, &xid, address, STEP_GPU_ERROR);
		errors->application.count++;
		watcher->unsaved = true;
	}
}

void watcher_check_gpu_log(struct watcher *watcher)
{
	bool exited = watcher->record.state == STATE_EXITED;

	if (watcher->gpu_log < 0)
		return;
	if (kernel_log_read(watcher->gpu_log, exited ? RECORDS_AT_EXIT_MAX : RECORDS_PER_POLL_MAX,
	                    take_record, watcher))
		watcher_wake_by(watcher, watcher->now_ms);
	if (!exited)
		return;
	/* A helper that was forked meanwhile would keep it in the epoll set. */
	epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, watcher->gpu_log, NULL);
	close_fd(&watcher->gpu_log);
}
