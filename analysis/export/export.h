/* A profile in the format of the tool that will consume it. */
#pragma once

#include "analysis/binary/elf/elf_file.h"
#include "analysis/coverage/coverage.h"
#include "common/model/basis.h"
#include "common/model/stack.h"

struct context_input;

struct export_binary {
	const char *path, *build_id; /* inert; the id is "" without one */
	enum binary_kind kind;
	const struct layout *layout;	 /* empty if the file was never seen */
	const struct profile *profile;	 /* by link-time address */
	struct elf_file *file;		 /* NULL only if the format can do without */
	const struct coverage *coverage; /* only if the format asks for it */

	/* Only if the format's commands name the binary. Each may be NULL, and has its path in found_at. */
	struct elf_file *local;	   /* this very build, as the user has it; another may be at `path` by now */
	struct elf_file *original; /* the file from which BOLT made it */

	int64_t id;			      /* as in the export's stacks */
	const struct context_input *contexts; /* NULL unless the user asks for them */

	/* Only for a profile without branch records, and a format that estimates. */
	const struct profile *estimate; /* ranges and branches; see flow/estimate.h */
	bool estimate_has_stacks;
};

static inline const char *export_estimate_source(const struct export_binary *binary)
{
	return binary->estimate_has_stacks
		       ? "IP samples and call stacks, fitted to the flow graphs"
		       : "IP samples, fitted to the flow graphs; with call stacks, indirect calls would have targets";
}

/* A figure of the format's own. Its strings are static. */
struct export_detail {
	const char *name;
	uint64_t count;
	const char *text; /* in place of the count, unless NULL */
};

struct export
{
	const struct basis *basis;
	const char *output; /* the name of the file to be, quoted for a shell */
	struct stacks
		stacks; /* only if the format takes them; then add() also gets the binaries that are only in these */

	/* For the format to fill in. */
	struct bytes data;
	struct strings warnings; /* sentences, each said once */
	struct strings notes;	 /* what was written, and what it will bring */
	struct strings commands; /* that consume the file, with every flag that they need; lines for a shell */
	VEC(struct export_detail) details;
	void *state; /* the format's, between add() and finish() */
};

struct export_format {
	const char *name;
	bool many_binaries; /* takes all of a selection; else there is exactly one, and it is a file */
	bool needs_file, needs_coverage, names_file, takes_stacks, takes_contexts;
	bool counts_only; /* has no place for weights, so add() gets counts that are scaled by them */
	enum {
		ESTIMATES_NEVER,
		ESTIMATES_IF_ASKED,
		ESTIMATES_ALWAYS
	} estimates;
	const char *density_metric; /* that its consumer cares about, or NULL */
	/* Once for each binary, which lasts only for the call. -ENODATA if the file would be of no use. */
	int (*add)(struct export *export, const struct export_binary *binary, struct error *err);
	/* May be NULL. Called once, even after a failure, so that it can free `state`; `failed` then says so. */
	int (*finish)(struct export *export, bool failed, struct error *err);
};

/* -EUSAGE, with the choices, for an unknown one. */
int export_format_find(const char *name, const struct export_format **ret, struct error *err);

/* An inert path as one word for a shell, which turns its escapes back into bytes. The caller frees it. */
char *export_shell_path(const char *path);

#define export_warn(export, ...) vec_push(&(export)->warnings, xasprintf(__VA_ARGS__))
#define export_note(export, ...) vec_push(&(export)->notes, xasprintf(__VA_ARGS__))
#define export_command(export, ...) vec_push(&(export)->commands, xasprintf(__VA_ARGS__))
/* Appends to `data`. */
PRINTF(2, 3) void export_printf(struct export *export, const char *format, ...);
void export_clear(struct export *export);
