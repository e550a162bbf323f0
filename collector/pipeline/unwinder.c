#include "collector/pipeline/unwinder.h"

#define REGISTER_BIT(number) (UINT64_C(1) << (number))
#define WORD sizeof(uint64_t)
#define UNUSED UNWIND_REGISTERS
/* Where the kernel's signal frame has the registers: in its ucontext, which on AArch64 follows the siginfo. */
#define X86_64_SIGNAL_REGISTERS 40
#define AARCH64_SIGNAL_REGISTERS 312
/* An address further above the stack pointer is on no stack that a longer copy would have reached. */
#define USUAL_STACK_BYTES (8 * MIB)

/* The DWARF numbers of the registers in perf's order and in the signal frame's. On AArch64 all three agree. */
static const uint8_t x86_64_sampled[] = { 0,	  3,	  2,	  1,	  4, 5, 6,  7,	16, UNUSED, UNUSED, UNUSED,
					  UNUSED, UNUSED, UNUSED, UNUSED, 8, 9, 10, 11, 12, 13,	    14,	    15 };
static const uint8_t x86_64_signalled[] = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 };

static bool knows(const struct unwinder *u, unsigned number)
{
	return number < UNWIND_REGISTERS && u->known & REGISTER_BIT(number);
}

static void set(struct unwinder *u, unsigned number, uint64_t value)
{
	u->registers[number] = value;
	u->known |= REGISTER_BIT(number);
}

static bool stop(struct unwinder *u, enum stack_end end)
{
	u->end = end;
	return false;
}

bool unwinder_init(struct unwinder *u, const struct sample_stack *stack)
{
	const uint8_t *next = stack->registers;

	/* x86-64 has no register with the bit of AArch64's stack pointer. */
	u->x86 = !(stack->register_mask & REGISTER_BIT(AARCH64_SP));
	u->fp = u->x86 ? X86_64_FP : AARCH64_FP;
	u->sp = u->x86 ? X86_64_SP : AARCH64_SP;
	u->pc = u->x86 ? X86_64_PC : AARCH64_PC;
	u->known = 0;
	for (uint64_t left = stack->register_mask; left; left &= left - 1, next += WORD) {
		const unsigned bit = (unsigned)__builtin_ctzll(left), number = !u->x86 ? bit
									       : bit < sizeof(x86_64_sampled)
										       ? x86_64_sampled[bit]
										       : UNUSED;
		uint64_t value;

		memcpy(&value, next, WORD);
		if (number < UNUSED)
			set(u, number, value);
	}
	u->copy = stack->copy;
	u->copy_start = knows(u, u->sp) ? u->registers[u->sp] : 0;
	u->copy_size = stack->copy_size;
	u->interrupted = true;
	return knows(u, u->pc);
}

static bool load(struct unwinder *u, uint64_t address, uint64_t *ret)
{
	const uint64_t distance = address - u->copy_start;

	if (distance >= u->copy_size || u->copy_size - distance < WORD)
		return stop(u, distance < USUAL_STACK_BYTES ? STACK_COPY_SHORT : STACK_NO_RULE);
	memcpy(ret, u->copy + distance, WORD);
	return true;
}

/* An epilogue's rules still name the places of what it has popped, which lie below the stack pointer. */
static void recover(struct unwinder *u, unsigned number, int32_t at, uint64_t cfa)
{
	const uint64_t address = at == UNWIND_AT_FP && knows(u, u->fp) ? u->registers[u->fp] : cfa + (uint64_t)at;
	uint64_t value;

	if (at == UNWIND_KEPT || (at != UNWIND_LOST && knows(u, u->sp) && address < u->registers[u->sp]))
		return;
	if (at != UNWIND_LOST && load(u, address, &value))
		set(u, number, value);
	else
		u->known &= ~REGISTER_BIT(number);
}

