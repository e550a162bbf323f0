/* Answers a client's request: checks it, brings the database up to date and has a worker do the rest. It blocks. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/jobs.h"
#include "daemon/service.h"

struct request {
	const json_t *message;
	const struct fd_list *files;
	int client_fd;
	struct peer peer;
	enum method_id method; /* set by request_answer() */
};

/* This one does not block. */
enum job_lane request_lane(const json_t *message);
/* A descriptor of the reply line, which may hold an error, or -errno if not even that could be made. */
int request_answer(const struct service *service, struct request *request);
int request_refuse(const struct error *error);
/* The one answer that needs no database. */
json_t *request_doctor_reply(void);

/* For the answers in other files. */
/* What the worker cannot find out for itself, once all is stored. */
json_t *request_context(const struct service *service, const struct request *request);
struct worker_request request_work(const struct service *service, const struct request *request, json_t *context);
/* A descriptor of the reply line that holds `result`. */
int request_reply(json_t *result, struct error *err);
