/* The files from which a binary may get its symbols: those that the user gives, and those that the daemon has. */
#pragma once

#include "analysis/binary/elf/symbol_file.h"
#include "common/base/map.h"
#include "worker/files.h"

struct source {
	struct symbol_file file;
	char *key;  /* as in struct named_binary */
	char *name; /* inert, for messages */
	int64_t owner_uid;
	uint64_t size;
	uint64_t input;	     /* from 1: its place among the user's files. 0 if it is the daemon's */
	int fd;		     /* the daemon's only; the user's may be thousands, and are opened when needed */
	struct source *next; /* another whose key begins the same */
	bool is_matched;
};

void source_free(struct source *source);

struct sources {
	VEC_FIELDS(struct source *);
	struct map by_key;
};

void sources_clear(struct sources *sources);
/* Reads the headers of the user's file at that place. An error names the file. */
int sources_add_input(struct query *query, struct sources *sources, uint64_t input, struct error *err);
/* Adds the files of an offer of the daemon's, and clears it. */
void sources_add_offer(struct sources *sources, struct offer offer);

DEFINE_VEC(source_list, struct source *)

/* Appends those with this key. A recording may have cut a build-id, so unless `is_whole` it need only match. */
void sources_find(const struct sources *sources, const char *key, bool is_whole, struct source_list *found);
/* A new descriptor, or -1. */
int source_open(struct query *query, const struct source *source);

static inline bool source_has_symbols(const struct source *source)
{
	return source->file.has_symtab || source->file.has_dwarf || source->file.is_common;
}
