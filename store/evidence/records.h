/*
 * A record of evidence as it is stored and merged: what one source saw of one build in one run.
 *
 * Every field unites by a maximum or a union, so the order and the number of merges do not matter. A run has a single
 * writer, and so a later version holds all that an earlier one does. `--rearm` withdraws a record up to the version
 * that it knows. A later one, which only a machine that it knew nothing of can have written, stands whole.
 */
#pragma once

#include "common/model/evidence.h"
#include "store/store.h"

#define MAX_COPIES 16

struct evidence_key {
	int64_t binary_id, origin_id;
	enum evidence_source source;
	int64_t run; /* random and above 0; or 0 for an import, and for samples of format 1 */
};

/* Tells apart the records of one binary and source. */
static inline uint64_t evidence_key_hash(const struct evidence_key *key)
{
	return hash_word((uint64_t)key->origin_id) + (uint64_t)key->run;
}

struct stored_period {
	int64_t position;
	int64_t version;	    /* the record's, when the period was written */
	int64_t roster_id;	    /* or 0 */
	struct watch_period period; /* without its roster */
};

struct stored_record {
	/* Rises with each change, and follows the wall time of the last one where it can. 0 without contents. */
	int64_t version;
	int64_t withdrawn;  /* the versions up to this one count for nothing */
	int64_t time_ns;    /* as in struct evidence */
	struct marks marks; /* normalized */
	VEC(struct stored_period) periods;
	struct strings copies; /* inert */
};

void stored_record_clear(struct stored_record *record);

/* Returns the record's id; or 0, with *ret empty. */
int64_t store_read_record(struct store *store, const struct evidence_key *key, struct stored_record *ret);
/* Adds it to the list, which takes its marks and copies over. */
void store_pool_record(struct store *store, const struct evidence_key *key, struct stored_record *record,
		       struct evidence_list *list);
/* Returns whether the database has changed. */
bool store_unite_record(struct store *store, const struct evidence_key *key, const struct stored_record *record);

/* The parts of the record with that id. */
/* Amortized O(log n) for each new mark. `marks` is normalized. */
void store_append_marks(struct store *store, int64_t record_id, const struct marks *marks);
/* Keeps the later of two at one position. */
bool store_unite_period(struct store *store, int64_t record_id, const struct stored_period *period);
bool store_unite_copy(struct store *store, int64_t record_id, const char *inert_path);
