/* SPDX-License-Identifier: Apache-2.0 */
/*
 * quietus-access: decides who is served on the members' socket. It reads nothing from a connection. It
 * refuses whoever is not in user_group, and for a member it becomes `quietus`, whose side is in server.c.
 */
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "config/config_file.h"
#include "config/host.h"
#include "peer.h"
#include "protocol.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "sys/unix_socket.h"

#define EXIT_USAGE 2
#define EXIT_NOT_ROOT 4
#define SLOTS_DIR "access"
#define ACCEPT_RETRY_MS 100

static const char usage[] =
	"Usage: quietus-access [--listen]\n"
	"\n"
	"Serves the members of user_group, who read what quietus knows and run jobs. It needs root.\n"
	"quietus-access.socket starts it for each connection, which is its standard input.\n"
	"\n"
	"  --listen  without systemd: listen on " ACCESS_SOCKET_PATH ", in the foreground\n";

/* By the groups that the kernel has for the caller, and never by the caller's name. */
static bool is_in_group(const struct peer *peer, const char *name)
{
	const struct group *group;
	uint64_t gid;

	if (parse_u64(name, &gid) < 0)
		gid = (group = getgrnam(name)) ? group->gr_gid : UINT64_MAX;
	for (size_t i = 0; i < peer->group_count; i++)
		if (peer->groups[i] == gid)
			return true;
	return false;
}

static int check_membership(const struct peer *peer, struct error *error)
{
	static struct settings settings;

	if (peer->uid == 0)
		return 0;
	settings_load(&settings, CONFIG_PATH);
	/* The bad line, which is not theirs to see, may be the one meant to keep this caller out. */
	if (settings.broken)
		return fail(error, -EPERM, "user_group does not count while " CONFIG_PATH " has an error");
	if (!settings.user_group[0])
		return fail(error, -EPERM, "user_group is none");
	if (!is_in_group(peer, settings.user_group))
		return fail(error, -EPERM, "this login is not in the group '%s'", settings.user_group);
	return 0;
}

/* A subordinate uid counts as its owner, who would otherwise get a person's share 65536 times. */
static uid_t person_of(uid_t uid)
{
	cleanup_close int fd = file_open(AT_FDCWD, "/etc/subuid", O_RDONLY);
	struct lines lines = { .fd = fd };

	for (char *line; (line = lines_next(&lines));) {
		const char *owner = strsep(&line, ":"), *from = strsep(&line, ":");
		const struct passwd *user;
		uint64_t first, count, number;

		if (!line || parse_u64(from, &first) < 0 || parse_u64(line, &count) < 0 || uid < first ||
		    uid - first >= count)
			continue;
		/* A directory server's uids can overlap a range, and root is nobody's stand-in. */
		if (getpwuid(uid))
			return uid;
		if (parse_u64(owner, &number) < 0)
			number = (user = getpwnam(owner)) ? user->pw_uid : 0;
		return number > 0 && number < (uid_t)-1 ? (uid_t)number : uid;
	}
	return uid;
}

static int open_slots(uid_t person, struct error *error)
{
	cleanup_close int dir = -1;
	struct store store;
	char name[16];
	int r;

	store_locate(&store);
	dir = store_ensure(&store, STORE_RUN, SLOTS_DIR);
	FORMAT(name, "%u", person);
	r = dir < 0 ? dir : file_open(dir, name, O_WRONLY | O_CREAT);
	return r < 0 ? store_fail(&store, STORE_RUN, r, error) : r;
}

/* Returns only if the caller is refused. */
static int hand_over(struct error *error)
{
	static char name[] = "quietus", variable[sizeof(PERSON_VARIABLE) + 16];
	static struct peer peer;
	int slots, r = peer_read(STDIN_FILENO, &peer);
	uid_t person;

	if (r < 0)
		return fail_because(error, r, "cannot tell who is calling");
	r = check_membership(&peer, error);
	if (r < 0)
		return r;
	person = person_of(peer.uid);
	slots = open_slots(person, error);
	r = slots < 0 ? slots : slots_take_connection(slots, peer.pid, error);
	if (r < 0)
		return r;
	FORMAT(variable, PERSON_VARIABLE "=%u", person);
	if (dup2(slots, SLOTS_FD) >= 0 && fcntl(SLOTS_FD, F_SETFD, 0) == 0 && chdir("/") == 0) {
		close_other_fds((int[]){ SLOTS_FD }, 1);
		reset_signals();
		execve(COMMAND_PATH, (char *[]){ name, NULL }, (char *[]){ variable, NULL });
	}
	return fail_because(error, last_error(), "cannot run " COMMAND_PATH);
}

static int serve_connection(void)
{
	struct error error;

	hand_over(&error);
	if (access_reply(STDIN_FILENO, ACCESS_REFUSED, error.text) != -ENOTSOCK)
		return EXIT_SUCCESS;
	fputs(usage, stderr);
	return EXIT_USAGE;
}

/* Anybody may connect, so that a change of user_group counts at once. */
static int open_listener(void)
{
	const struct sockaddr_un address = { AF_UNIX, ACCESS_SOCKET_PATH };
	cleanup_close int fd = or_errno(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));

	if (fd < 0)
		return fd;
	if (!socket_remove_stale(ACCESS_SOCKET_PATH))
		return -EADDRINUSE;
	umask(0111);
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return last_error();
	umask(022);
	return take_fd(&fd);
}

/* Each connection has a process in a session of its own, which goes on if the listener is stopped. */
static int listen_for_members(void)
{
	int listener = open_listener();

	if (listener < 0) {
		log_line("cannot listen on " ACCESS_SOCKET_PATH ": %s", strerror(-listener));
		return EXIT_FAILURE;
	}
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		cleanup_close int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (connection < 0) {
			sleep_ms(ACCEPT_RETRY_MS);
		} else if (child_fork(CHILD_OWN_SESSION) == 0) {
			detach_stdio();
			_exit(dup2(connection, STDIN_FILENO) < 0 ? EXIT_FAILURE : serve_connection());
		}
	}
}

int main(int argc, char **argv)
{
	bool listens = argc == 2 && streq(argv[1], "--listen");

	if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "--version")))
		return fputs(streq(argv[1], "--help") ? usage : "quietus-access " VERSION "\n", stdout) < 0;
	if (getuid() != 0) {
		log_line("quietus-access needs root");
		return EXIT_NOT_ROOT;
	}
	if (argc > 1 && !listens) {
		fputs(usage, stderr);
		return EXIT_USAGE;
	}
	ensure_stdio();
	return listens ? listen_for_members() : serve_connection();
}
