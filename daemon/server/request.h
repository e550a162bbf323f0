/* A client's request, and what the functions that answer it share. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/service.h"

struct request {
	const json_t *message;
	const struct fd_list *files;
	int client_fd;
	struct peer peer;
	enum method_id method; /* set by request_answer() */
};

/* What the worker cannot find out for itself, once all is stored. */
json_t *request_context(const struct service *service, const struct request *request);
struct worker_request request_work(const struct service *service, const struct request *request, json_t *context);
/* Each returns a descriptor of the reply line. */
int request_refuse(const struct error *error);
int request_reply(json_t *result, struct error *err);
