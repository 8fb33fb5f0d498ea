/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-nri: has containerd or CRI-O add quietus-hook to every pod's containers. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>

#include "connection.h"
#include "engine/cri.h"
#include "format/oci.h"
#include "install.h"
#include "run/store.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/log.h"
#include "sys/loop.h"
#include "sys/unix_socket.h"
#include "worker.h"

#define SOCKET_PATH "/var/run/nri/nri.sock"
#define EXIT_USAGE 2

static const char usage[] =
	"Usage: quietus-nri [--socket=PATH] [--skip-runtimes=LIST] [--metrics=FILE]\n"
	"       quietus-nri --check\n"
	"       quietus-nri --install=DIRECTORY [-- COMMAND...]\n"
	"\n"
	"An NRI plugin that puts the containers of every pod under quietus.\n"
	"\n"
	"  --socket=PATH         the engine's NRI socket (" SOCKET_PATH ")\n"
	"  --skip-runtimes=LIST  leave out pods whose runtime handler contains one of these words\n"
	"                        (" SANDBOXED_RUNTIMES ")\n"
	"  --metrics=FILE        write the metrics there every 30 seconds, for node_exporter\n"
	"  --check               say whether the plugin answers and is connected; exit with 1 if not\n"
	"  --install=DIRECTORY   in a privileged pod: copy quietus to the node, and run COMMAND there\n";

static int check(const struct store *store)
{
	char message[PLUGIN_STATUS_SIZE];
	int r = plugin_status_read(store, message);

	if (r == -ESRCH)
		puts("quietus-nri is not running");
	else if (r < 0 && r != -ETIMEDOUT)
		printf("cannot read %s: %s\n", store->run_path, strerror(-r));
	else
		puts(message);
	return r > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int install_and_run(const char *directory, char **command)
{
	struct error error;

	if (install_on_node(directory, &error) == 0) {
		if (!command[0])
			return EXIT_SUCCESS;
		execvp(command[0], command);
		error_set(&error, last_error(), "cannot run %s on the node", command[0]);
	}
	log_line("%s", error.text);
	return EXIT_FAILURE;
}

/* The engine needs no farewell: it drops a plugin whose socket closes. */
static _Noreturn void stop(void)
{
	periodic_stop();
	_exit(EXIT_SUCCESS);
}

static void answer_check(struct watch *listener, uint32_t events)
{
	int fd = socket_accept(listener->fd);

	close_fd(&fd);
}

static int listen_for_checks(const struct store *store)
{
	static struct watch listener = { .ready = answer_check };

	listener.fd = plugin_status_listen(store);
	return listener.fd < 0 ? listener.fd : watch_set(&listener, EPOLLIN);
}

/* Returns the descriptor of its status. */
static int prepare(const struct store *store, struct error *error)
{
	int status, r;

	if (store->rootless)
		return fail(error, -EPERM, "quietus-nri needs root");
	r = loop_open() ?: loop_handle_signals(stop, (const int[]){ SIGPIPE, 0 });
	if (r < 0)
		return fail_because(error, r, "cannot start");
	status = plugin_status_open(store);
	if (status == -EWOULDBLOCK)
		return fail(error, status, "another quietus-nri runs on this node");
	r = status < 0 ? status : listen_for_checks(store);
	return r < 0 ? store_fail(store, STORE_RUN, r, error) : status;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "skip-runtimes", required_argument, NULL, 'r' },
		{ "metrics", required_argument, NULL, 'm' },
		{ "install", required_argument, NULL, 'i' },
		{ "check", no_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{},
	};
	struct service service = { INSTALLED(HOOK_PATH), SANDBOXED_RUNTIMES };
	const char *socket_path = SOCKET_PATH, *metrics_file = NULL, *directory = NULL;
	struct error error;
	struct store store;
	int status;

	ensure_stdio();
	store_locate(&store);
	for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;)
		switch (option) {
		case 's':
			socket_path = optarg;
			break;
		case 'r':
			service.sandboxed = optarg;
			break;
		case 'm':
			metrics_file = optarg;
			break;
		case 'i':
			directory = optarg;
			break;
		case 'c':
			return check(&store);
		case 'h':
		case 'v':
			return fputs(option == 'h' ? usage : "quietus-nri " VERSION "\n", stdout) < 0;
		default:
			return EXIT_USAGE;
		}
	if (directory)
		return install_and_run(directory, argv + optind);
	if (optind < argc) {
		log_line("quietus-nri takes a command only after --install; see --help");
		return EXIT_USAGE;
	}
	status = prepare(&store, &error);
	if (status < 0) {
		log_line("%s", error.text);
		return EXIT_FAILURE;
	}
	if (metrics_file)
		make_parents(metrics_file, 0755);
	connection_start(&service, socket_path, status);
	periodic_start(metrics_file);
	for (;;)
		loop_turn();
}
