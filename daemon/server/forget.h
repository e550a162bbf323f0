#pragma once

#include "daemon/server/request.h"

/* Withdraws the evidence on a program that is no longer in use. Returns a descriptor of the reply line. */
int answer_forget(const struct service *service, const struct request *request, struct error *err);
