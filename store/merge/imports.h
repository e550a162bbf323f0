/*
 * Imported recordings, and their binaries whose files have not been seen. Such a binary has a provisional identity:
 * its build-id, or else the recording and its path, and then the mapping that its file has to fit.
 */
#pragma once

#include "common/model/recorded_mapping.h"
#include "store/counts/read.h"
#include "store/store.h"

struct import_record {
	const char *uuid; /* from its content */
	const char *host_name, *label;
	int64_t start_ns, end_ns;
	uint64_t frequency_hz;
};

/* An origin to write windows under, until the whole recording is known. */
int64_t store_begin_import(struct store *staging);
void store_seal_import(struct store *staging, int64_t origin_id, const struct import_record *record);
/* Takes back all that was written since store_begin_import(). */
void store_cancel_import(struct store *staging);
/* Leaves an import with its IP samples alone. */
void store_drop_branch_counts(struct store *staging, int64_t origin_id);
bool store_has_origin(struct store *store, const char *uuid);

/* Without a mapping. The caller frees it. `path` is raw. */
char *provisional_identity(const char *build_id, const char *uuid, const char *path);
bool identity_is_provisional(const char *identity);
/* Recordings cut an id at 20 bytes, and older ones pad it to that. */
bool build_id_matches(const char *recorded, const char *whole);

/* Gives one binary's counts, evidence, processes and paths to another, and deletes it. */
void store_move_binary(struct store *store, int64_t from_id, int64_t to_id);
/* Moves the provisional binaries that this one has turned out to be into it. Returns how many there were. */
uint64_t store_settle_binary(struct store *store, int64_t binary_id, struct store *staging);
/* Lets the binaries of a repeated import replace those that the same paths were taken for. Returns how many did. */
uint64_t store_rebind_imports(struct store *store, struct store *staging);
/* The one fitting binary with this id whose file was root's or `uid`'s. The list is empty unless there is just one. */
struct binary_matches store_trusted_binary(struct store *store, const char *build_id,
					   const struct recorded_mapping *mapping, int64_t uid);
