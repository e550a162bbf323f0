#include "daemon/worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/child.h"
#include "common/base/text/quantity.h"
#include "store/recovery.h"

#define MAX_WANT_BYTES (64 * KIB)
#define MAX_OUTPUT_BYTES (256 * MIB)
#define MAX_SMALL_REPLY_BYTES (16 * MIB)

static int send_request(const struct worker_setup *setup, const struct worker_request *request, int channel,
			int reply_fd, const struct fd_list *outputs, struct error *err)
{
	json_auto_t *message = wire_request(methods[request->method].name, request->params);
	int descriptors[WIRE_MAX_FDS] = { reply_fd };
	struct fd_list fds = { descriptors, 1 };

	if (request->database && setup->copied_format) {
		descriptors[fds.count++] = setup->copy_fd;
		json_put(message, "copied_format", json_count(setup->copied_format));
	}
	for (size_t i = 0; request->files && i < request->files->count && fds.count < WIRE_MAX_FDS; i++)
		descriptors[fds.count++] = request->files->items[i];
	for (size_t i = 0; i < outputs->count && fds.count < WIRE_MAX_FDS; i++)
		descriptors[fds.count++] = outputs->items[i];
	json_put(message, "memory", json_count(setup->memory_bytes));
	if (request->daemon)
		json_object_set(message, "daemon", request->daemon);
	return wire_send(channel, message, &fds, err);
}

static int provide_files(const struct worker_request *request, struct wire *channel, struct error *err)
{
	for (;;) {
		CLEANUP(fd_list_close) struct fd_list files = { 0 };
		json_auto_t *want = NULL, *here = json_object();
		int r = wire_next(channel, MAX_WANT_BYTES, &want, err);

		if (r <= 0)
			return r;
		if (request->provide && streq(json_get_text(want, "want"), "keep")) {
			files = channel->fds;
			channel->fds = (struct fd_list){ 0 };
		}
		if (request->provide)
			request->provide(request->context, want, &files);
		if (wire_send(channel->fd, here, &files, err) < 0)
			return err->code;
	}
}

/* Returns when the worker has closed its channel, which it does only as it ends. */
static int serve(const struct worker_setup *setup, const struct worker_request *request, struct wire *channel,
		 struct error *err)
{
	int64_t deadline_ns = clock_monotonic_ns() + setup->timeout_ns;

	while (!channel->ended) {
		struct pollfd fds[] = { { channel->fd, POLLIN }, { request->cancel_fd, 0 } };
		int64_t left_ns = deadline_ns - clock_monotonic_ns();

		if (left_ns <= 0)
			return error_set(
				err, -ETIMEDOUT,
				"the worker took over %s; narrow the request, or raise worker_timeout in profd.conf",
				format_duration(setup->timeout_ns).text);
		poll(fds, ARRAY_SIZE(fds), (int)(left_ns / NS_PER_MS + 1));
		if (fds[1].revents)
			return error_set(err, -ECANCELED, "the request was cancelled");
		if (!fds[0].revents)
			continue;

		int r = wire_fill(channel);
		if (r < 0)
			return error_set(err, r, "cannot hear the worker: %m");
		if (provide_files(request, channel, err) < 0)
			return err->code;
	}
	return 0;
}

/* The worker inherits our own limits, which may be the lower ones. */
static int blame_memory(const struct worker_setup *setup, struct error *err)
{
	struct rlimit data, space;

	getrlimit(RLIMIT_DATA, &data);
	getrlimit(RLIMIT_AS, &space);

	const uint64_t inherited = MIN(data.rlim_max, space.rlim_cur);
	const char *remedy = setup->has_config_file ? "raise worker_memory in profd.conf"
						    : "give it to a daemon with a higher worker_memory";

	if (inherited < setup->memory_bytes)
		remedy = "raise the limit of ulimit -d or -v, or of LimitDATA or LimitAS";
	return error_set(err, -ECHILD, "the worker needed over %s of memory; narrow the request, or %s",
			 format_size(MIN(inherited, setup->memory_bytes)).text, remedy);
}

