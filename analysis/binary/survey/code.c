/* One pass over the instructions: how each function is reached, and where its probe can go. */
#include "analysis/binary/code/disassembler.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"
#include "common/base/cursor.h"

#define READ_AHEAD_BYTES MIB

struct code_scan {
	struct surveying *s;
	bool is_x86, is_fixed;
	struct read_ahead read;
	uint64_t pages[32];		    /* AArch64: what adrp last put in each register */
	struct function_pairs side_entries; /* `from` is SURVEY_NONE for code in no function */
	bool falls_through;		    /* the last instruction but padding leads on to what comes next */
};

static void note_transfer(struct code_scan *scan, uint32_t from, const struct instruction *instruction)
{
	struct survey *survey = &scan->s->survey;
	const uint32_t to = survey_find(survey, instruction->target);

	vec_push(&scan->s->mentions, { instruction->vaddr, instruction->target, true });
	if (to == SURVEY_NONE)
		return;

	struct surveyed_function *function = &survey->functions.items[to];
	struct function_notes *notes = &scan->s->notes[to];

	if (instruction->flow != FLOW_CALL)
		notes->jumper = notes->jumper == SURVEY_NONE || notes->jumper == from ? MIN(from, SEVERAL_FUNCTIONS)
										      : SEVERAL_FUNCTIONS;
	if (instruction->target != function->vaddr) {
		vec_push(&scan->side_entries, { from, to });
		if (from == SURVEY_NONE)
			vec_push(&survey->labels, instruction->target);
		return;
	}
	notes->called_in_cu |= from != SURVEY_NONE && scan->s->notes[from].cu == notes->cu &&
			       survey->functions.items[from].leader != function->leader;
	notes->really_called |= instruction->flow == FLOW_CALL;
	function->flags |= SURVEYED_CALLED;
}

static void note_mention(struct code_scan *scan, const struct instruction *instruction, uint64_t target)
{
	uint64_t offset, left;

	if (elf_file_locate(scan->s->file, target, &offset, &left))
		vec_push(&scan->s->mentions, { instruction->vaddr, target });
}

static void note_address(struct code_scan *scan, const struct instruction *instruction, uint64_t target)
{
	survey_flag_start(&scan->s->survey, target, SURVEYED_ADDRESS_TAKEN);
	note_mention(scan, instruction, target);
}

static void note_x86_addresses(struct code_scan *scan, const uint8_t *code, const struct instruction *instruction)
{
	if (instruction->target)
		note_address(scan, instruction, instruction->target);
	if (!scan->is_fixed || instruction->size < 5)
		return;
	/* The address of a table may stand before an immediate of one byte or of four. */
	if (instruction->size >= 7)
		note_mention(scan, instruction, word_of(code + instruction->size - 5));
	if (instruction->size >= 10)
		note_mention(scan, instruction, word_of(code + instruction->size - 8));
	/* An immediate comes last. That of movabs has 64 bits. */
	if (instruction->size == 10 && (code[1] & 0xf8) == 0xb8)
		note_address(scan, instruction, word_of(code + 2) | (uint64_t)word_of(code + 6) << 32);
	else
		note_address(scan, instruction, word_of(code + instruction->size - 4));
}

static void note_aarch64_addresses(struct code_scan *scan, uint32_t word, const struct instruction *instruction)
{
	const uint64_t page = scan->pages[word >> 5 & 31];

	if ((word & 0x9f000000) == 0x90000000) { /* adrp. Bit 0 marks it as set, since page 0 may hold code */
		scan->pages[word & 31] = instruction->target | 1;
	} else if (instruction->target) { /* adr, or a literal load */
		note_address(scan, instruction, instruction->target);
	} else if ((word & 0xffc00000) == 0x91000000 && page) { /* add */
		note_address(scan, instruction, page - 1 + (word >> 10 & 0xfff));
	}
}

static bool leaves(const struct instruction *instruction, uint64_t start, uint64_t end)
{
	if (instruction->flow == FLOW_INDIRECT_CALL || instruction->flow == FLOW_INDIRECT_JUMP)
		return true;
	return (instruction->flow == FLOW_CALL || instruction_jumps(instruction)) &&
	       (instruction->target < start || instruction->target >= end);
}

/* Whether it writes to memory other than the stack. */
static bool stores(struct code_scan *scan, const uint8_t *code, const struct instruction *instruction)
{
	if (instruction->flow != FLOW_NEXT || instruction->padding)
		return false;
	if (scan->is_x86)
		return disassembler_effect(scan->s->disassembler, code, instruction).to == PLACE_MEMORY;

	const uint32_t word = word_of(code), base = word >> 5 & 31;

	/* One register or a pair, with no bit for loading, and based on neither sp nor the frame pointer. */
	return ((word & 0x3ac00000) == 0x38000000 || (word & 0x3a400000) == 0x28000000) && base != 31 && base != 29;
}

