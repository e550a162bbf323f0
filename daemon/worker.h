/* Runs one request in a new worker process and waits for it. Any thread but the collector's and the event loop's. */
#pragma once

#include "common/base/wire/method.h"
#include "common/base/wire/wire.h"

struct store;

struct worker_setup {
	int program_fd;
	int64_t timeout_ns;
	uint64_t memory_bytes;
	struct store *store; /* is told when a worker meets damage; or NULL */

	/* Unless this is 0, the database has that old format, and workers read the copy in its place. */
	uint32_t copied_format;
	int copy_fd;

	bool has_config_file; /* which `profctl --db` never reads */
};

struct worker_request {
	enum method_id method;
	json_t *params, *daemon;     /* either may be NULL */
	const char *database;	     /* NULL if the method reads none */
	const struct fd_list *files; /* or NULL */
	int cancel_fd;		     /* a socket whose hang-up ends the wait, or -1 */

	/* Each gets what the worker writes to one more descriptor, which follows the files. */
	struct bytes *outputs[2];

	/*
	 * Opens the files that the worker asks for. `want` is untrusted, like the binary it read. If the worker wants
	 * a file kept, `files` comes with it. May be NULL.
	 */
	void (*provide)(void *context, const json_t *want, struct fd_list *files);
	void *context;
};

/* Returns a descriptor of the reply line, unread: the daemon's memory does not grow with an answer's size. */
int worker_call(const struct worker_setup *setup, const struct worker_request *request, struct error *err);
/* For small answers: the result, or the worker's error. */
int worker_ask(const struct worker_setup *setup, const struct worker_request *request, json_t **ret, struct error *err);
