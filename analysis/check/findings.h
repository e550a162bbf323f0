/* What a check can find. Ids are stable: scripts and --allow name them, and docs/reference/check.md lists them. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum finding_id {
	FINDING_ABSURD_COUNT,
	FINDING_SATURATED_COUNT,
	FINDING_IMPOSSIBLE_RATE,
	FINDING_TOTALS_MISMATCH,
	FINDING_DOMINANT_BLOCK,
	FINDING_OUTSIDE_CODE,
	FINDING_OFF_INSTRUCTION,
	FINDING_RANGE_CROSSES_JUMP,
	FINDING_FLOW_IMBALANCE,
	FINDING_LOST_SAMPLES,
	FINDING_THROTTLED,
	FINDING_UNATTRIBUTED_SAMPLES,
	FINDING_FEW_SAMPLES,
	FINDING_NOT_CHECKED,
	FINDING_IDS,
};

enum severity {
	SEVERITY_NOTE,
	SEVERITY_WARNING,
	SEVERITY_ERROR,
	SEVERITIES,
};

/* Owns its strings, which are raw bytes. */
struct finding {
	enum finding_id id;
	enum severity severity;
	char *message, *evidence;
	char *binary;	/* NULL if it is about no one binary */
	char *function; /* of the worst case, or NULL */
	bool has_address;
	uint64_t address;
};

struct findings {
	VEC_FIELDS(struct finding);
};

void findings_clear(struct findings *findings);
/* The result is valid until the next addition. Give it its evidence. */
PRINTF(4, 5)
struct finding *findings_add(struct findings *findings, enum finding_id id, enum severity severity, const char *format,
			     ...);
PRINTF(2, 3) void finding_set_evidence(struct finding *finding, const char *format, ...);
/* Names the place, in the fields and at the end of the evidence. Either may be NULL. */
void finding_set_place(struct finding *finding, const char *function, const uint64_t *address);

/* The first error whose id is not in `allowed`, or NULL. */
const struct finding *findings_first_error(const struct findings *findings, uint32_t allowed);

const char *finding_name(enum finding_id id);
/* `in_file` if the counts are those of an LLVM profile, and not of the database. */
const char *finding_remedy(enum finding_id id, bool in_file);
/* Ids separated by commas, as a set with a bit for each. -EUSAGE, with a suggestion, for an unknown one. */
int finding_parse_ids(const char *list, uint32_t *ret, struct error *err);