static bool find_cfa(struct unwinder *u, const struct unwind_rule *rule, uint64_t *ret)
{
	if (knows(u, rule->base))
		*ret = u->registers[rule->base] + (uint64_t)rule->offset;
	else if (rule->base == u->sp && knows(u, u->fp) && rule->fp_at < 0)
		*ret = u->registers[u->fp] - (uint64_t)rule->fp_at; /* AArch64's frame pointer points at its save */
	else
		return stop(u, STACK_NO_RULE);
	if (rule->kind != UNWIND_REALIGNED)
		return true;
	if (!load(u, *ret, ret))
		return false;
	*ret += rule->addend;
	return true;
}

static void arrive(struct unwinder *u, uint64_t pc)
{
	u->known &= REGISTER_BIT(u->fp) | (u->x86 ? REGISTER_BIT(X86_64_BX) : 0);
	set(u, u->pc, pc);
	u->interrupted = false;
}

static bool step_by_rule(struct unwinder *u, const struct unwind_rule *rule)
{
	uint64_t cfa, pc;

	if (!find_cfa(u, rule, &cfa))
		return false;
	/* Only a function that has called nothing can be without a frame. */
	if (rule->return_at == UNWIND_LOST || (knows(u, u->sp) && cfa < u->registers[u->sp] + !u->interrupted))
		return stop(u, STACK_NO_RULE);
	if (rule->return_at != UNWIND_KEPT) {
		if (!load(u, cfa + (uint64_t)rule->return_at, &pc))
			return false;
	} else if (rule->return_register != u->pc && knows(u, rule->return_register)) {
		pc = u->registers[rule->return_register];
	} else {
		return stop(u, STACK_NO_RULE);
	}
	if (u->x86)
		recover(u, X86_64_BX, rule->bx_at, cfa);
	recover(u, u->fp, rule->fp_at, cfa);
	arrive(u, pc);
	set(u, u->sp, cfa);
	u->interrupted = rule->kind == UNWIND_INJECTED;
	return true;
}

static bool step_by_frame_pointer(struct unwinder *u)
{
	uint64_t caller_fp, pc;

	if (!knows(u, u->fp))
		return stop(u, STACK_NO_RULE);

	const uint64_t fp = u->registers[u->fp];
	if (fp % WORD || (knows(u, u->sp) && fp < u->registers[u->sp]))
		return stop(u, STACK_NO_RULE);
	if (!load(u, fp, &caller_fp) || !load(u, fp + WORD, &pc))
		return false;
	u->known = 0;
	arrive(u, pc);
	/* AArch64 keeps the pair anywhere in the frame, so it does not show where the frame ends. */
	if (u->x86)
		set(u, u->sp, fp + 2 * WORD);
	if (u->x86 || caller_fp > fp)
		set(u, u->fp, caller_fp);
	return true;
}

static bool step_through_signal(struct unwinder *u)
{
	const unsigned count = u->x86 ? sizeof(x86_64_signalled) : UNWIND_REGISTERS;

	if (!knows(u, u->sp))
		return stop(u, STACK_NO_RULE);

	const uint64_t saved = u->registers[u->sp] + (u->x86 ? X86_64_SIGNAL_REGISTERS : AARCH64_SIGNAL_REGISTERS);
	for (unsigned i = 0; i < count; i++) {
		uint64_t value;

		if (!load(u, saved + i * WORD, &value))
			return false;
		set(u, u->x86 ? x86_64_signalled[i] : i, value);
	}
	u->interrupted = true;
	return true;
}

bool unwinder_step(struct unwinder *u, const struct unwind_rule *rule)
{
	if (!rule)
		return step_by_frame_pointer(u);
	if (rule->kind == UNWIND_OUTERMOST)
		return stop(u, STACK_COMPLETE);
	return rule->kind == UNWIND_SIGNAL ? step_through_signal(u) : step_by_rule(u, rule);
}

bool unwinder_leave_leaf(struct unwinder *u)
{
	uint64_t saved;

	if (!knows(u, AARCH64_LR) || !knows(u, u->fp) ||
	    (load(u, u->registers[u->fp] + WORD, &saved) && saved == u->registers[AARCH64_LR]))
		return false;
	arrive(u, u->registers[AARCH64_LR]);
	return true;
}
