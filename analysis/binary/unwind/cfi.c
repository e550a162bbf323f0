#include "analysis/binary/unwind/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED 16
/* Compilers write a few bytes. Each function runs them anew. */
#define MAX_INITIAL_BYTES 256
#define OPERAND_MASK 0x3f

struct frame_state {
	struct unwind_rule rule;
	bool is_outermost, is_stubs;
};

struct interpreter {
	struct unwind_rows *rows;
	const struct unwind_entry *entry;
	uint64_t vaddr;
	struct frame_state now, initial, *remembered;
	size_t depth;
};

/* UNWIND_LOST if no real frame is so large. */
static int32_t scaled(uint64_t value, int64_t factor)
{
	int32_t product;

	return __builtin_mul_overflow((int64_t)value, factor, &product) ? UNWIND_LOST : product;
}

static uint8_t register_number(uint64_t number)
{
	return (uint8_t)MIN(number, UNWIND_REGISTERS);
}

/* NULL for a register that no walk needs. */
static int32_t *place_of(const struct interpreter *in, struct frame_state *state, uint64_t number)
{
	const bool x86 = unwind_rows_are_x86(in->rows);

	if (number == in->entry->return_register)
		return &state->rule.return_at;
	if (number == (x86 ? X86_64_FP : AARCH64_FP))
		return &state->rule.fp_at;
	return x86 && number == X86_64_BX ? &state->rule.bx_at : NULL;
}

static void set_place(struct interpreter *in, uint64_t number, int32_t at)
{
	int32_t *place = place_of(in, &in->now, number);

	if (place)
		*place = at;
	if (number == in->entry->return_register) {
		in->now.is_outermost = false;
		in->now.rule.return_register = register_number(number);
	}
}

static void restore(struct interpreter *in, uint64_t number)
{
	const int32_t *place = place_of(in, &in->initial, number);

	if (place)
		set_place(in, number, *place);
}

static struct cursor take_block(struct cursor *c)
{
	const uint64_t size = cursor_uleb(c);
	const void *start = cursor_take(c, size, 1);

	return cursor_over(start, start ? size : 0);
}

/* Those in use are the linker's for stubs, and a saved stack pointer in a function that aligns its stack. */
static void define_by_expression(struct interpreter *in, struct cursor c)
{
	static const uint8_t stubs[] = {
		DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge
	};
	struct unwind_rule *rule = &in->now.rule;

	in->now.is_stubs = c.left > sizeof(stubs) && memcmp(c.pos, stubs, sizeof(stubs)) == 0;
	rule->base = cursor_u8(&c) - DW_OP_breg0;
	rule->offset = scaled(cursor_sleb(&c), 1);

	const bool loads = c.left && cursor_u8(&c) == DW_OP_deref;
	const uint64_t addend = c.left ? (cursor_u8(&c) == DW_OP_plus_uconst ? cursor_uleb(&c) : UINT64_MAX) : 0;

	rule->addend = (uint8_t)addend;
	rule->kind = !loads || c.bad || c.left || addend > UINT8_MAX || rule->base > DW_OP_breg31 - DW_OP_breg0
			     ? UNWIND_NONE
			     : UNWIND_REALIGNED;
}

static void define_base(struct interpreter *in, uint64_t number)
{
	in->now.is_stubs = false;
	in->now.rule.kind = UNWIND_CALL;
	in->now.rule.addend = 0;
	in->now.rule.base = register_number(number);
}

/* Gives the code up to `end` the present rule. */
static bool advance(struct interpreter *in, uint64_t end)
{
	const uint64_t start = in->vaddr;

	in->vaddr = end;
	if (in->now.is_stubs) {
		unwind_rows_add_stubs(in->rows, start, end);
		return true;
	}
	return unwind_rows_add(in->rows, start,
			       in->now.is_outermost ? &(struct unwind_rule){ UNWIND_OUTERMOST } : &in->now.rule);
}

