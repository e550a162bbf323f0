/* Finds the function that a user means among a selection's binaries. */
#pragma once

#include "worker/select/selection.h"

struct chosen_function {
	const struct stored_binary *binary;
	uint64_t vaddr;
	bool is_cold; /* it was asked for by name, and has no counts */
};

/*
 * `wanted` is a name, a link-time address with 0x, or NULL for the hottest function. Of namesakes, those without counts
 * are passed over if any has some. Fails with the choices or a suggestion. Loads each binary's profile in turn.
 * The binaries must have been ranked: only current builds are searched.
 */
int annotate_choose(const struct selection *selection, const char *wanted, struct chosen_function *ret,
		    struct error *err);
