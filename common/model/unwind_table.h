/*
 * How to get from any instruction of one binary to its caller's frame. A worker writes these bytes, and whoever walks
 * stacks uses them in place. They are foreign: opening is O(1), and each lookup checks what it reads.
 *
 * The header is followed by the rules, by the position of the first row of each page of code and one more, and by the
 * rows. A row is an offset in its page above the number of a rule, and holds until the next row.
 */
#pragma once

#include "common/base/base.h"

#define UNWIND_MAGIC 0x31574e55
#define UNWIND_PAGE_BITS 12
#define UNWIND_RULE_BITS 20
/* Code beyond this distance from the first, or beyond so many rows, has no rules. */
#define UNWIND_MAX_SPAN (4 * GIB)
#define UNWIND_MAX_ROWS (32 * MIB)

/* Registers have their DWARF numbers. */
enum {
	X86_64_AX = 0,
	X86_64_BX = 3,
	X86_64_FP = 6,
	X86_64_SP = 7,
	X86_64_PC = 16,
	AARCH64_FP = 29,
	AARCH64_LR = 30,
	AARCH64_SP = 31,
	AARCH64_PC = 32,
	UNWIND_REGISTERS,
};

/* The CFA is the caller's stack pointer. */
enum unwind_kind {
	UNWIND_NONE,
	UNWIND_CALL,	  /* the CFA is `base` plus `offset` */
	UNWIND_REALIGNED, /* it is the word at that address, plus `addend` */
	UNWIND_INJECTED,  /* as UNWIND_CALL, but the caller was interrupted and made no call */
	UNWIND_SIGNAL,	  /* the kernel's signal frame lies at the stack pointer */
	UNWIND_OUTERMOST,
};

/* In place of a distance from the CFA: the register still has the caller's value, or nothing has. */
#define UNWIND_KEPT 0
#define UNWIND_LOST INT32_MIN
/* The frame pointer points at its own saved value. */
#define UNWIND_AT_FP INT32_MAX

struct unwind_rule {
	uint8_t kind, base;
	uint8_t return_register; /* has the return address if that is UNWIND_KEPT */
	uint8_t addend;
	int32_t offset;
	int32_t return_at, fp_at, bx_at; /* the dynamic linker's frames hang on rbx */
};

struct unwind_header {
	uint32_t magic, rule_count, page_count, row_count;
	uint64_t start; /* the file offset of the first page */
};

/* Leads into the bytes. All zeroes is a table without rules. */
struct unwind_table {
	struct unwind_header header;
	const struct unwind_rule *rules;
	const uint32_t *pages, *rows;
};

/* `bytes` is aligned as by malloc() or mmap(). False if it is no table. */
static inline bool unwind_table_open(const void *bytes, size_t size, struct unwind_table *ret)
{
	struct unwind_header header;

	if (size < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.magic != UNWIND_MAGIC ||
	    size != sizeof(header) + header.rule_count * sizeof(struct unwind_rule) +
			    ((size_t)header.page_count + 1 + header.row_count) * sizeof(uint32_t))
		return false;
	ret->header = header;
	ret->rules = (const void *)((const struct unwind_header *)bytes + 1);
	ret->pages = (const void *)(ret->rules + header.rule_count);
	ret->rows = ret->pages + header.page_count + 1;
	return true;
}

/* The rule at a file offset, or NULL. Its fields may hold anything. */
static inline const struct unwind_rule *unwind_table_find(const struct unwind_table *table, uint64_t offset)
{
	const uint64_t distance = offset - table->header.start, page = distance >> UNWIND_PAGE_BITS;
	const uint32_t rule_mask = (1U << UNWIND_RULE_BITS) - 1,
		       key = (uint32_t)distance << UNWIND_RULE_BITS | rule_mask;

	if (page >= table->header.page_count)
		return NULL;

	uint32_t low = table->pages[page], high = table->pages[page + 1];
	if (low > high || high > table->header.row_count)
		return NULL;
	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (table->rows[middle] <= key)
			low = middle + 1;
		else
			high = middle;
	}

	const uint32_t number = low ? table->rows[low - 1] & rule_mask : UINT32_MAX;
	return number < table->header.rule_count && table->rules[number].kind != UNWIND_NONE ? &table->rules[number]
											     : NULL;
}
