/* SPDX-License-Identifier: Apache-2.0 */
/* deny CALL,CALL... COMMAND...: runs the command as on a kernel that lacks those system calls. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3 || !filter)
		errx(2, "usage: deny CALL,CALL... COMMAND...");
	for (const char *name; (name = strsep(&argv[1], ","));)
		if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), seccomp_syscall_resolve_name(name), 0) <
		    0)
			errx(1, "cannot deny %s", name);
	if (seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) < 0 || seccomp_load(filter) < 0)
		errx(1, "cannot load the filter");
	execvp(argv[2], argv + 2);
	err(127, "%s", argv[2]);
}