/* The instructions whose first operand is a register. */
static bool run_for_register(struct interpreter *in, uint8_t code, uint64_t number, struct cursor *c)
{
	const int64_t factor = in->entry->data_factor;
	struct cursor block;

	switch (code) {
	case DW_CFA_offset_extended:
		set_place(in, number, scaled(cursor_uleb(c), factor));
		return true;
	case DW_CFA_offset_extended_sf:
		set_place(in, number, scaled(cursor_sleb(c), factor));
		return true;
	case DW_CFA_restore_extended:
		restore(in, number);
		return true;
	case DW_CFA_undefined:
		set_place(in, number, UNWIND_LOST);
		in->now.is_outermost |= number == in->entry->return_register;
		return true;
	case DW_CFA_same_value:
		set_place(in, number, UNWIND_KEPT);
		return true;
	case DW_CFA_register: {
		const uint8_t holder = register_number(cursor_uleb(c));

		set_place(in, number, number == in->entry->return_register ? UNWIND_KEPT : UNWIND_LOST);
		if (number == in->entry->return_register)
			in->now.rule.return_register = holder;
		return true;
	}
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		cursor_sleb(c);
		set_place(in, number, UNWIND_LOST);
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		block = take_block(c);
		set_place(in, number,
			  code == DW_CFA_expression && number == X86_64_FP && block.left == 2 &&
					  cursor_u16(&block) == DW_OP_breg6
				  ? UNWIND_AT_FP
				  : UNWIND_LOST);
		return true;
	case DW_CFA_def_cfa:
		in->now.rule.offset = scaled(cursor_uleb(c), 1);
		define_base(in, number);
		return true;
	case DW_CFA_def_cfa_sf:
		in->now.rule.offset = scaled(cursor_sleb(c), factor);
		define_base(in, number);
		return true;
	case DW_CFA_def_cfa_register:
		define_base(in, number);
		return true;
	default:
		return false;
	}
}

static bool run_one(struct interpreter *in, struct cursor *c)
{
	const uint8_t code = cursor_u8(c), operand = code & OPERAND_MASK;

	switch (code == operand ? code : code - operand) {
	case DW_CFA_advance_loc:
		return advance(in, in->vaddr + operand * in->entry->code_factor);
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		return advance(in,
			       in->vaddr + cursor_uint(c, 1U << (code - DW_CFA_advance_loc1)) * in->entry->code_factor);
	case DW_CFA_offset:
		return run_for_register(in, DW_CFA_offset_extended, operand, c);
	case DW_CFA_restore:
		return run_for_register(in, DW_CFA_restore_extended, operand, c);
	case DW_CFA_def_cfa_offset:
		in->now.rule.offset = scaled(cursor_uleb(c), 1);
		return true;
	case DW_CFA_def_cfa_offset_sf:
		in->now.rule.offset = scaled(cursor_sleb(c), in->entry->data_factor);
		return true;
	case DW_CFA_def_cfa_expression:
		define_by_expression(in, take_block(c));
		return true;
	case DW_CFA_remember_state:
		if (in->depth == MAX_REMEMBERED)
			return false;
		in->remembered[in->depth++] = in->now;
		return true;
	case DW_CFA_restore_state:
		if (!in->depth)
			return false;
		in->now = in->remembered[--in->depth];
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb(c);
		return true;
	case DW_CFA_nop:
	case DW_CFA_GNU_window_save:	 /* AArch64 signs the return address. The walk strips them all */
	case DW_CFA_GNU_window_save - 1: /* the same, with the place of signing as a salt */
		return true;
	default:
		return run_for_register(in, code, cursor_uleb(c), c);
	}
}

static bool run(struct interpreter *in, struct cursor c)
{
	while (c.left && !c.bad)
		if (!run_one(in, &c))
			return false;
	return !c.bad;
}

void cfi_add_rows(struct unwind_rows *rows, const struct unwind_entry *entry)
{
	struct frame_state remembered[MAX_REMEMBERED];
	struct interpreter in = { rows, entry, entry->vaddr, .remembered = remembered,
				  .now.rule.return_register = register_number(entry->return_register) };

	/* The linker leaves the entries of discarded functions at 0. */
	if (!entry->vaddr || entry->initial.left > MAX_INITIAL_BYTES ||
	    !unwind_rows_begin(rows, entry->vaddr, entry->size))
		return;
	if (entry->signal_frame) {
		unwind_rows_add(rows, entry->vaddr, &(struct unwind_rule){ UNWIND_SIGNAL });
		return;
	}

	const bool begun = run(&in, entry->initial);
	in.initial = in.now;
	if (!begun || !run(&in, entry->instructions))
		in.now = (struct frame_state){ 0 };
	advance(&in, entry->vaddr + entry->size);
}
