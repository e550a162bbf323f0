#include "daemon/server/server.h"

#include <sys/sendfile.h>
#include <sys/socket.h>

#include "common/base/text/quantity.h"
#include "daemon/server/dispatch.h"

#define MAX_CONNECTIONS_OF_USER 128
/* Beyond this only root and the daemon's user are let in. */
#define MAX_CONNECTIONS 512
#define ANY_USER ((uid_t)-1)
/* The replies that one user has yet to read may take this fraction of worker_memory. Small ones always pass. */
#define UNREAD_FRACTION 16
#define SMALL_REPLY_BYTES (64 * KIB)
#define MAX_REQUEST_BYTES (64 * KIB)
/* For sending a whole request, and again for taking a whole reply. */
#define PATIENCE_NS (30 * NS_PER_SECOND)

struct connection {
	struct job job; /* first, so that a job is its connection */
	struct server *server;
	struct peer peer;
	struct wire wire;
	struct event *event;
	int64_t deadline_ns;
	bool parent, busy, closing;

	json_t *request;
	int reply_fd;
	off_t reply_sent;
	uint64_t reply_bytes; /* 0 unless it is being sent */
};

struct server {
	struct event_base *loop;
	struct jobs *jobs;
	const struct service *service;
	struct access access;
	struct event *listener, *pause;
	VEC(struct connection *) connections;
	bool cancelled;
};

static void on_ready(evutil_socket_t fd, short what, void *context);

static void connection_free(struct connection *connection)
{
	struct server *server = connection->server;

	vec_each(slot, &server->connections)
		if (*slot == connection)
			*slot = server->connections.items[--server->connections.count];
	if (connection->parent)
		event_base_loopbreak(server->loop);
	event_free(connection->event);
	wire_clear(&connection->wire);
	json_decref(connection->request);
	closep(&connection->reply_fd);
	free(connection);
}

static void wait_for(struct connection *connection, short what)
{
	int64_t left_ns = MAX(connection->deadline_ns - clock_monotonic_ns(), 0);
	struct timeval timeout = { left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND / 1000 };

	event_assign(connection->event, connection->server->loop, connection->wire.fd, what, on_ready, connection);
	event_add(connection->event, connection->parent ? NULL : &timeout);
}

/* A connection whose reply could not be made is closed. */
static void start_reply(struct connection *connection)
{
	json_decref(TAKE(connection->request));
	fd_list_close(&connection->wire.fds);
	if (connection->reply_fd < 0 || connection->server->cancelled) {
		connection_free(connection);
		return;
	}
	connection->reply_sent = 0;
	connection->deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
	wait_for(connection, EV_WRITE);
}

static void run_request(struct job *job)
{
	struct connection *connection = (struct connection *)job;
	struct request request = { connection->request, &connection->wire.fds, connection->wire.fd, connection->peer };

	connection->reply_fd = request_answer(connection->server->service, &request);
}

/* A reply is a file in memory until its last byte has gone. One alone may be of any size. */
static void bound_unread_replies(struct connection *connection)
{
	const struct server *server = connection->server;
	uint64_t size = (uint64_t)MAX(lseek(connection->reply_fd, 0, SEEK_END), 0), unread = 0;
	struct error err;

	if (size <= SMALL_REPLY_BYTES)
		return;
	vec_each(slot, &server->connections)
		if ((*slot)->peer.uid == connection->peer.uid)
			unread += (*slot)->reply_bytes;
	if (!unread || unread + size <= server->service->worker.memory_bytes / UNREAD_FRACTION) {
		connection->reply_bytes = size;
		return;
	}
	error_format(&err, -EBUSY, "you have %s of answers still to read; read them, then ask again",
		     format_size(unread).text);
	close(connection->reply_fd);
	connection->reply_fd = request_refuse(&err);
}

static void finish_request(struct job *job)
{
	struct connection *connection = (struct connection *)job;

	connection->busy = false;
	bound_unread_replies(connection);
	start_reply(connection);
}

static void read_request(struct connection *connection)
{
	struct error err;
	int r = wire_next(&connection->wire, MAX_REQUEST_BYTES, &connection->request, &err);

	if (r > 0) {
		connection->busy = true;
		connection->job.lane = request_lane(connection->request);
		jobs_add(connection->server->jobs, &connection->job);
	} else if (r < 0) {
		connection->closing = r == -EMSGSIZE;
		connection->reply_fd = request_refuse(&err);
		start_reply(connection);
	} else if (connection->wire.ended) {
		connection_free(connection);
	} else {
		wait_for(connection, EV_READ);
	}
}

