/*
 * The clients' connections, on the event loop. A connection reads a line, waits for its job, sends the reply and
 * starts over. Each step has a bound on size or time, so no client holds up another.
 */
#pragma once

#include "daemon/server/jobs.h"
#include "daemon/server/service.h"

struct server;

struct server *server_new(struct event_base *loop, struct jobs *jobs, const struct service *service);
/* Cancels the requests that are being answered. Free the jobs next, then the server. */
void server_cancel(struct server *server);
void server_free(struct server *server);

/* Borrows the listening socket. */
void server_listen(struct server *server, int fd);
/* Takes over the connection of the program that started us. It has no time limits, and the loop ends with it. */
void server_adopt_parent(struct server *server, int fd);