/* Scans one function, or with SURVEY_NONE a gap between two. Returns where its last instruction ends. */
static uint64_t scan_stretch(struct code_scan *scan, uint32_t position, uint64_t start, uint64_t end)
{
	bool is_pure = position != SURVEY_NONE && end - start <= EVALUATED_FUNCTION_BYTES;
	uint64_t vaddr = start;
	uint32_t outline = 0;

	memset(scan->pages, 0, sizeof(scan->pages));
	while (vaddr < end) {
		const struct cursor code =
			elf_file_read_ahead(scan->s->file, &scan->read, vaddr, INSTRUCTION_MAX, READ_AHEAD_BYTES);

		if (!code.left)
			break;
		/* An odd zero of padding would make one instruction with the first bytes of the next function. */
		if (vaddr + 1 == end && !code.pos[0] && (!scan->falls_through || position == SURVEY_NONE))
			break;

		const struct instruction instruction =
			disassembler_decode(scan->s->disassembler, code.pos, code.left, vaddr);

		if (instruction.flow == FLOW_CALL || instruction_jumps(&instruction)) {
			if (instruction.target < start || instruction.target >= end)
				note_transfer(scan, position, &instruction);
		} else if (scan->is_x86) {
			note_x86_addresses(scan, code.pos, &instruction);
		} else if (instruction.flow == FLOW_NEXT) {
			note_aarch64_addresses(scan, word_of(code.pos), &instruction);
		}
		if (position != SURVEY_NONE)
			scan->s->notes[position].may_return |=
				instruction.flow == FLOW_RETURN ||
				(!instruction_is_call(&instruction) && leaves(&instruction, start, end));
		outline = outline * 1000003 + instruction.size * 256U +
			  (scan->is_x86 ? code.pos[0] : code.pos[instruction.size - 1] & 0x1c);
		is_pure = is_pure && !leaves(&instruction, start, end) && !stores(scan, code.pos, &instruction);
		/* A call that comes last is one that does not return. */
		if (!instruction.padding && position != SURVEY_NONE)
			scan->falls_through = instruction_continues(&instruction) && !instruction_is_call(&instruction);
		if (vaddr + instruction.size < vaddr)
			break;
		vaddr += instruction.size;
	}
	if (position != SURVEY_NONE) {
		scan->s->notes[position].is_pure = is_pure && end - start <= PURE_FUNCTION_BYTES;
		scan->s->survey.functions.items[position].flags |= is_pure ? SURVEYED_ONLY_COMPUTES : 0;
		scan->s->notes[position].outline = outline;
	}
	return vaddr;
}

static bool find_probe_point(struct code_scan *scan, struct surveyed_function *function)
{
	const size_t wanted = MIN(function->size, PROBE_REACH_BYTES);
	const struct cursor code =
		elf_file_read_ahead(scan->s->file, &scan->read, function->vaddr, wanted, READ_AHEAD_BYTES);

	return probe_point_find(scan->s->disassembler, &scan->s->survey.changes,
				cursor_over(code.pos, MIN(code.left, wanted)), function->vaddr, PROBE_FIRST,
				&function->probe_distance);
}

/* The address of __fentry__ itself in a static program, and otherwise of its PLT stub. */
static uint64_t find_fentry(const struct layout *layout)
{
	vec_each(function, &layout->functions) {
		const char *name = layout_string(layout, function->name);

		if (streq(name, FENTRY) || streq(name, FENTRY "@plt"))
			return function->vaddr;
	}
	return 0;
}

static void scan_functions(struct code_scan *scan)
{
	struct surveying *s = scan->s;

	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		struct surveyed_function *function = &s->survey.functions.items[i];

		s->notes[i].has_probe_point = find_probe_point(scan, function);

		const uint64_t end = function->vaddr + function->size;
		const uint64_t reached = scan_stretch(scan, i, function->vaddr, end);

		if (i + 1 == s->survey.functions.count)
			break;

		const struct section *section = layout_find_section(s->layout, function->vaddr);
		const uint64_t next = function[1].vaddr;

		if (reached > next && scan->falls_through)
			s->notes[i + 1].side_entered = s->notes[i + 1].is_overlapped = true;
		if (scan->falls_through && next - end < 64 && !s->notes[i].is_cold)
			vec_push(&s->mentions, { end - 1, next, true });
		if (section && next - section->vaddr < section->size)
			scan_stretch(scan, SURVEY_NONE, MAX(reached, end), next);
		/* Falling into the first instruction, as __memcpy_chk does into memcpy, hits the probe like a jump. */
		if (scan->falls_through && next - end < 64 && !s->notes[i].is_cold)
			s->notes[i + 1].fallen_into = true;
		scan->falls_through = false;
	}
}

/* Whether code in `from` can only be running on behalf of `to`. */
static bool is_part_of(const struct surveying *s, uint32_t from, uint32_t to)
{
	if (from == SURVEY_NONE)
		return false;

	const struct surveyed_function *part = &s->survey.functions.items[from];
	const struct function_notes *notes = &s->notes[from];

	if (part->leader == s->survey.functions.items[to].leader)
		return true;
	/* One that nothing jumps to is reached through a jump table or by an exception. */
	return (notes->is_cold || !surveying_is_entered(s, from)) &&
	       (notes->jumper == to || notes->jumper == SURVEY_NONE);
}

void surveying_scan_code(struct surveying *s)
{
	struct code_scan scan = {
		.s = s,
		.is_x86 = s->file->header.e_machine == EM_X86_64,
		.is_fixed = s->file->header.e_type == ET_EXEC,
	};

	s->survey.changes.fentry_vaddr = find_fentry(s->layout);
	scan_functions(&scan);
	vec_each(entry, &scan.side_entries)
		if (!is_part_of(s, entry->from, entry->to))
			s->notes[entry->to].side_entered = true;
	bytes_clear(&scan.read.bytes);
	function_pairs_clear(&scan.side_entries);
}
