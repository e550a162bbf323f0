/* Reads what a context-sensitive sample profile is made from, for `export` and `density`. */
#pragma once

#include "analysis/export/llvm/contexts/input.h"
#include "worker/select/selection.h"

/* `ret` is all zeroes; clear it in any case. -ENODATA if no call stack passes through the binary. */
int context_input_read(const struct selection *selection, const struct stored_binary *binary, struct context_input *ret,
		       struct error *err);
