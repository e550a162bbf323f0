/*
 * AArch64, by bit patterns. Its few branch encodings are stable, while each year adds others that an installed
 * disassembler would refuse. So a word that is no branch or trap counts as an instruction.
 */
#include "analysis/binary/code/instruction_set.h"

#define NOP 0xd503201f
#define FRAME_POINTER 29
#define STACK_POINTER 31 /* or the zero register */

static uint32_t field(uint32_t word, unsigned low, unsigned bits)
{
	return word >> low & ((1U << bits) - 1);
}

static uint64_t signed_field(uint32_t word, unsigned low, unsigned bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);

	return (field(word, low, bits) ^ sign) - sign;
}

static bool is_adr_or_adrp(uint32_t word)
{
	return (word & 0x1f000000) == 0x10000000;
}

static bool is_literal_load(uint32_t word)
{
	return (word & 0x3b000000) == 0x18000000;
}

/* With or without pointer authentication. */
static enum flow register_branch_flow(uint32_t word)
{
	switch (field(word, 21, 3)) {
	case 0:
		return FLOW_INDIRECT_JUMP;
	case 1:
		return FLOW_INDIRECT_CALL;
	default:
		return FLOW_RETURN;
	}
}

static struct instruction decode(const uint8_t *code, size_t size, uint64_t vaddr)
{
	if (size < 4)
		return (struct instruction){ .vaddr = vaddr, .size = (uint8_t)size, .flow = FLOW_INVALID };

	struct instruction instruction = { .vaddr = vaddr, .size = 4 };
	const uint32_t word = word_of(code);

	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		instruction.flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		instruction.target = vaddr + signed_field(word, 0, 26) * 4;
	} else if ((word & 0xff000000) == 0x54000000) { /* b.cond, of which two mean "always" */
		instruction.flow = field(word, 0, 4) >= 14 ? FLOW_JUMP : FLOW_BRANCH;
		instruction.target = vaddr + signed_field(word, 5, 19) * 4;
	} else if ((word & 0x7c000000) == 0x34000000) { /* cbz, cbnz, tbz, tbnz */
		instruction.flow = FLOW_BRANCH;
		instruction.target = vaddr + signed_field(word, 5, field(word, 25, 1) ? 14 : 19) * 4;
	} else if ((word & 0x7e000000) == 0x74000000) { /* cb<cond> */
		instruction.flow = FLOW_BRANCH;
		instruction.target = vaddr + signed_field(word, 5, 9) * 4;
	} else if ((word & 0xfe000000) == 0xd6000000) {
		instruction.flow = register_branch_flow(word);
	} else if ((word & 0xff80001f) == 0x5500001f) { /* retaasppc, retabsppc */
		instruction.flow = FLOW_RETURN;
	} else if (word <= 0xffff || (word & 0xffe0001f) == 0xd4200000 || (word & 0xffe0001f) == 0xd4400000) {
		instruction.flow = FLOW_STOP; /* udf, brk, hlt */
	} else if (word == 0xd4d4d4d4) {      /* what lld fills gaps with */
		instruction.flow = FLOW_INVALID;
	} else if (is_adr_or_adrp(word)) {
		const uint64_t distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);

		instruction.target = word >> 31 ? (vaddr & ~UINT64_C(0xfff)) + (distance << 12) : vaddr + distance;
	} else if (is_literal_load(word)) {
		instruction.target = vaddr + signed_field(word, 5, 19) * 4;
	}
	instruction.padding = word == NOP || !word;
	return instruction;
}

static uint32_t register_or_zero(uint32_t word, unsigned low)
{
	return field(word, low, 5) == STACK_POINTER ? PLACE_NONE : field(word, low, 5);
}

static struct effect memory_effect(uint32_t word)
{
	const uint32_t data = field(word, 0, 5), base = field(word, 5, 5), log_width = field(word, 30, 2);
	const bool by_offset = (word & 0x3f000000) == 0x39000000, by_index = (word & 0x3f200c00) == 0x38200800;
	const bool unscaled = (word & 0x3f200c00) == 0x38000000, pair = (word & 0x3e000000) == 0x28000000;
	struct effect effect = EFFECT_UNKNOWN;

	if (field(word, 26, 1)) /* vector registers */
		return effect;
	if (field(word, 22, pair ? 1 : 2))
		effect.written = 1U << data | (pair ? 1U << field(word, 10, 5) : 0);
	if (!by_offset && !by_index && !unscaled)
		return effect;
	if (by_offset)
		effect.number = field(word, 10, 12) << log_width;
	else if (unscaled)
		effect.number = signed_field(word, 12, 9);

