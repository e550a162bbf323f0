/* What each instruction set provides, to disassembler.c and to the searches for jump tables and probe points. */
#pragma once

#include "analysis/binary/code/instruction.h"

/* Places that hold a value. Below these are the general registers, by number. */
enum {
	PLACE_MEMORY = 32, /* any memory but the stack */
	PLACE_NONE,
	PLACE_STACK, /* the first of many: see stack_place() */
};

static inline uint32_t stack_place(bool by_frame_pointer, int64_t offset)
{
	return PLACE_STACK + ((uint32_t)offset & 0xffffff) * 2 + by_frame_pointer;
}

/* The result, in rax or x0. Code that reads another register after a call knows that the callee leaves it alone. */
#define WRITTEN_BY_CALL 1U

enum effect_kind {
	EFFECT_OTHER,
	EFFECT_SUM,	   /* to = base + (index << shift) + number; either place may be missing */
	EFFECT_LOAD,	   /* to = the `width` bytes at that sum */
	EFFECT_MASK,	   /* to = something & number */
	EFFECT_COMPARE,	   /* base with number */
	EFFECT_IF_ABOVE,   /* a branch on an unsigned comparison */
	EFFECT_IF_AT_MOST, /* its opposite */
	EFFECT_JOIN,	   /* it may serve to decide two conditions with one branch */
};

/* As much of an instruction's meaning as compilers use to reach a jump table. An indirect jump computes its target. */
struct effect {
	enum effect_kind kind;
	uint32_t to, base, index;
	uint32_t written; /* a bit for each register that changes */
	uint64_t number;
	uint8_t shift, width;
	bool is_signed; /* what a load reads, or a sum's index, is sign-extended */
};

#define EFFECT_UNKNOWN ((struct effect){ .to = PLACE_NONE, .base = PLACE_NONE, .index = PLACE_NONE })

/* How an instruction bears a probe: at most one of the first three, which go from worst to best. 0 refuses it. */
enum {
	FIT_LAST_RESORT = 1, /* safe, but programs read it to find the sled that follows */
	FIT_STEPPED = 2,     /* the kernel runs a copy of it */
	FIT_EMULATED = 4,    /* the kernel imitates it, in a tenth of the time */
	FIT_PASSABLE = 8,    /* it cannot fault and leads on to the next, so a probe there does as well */
};

struct instruction_set {
	struct instruction (*decode)(const uint8_t *code, size_t size, uint64_t vaddr);
	/* These take what decode() returned, unless it is invalid. */
	struct effect (*effect)(const uint8_t *code, const struct instruction *instruction);
	char *(*format)(const uint8_t *code, const struct instruction *instruction, const char *label);
	unsigned (*fit)(const uint8_t *code, const struct instruction *instruction);
};

extern const struct instruction_set instruction_set_x86_64, instruction_set_aarch64;

unsigned x86_64_fit(const uint8_t *code, const struct instruction *instruction);
unsigned aarch64_fit(const uint8_t *code, const struct instruction *instruction);
char *aarch64_format(const uint8_t *code, const struct instruction *instruction, const char *label);
