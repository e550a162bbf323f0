/* Symbols that arrive after a binary was stored: from `profctl symbols`, or with a debug package. */
#pragma once

#include "daemon/ingest/writer.h"
#include "store/symbols.h"

/* Finds the files that could give stored binaries their symbols, and has a worker try each once. */
struct symbol_finder;

/* `writer` is NULL in a profd that samples nothing. */
struct symbol_finder *symbol_finder_new(const struct upkeep *upkeep, const struct worker_setup *worker,
					struct writer *writer);
void symbol_finder_free(struct symbol_finder *finder);

enum symbol_search {
	SEARCH_QUICK,	 /* before a query: by build-id, and not at all if that has taken long of late */
	SEARCH_KEPT,	 /* only the files in the cache */
	SEARCH_THOROUGH, /* also beside the binary, which may be on a slow file system */
};

/* Any thread but the writer's and the event loop's. Failures are logged. */
void symbols_find(struct symbol_finder *finder, enum symbol_search search, int cancel_fd);

/* The context of symbols_provide(). */
struct symbol_files {
	const struct upkeep *upkeep;
	/* For the daemon's own request: the one binary that it is about, and the debug files to offer. Or NULL. */
	const struct named_binary *binary;
	const struct strings *installed;
	uint64_t used_bytes; /* of the cache; 0 until it is needed */
};

/* For a worker_request of add_symbols: provides files, and keeps those that the worker sends. */
void symbols_provide(void *context, const json_t *want, struct fd_list *files);
/* Takes in what that worker has staged. Inside a transaction of both. */
void symbols_take_in(struct store *store, struct store *staging);
