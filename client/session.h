/* A connection to profd: to the daemon's socket, or to a child of ours that serves one database. */
#pragma once

#include "client/file_server.h"

struct session {
	struct wire wire;
	pid_t child; /* 0 with the daemon */
};

#define SESSION_CLOSED                                                                                                 \
	{                                                                                                              \
		.wire.fd = -1                                                                                          \
	}

int session_connect(struct session *session, const char *socket_path, struct error *err);
/* `arguments` are profd's, ending with NULL. */
int session_start_child(struct session *session, const char *role, const char *const *arguments, struct error *err);

/* `params` and `files` may be NULL. After a second without an answer, a terminal is shown that we are waiting. */
int session_call(struct session *session, const char *method, json_t *params, const struct file_server *files,
		 json_t **ret, struct error *err);

/* Sends an open file along instead of serving the worker's requests for files. `fd` is borrowed; a negative one sends
 * nothing. */
int session_call_with_file(struct session *session, const char *method, json_t *params, int fd, json_t **ret,
			   struct error *err);

/* Waits for the child, and reports what went wrong as it ended. */
int session_finish(struct session *session, struct error *err);
void session_clear(struct session *session);
