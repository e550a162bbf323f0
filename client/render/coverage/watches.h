/* The rows of `watches`, as the watch command and the status show them. */
#pragma once

#include "client/render/terminal.h"
#include "common/base/wire/json.h"

/* One sentence on a row's state, without its path. The caller frees it. */
char *watch_summary(const json_t *watch);
/* The result of a dry run. */
void watches_print_planned(const struct terminal *terminal, const json_t *result);
