/* Decodes and prints the instructions of one machine. */
#pragma once

#include "analysis/binary/code/instruction_set.h"
#include "common/base/error.h"

struct disassembler;

/* `machine` is an EM_* value. -ENOTSUP for any other than the two. */
int disassembler_new(uint16_t machine, struct disassembler **ret, struct error *err);
void disassembler_free(struct disassembler *disassembler);

/* `size` is at least 1, and so is the result's. */
struct instruction disassembler_decode(struct disassembler *disassembler, const uint8_t *code, size_t size,
				       uint64_t vaddr);
/* As objdump writes it, with `label`, unless NULL, in place of a direct transfer's target. The caller frees it. */
char *disassembler_format(struct disassembler *disassembler, const uint8_t *code, size_t size, uint64_t vaddr,
			  const char *label);

struct effect disassembler_effect(struct disassembler *disassembler, const uint8_t *code,
				  const struct instruction *instruction);
/* FIT_* */
unsigned disassembler_fit(struct disassembler *disassembler, const uint8_t *code,
			  const struct instruction *instruction);
