/* Machine instructions of x86-64 and AArch64, whichever the host is. */
#pragma once

#include "common/base/base.h"

#define INSTRUCTION_MAX 15

/* An AArch64 instruction, or four bytes of any code. */
static inline uint32_t word_of(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return word;
}

/* Where control goes from an instruction. */
enum flow {
	FLOW_NEXT,
	FLOW_CALL,   /* to `target`, and back */
	FLOW_BRANCH, /* to `target`, or on */
	FLOW_JUMP,   /* to `target` */
	FLOW_INDIRECT_CALL,
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_STOP,    /* a trap */
	FLOW_INVALID, /* bytes that are no instruction; `size` is the least that one has */
};

struct instruction {
	uint64_t vaddr;
	uint64_t target; /* of a direct transfer; else the address that an operand is relative to the PC of, or 0 */
	uint8_t size;
	uint8_t flow; /* enum flow */
	bool padding; /* a no-op, a trap or zeroes that compilers and linkers align with */
};

static inline bool instruction_is_call(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

/* A direct jump, with or without a condition. */
static inline bool instruction_jumps(const struct instruction *instruction)
{
	return instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP;
}

/* Whether the next instruction may run after it. */
static inline bool instruction_continues(const struct instruction *instruction)
{
	return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH || instruction_is_call(instruction);
}
