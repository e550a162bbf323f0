/* How long a binary's profile needs to grow by some factor, at its recent rate. */
#pragma once

#include "analysis/density/need.h"
#include "worker/select/selection.h"

/*
 * A new object: `seconds`, its range and what it rests on, with `boost` if the daemon could get there much sooner; or
 * only a `reason`. `kind` is the kind of count that has to grow.
 */
json_t *density_forecast(const struct selection *selection, const struct stored_binary *binary, enum count_kind kind,
			 const struct sample_need *need);
