/* The builds of one program: binaries that have had one path, or similar names and mostly the same functions. */
#pragma once

#include "worker/coverage/covered.h"

/* As covered_select(), but a path or name brings each watched build that has had it. Current builds come first. */
int builds_select(struct query *query, struct stored_binaries *ret, struct store_filter *ret_filter, struct error *err);
/* Corrects a build's verdicts by what the other builds show, and adds their ids to `followed`. */
int builds_follow(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		  struct covered *covered, struct map *followed, struct error *err);
