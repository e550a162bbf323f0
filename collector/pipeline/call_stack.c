#include "collector/pipeline/call_stack.h"

#include "collector/pipeline/unwinder.h"

#define X86_64_SYSCALL_BYTES 2

struct walk {
	struct machine *machine;
	struct addr_space *space;
	struct call_stack *stack;
};

static bool push(struct walk *walk, struct mapping *mapping, struct image *image, uint64_t offset)
{
	struct call_stack *stack = walk->stack;

	if (stack->depth == MAX_STACK_DEPTH) {
		stack->end = STACK_TOO_DEEP;
		return false;
	}
	stack->mappings[stack->depth] = mapping;
	stack->frames[stack->depth++] = (struct stack_frame){ image, offset };
	return true;
}

static bool push_kernel(struct walk *walk, uint64_t address)
{
	const struct machine *machine = walk->machine;

	if (machine->kernel_hidden)
		return walk->stack->depth || push(walk, NULL, machine->kernel, 0);
	return push(walk, NULL, machine->kernel, address - machine->kernel_slide);
}

static uint64_t offset_in(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->file_offset;
}

static bool push_user(struct walk *walk, struct mapping *mapping, uint64_t address)
{
	if (!mapping)
		return push(walk, NULL, walk->machine->unmapped, 0);
	return push(walk, mapping, mapping->image,
		    mapping->image->kind == IMAGE_ANONYMOUS ? address : offset_in(mapping, address));
}

/* AArch64 signs a return address in the bits that its kernel does not use for addresses, which we are not told. */
static struct mapping *find_code(struct addr_space *space, uint64_t *address, bool may_be_signed)
{
	static const uint8_t widths[] = { 48, 47, 42, 39 };
	struct mapping *mapping = addr_space_find(space, *address);

	for (size_t i = 0; !mapping && may_be_signed && i < ARRAY_SIZE(widths); i++) {
		*address &= (UINT64_C(1) << widths[i]) - 1;
		mapping = addr_space_find(space, *address);
	}
	return mapping;
}

/* Takes the part of the chain that follows this marker. Returns whether there is one. */
static bool take_chain(struct walk *walk, const struct sample_stack *sample, uint64_t wanted)
{
	uint64_t context = 0;
	size_t taken = 0;

	for (size_t i = 0; i < sample->chain_count; i++) {
		uint64_t address;

		memcpy(&address, (const uint8_t *)sample->chain + i * sizeof(address), sizeof(address));
		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			context = address;
			continue;
		}
		if (context != wanted)
			continue;
		address -= taken++ > 0;
		if (wanted == (uint64_t)PERF_CONTEXT_KERNEL) {
			if (!push_kernel(walk, address))
				break;
			continue;
		}

		/* Where code keeps no frame pointer, the kernel goes on through whatever the register held. */
		struct mapping *mapping = addr_space_find(walk->space, address);
		if ((!mapping && taken > 1) || !push_user(walk, mapping, address))
			break;
	}
	return taken;
}

/* NULL if it is not at hand. Code without a file has an empty one. */
static const struct unwind_table *table_of(const struct machine *machine, struct image *image)
{
	static const struct unwind_table empty;
	const struct unwind_table *table = image->kind != IMAGE_ANONYMOUS && machine->table_for
						   ? machine->table_for(machine->tasks.hooks.context, image)
						   : NULL;

	return table || !image->may_be_jit ? table : &empty;
}

static const struct unwind_rule *find_rule(const struct unwind_table *table, const struct mapping *mapping,
					   uint64_t address, bool in_system_call)
{
	const struct image *image = mapping->image;
	const uint64_t offset = offset_in(mapping, address) +
				(image->kind == IMAGE_COPY && image->state & IMAGE_LOCATED ? image->copy_shift : 0);
	const struct unwind_rule *rule = unwind_table_find(table, offset);

	/* The descriptions of clone and sigreturn end at their system calls. */
	return rule || !in_system_call ? rule : unwind_table_find(table, offset - X86_64_SYSCALL_BYTES - 1);
}

/* A link register that leads out of the mapping was not set by a call that this function made. */
static bool may_be_leaf(struct walk *walk, const struct unwinder *unwinder, const struct mapping *mapping)
{
	if (unwinder->x86 || !unwinder->interrupted || !(unwinder->known >> AARCH64_LR & 1))
		return false;

	const struct mapping *caller = find_code(walk->space, &(uint64_t){ unwinder->registers[AARCH64_LR] }, true);
	return caller && caller != mapping;
}

