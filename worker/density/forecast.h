/* How long a binary's profile needs to grow by some factor, at its recent rate. */
#pragma once

#include "worker/select/selection.h"

/*
 * A new object: `seconds` and what it rests on, with `boost` if the daemon could get there much sooner; or only a
 * `reason`. `kind` is the kind of count that has to grow.
 */
json_t *density_forecast(const struct selection *selection, const struct stored_binary *binary, enum count_kind kind,
			 double factor);
