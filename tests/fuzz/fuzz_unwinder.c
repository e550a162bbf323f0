/* A walk with any table, registers and stack. The input is the sizes of the table's parts, and then those three. */
#include "collector/pipeline/unwinder.h"
#include "common/base/cursor.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	const uint32_t shape = cursor_u32(&c);
	const struct unwind_header header = { UNWIND_MAGIC, shape & 7, shape >> 3 & 3, shape >> 5 & 7 };
	const size_t parts = header.rule_count * sizeof(struct unwind_rule) +
			     (header.page_count + 1 + header.row_count) * sizeof(uint32_t);
	struct sample_stack stack = { .register_mask = shape >> 8 & 1 ? UINT64_C(7) << AARCH64_LR : 0x1c2 };
	const void *body = cursor_take(&c, parts, 1);
	struct unwind_table table;
	struct unwinder unwinder;

	stack.registers = cursor_take(&c, 4, sizeof(uint64_t));
	if (c.bad)
		return 0;
	stack.copy = c.pos;
	stack.copy_size = (uint16_t)c.left;

	CLEANUP(freep) uint8_t *bytes = xcalloc(1, sizeof(header) + parts);
	memcpy(mempcpy(bytes, &header, sizeof(header)), body, parts);
	REQUIRE(unwind_table_open(bytes, sizeof(header) + parts, &table) && unwinder_init(&unwinder, &stack));
	for (size_t depth = 0; depth < MAX_STACK_DEPTH; depth++)
		if (!unwinder_step(&unwinder, unwind_table_find(&table, unwinder.registers[unwinder.pc])))
			break;
	return 0;
}
