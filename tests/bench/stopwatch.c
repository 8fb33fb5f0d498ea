/* SPDX-License-Identifier: Apache-2.0 */
/*
 * stopwatch kill|oom PID CGROUP: prints the milliseconds until a memory cgroup is empty.
 *
 * kill   from a SIGKILL that it sends to PID
 * oom    from the kernel's count of an OOM kill, which a SIGUSR1 to PID is expected to bring about
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define POLL_US 50
#define LIMIT_SECONDS 30

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* A cgroup that is gone reads as empty. The file is opened each time, because v1 caches an open list. */
static const char *contents(const char *name)
{
	static char buffer[512];
	int fd = open(name, O_RDONLY);
	ssize_t length = fd < 0 ? 0 : read(fd, buffer, sizeof(buffer) - 1);

	if (fd >= 0)
		close(fd);
	buffer[length > 0 ? length : 0] = '\0';
	return buffer;
}

int main(int argc, char **argv)
{
	const char *counters;
	double began;
	bool oom;

	if (argc != 4)
		errx(2, "usage: stopwatch kill|oom PID CGROUP");
	if (chdir(argv[3]) < 0)
		err(1, "%s", argv[3]);
	oom = strcmp(argv[1], "oom") == 0;
	counters = access("memory.events", F_OK) == 0 ? "memory.events" : "memory.oom_control";
	/* Seeing the OOM kill late would flatter the result. */
	setpriority(PRIO_PROCESS, 0, -20);
	alarm(LIMIT_SECONDS);
	began = now_ms();
	if (kill((pid_t)strtol(argv[2], NULL, 10), oom ? SIGUSR1 : SIGKILL) < 0)
		err(1, "kill");
	while (oom) {
		double asked = now_ms();

		if (!strstr(contents(counters), "oom_kill 0"))
			break;
		began = asked; /* the last moment at which it had not happened */
		usleep(POLL_US);
	}
	while (contents("cgroup.procs")[0])
		usleep(POLL_US);
	printf("%.3f\n", now_ms() - began);
	return 0;
}
