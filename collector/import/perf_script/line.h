/*
 * The syntax of one line of `perf script`. The text does not say which fields were chosen, but their order is fixed:
 *
 *   COMM PID/TID [CPU] MISC TIME: PERIOD EVENT: ADDR IP SYMBOL (FILE) FROM/TO/FLAGS...
 *
 * Nothing here keeps state. Words lead into the line.
 */
#pragma once

#include "collector/import/lines.h"
#include "collector/pipeline/perf_record.h"
#include "common/base/vec.h"

#define NO_ID INT32_MIN

struct script_line {
	struct word comm, event, file; /* empty if absent */
	int32_t pid, tid;	       /* NO_ID if absent. A number that stands alone is taken as the tid */
	uint64_t time_ns, period, ip;
	bool labelled; /* it has a time or an event, so it begins a sample for certain */
	bool has_ip;
	bool ip_whole;	/* even if the line was cut short */
	bool ip_padded; /* to its column, as perf prints it */
	bool ip_ends_line;
	bool ip_follows_addr; /* the field `addr`, which looks the same */
	const char *branches; /* where they begin, or NULL */
};

/* Laid out as struct perf_branch_entry. */
struct script_branch {
	uint64_t from, to, flags;
};

DEFINE_VEC(script_branches, struct script_branch)

/* Without `expect_ip`, the line is the heading of a call chain or of a record, and its last number is no address. */
void script_parse_line(const char *text, bool expect_ip, struct script_line *ret);
/* Appends the entries. */
int script_parse_branches(const char *text, struct script_branches *out, struct error *err);

/* Where "PERF_RECORD_" begins a word, or NULL. */
char *script_find_record(char *text);

struct script_record {
	struct perf_record record; /* leads into the text and into this struct */
	uint8_t build_id[32];
};

/* From "PERF_RECORD_" on. Changes the text. Kinds that do not matter become RECORD_IGNORED. */
int script_parse_record(char *text, struct script_record *ret, struct error *err);
