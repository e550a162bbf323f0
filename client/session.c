#include "client/session.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/base/child.h"
#include "common/base/text/quantity.h"

#define MAX_REPLY_BYTES (2 * GIB)

int session_connect(struct session *session, const char *socket_path, struct error *err)
{
	int fd = wire_connect(socket_path, err);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_set(err, fd,
				 "no daemon is listening on %s; start profd, name its socket with --socket, %s",
				 socket_path,
				 access("profd.db", F_OK) == 0 ? "or read the recording here with --db profd.db"
							       : "or do without one: profctl record -- COMMAND");
	if (fd == -EACCES)
		return error_set(err, fd,
				 "no permission to use %s; run as root, or join the daemon's group with `sudo usermod "
				 "-aG profd $USER` and log in again",
				 socket_path);
	if (fd < 0)
		return fd;
	*session = (struct session){ .wire.fd = fd };
	return 0;
}

int session_start_child(struct session *session, const char *role, const char *const *arguments, struct error *err)
{
	CLEANUP(closep) int program = child_open_program("profd", "../sbin", err);
	CLEANUP(strings_clear) struct strings argv = { 0 };

	if (program < 0)
		return program;
	vec_push(&argv, xstrdup("profd"));
	vec_push(&argv, xasprintf("--child=%s", role));
	for (; *arguments; arguments++)
		vec_push(&argv, xstrdup(*arguments));
	vec_push(&argv, NULL);
	return child_start(program, argv.items, &session->child, &session->wire.fd, err);
}

/* Serves files until the answer begins to come. */
static void wait_for_answer(const struct session *session, const char *method, const struct file_server *server,
			    struct wire *requests)
{
	int64_t start_ns = clock_monotonic_ns(), shown = 0;
	struct error ignored;

	while (!session->wire.buffer.count) {
		struct pollfd fds[] = { { session->wire.fd, POLLIN }, { requests->fd, POLLIN } };

		if (poll(fds, ARRAY_SIZE(fds), 1000) > 0 && fds[0].revents)
			break;
		if (fds[1].revents &&
		    (wire_fill(requests) < 0 || requests->ended || file_server_answer(server, requests, &ignored) < 0))
			closep(&requests->fd);

		int64_t seconds = (clock_monotonic_ns() - start_ns) / NS_PER_SECOND;
		if (seconds > shown && isatty(STDERR_FILENO))
			fprintf(stderr, "\r%s: working for %s\033[K", method,
				format_duration((shown = seconds) * NS_PER_SECOND).text);
	}
	if (shown)
		fputs("\r\033[K", stderr);
}

/* `r` is the outcome of sending the request. */
static int take_answer(struct session *session, const char *method, int r, const struct file_server *files,
		       struct wire *requests, json_t **ret, struct error *err)
{
	json_auto_t *reply = NULL;

	/* A profd that refuses us has said why before closing. */
	if (r < 0 && r != -EPIPE && r != -ECONNRESET)
		return r;
	wait_for_answer(session, method, files, requests);
	r = wire_receive(&session->wire, MAX_REPLY_BYTES, &reply, err);
	if (r == -EPIPE)
		return error_set(err, r, "profd stopped before it answered; see its log, and try again");
	if (r < 0)
		return err->code = -EPROTO;
	return wire_unwrap(reply, ret, err);
}

int session_call(struct session *session, const char *method, json_t *params, const struct file_server *files,
		 json_t **ret, struct error *err)
{
	json_auto_t *request = wire_request(method, params);
	int ends[2] = { -1, -1 };

	if (files && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "cannot create a socket: %m");

	CLEANUP(wire_clear) struct wire requests = { .fd = ends[0] };
	int r = wire_send(session->wire.fd, request, files ? &(struct fd_list){ ends + 1, 1 } : NULL, err);
	closep(&ends[1]);
	return take_answer(session, method, r, files, &requests, ret, err);
}

int session_call_with_file(struct session *session, const char *method, json_t *params, int fd, json_t **ret,
			   struct error *err)
{
	json_auto_t *request = wire_request(method, params);
	int r = wire_send(session->wire.fd, request, fd < 0 ? NULL : &(struct fd_list){ &fd, 1 }, err);

	return take_answer(session, method, r, NULL, &(struct wire){ .fd = -1 }, ret, err);
}

int session_finish(struct session *session, struct error *err)
{
	json_auto_t *last_word = NULL, *result = NULL;

	if (!session->child)
		return 0;
	shutdown(session->wire.fd, SHUT_WR);
	wire_receive(&session->wire, MAX_REPLY_BYTES, &last_word, NULL);

	int status = child_wait(session->child);
	session->child = 0;
	if (last_word)
		return wire_unwrap(last_word, &result, err);
	return status ? error_set(err, -ECHILD, "profd ended abnormally (wait status %d)", status) : 0;
}

void session_clear(struct session *session)
{
	wire_clear(&session->wire);
	if (session->child)
		child_wait(session->child);
	session->child = 0;
}
