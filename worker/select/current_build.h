/*
 * The one rule that chooses among the builds of a program that a selector brings.
 *
 * The current build is the one that was sampled last or, of several that still run, the one that was replaced on the
 * fewest hosts, and then the one that was started last. If it runs only on this machine, and the file at the path
 * from which the selected processes ran it is now another of those builds, as just after a deploy or a rollback, it is
 * that one. For a report on evidence, a watch stands in for the samples that a build lacks.
 */
#pragma once

#include "store/counts/read.h"
#include "worker/query.h"

/*
 * For what --binary matches. Puts the current build first, and takes out the others that have no counts under the
 * filter, unless none has any. `path` is the one that the user gave, or NULL.
 */
void current_build_choose(struct query *query, const struct store_filter *filter, const char *path,
			  struct stored_binaries *builds);

/*
 * For any binaries. Finds those that are builds of one program, sets `current_id` and `replaced`, and moves the current
 * build to the place of the first. It becomes the executable, and goes first, if the processes ran no other program.
 */
void current_builds_rank(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries);
/* For a verdict on each of ranked binaries. Takes out the replaced builds, with a warning. */
void current_builds_drop_replaced(struct query *query, struct stored_binaries *binaries);

/* Gives a binary that was read without a filter the path from which the selected processes ran it, if that is known. */
void current_build_use_run_path(struct query *query, const struct store_filter *filter, struct stored_binary *binary);

/* For an answer about one of ranked binaries. Says which other builds there are, if any. */
void current_build_warn(struct query *query, const struct stored_binaries *binaries,
			const struct stored_binary *current);
/* The others keep their order. */
void binaries_put_first(struct stored_binaries *binaries, struct stored_binary *binary);
/* "path (build), path (build) and 4 more", or NULL for none. The caller frees it. */
char *current_build_list(const struct stored_binaries *builds);
