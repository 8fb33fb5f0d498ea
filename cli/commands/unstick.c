/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/stop.h"

#include "cli.h"
#include "report/report.h"
#include "run/lookup.h"
#include "stuck/unstick.h"
#include "sys/log.h"
#include "terminal.h"

static void print_users(const struct dead_mount *mount)
{
	const struct mount_users *users = &mount->users;

	if (dead_mount_is_own(mount)) {
		puts("Nothing outside the container uses it.");
		return;
	}
	puts("An abort also affects:");
	if (users->host_path[0])
		print_line(COLOUR_NONE, "  whatever uses %s on the host, until it is mounted again",
		           users->host_path);
	for (unsigned i = 0; i < MIN(users->total, MOUNT_USERS_MAX); i++)
		print_line(COLOUR_NONE, "  process %d (%s), which %s", users->list[i].pid,
		           users->list[i].comm, users->list[i].use);
	if (users->total > MOUNT_USERS_MAX)
		printf("  and %u more\n", users->total - MOUNT_USERS_MAX);
	if (!users->all_seen)
		puts("  perhaps others: not every process could be examined");
	if (mount->wait.kind == MOUNT_NFS)
		puts("  data that the server does not have yet, and perhaps other mounts from that server");
}

static void print_mount(const struct dead_mount *mount, const char *id, bool force, bool dry_run)
{
	char buffer[REPORT_SIZE];
	struct text text = TEXT(buffer);

	report_dead_mount(&text, mount);
	print_line(COLOUR_BOLD, "%s %s on %s.", id, dead_mount_is_proven(mount) ? "waits" : "may wait",
	           buffer);
	print_users(mount);
	text = TEXT(buffer);
	report_abort_command(&text, mount);
	if (mount->aborted)
		print_line(COLOUR_GREEN, "Aborted it.");
	else if (mount->error < 0)
		print_line(COLOUR_RED, "Could not abort it: %s.", strerror(-mount->error));
	else if (!dead_mount_is_proven(mount))
		print_line(COLOUR_YELLOW,
		           "Not aborted: cannot confirm that it waits on this mount. If you are sure: %s",
		           buffer);
	else if (!mount->has_control)
		print_line(COLOUR_YELLOW, "The kernel offers quietus no way to abort it. Try: %s", buffer);
	else if (!force && !dead_mount_is_own(mount))
		print_line(COLOUR_YELLOW, "Not aborted. To abort it: quietus unstick --force %s", id);
	else
		print_line(COLOUR_NONE, "%s",
		           dry_run ? "Would abort it." : "Not aborted: the wait has ended.");
}

static int report_still_stuck(const struct record *record, const char *id, bool found_mount)
{
	char buffer[REPORT_SIZE];
	struct text advice = TEXT(buffer);

	fflush(stdout);
	report_advice(&advice, record);
	if (!found_mount)
		log_line("%s: no killed process provably waits on a mount that can be aborted. %s", id,
		         buffer);
	return EXIT_STUCK;
}

static int unstick_container(struct host *host, const struct record *record, const char *id, bool force,
                             bool dry_run)
{
	enum abort_scope scope = dry_run ? ABORT_NONE : force ? ABORT_SHARED : ABORT_OWN;
	static struct unsticking result;

	/* A process that is freed from one mount can hang on the next, as it closes its files. */
	for (unsigned round = 0; round < DEAD_MOUNTS_MAX; round++) {
		int r = unstick_run(host, record, scope, &result);

		if (r < 0) {
			report_failure(r, "cannot examine %s", id);
			return r == -ETIMEDOUT ? EXIT_STUCK : EXIT_FAILED;
		}
		for (unsigned i = 0; i < result.count; i++)
			print_mount(&result.mounts[i], id, force, dry_run);
		fflush(stdout);
		if (unstick_has_aborted(&result) ? unstick_await_end(host, record)
		                                 : record_liveness(&host->store, record) == RUN_GONE) {
			print_line(COLOUR_NONE, "%s is gone.", id);
			return EXIT_OK;
		}
		if (!unstick_has_aborted(&result))
			break;
	}
	return report_still_stuck(record, id, result.count > 0);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "force", no_argument, NULL, 'f' },
		                                 { "dry-run", no_argument, NULL, 'n' },
		                                 {} };
	bool force = false, dry_run = false;
	static struct record record;
	struct error error;

	for (int option; (option = next_option(argc, argv, options)) > 0;) {
		force |= option == 'f';
		dry_run |= option == 'n';
	}
	if (argc - optind != 1)
		return usage_error("name one container");
	if (require_root(host, "aborting a mount") != EXIT_OK)
		return EXIT_NOT_ROOT;
	if (find_container(&host->store, argv[optind], &record, &error) < 0)
		return report_error(&error);
	if (record.state == STATE_EXITED) {
		print_line(COLOUR_NONE, "%s is gone.", argv[optind]);
		return EXIT_OK;
	}
	if (!process_id_is_visible(&record.init))
		return report_failure(0, "cannot examine %s: " NOT_VISIBLE, argv[optind]);
	/* Its watcher may not have seen the kill yet. */
	if (record.state == STATE_RUNNING && !process_id_dying(&record.init))
		return report_failure(0, "%s is running, not stuck; to end it, run `quietus kill %s`",
		                      argv[optind], argv[optind]);
	return unstick_container(host, &record, argv[optind], force, dry_run);
}

const struct command unstick_command = {
	.name = "unstick",
	.summary = "abort the dead mount that a stuck container waits on",
	.help = "Usage: quietus unstick [--force] [--dry-run] CONTAINER\n"
		"\n"
		"Finds the FUSE or NFS mount that a killed container provably waits on, lists who else has\n"
		"it, and aborts it if nobody does. Exits with 0 once the container is gone, and with 3 if\n"
		"it stays stuck.\n"
		"\n"
		"  --force    abort it although others have it; their requests fail from then on\n"
		"  --dry-run  only say what would be done\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
};
