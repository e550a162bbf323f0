/* The instructions of a program, for lookups in no order. Each function is decoded when first asked for, and kept. */
#pragma once

#include "analysis/binary/code/flow_graph.h"

struct decoded_code {
	struct program *program; /* borrowed; set it, and leave the rest zeroes */
	struct map graphs;
};

void decoded_code_clear(struct decoded_code *code);
/* Only the instructions, and none if they cannot be read. NULL outside functions and in PLT stubs. Borrowed. */
const struct flow_graph *decoded_function_at(struct decoded_code *code, uint64_t vaddr);
/* The instruction that holds this byte, or NULL. */
const struct instruction *decoded_instruction_at(struct decoded_code *code, uint64_t vaddr);
