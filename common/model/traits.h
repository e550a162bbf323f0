/*
 * Tells whether two files hold one recording, as perf.data and its `perf script` text do. Text shows only the fields
 * that were asked for, so each trait of the samples has a hash of its own. Two files are forms of one recording if they
 * have as many samples, and agree on every trait that both show. The hashes make up the UUID of the import.
 */
#pragma once

#include "common/base/base.h"

/* By rising worth. The order and the hashes are stored. */
enum trait {
	TRAIT_CODE,	    /* of the binary that was named for text without mappings */
	TRAIT_LEAVES,	    /* of call chains, which perf prints as file offsets in place of the address */
	TRAIT_PAGE_OFFSETS, /* what an address and a file offset have in common */
	TRAIT_ADDRESSES,
	TRAIT_TIMES, /* in microseconds */
	TRAIT_EVENTS,
	TRAIT_MAPPINGS,
	TRAIT_PERIODS,
	TRAIT_BRANCHES,
	TRAIT_STACKS, /* no hash, and never compared: the frames that were walked, which depend on the files at hand */
	TRAITS,
};

/* The count of samples and a dash, with which the UUIDs of a recording's forms all begin. */
#define TRAITS_PREFIX_LENGTH 17

/* Then each trait has its hash, in so many hex digits. */
#define TRAIT_DIGITS 8

struct traits {
	uint64_t samples;
	uint32_t hashes[TRAITS]; /* 0 for one that the file does not show */
};

/* The caller frees it. */
char *traits_format(const struct traits *traits);
/* False for a UUID of any other kind. */
bool traits_parse(const char *uuid, struct traits *ret);
bool traits_match(const struct traits *a, const struct traits *b);
/* Of two forms of one recording, the one that tells more has the higher rank. */
uint64_t traits_rank(const struct traits *traits);
