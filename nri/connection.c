/* SPDX-License-Identifier: Apache-2.0 */
#include "connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "adoption.h"
#include "mux.h"
#include "run/store.h"
#include "sys/log.h"
#include "sys/loop.h"
#include "sys/unix_socket.h"

#define RECONNECT_MS 500
#define HANDSHAKE_LIMIT_MS MINUTE_MS
/* The engine has given up on a reply by then. */
#define SEND_LIMIT_MS (2 * SECOND_MS)
#define READS_PER_TURN 64

#define HOW_TO_ENABLE                                                                                        \
	"If the engine runs, its NRI is off. For containerd, set `disable = false` under "                   \
	"[plugins.\"io.containerd.nri.v1.nri\"] in its config.toml. "                                        \
	"For CRI-O, set `enable_nri = true` under [crio.nri]. Then restart the engine."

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
	int r = service_answer(connection.service, &scratch, request, &answer) ?: send_all(answer.packets);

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
	r = watch_set(&connection.watch, EPOLLIN) ?: service_register(&scratch, &registration) ?: send_all(registration);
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

void connection_start(const struct service *service, const char *socket_path, int status)
{
	connection.service = service;
	connection.path = socket_path;
	connection.status = status;
	connection.timer.fire = timer_due;
	try_to_connect();
}