static enum stack_end unwind(struct walk *walk, struct unwinder *unwinder, bool is_64_bit)
{
	const struct unwind_table *table = NULL;
	const struct image *image = NULL;

	for (bool first = true;; first = false) {
		uint64_t address = unwinder->registers[unwinder->pc] - !unwinder->interrupted;
		struct mapping *mapping = find_code(walk->space, &address, !unwinder->x86 && !first);

		if ((mapping || first) && !push_user(walk, mapping, address))
			return STACK_TOO_DEEP;
		if (!mapping || !is_64_bit)
			return STACK_NO_RULE;
		if (mapping->image != image)
			table = table_of(walk->machine, mapping->image);
		image = mapping->image;
		if (!table)
			return STACK_NO_TABLE;

		const bool in_system_call = first && unwinder->x86 && unwinder->known >> X86_64_AX & 1 &&
					    unwinder->registers[X86_64_AX] == (uint64_t)-ENOSYS;
		const struct unwind_rule *rule = find_rule(table, mapping, address, in_system_call);
		if (!rule && may_be_leaf(walk, unwinder, mapping) && unwinder_leave_leaf(unwinder))
			continue;
		if (!unwinder_step(unwinder, rule))
			return unwinder->end;
	}
}

/* In an exec, the registers are still those of a program whose code and stack are gone. */
static bool is_between_programs(struct addr_space *space, const struct unwinder *unwinder)
{
	return !unwinder->copy_size && !addr_space_find(space, unwinder->registers[unwinder->pc]);
}

void call_stack_walk(struct machine *machine, struct addr_space *space, const struct perf_record *record,
		     struct call_stack *ret)
{
	const struct sample_stack *sample = &record->sample.stack;
	const unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct walk walk = { machine, space, ret };
	struct unwinder unwinder;

	ret->depth = 0;
	ret->end = STACK_AS_RECORDED;
	if (mode == PERF_RECORD_MISC_KERNEL && !take_chain(&walk, sample, (uint64_t)PERF_CONTEXT_KERNEL))
		push_kernel(&walk, record->sample.ip);
	if (mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER)
		push_user(&walk, NULL, 0);
	else if (sample->has_copy && unwinder_init(&unwinder, sample))
		ret->end = ret->depth && is_between_programs(space, &unwinder)
				   ? STACK_COMPLETE
				   : unwind(&walk, &unwinder, sample->is_64_bit);
	else if (!take_chain(&walk, sample, (uint64_t)PERF_CONTEXT_USER) && mode == PERF_RECORD_MISC_USER)
		push_user(&walk, addr_space_find(space, record->sample.ip), record->sample.ip);
	else if (sample->has_copy && !sample->register_mask && ret->end == STACK_AS_RECORDED)
		ret->end = STACK_COMPLETE; /* a thread of the kernel's own */
}

void call_stack_add(struct machine *machine, struct task *task, const char *thread, const struct perf_record *record,
		    const struct call_stack *stack)
{
	/* A file is identified through the place of its series. */
	for (size_t i = 0; i < stack->depth; i++) {
		struct mapping *mapping = stack->mappings[i];

		if (mapping && (!i || mapping != stack->mappings[i - 1]))
			mapping_series(machine, task, record, mapping,
				       mapping->start + MIN(stack->frames[i].offset - mapping->file_offset,
							    mapping->end - mapping->start - 1));
		if (mapping && mapping->image->may_be_jit && mapping->series)
			window_note_jit_frame(
				machine->window, mapping->series, stack->frames[i].offset,
				mapping->image->kind == IMAGE_ANONYMOUS ? 0 : mapping->start - mapping->file_offset,
				record->time_ns);
	}
	if (record->sample.stack.has_copy)
		machine->walked_frames += stack->depth + (stack->end == STACK_COMPLETE);
	window_add_stack(machine->window, task->process, record->event, thread, stack->frames, stack->depth, stack->end,
			 MAX(record->sample.period, 1));
}

void call_stack_count(struct machine *machine, const struct perf_record *record)
{
	struct task *task = task_table_get(&machine->tasks, record->pid);
	struct call_stack stack;

	call_stack_walk(machine, &task->space, record, &stack);
	call_stack_add(machine, task, task_thread_name(task, record->tid), record, &stack);
	if (record->sample.branch_count && machine->place_branches)
		machine->walked_frames += machine->place_branches(machine->tasks.hooks.context, task, record, &stack);
}