	if (!by_index && (base == STACK_POINTER || base == FRAME_POINTER)) {
		const uint32_t slot = stack_place(base == FRAME_POINTER, (int64_t)effect.number);

		effect.kind = EFFECT_SUM;
		effect.number = 0;
		effect.to = effect.written ? data : slot;
		effect.index = effect.written ? slot : register_or_zero(word, 0);
	} else if (effect.written) {
		effect.kind = EFFECT_LOAD;
		effect.to = data;
		effect.base = base;
		effect.index = by_index ? register_or_zero(word, 16) : PLACE_NONE;
		effect.shift = by_index && field(word, 12, 1) ? (uint8_t)log_width : 0;
		effect.width = (uint8_t)(1U << log_width);
		effect.is_signed = field(word, 23, 1);
	}
	return effect;
}

static struct effect arithmetic_effect(uint32_t word, const struct instruction *instruction)
{
	const uint64_t immediate = field(word, 10, 12) << (field(word, 22, 1) * 12);
	struct effect effect = EFFECT_UNKNOWN;

	effect.kind = EFFECT_SUM;
	effect.to = register_or_zero(word, 0);
	effect.written = 1U << field(word, 0, 5);
	if (is_adr_or_adrp(word)) {
		effect.number = instruction->target;
	} else if ((word & 0x7f800000) == 0x11000000) { /* add, immediate */
		effect.base = field(word, 5, 5);
		effect.number = immediate;
	} else if ((word & 0x7fe00000) == 0x0b000000) { /* add, shifted left */
		effect.base = register_or_zero(word, 5);
		effect.index = register_or_zero(word, 16);
		effect.shift = (uint8_t)field(word, 10, 6);
	} else if ((word & 0x7fe00000) == 0x0b200000) { /* add, extended */
		effect.base = field(word, 5, 5);
		effect.index = register_or_zero(word, 16);
		effect.shift = (uint8_t)field(word, 10, 3);
		effect.is_signed = field(word, 15, 1);
	} else if ((word & 0x7fe0ffe0) == 0x2a0003e0) { /* mov */
		effect.index = register_or_zero(word, 16);
	} else if ((word & 0xfffffc00) == 0x93407c00) { /* sxtw */
		effect.index = register_or_zero(word, 5);
		effect.is_signed = true;
	} else if ((word & 0x7f800000) == 0x71000000) { /* cmp, subs */
		effect.kind = EFFECT_COMPARE;
		effect.base = field(word, 5, 5);
		effect.number = immediate;
	} else if ((word & 0x7fbf8000) == 0x12000000) { /* and, with the low bits */
		effect.kind = EFFECT_MASK;
		effect.base = field(word, 5, 5);
		effect.number = (UINT64_C(2) << field(word, 10, 5)) - 1;
	} else if ((word & 0x7fff0fe0) == 0x1a9f07e0 || (word & 0x7fe0fc00) == 0x2a000000) { /* cset, orr */
		effect.kind = EFFECT_JOIN;
	} else {
		effect.kind = EFFECT_OTHER;
	}
	return effect;
}

static struct effect effect_of(const uint8_t *code, const struct instruction *instruction)
{
	struct effect effect = EFFECT_UNKNOWN;
	const uint32_t word = word_of(code);

	if (instruction_is_call(instruction)) {
		effect.written = WRITTEN_BY_CALL;
	} else if (instruction->flow == FLOW_INDIRECT_JUMP) {
		effect.kind = EFFECT_SUM;
		effect.index = field(word, 5, 5);
	} else if ((word & 0xff00000e) == 0x54000008) { /* b.hi, b.ls */
		effect.kind = word & 1 ? EFFECT_IF_AT_MOST : EFFECT_IF_ABOVE;
	} else if ((word & 0x3fe00410) == 0x3a400000) { /* ccmp, ccmn */
		effect.kind = EFFECT_JOIN;
	} else if (is_literal_load(word)) {
		effect.kind = EFFECT_LOAD;
		effect.number = instruction->target;
		effect.written = field(word, 26, 1) ? 0 : 1U << field(word, 0, 5);
	} else if ((word & 0x0a000000) == 0x08000000) {
		return memory_effect(word);
	} else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
		return arithmetic_effect(word, instruction);
	}
	return effect;
}

const struct instruction_set instruction_set_aarch64 = { decode, effect_of, aarch64_format, aarch64_fit };
