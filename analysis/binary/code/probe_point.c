#include "analysis/binary/code/probe_point.h"

#define RELOCATION_MAX_BYTES 16

/* A relocation within an operand leaves the instruction what it was. After any other, nothing is known of it. */
static unsigned fit_after_loading(const struct code_changes *changes, const struct instruction *instruction,
				  unsigned fit)
{
	const uint64_t start = instruction->vaddr, end = start + instruction->size;

	for (size_t i = vec_upper_bound(&changes->relocated, vaddr, end - 1); i > 0; i--) {
		const struct relocated_bytes *bytes = &changes->relocated.items[i - 1];

		if (bytes->vaddr + RELOCATION_MAX_BYTES <= start)
			break;
		if (bytes->vaddr + bytes->size > start)
			fit &= bytes->vaddr > start && bytes->vaddr + bytes->size <= end ? FIT_PASSABLE : 0;
	}
	return fit;
}

static bool calls_fentry(const struct code_changes *changes, const struct instruction *instruction)
{
	return instruction_is_call(instruction) && instruction->target &&
	       instruction->target == (instruction->flow == FLOW_CALL ? changes->fentry_vaddr : changes->fentry_slot);
}

/* A sled that is too long to run through starts with a jump to its end. `rest` is the code after that jump. */
static bool jumps_over_sled(struct disassembler *disassembler, const struct instruction *jump, struct cursor rest)
{
	const uint64_t start = jump->vaddr + jump->size, length = jump->target - start;
	uint64_t at = 0;

	if (jump->flow != FLOW_JUMP || !length || length >= rest.left)
		return false;
	while (at < length) {
		const struct instruction next =
			disassembler_decode(disassembler, rest.pos + at, rest.left - at, start + at);

		if (!next.padding || next.flow != FLOW_NEXT)
			return false;
		at += next.size;
	}
	return at == length;
}

bool probe_point_find(struct disassembler *disassembler, const struct code_changes *changes, struct cursor code,
		      uint64_t vaddr, enum probe_choice choice, uint8_t *ret_distance)
{
	const size_t size = MIN(code.left, PROBE_REACH_BYTES);
	unsigned best = 0;

	for (size_t at = 0, next; at < size; at = next) {
		const struct instruction instruction =
			disassembler_decode(disassembler, code.pos + at, size - at, vaddr + at);
		unsigned fit = disassembler_fit(disassembler, code.pos + at, &instruction);

		next = at + instruction.size;
		if (calls_fentry(changes, &instruction) ||
		    jumps_over_sled(disassembler, &instruction, cursor_over(code.pos + next, size - next)))
			fit = FIT_PASSABLE;
		fit = fit_after_loading(changes, &instruction, fit);

		/* The branch that closes a loop would trap in every round. */
		const bool loops = instruction_jumps(&instruction) && instruction.target - vaddr <= at;
		const unsigned rank = fit & FIT_EMULATED && loops ? FIT_STEPPED : fit & ~FIT_PASSABLE;

		if (rank > best) {
			best = rank;
			*ret_distance = (uint8_t)at;
		}
		if (!(fit & FIT_PASSABLE) || best == FIT_EMULATED ||
		    (best == FIT_STEPPED && !at && choice == PROBE_FIRST))
			break;
	}
	return best;
}
