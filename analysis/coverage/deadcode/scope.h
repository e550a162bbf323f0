/*
 * Which of a binary's source files are the user's own, and where they lie in a checkout. docs/reference/deadcode.md
 * has the rules. The cost is linear in the length of the paths.
 */
#pragma once

#include "analysis/coverage/verdict.h"
#include "common/base/map.h"

struct scope_file {
	const char *recorded;  /* borrowed from the survey */
	char *path;	       /* the same, inert */
	VEC(size_t) tails;     /* rising offsets into `path` of the endings that name a file in the checkout */
	const char *in_source; /* the one of them that it is, or NULL */
};

/* All zeroes takes in everything. */
struct source_scope {
	bool narrowed;
	VEC(struct scope_file) files;
	struct map seen, own;	/* by the hash of the recorded path; `own` points into `files` */
	const char *go_runtime; /* the path of runtime/proc.go, or NULL */
};

void scope_init(struct source_scope *scope, const struct coverage *coverage);
/* Adds every file of the binary to `files`. The caller then fills in their tails, if it has a checkout. */
void scope_gather(struct source_scope *scope, const struct coverage *coverage);
/* `only` holds inert, normalised paths. */
void scope_narrow(struct source_scope *scope, bool has_checkout, const struct strings *only);
void scope_clear(struct source_scope *scope);

bool scope_is_go_library(const struct source_scope *scope, const char *recorded);

static inline bool scope_has(const struct source_scope *scope, const char *recorded)
{
	return !scope->narrowed || map_get(&scope->own, hash_text(recorded));
}

/* The inert path below the checkout, or NULL. */
static inline const char *scope_relative(const struct source_scope *scope, const char *recorded)
{
	const struct scope_file *file = map_get(&scope->own, hash_text(recorded));

	return file ? file->in_source : NULL;
}
