/*
 * Which part of a file a recording saw mapped as code. Tools such as patchelf move the code within the file and keep
 * the build-id, so this is all that tells the copy from its original.
 */
#pragma once

#include "common/base/base.h"

/* All zeroes says nothing, and fits every file. */
struct recorded_mapping {
	uint64_t file_offset, size;
	uint64_t start; /* 0 if the address may be one that the loader chose */
};

struct code_segment {
	uint64_t file_offset, vaddr, size;
};

struct recorded_mapping recorded_mapping_make(uint64_t start, uint64_t size, uint64_t file_offset);
/* Whether a file with these code segments can have been the one that was mapped. */
bool recorded_mapping_fits(const struct recorded_mapping *mapping, const struct code_segment *segments, size_t count);

/* A provisional identity ends in its mapping, so that the mapping travels with the counts. The caller frees it. */
char *recorded_mapping_append(const char *identity, const struct recorded_mapping *mapping);
struct recorded_mapping recorded_mapping_of(const char *identity);
