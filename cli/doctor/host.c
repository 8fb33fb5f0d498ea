/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel, the cgroup layout, the config file and the state directories. */

#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "doctor/checkup.h"
#include "lifecycle/admit.h"
#include "sys/child.h"

#define LOWEST_KERNEL "4.18"

/* Given no valid argument, a call that exists fails with something other than ENOSYS. */
static bool has_call(long number)
{
	return syscall(number, -1, 0) >= 0 || errno != ENOSYS;
}

void check_kernel(struct checkup *checkup)
{
	bool pidfd = has_call(SYS_pidfd_open), mrelease = has_call(SYS_process_mrelease);
	bool seccomp = prctl(PR_GET_SECCOMP) >= 0;
	struct utsname system = {};

	uname(&system);
	add_finding(checkup, SEVERITY_OK, NULL, "Linux %s%s%s%s", system.release, pidfd ? ", pidfd" : "",
	            mrelease ? ", process_mrelease" : "", seccomp ? ", seccomp" : "");
	if (strverscmp(system.release, LOWEST_KERNEL) < 0)
		add_finding(checkup, SEVERITY_PROBLEM, "upgrade to Linux " LOWEST_KERNEL " or later",
		            "this kernel is older than " LOWEST_KERNEL ", the oldest that quietus supports");
	if (!pidfd)
		add_finding(checkup, SEVERITY_WARNING, "upgrade to Linux 5.3 or later",
		            "no pidfd: an exit may be noticed only at the next check");
	if (!mrelease)
		add_finding(checkup, SEVERITY_NOTE, "upgrade to Linux 5.15 or later",
		            "no process_mrelease: a stuck process keeps its memory");
	if (!seccomp)
		add_finding(checkup, SEVERITY_WARNING, "use a kernel with CONFIG_SECCOMP_FILTER",
		            "no seccomp: watchers run without a system call filter");
}

static bool has_hierarchy(const char *controllers)
{
	cleanup_close int root = cgroup_mount_open(controllers);

	return root >= 0 && faccessat(root, "cgroup.procs", F_OK, 0) == 0;
}

/* The root cgroup lacks most files, so look for the file in one of its children. */
static bool v2_lacks(const char *file)
{
	cleanup_close int root = cgroup_mount_open("");
	cleanup_dir struct dir children = { .fd = -1 };
	char path[NAME_MAX + 32];

	dir_open(&children, root, ".");
	for (const char *name; (name = dir_next(&children));)
		if (children.type == DT_DIR && FORMAT(path, "%s/%s", name, file))
			return faccessat(root, path, F_OK, 0) < 0 && errno == ENOENT;
	return false;
}

void check_cgroups(struct checkup *checkup)
{
	char controllers[256] = "";
	bool v2 =
		file_read(AT_FDCWD, CGROUP_ROOT "/cgroup.controllers", controllers, sizeof(controllers)) >= 0;
	bool wants_pressure = checkup->host->settings.container.run.thrash_timeout_ms > 0;

	if (!v2 && !has_hierarchy("memory") && !has_hierarchy("freezer") && !has_hierarchy("pids")) {
		add_finding(checkup, SEVERITY_PROBLEM, "mount -t cgroup2 cgroup2 " CGROUP_ROOT,
		            "no cgroups are mounted at " CGROUP_ROOT);
		return;
	}
	add_finding(checkup, SEVERITY_OK, NULL, "%s",
	            v2                  ? "v2"
	            : has_hierarchy("") ? "hybrid: v1 controllers, with v2 beside them"
	                                : "v1");
	if (!has_word(controllers, " \n", "memory") && !has_hierarchy("memory"))
		add_finding(checkup, SEVERITY_PROBLEM, "boot with cgroup_enable=memory",
		            "no memory controller: OOM kills cannot be seen");
	if (!v2 && !has_hierarchy("freezer"))
		add_finding(checkup, SEVERITY_WARNING, "mount the freezer controller, or boot with cgroup v2",
		            "no freezer: a fork bomb takes longer to kill");
	if (v2 && v2_lacks("cgroup.kill"))
		add_finding(checkup, SEVERITY_NOTE, "upgrade to Linux 5.14 or later",
		            "no cgroup.kill: processes are killed one by one");
	if (wants_pressure && (!v2 || access("/proc/pressure/memory", F_OK) < 0))
		add_finding(checkup, SEVERITY_WARNING, "boot with systemd.unified_cgroup_hierarchy=1 psi=1",
		            "thrash_timeout is set, but needs cgroup v2 and pressure information");
}

static void check_programs(struct checkup *checkup)
{
	const char *fix = "install it, or change the setting",
		   *stuck_program = checkup->host->settings.watcher.stuck_program;
	char path[RUNTIME_SIZE];
	struct error error;

	if (runtime_resolve(checkup->host, NULL, path, &error) < 0)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s", error.text);
	if (stuck_program[0] && find_program(stuck_program, path, sizeof(path)) < 0)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "cannot find the stuck_program %s",
		            stuck_program);
}

void check_config(struct checkup *checkup)
{
	const struct settings *settings = &checkup->host->settings;

	if (settings->broken)
		add_finding(checkup, SEVERITY_PROBLEM,
		            "correct it; until then new containers are only observed, and get no GPU", "%s",
		            settings->problem.text);
	else
		add_finding(checkup, SEVERITY_OK, NULL, "%s %s", INSTALLED(CONFIG_PATH),
		            access(INSTALLED(CONFIG_PATH), F_OK) == 0 ? "is valid"
		                                                      : "is absent, so the defaults apply");
	if (mode_observes(&settings->container.run))
		add_finding(checkup, SEVERITY_NOTE, "review `quietus events`, then set mode = enforce",
		            "mode = observe: quietus records, and neither kills nor refuses");
	check_programs(checkup);
}

static void check_area(struct checkup *checkup, enum store_area area, const char *path)
{
	const struct store *store = &checkup->host->store;
	cleanup_close int dir = store_open(store, area, ".");
	struct statvfs space;
	struct error error;

	if (dir == -ENOENT) {
		add_finding(checkup, SEVERITY_OK, NULL, "%s will be made when it is needed", path);
	} else if (dir < 0) {
		store_fail(store, area, dir, &error);
		add_finding(checkup, SEVERITY_PROBLEM, "make it a directory that only its owner can write to",
		            "%s", error.text);
	} else if (fstatvfs(dir, &space) == 0 &&
	           (space.f_flag & ST_RDONLY || (space.f_blocks && !space.f_bfree))) {
		add_finding(checkup, area == STORE_RUN ? SEVERITY_PROBLEM : SEVERITY_WARNING,
		            "free some space there, or mount it for writing", "%s is %s: %s", path,
		            space.f_flag & ST_RDONLY ? "read-only" : "full",
		            area == STORE_RUN ? "new containers cannot be watched" : "history may be lost");
	} else {
		add_finding(checkup, SEVERITY_OK, NULL, "%s is usable", path);
	}
}

void check_state(struct checkup *checkup)
{
	const struct store *store = &checkup->host->store;

	if (store->rootless)
		add_finding(checkup, SEVERITY_NOTE, "run it as root to check the system's",
		            "only this user's rootless containers are checked");
	check_area(checkup, STORE_RUN, store->run_path);
	check_area(checkup, STORE_LIB, store->lib_path);
}
