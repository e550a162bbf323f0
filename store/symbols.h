/* What the binaries have and lack of names and debug information. */
#pragma once

#include "common/model/identify.h"
#include "common/model/survey_rank.h"
#include "store/store.h"

struct named_binary {
	int64_t id;
	const char *identity, *build_id, *path;
	const char *key; /* finds its symbols: the build-id, else the hash of its code, else "" */
	uint64_t samples;
	struct nullable names, owner_uid; /* of its layout: an enum name_source, and whose file it came from */
	struct nullable survey_owner_uid;
	uint64_t survey_grade; /* 0 without a survey */
};

DEFINE_ROWS(named_binaries, struct named_binary)

/* The programs and libraries, by id. With `ranked`, they have their samples and the most sampled come first. */
struct named_binaries store_read_named_binaries(struct store *store, bool ranked);
/* Makes the scheduled reports of the binaries in `staging` due again. */
void store_drop_reports_of(struct store *store, struct store *staging);

static inline bool binary_lacks_names(const struct named_binary *binary)
{
	return binary->names.value < NAMES_SYMTAB;
}

static inline bool binary_has_dwarf(const struct named_binary *binary)
{
	return binary->survey_grade & ~SURVEY_GRADE_BLOCKS;
}

/* Only a survey says whether a binary has DWARF, and only verdicts on source need it stored. */
static inline bool binary_lacks_symbols(const struct named_binary *binary)
{
	return binary_lacks_names(binary) || (binary->survey_owner_uid.known && !binary_has_dwarf(binary));
}
