/*
 * The worker opens no path. It asks for files: the daemon has its cache, and the client whatever its user can read.
 * Neither is believed: a file is used only once it is shown to be the wanted one.
 */
#pragma once

#include "analysis/binary/elf/elf_file.h"
#include "common/model/recorded_mapping.h"
#include "store/counts/read.h"
#include "worker/query.h"

/* The most files that one request may name. */
#define MAX_INPUTS 1000000

struct offer {
	struct fd_list fds;
	json_t *reply; /* "files": [{path, how}] for each descriptor, or "error" */
};

/* Takes `want` over. The offer is empty if nobody answers. */
struct offer files_ask(struct wire *provider, json_t *want);
void offer_clear(struct offer *offer);

/* Writes an answer that is no JSON to the file that the client has for it. */
int files_deliver(struct query *query, const struct bytes *data, struct error *err);

/* Takes over the descriptor at that position. NULL if there is none, or if it is no ELF program or library. */
struct elf_file *offer_open(struct offer *offer, size_t position);
/* The file that --binary names, with its inert path in found_at, or NULL. */
struct elf_file *files_open_named(struct query *query);
/* Gives the file its separate debug file if one is offered. Returns that one's position in the offer, or -1. */
int files_attach_debug(struct wire *provider, struct elf_file *file, const char *path);
/*
 * After its debug file, gives it the rest of its DWARF: the common file of dwz now, and .dwo and .dwp files when it
 * needs them. `provider` is borrowed. Returns the common file's position in the offer, or -1.
 */
int files_attach_split(struct wire *provider, struct elf_file *file, const char *path);

/* The copies, of the binary or of its debug file, that the daemon keeps under an identity or a build-id. */
struct offer files_ask_kept(struct query *query, const char *name);
/* Attaches what `profctl symbols` was given, for this binary or before it was known. */
void files_attach_kept(struct query *query, const struct stored_binary *binary, struct elf_file *file);
/* Has the daemon keep a copy under that name. A spare one takes only free room. False if it is not kept. */
bool files_keep(struct query *query, int fd, const char *name, enum cache_part part, bool is_spare);

struct wanted_file {
	const char *build_id; /* "" if there is none */
	const char *identity; /* if the file was seen before; else NULL, and the build-id must do */
	json_t *paths;	      /* where it was */
	/* With neither, a file is taken on the user's word, or from its old path if it is older than this. */
	int64_t unchanged_since_ns;
	bool is_named; /* the user says that --binary is this one */
	struct recorded_mapping mapping;
};

/* -ESTALE if the file has its code elsewhere than a recording saw it. */
int files_check_mapping(const struct elf_file *file, const char *path, const struct recorded_mapping *mapping,
			struct error *err);

/*
 * The file with its debug file, and its inert path in found_at. -ESTALE, with both ids, if only another build was
 * found, and -ENOENT if nothing was.
 */
int files_find(struct query *query, const struct wanted_file *wanted, struct elf_file **ret, struct error *err);
/* The same for a stored binary, for the methods that need its code or DWARF. The errors say how to supply it. */
int files_open_binary(struct query *query, const struct stored_binary *binary, struct elf_file **ret,
		      struct error *err);

/* Only from the client, so that found_at is a path at which its user has this very build. */
int files_open_local(struct query *query, const struct stored_binary *binary, struct elf_file **ret, struct error *err);
/* Whatever the client's user has at this inert path now, or NULL. */
struct elf_file *files_open_path(struct query *query, const char *path);
/* By its code, or by its build-id if the stored binary's file was never seen. */
bool files_is_build(struct elf_file *file, const struct stored_binary *binary);

/* The process ends with SIGALRM once it has waited this long in all for that provider. */
void files_limit_waiting(const struct wire *provider, int64_t total_ns);
