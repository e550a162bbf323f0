/* Answers a client's request: checks it, brings the database up to date and has a worker do the rest. */
#pragma once

#include "daemon/server/request.h"

enum job_lane request_lane(const json_t *message);
/* It blocks. Returns a descriptor of the reply line, which may hold an error, or -errno if not even that was made. */
int request_answer(const struct service *service, struct request *request);