static int check_exit(const struct worker_setup *setup, int status, struct error *err)
{
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		return error_set(
			err, -ETIMEDOUT,
			"the client took too long to supply files; try again, or raise worker_timeout in profd.conf");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
		return error_set(err, -ECHILD,
				 "the worker died (Killed), as happens when its host or cgroup runs short of memory; "
				 "the daemon and its data are unharmed, so free some memory and try again");
	if (WIFSIGNALED(status))
		return error_set(err, -ECHILD,
				 "the worker died (%s); the daemon and its data are unharmed, so try again",
				 sigdescr_np(WTERMSIG(status)));
	if (WEXITSTATUS(status) == EXIT_NO_MEMORY)
		return blame_memory(setup, err);
	if (WEXITSTATUS(status))
		return error_set(err, -ECHILD, "the worker failed with status %d; see the daemon's log",
				 WEXITSTATUS(status));
	return 0;
}

/* Its descriptors close a moment before it has exited. One that lingers is killed. */
static int reap(pid_t pid, bool kill_now)
{
	for (int64_t waited_us = 0, pause_us = 50; !kill_now && waited_us < 10000000; pause_us += pause_us / 4) {
		int status;

		if (waitpid(pid, &status, WNOHANG) == pid)
			return status;
		usleep((useconds_t)pause_us);
		waited_us += pause_us;
	}
	kill(pid, SIGKILL);
	return child_wait(pid);
}

static int read_reply(int fd, size_t limit, json_t **ret, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes line = { 0 };
	int r = pread_file(fd, limit, &line);

	if (r < 0)
		return error_set(err, r, "cannot read the worker's answer: %m");

	json_auto_t *reply = json_loadb((const char *)line.items, line.count, 0, NULL);
	return wire_unwrap(reply, ret, err);
}

int worker_call(const struct worker_setup *setup, const struct worker_request *request, struct error *err)
{
	char *const argv[] = { (char *)"profd-worker", (char *)request->database, NULL };
	CLEANUP(wire_clear) struct wire channel = { .fd = -1 };
	CLEANUP(closep) int reply_fd = memory_file(NULL, 0);
	CLEANUP(fd_list_close) struct fd_list outputs = { 0 };
	json_auto_t *result = NULL;
	pid_t pid;

	if (reply_fd < 0)
		return error_set(err, reply_fd, "cannot make room for an answer: %m");
	for (size_t i = 0; i < ARRAY_SIZE(request->outputs) && request->outputs[i]; i++) {
		const int output = memory_file(NULL, 0);

		if (output < 0)
			return error_set(err, output, "cannot make room for an answer: %m");
		vec_push(&outputs, output);
	}
	if (child_start(setup->program_fd, argv, &pid, &channel.fd, err) < 0)
		return err->code;

	/* A worker that does not read must not hold us in a send. */
	setsockopt(channel.fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ .tv_sec = 5 }, sizeof(struct timeval));

	int r = send_request(setup, request, channel.fd, reply_fd, &outputs, err);
	if (r == 0)
		r = serve(setup, request, &channel, err);

	int status = reap(pid, r < 0 && r != -EPIPE);
	if ((r == 0 || r == -EPIPE) && check_exit(setup, status, err) < 0)
		return err->code;
	/* An error is short, so a long reply stays unread. */
	if (r == 0 && request->database && setup->store &&
	    read_reply(reply_fd, 4 * KIB, &result, &(struct error){ 0 }) == -EUCLEAN)
		store_suspect(setup->store);
	for (size_t i = 0; i < outputs.count && r == 0; i++)
		if ((r = pread_file(outputs.items[i], MAX_OUTPUT_BYTES, request->outputs[i])) < 0)
			return error_set(err, r, "cannot read the worker's answer: %m");
	return r < 0 ? r : TAKE_FD(reply_fd);
}

int worker_ask(const struct worker_setup *setup, const struct worker_request *request, json_t **ret, struct error *err)
{
	CLEANUP(closep) int fd = worker_call(setup, request, err);

	return fd < 0 ? fd : read_reply(fd, MAX_SMALL_REPLY_BYTES, ret, err);
}
