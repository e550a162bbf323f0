#include "collector/import/perf_script/stacks.h"

#include "collector/import/perf_data/events.h"

#define TYPE_LABEL "branch_sample_type = "
#define MIN_STACKS 16
#define MAX_STACKS 4096
#define MAX_DEPTH 32
#define MAX_CALL_BYTES 15

static uint64_t type_bit(const char *name, size_t length)
{
	/* By their bits, up to the last that says which branches are kept. */
	static const char *const names[] = { "USER",	   "KERNEL",	 "HV",	     "ANY",   "ANY_CALL",
					     "ANY_RETURN", "IND_CALL",	 "ABORT_TX", "IN_TX", "NO_TX",
					     "COND",	   "CALL_STACK", "IND_JUMP", "CALL" };

	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (strlen(names[bit]) == length && starts_with(name, names[bit]))
			return UINT64_C(1) << bit;
	return 0;
}

void script_stacks_read_comment(struct script_stacks *stacks, const char *comment)
{
	const char *at = starts_with(comment, "# event ") ? strstr(comment, TYPE_LABEL) : NULL;
	uint64_t type = 0;

	if (!at)
		return;
	at += strlen(TYPE_LABEL);
	/* Older versions of perf print a number. */
	if (!(starts_with(at, "0x") ? scan_hex(&at, &type) : scan_decimal(&at, &type))) {
		do {
			const size_t length = strcspn(at, "|, ");

			type |= type_bit(at, length);
			at += length;
		} while (*at++ == '|');
	}
	*(branch_type_is_whole(type) ? &stacks->said_whole : &stacks->said_partial) = true;
}

static bool has_return(const struct script_branch *entries, size_t count)
{
	for (size_t newer = 0; newer < count; newer++)
		for (size_t older = newer + 1; older < count; older++)
			if (entries[newer].to - entries[older].from - 1 < MAX_CALL_BYTES)
				return true;
	return false;
}

void script_stacks_add(struct script_stacks *stacks, const struct sample_record *sample, uint64_t ip)
{
	const struct script_branch *newest = sample->branches;
	const size_t depth = sample->branch_count;

	if (!depth || stacks->seen == MAX_STACKS)
		return;
	stacks->seen++;
	if (ip > UINT32_MAX && ip <= INT64_MAX && newest->to) {
		stacks->high++;
		stacks->high_with_low_target += newest->to <= UINT32_MAX;
	}
	stacks->short_ones += depth < MAX_DEPTH && depth != MAX_DEPTH / 2;
	stacks->with_return += has_return(sample->branches, MIN(depth, MAX_DEPTH));
}

bool script_stacks_like_offsets(const struct script_stacks *stacks)
{
	return stacks->high && stacks->high_with_low_target == stacks->high && stacks->high > stacks->seen / 100;
}

bool script_stacks_like_calls(const struct script_stacks *stacks)
{
	return stacks->seen >= MIN_STACKS && stacks->short_ones > stacks->seen / 2 &&
	       stacks->with_return <= stacks->seen / 50;
}
