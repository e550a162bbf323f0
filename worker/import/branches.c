#include "worker/import/branches.h"

#include "analysis/binary/code/disassembler.h"
#include "analysis/binary/elf/internal.h"
#include "store/counts/read.h"

#define MAX_INSTRUCTION_BYTES 15
/* So many of a binary's ranges are followed, spread evenly over them, and each for so many bytes. */
#define MAX_RANGES 8192
#define MAX_RANGE_BYTES 1024
/* With fewer entries than this, a missing kind of branch may be chance. */
#define MIN_ENTRIES 16

struct code {
	struct elf_file *file;
	struct disassembler *disassembler;
	struct bytes bytes;
};

/* File offsets serve as addresses. False if the file has no code there. */
static bool read_code(struct code *code, uint64_t offset, uint64_t size)
{
	vec_each(segment, &code->file->segments)
		if (offset - segment->file_offset < segment->size)
			return elf_file_read(code->file, offset,
					     MIN(size, segment->file_offset + segment->size - offset), &code->bytes);
	return false;
}

static void add_branches(struct branch_census *census, struct code *code, const struct counts *branches)
{
	CLEANUP(map_clear) struct map call_ends = { 0 };

	/* Foreign sources come last. */
	vec_each(branch, branches) {
		struct instruction source = { .flow = FLOW_INVALID };

		if (branch->from == ADDRESS_FOREIGN) {
			census->foreign_returns += map_get(&call_ends, branch->to) ? (double)branch->count : 0;
			continue;
		}
		if (read_code(code, branch->from, MAX_INSTRUCTION_BYTES))
			source = disassembler_decode(code->disassembler, code->bytes.items, code->bytes.count,
						     branch->from);
		census->sources[source.flow] += (double)branch->count;
		if (instruction_is_call(&source))
			map_put(&call_ends, branch->from + source.size, census);
	}
}

static enum flow first_obstacle(struct code *code, const struct count *range)
{
	const uint64_t length = MIN(range->to - range->from, MAX_RANGE_BYTES);

	if (!read_code(code, range->from, length + MAX_INSTRUCTION_BYTES))
		return FLOW_INVALID;
	for (size_t at = 0; at < MIN(length, code->bytes.count);) {
		const struct instruction next = disassembler_decode(code->disassembler, code->bytes.items + at,
								    code->bytes.count - at, range->from + at);

		at += next.size;
		/* Not all hardware records a branch to the next instruction. */
		if (next.flow != FLOW_NEXT && next.flow != FLOW_BRANCH && next.target != range->from + at)
			return next.flow;
	}
	return FLOW_NEXT;
}

static void add_ranges(struct branch_census *census, struct code *code, const struct counts *ranges)
{
	for (size_t i = 0; i < ranges->count; i += ranges->count / MAX_RANGES + 1) {
		census->ranges += (double)ranges->items[i].count;
		census->crossed[first_obstacle(code, &ranges->items[i])] += (double)ranges->items[i].count;
	}
}

void branch_census_add(struct branch_census *census, struct store *staging, int64_t binary_id, struct elf_file *file)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };
	const struct store_filter filter = { .binary_id = binary_id,
					     .unwanted = { [COUNT_IP] = true, [COUNT_STACK_END] = true } };
	struct code code = { file };
	struct error unsupported;

	if (disassembler_new(file->header.e_machine, &code.disassembler, &unsupported) < 0)
		return;
	store_read_profile(staging, &filter, &profile);
	add_branches(census, &code, &profile.kinds[COUNT_BRANCH]);
	add_ranges(census, &code, &profile.kinds[COUNT_RANGE]);
	disassembler_free(code.disassembler);
	bytes_clear(&code.bytes);
}

/* Hardware loses an entry now and then, of any kind. A filter loses all of one kind. */
static bool lacks_a_kind(const struct branch_census *census, double entries)
{
	static const enum flow always_taken[] = { FLOW_CALL, FLOW_JUMP, FLOW_INDIRECT_CALL, FLOW_INDIRECT_JUMP,
						  FLOW_RETURN };
	double unexplained = 0;

	for (size_t i = 0; i < ARRAY_SIZE(always_taken); i++)
		if (census->sources[always_taken[i]] <= entries / 1000 &&
		    census->sources[always_taken[i]] < census->crossed[always_taken[i]] / 10)
			unexplained += census->crossed[always_taken[i]];
	return unexplained > census->ranges / 100;
}

bool branch_census_is_partial(const struct branch_census *census, bool like_calls)
{
	const double calls = census->sources[FLOW_CALL] + census->sources[FLOW_INDIRECT_CALL];
	double entries = census->foreign_returns;

	for (enum flow flow = 0; flow <= FLOW_INVALID; flow++)
		entries += census->sources[flow];
	/* Real recordings have a few in a thousand. */
	if (census->impossible_ranges >= MIN_ENTRIES && census->impossible_ranges > census->kept_ranges / 4)
		return true;
	if (entries < MIN_ENTRIES)
		return like_calls;
	/* The file is not the one that was recorded. `check` reports that. */
	if (census->sources[FLOW_NEXT] + census->sources[FLOW_STOP] + census->sources[FLOW_INVALID] > entries / 10)
		return false;
	return calls > entries * 0.98 || lacks_a_kind(census, entries);
}
