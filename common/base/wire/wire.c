#include "common/base/wire/wire.h"

#include <sys/socket.h>

#include "common/base/text/quantity.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
};

/* The error codes of the protocol. Any other errno is "failed". */
static const struct {
	const char *name;
	int code;
} error_codes[] = {
	{ "usage", -EUSAGE },	    { "damaged", -EUCLEAN },	{ "not-found", -ENOENT },
	{ "no-samples", -ENODATA }, { "ambiguous", -ENOTUNIQ }, { "forbidden", -EACCES },
	{ "busy", -EBUSY },	    { "timeout", -ETIMEDOUT },	{ "failed", -EIO },
};

void wire_clear(struct wire *wire)
{
	closep(&wire->fd);
	bytes_clear(&wire->buffer);
	fd_list_close(&wire->fds);
}

int wire_fill(struct wire *wire)
{
	vec_reserve(&wire->buffer, 4096);

	union control control;
	struct iovec room = { wire->buffer.items + wire->buffer.count, wire->buffer.capacity - wire->buffer.count };
	struct msghdr message = {
		.msg_iov = &room, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)
	};
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(wire->fd, &message, MSG_CMSG_CLOEXEC));

	if (size < 0 && errno != ECONNRESET)
		return -errno;
	if (size <= 0) {
		wire->ended = true;
		return 0;
	}
	wire->buffer.count += (size_t)size;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			vec_push(&wire->fds, fd);
		}
	}
	return message.msg_flags & MSG_CTRUNC || wire->fds.count > WIRE_MAX_FDS ? -EMFILE : 0;
}

int wire_next(struct wire *wire, size_t limit, json_t **ret, struct error *err)
{
	struct bytes *buffer = &wire->buffer;

	if (!buffer->count)
		return 0;

	const uint8_t *newline = memchr(buffer->items + wire->searched, '\n', buffer->count - wire->searched);
	size_t length = newline ? (size_t)(newline - buffer->items) + 1 : buffer->count;
	if (length > limit)
		return error_set(err, -EMSGSIZE, "a message may be at most %s long", format_size(limit).text);
	if (!newline && !wire->ended) {
		wire->searched = buffer->count;
		return 0;
	}

	json_error_t problem;
	json_auto_t *message = json_loadb((const char *)buffer->items, length, JSON_REJECT_DUPLICATES, &problem);
	vec_drop_first(buffer, length);
	wire->searched = 0;
	if (!json_is_object(message))
		return error_set(err, -EUSAGE, "expected one JSON object on a line: %s",
				 message ? "this is an array" : problem.text);
	*ret = TAKE(message);
	return 1;
}

int wire_receive(struct wire *wire, size_t limit, json_t **ret, struct error *err)
{
	for (;;) {
		int r = wire_next(wire, limit, ret, err);

		if (r)
			return MIN(r, 0);
		if (wire->ended)
			return error_set(err, -EPIPE, "the connection was closed without an answer");
		r = wire_fill(wire);
		if (r < 0)
			return error_set(err, r, "cannot receive a message: %m");
	}
}

static int append_piece(const char *piece, size_t size, void *out)
{
	bytes_append(out, piece, size);
	return 0;
}

void wire_encode(const json_t *message, struct bytes *out)
{
	json_dump_callback(message, append_piece, out, JSON_STYLE);
	bytes_append(out, "\n", 1);
}

int wire_send(int fd, const json_t *message, const struct fd_list *fds, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes line = { 0 };
	union control control = { 0 };

	wire_encode(message, &line);

	struct iovec rest = { line.items, line.count };
	struct msghdr packet = { .msg_iov = &rest, .msg_iovlen = 1 };
	if (fds && fds->count) {
		size_t size = MIN(fds->count, WIRE_MAX_FDS) * sizeof(int);

		control.header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
		memcpy(control.space + CMSG_LEN(0), fds->items, size);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(size);
	}
	while (rest.iov_len) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &packet, MSG_NOSIGNAL));

		if (sent < 0)
			return error_set(err, -errno, "cannot send a message: %m");
		rest = (struct iovec){ (uint8_t *)rest.iov_base + sent, rest.iov_len - (size_t)sent };
		packet.msg_control = NULL;
		packet.msg_controllen = 0;
	}
	return 0;
}

json_t *wire_request(const char *method, json_t *params)
{
	return json_pack("{si ss sO*}", "version", WIRE_VERSION, "method", method, "params", params);
}

json_t *wire_result(json_t *result)
{
	return json_pack("{si sO}", "version", WIRE_VERSION, "result", result);
}

json_t *wire_error(const struct error *error)
{
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(error_codes) && error_codes[i].code != error->code)
		i++;
	return json_pack("{si s{ss so}}", "version", WIRE_VERSION, "error", "code", error_codes[i].name, "message",
			 json_text(error->message));
}

int wire_unwrap(const json_t *reply, json_t **ret, struct error *err)
{
	json_t *result = json_object_get(reply, "result"), *error = json_object_get(reply, "error");
	size_t i = 0;

	if (json_is_object(result)) {
		*ret = json_incref(result);
		return 0;
	}
	if (!error)
		return error_set(err, -EPROTO, "the answer has neither a result nor an error; is that profd's socket?");
	while (i + 1 < ARRAY_SIZE(error_codes) && !streq(error_codes[i].name, json_get_text(error, "code")))
		i++;
	return error_set(err, error_codes[i].code, "%s", json_get_text(error, "message"));
}

int wire_address(const char *path, struct sockaddr_un *ret, struct error *err)
{
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(ret->sun_path))
		return error_set(err, -ENAMETOOLONG,
				 "the socket path %s is over the kernel's %zu bytes; use a shorter one", path,
				 sizeof(ret->sun_path) - 1);
	memcpy(ret->sun_path, path, strlen(path));
	return 0;
}

int wire_connect(const char *path, struct error *err)
{
	struct sockaddr_un address;

	if (wire_address(path, &address, err) < 0)
		return -ENAMETOOLONG;

	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_set(err, -errno, "cannot connect to %s: %m", path);
	return TAKE_FD(fd);
}
