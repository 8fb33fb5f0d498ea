/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-nri: has containerd or CRI-O add quietus-hook to every pod's containers. */
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "engine/cri.h"
#include "format/oci.h"
#include "install.h"
#include "mux.h"
#include "run/store.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/log.h"
#include "sys/loop.h"
#include "sys/unix_socket.h"
#include "worker.h"

#define RECONNECT_MS 500
#define HANDSHAKE_LIMIT_MS MINUTE_MS
/* The engine has given up on a reply by then. */
#define SEND_LIMIT_MS (2 * SECOND_MS)
/* Reading must never stop: containerd has no timeout for sending a request of over about 200 KiB. */
#define READS_PER_TURN 64

#define HOW_TO_ENABLE                                                                                        \
	"If the engine runs, its NRI is off. For containerd, set `disable = false` under "                   \
	"[plugins.\"io.containerd.nri.v1.nri\"] in its config.toml. "                                        \
	"For CRI-O, set `enable_nri = true` under [crio.nri]. Then restart the engine."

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

static struct {
	const struct service *service;
	const char *path;
	int status;
	uint64_t reported; /* a hash of the last report */
	bool synchronized;
	struct watch watch;
	struct timer timer; /* for the next attempt, or the end of the handshake's time */
	struct mux_reader reader;
} connection;

static printf_like(1, 2) void report(const char *format, ...)
{
	char buffer[PLUGIN_STATUS_SIZE];
	struct text text = TEXT(buffer);
	uint64_t hash;

	text_add_varargs(&text, format);
	hash = string_hash(HASH_SEED, buffer);
	if (hash == connection.reported)
		return;
	connection.reported = hash;
	plugin_status_set(connection.status, connection.synchronized, buffer);
	log_line("%s", buffer);
}

static void disconnect(int code)
{
	watch_close(&connection.watch);
	mux_reader_reset(&connection.reader);
	if (!connection.synchronized)
		adoption_forget();
	connection.synchronized = false;
	report("the connection to %s has ended: %s", connection.path, strerror(-code));
	timer_set(&connection.timer, now_ms() + RECONNECT_MS);
}

static int send_all(ProtobufCBinaryData bytes)
{
	struct pollfd writable = { .fd = connection.watch.fd, .events = POLLOUT };
	uint64_t deadline_ms = now_ms() + SEND_LIMIT_MS;

	for (size_t done = 0; done < bytes.len;) {
		int r = or_errno(send(writable.fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL));

		if (r >= 0)
			done += (size_t)r;
		else if (r != -EAGAIN)
			return r;
		else if (poll(&writable, 1, timeout_until(deadline_ms)) == 0)
			return -ETIMEDOUT;
	}
	return 0;
}

static int serve(const struct frame *request)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct answer answer;
	int r = service_answer(connection.service, &scratch, request, &answer);

	if (r == 0)
		r = send_all(answer.packets);
	if (r < 0 || !answer.running)
		return r;
	adoption_add(answer.running);
	if (answer.synchronized) {
		connection.synchronized = true;
		timer_set(&connection.timer, NEVER);
		report("connected to %s", connection.path);
	}
	if (connection.synchronized)
		adoption_start(connection.service);
	return 0;
}

static int receive(void)
{
	uint8_t *space;
	size_t wanted = mux_reader_space(&connection.reader, &space);
	int r = or_errno(read(connection.watch.fd, space, wanted));
	const struct frame *frame;

	if (r <= 0)
		return r ?: -ECONNRESET;
	r = mux_reader_advance(&connection.reader, (size_t)r, &frame);
	if (r < 0 || !frame)
		return r;
	/* The reply to the registration says nothing new: an engine that refuses it closes the socket. */
	if (connection.reader.connection == MUX_PLUGIN && frame->type == FRAME_REQUEST)
		r = serve(frame);
	mux_reader_end_frame(&connection.reader);
	return r;
}

static void ready(struct watch *watch, uint32_t events)
{
	int r = 0;

	for (int i = 0; r == 0 && i < READS_PER_TURN; i++)
		r = receive();
	if (r < 0 && r != -EAGAIN)
		disconnect(r);
}

static void try_to_connect(void)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData registration;
	int r = socket_connect(connection.path);

	connection.watch = (struct watch){ .fd = r, .ready = ready };
	timer_set(&connection.timer, now_ms() + (r < 0 ? RECONNECT_MS : HANDSHAKE_LIMIT_MS));
	if (r < 0) {
		report("cannot connect to %s: %s. %s", connection.path, strerror(-r),
		       r == -ENOENT || r == -ECONNREFUSED ? HOW_TO_ENABLE : "");
		return;
	}
	report("registering with the engine at %s", connection.path);
	r = watch_set(&connection.watch, EPOLLIN);
	if (r == 0)
		r = service_register(&scratch, &registration);
	if (r == 0)
		r = send_all(registration);
	if (r < 0)
		disconnect(r);
}

static void timer_due(struct timer *timer)
{
	if (connection.watch.fd >= 0)
		disconnect(-ETIMEDOUT);
	else
		try_to_connect();
}

/* The connection is made again whenever it ends. `status` is from plugin_status_open(), and is kept up to
 * date. */
static void connection_start(const struct service *service, const char *socket_path, int status)
{
	connection.service = service;
	connection.path = socket_path;
	connection.status = status;
	connection.timer.fire = timer_due;
	try_to_connect();
}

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

/* No message to the engine is needed: it drops a plugin whose socket closes. */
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
	r = loop_open();
	if (r == 0)
		r = loop_handle_signals(stop, (const int[]){ SIGPIPE, 0 });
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