static void send_reply(struct connection *connection)
{
	ssize_t sent;

	while ((sent = sendfile(connection->wire.fd, connection->reply_fd, &connection->reply_sent, GIB)) > 0)
		continue;
	if (sent < 0 && errno == EAGAIN) {
		wait_for(connection, EV_WRITE);
	} else if (sent < 0 || connection->closing) {
		connection_free(connection);
	} else {
		closep(&connection->reply_fd);
		connection->reply_bytes = 0;
		connection->deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
		read_request(connection);
	}
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
	struct connection *connection = context;
	int r = what & EV_READ ? wire_fill(&connection->wire) : 0;

	if (what & EV_TIMEOUT || (r < 0 && r != -EAGAIN))
		connection_free(connection);
	else if (what & EV_WRITE)
		send_reply(connection);
	else
		read_request(connection);
}

static void add_connection(struct server *server, int fd, struct peer peer, bool parent)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));

	*connection = (struct connection){
		.job = { run_request, finish_request, peer.uid, peer.right != RIGHT_CHANGE },
		.server = server,
		.peer = peer,
		.wire = { .fd = fd },
		.event = event_new(server->loop, fd, 0, on_ready, connection),
		.deadline_ns = clock_monotonic_ns() + PATIENCE_NS,
		.parent = parent,
		.reply_fd = -1,
	};
	vec_push(&server->connections, connection);
	wait_for(connection, EV_READ);
}

/* The line fits the empty buffer of a socket, so a refusal costs no connection and no wait. */
static void send_refusal(int fd, const struct error *err)
{
	json_auto_t *reply = wire_error(err);

	wire_send(fd, reply, NULL, NULL);
}

static const struct error too_many = { -EBUSY, "profd has too many connections; close some of yours, and try again" };

/* Closes the user's connection that has kept us waiting longest. False if all are waiting for us. */
static bool close_idle(struct server *server, uid_t uid)
{
	struct connection *slowest = NULL;

	vec_each(slot, &server->connections)
		if ((uid == ANY_USER || (*slot)->peer.uid == uid) && !(*slot)->busy &&
		    (!slowest || (*slot)->deadline_ns < slowest->deadline_ns))
			slowest = *slot;
	if (!slowest)
		return false;
	if (slowest->reply_fd < 0)
		send_refusal(slowest->wire.fd, &too_many);
	connection_free(slowest);
	return true;
}

static bool make_room(struct server *server, struct peer peer)
{
	size_t own = 0;

	vec_each(slot, &server->connections)
		own += (*slot)->peer.uid == peer.uid;
	if (own < MAX_CONNECTIONS_OF_USER &&
	    (server->connections.count < MAX_CONNECTIONS || peer.right == RIGHT_CHANGE))
		return true;
	return close_idle(server, peer.uid);
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
	event_add(((struct server *)context)->listener, NULL);
}

static void on_connect(evutil_socket_t listener, short what, void *context)
{
	struct server *server = context;
	CLEANUP(closep) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct error err;
	struct peer peer;

	if (fd < 0) {
		if (errno != EMFILE && errno != ENFILE)
			return;
		/* Out of descriptors. New clients wait in the kernel's backlog meanwhile. */
		if (!close_idle(server, ANY_USER)) {
			event_del(server->listener);
			event_add(server->pause, &(struct timeval){ .tv_usec = 100000 });
		}
	} else if (access_admit(&server->access, fd, &peer, &err) < 0) {
		send_refusal(fd, &err);
	} else if (!make_room(server, peer)) {
		send_refusal(fd, &too_many);
	} else {
		add_connection(server, TAKE_FD(fd), peer, false);
	}
}

struct server *server_new(struct event_base *loop, struct jobs *jobs, const struct service *service)
{
	struct server *server = xcalloc(1, sizeof(*server));

	*server = (struct server){ .loop = loop, .jobs = jobs, .service = service };
	return server;
}

void server_listen(struct server *server, int fd)
{
	access_init(&server->access, server->service->config->now->group);
	if (!server->access.group_exists)
		log_line("there is no group '%s', so only root and our own user may ask", server->access.group);
	server->listener = event_new(server->loop, fd, EV_READ | EV_PERSIST, on_connect, server);
	server->pause = evtimer_new(server->loop, on_pause_over, server);
	event_add(server->listener, NULL);
}

void server_adopt_parent(struct server *server, int fd)
{
	evutil_make_socket_nonblocking(fd);
	evutil_make_socket_closeonexec(fd);
	add_connection(server, fd, (struct peer){ geteuid(), RIGHT_CHANGE }, true);
}

void server_cancel(struct server *server)
{
	server->cancelled = true;
	vec_each(slot, &server->connections)
		shutdown((*slot)->wire.fd, SHUT_RDWR);
}

void server_free(struct server *server)
{
	while (server->connections.count)
		connection_free(server->connections.items[0]);
	vec_clear(&server->connections);
	if (server->listener) {
		event_free(server->listener);
		event_free(server->pause);
	}
	free(server);
}
