/* The requests that add a client's files to the database. Only the worker parses those files. */
#pragma once

#include "daemon/server/request.h"

/*
 * The worker gets one descriptor, to which it saves a database of its own. We take that in with one transaction.
 * Returns a descriptor of the reply line.
 */
int answer_staged(const struct service *service, const struct request *request, struct error *err);
/* The same for the files of `profctl symbols`, of which the worker may have copies kept. */
int answer_add_symbols(const struct service *service, const struct request *request, struct error *err);
/* The same for snapshots. They may be many, so they are staged in a file beside the database. */
int answer_merge(const struct service *service, const struct request *request, struct error *err);
