/* Functions whose code lies in others. They are known only from the DWARF or Go's table. */
#pragma once

#include "analysis/annotate/annotate.h"
#include "worker/annotate/choose.h"

/*
 * Chooses the function that has the most samples in inlined copies of `wanted`, and puts `inlined` into the result.
 * Returns 1, or 0 if no sample is in such a copy.
 */
int annotate_choose_host(const struct selection *selection, const char *wanted, struct chosen_function *ret,
			 json_t *result, struct error *err);
/* Sets `in_inlined` on the result's instructions that belong to such a copy. */
void annotate_mark_inlined(const struct annotated_binary *binary, const char *wanted, json_t *result);
