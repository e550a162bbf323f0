/*
 * The wire format of the socket and of the channels to the worker: one JSON object a line, each way, with
 * descriptors attached to the line's first bytes. docs/reference/socket.md describes the messages.
 */
#pragma once

#include <sys/un.h>

#include "common/base/io.h"
#include "common/base/wire/json.h"

#define WIRE_VERSION 1
#define WIRE_MAX_FDS 16
#define DEFAULT_SOCKET "/run/profd/profd.sock"

struct wire {
	int fd;
	struct bytes buffer;
	size_t searched;    /* bytes of the buffer known to hold no newline */
	struct fd_list fds; /* received and not yet taken */
	bool ended;
};

/* Closes its descriptors. */
void wire_clear(struct wire *wire);

/* Receives once. 0, or -errno (-EAGAIN on a non-blocking socket). */
int wire_fill(struct wire *wire);
/* 1 with a message, 0 if no whole line has come, -EUSAGE if the line is no JSON object, -EMSGSIZE beyond `limit`. */
int wire_next(struct wire *wire, size_t limit, json_t **ret, struct error *err);
/* Waits for a message. -EPIPE if the other side has closed. */
int wire_receive(struct wire *wire, size_t limit, json_t **ret, struct error *err);
/* Waits until it is sent. `fds` may be NULL, and stay open. */
int wire_send(int fd, const json_t *message, const struct fd_list *fds, struct error *err);
/* Appends the message as a line. */
void wire_encode(const json_t *message, struct bytes *out);

/* These borrow their arguments. */
json_t *wire_request(const char *method, json_t *params);
json_t *wire_result(json_t *result);
json_t *wire_error(const struct error *error);
/* A reply's result, as a new reference, or its error. */
int wire_unwrap(const json_t *reply, json_t **ret, struct error *err);

int wire_address(const char *path, struct sockaddr_un *ret, struct error *err);
/* A connected descriptor, or -errno. */
int wire_connect(const char *path, struct error *err);
