#include "worker/import/contexts.h"

#include "analysis/binary/code/decoded.h"
#include "analysis/binary/pseudo_probes/read.h"
#include "analysis/export/llvm/contexts/shorten.h"
#include "analysis/export/llvm/runs.h"

#define SPECULATION_WRONG_PATH(flags) (((flags) >> 24 & 3) == 1)

struct probed_file {
	struct elf_file *file;
	struct layout *layout;
	struct program program;
	struct decoded_code code; /* without a program if the file is not at hand, or has no probes */
	uint64_t last_sample;
};

struct entry {
	uint64_t from, to, flags;
};

/* One sample in one binary. NULL stands for any code outside it. */
struct walk {
	struct probed_file *probed;
	struct image *image;
	struct window *window;
	struct task *task;
	const struct perf_record *record;
	VEC(const struct instruction *) calls; /* the open ones, outermost first */
	bool is_unsure;			       /* the stack cannot be trusted, so nothing is placed */
	bool is_lost;			       /* the record has a gap, so nothing before that has callers */

	/* Innermost first: room for the two ends of a range or call, and then the context. Made again if `depth` is 0.
	 */
	struct stack_frame frames[2 + CONTEXT_CALLS_MAX];
	size_t depth;
};

void import_contexts_clear(struct import_contexts *contexts)
{
	map_each(slot, &contexts->by_image) {
		struct probed_file *probed = slot->value;

		decoded_code_clear(&probed->code);
		program_clear(&probed->program);
		layout_free(probed->layout);
		elf_file_free(probed->file);
		free(probed);
	}
	map_clear(&contexts->by_image);
}

static struct probed_file *open_image(struct import_contexts *contexts, const struct import_tables *tables,
				      const struct image *image)
{
	struct probed_file *probed = map_get(&contexts->by_image, (uintptr_t)image);

	if (probed)
		return probed;
	map_put(&contexts->by_image, (uintptr_t)image, probed = xcalloc(1, sizeof(*probed)));

	CLEANUP(elf_file_freep) struct elf_file *file = import_tables_open(tables, image);
	enum name_source names;
	struct error ignored; /* the search for its names reports it */

	if (file && elf_file_has_pseudo_probes(file) &&
	    elf_file_read_layout(file, &probed->layout, &names, &ignored) == 0 &&
	    program_init(&probed->program, file, probed->layout, &ignored) == 0) {
		probed->file = TAKE(file);
		probed->code.program = &probed->program;
	}
	return probed;
}

static const struct instruction *at_offset(struct walk *walk, const struct image *image, uint64_t offset)
{
	return image == walk->image
		       ? decoded_instruction_at(&walk->probed->code, layout_address_of(walk->probed->layout, offset))
		       : NULL;
}

static const struct instruction *at_address(struct walk *walk, uint64_t address)
{
	const struct mapping *mapping = addr_space_find(&walk->task->space, address);

	return mapping ? at_offset(walk, mapping->image, address - mapping->start + mapping->file_offset) : NULL;
}

static const struct function *function_of(const struct walk *walk, const struct instruction *instruction)
{
	return instruction ? layout_find_function(walk->probed->layout, instruction->vaddr) : NULL;
}

static const struct instruction *call_before(struct walk *walk, const struct instruction *next)
{
	const struct instruction *call = next ? decoded_instruction_at(&walk->probed->code, next->vaddr - 1) : NULL;

	return call && instruction_is_call(call) && function_of(walk, call) == function_of(walk, next) ? call : NULL;
}

/* Frame pointers skip the caller while a function's frame is being made or taken down. */
static bool may_lack_frame(struct walk *walk, const struct instruction *leaf)
{
	const struct flow_graph *graph = decoded_function_at(&walk->probed->code, leaf->vaddr);

	return leaf - graph->instructions.items < 2 || leaf->flow == FLOW_RETURN ||
	       (leaf < vec_last(&graph->instructions) && leaf[1].flow == FLOW_RETURN);
}

/* Takes the callers, with one NULL for each stretch of them outside the binary. Returns the innermost frame. */
static const struct instruction *take_stack(struct walk *walk, const struct call_stack *stack)
{
	size_t leaf = 0;

	while (leaf + 1 < stack->depth && stack->frames[leaf].image->kind == IMAGE_KERNEL)
		leaf++;
	for (size_t i = stack->depth; i-- > leaf + 1;) {
		const struct instruction *call = at_offset(walk, stack->frames[i].image, stack->frames[i].offset);

		if (call && !instruction_is_call(call))
			walk->calls.count = 0;
		else if (call || (walk->calls.count && *vec_last(&walk->calls)))
			vec_push(&walk->calls, call);
	}

	const struct instruction *sampled = at_offset(walk, stack->frames[leaf].image, stack->frames[leaf].offset);

	if (!sampled && walk->calls.count && !*vec_last(&walk->calls))
		walk->calls.count--;
	return sampled;
}

static struct stack_frame frame_of(const struct walk *walk, const struct instruction *instruction)
{
	uint64_t offset = 0, left;

	elf_file_locate(walk->probed->file, instruction->vaddr, &offset, &left);
	return (struct stack_frame){ walk->image, offset };
}

static void make_context(struct walk *walk)
{
	CLEANUP(addresses_clear) struct addresses offsets = { 0 };

	vec_reserve(&offsets, walk->calls.count);
	vec_each(call, &walk->calls) {
		if (*call)
			vec_push(&offsets, frame_of(walk, *call).offset);
		else
			offsets.count = 0;
	}
	offsets.count = context_shorten(offsets.items, offsets.count, sizeof(*offsets.items));
	for (walk->depth = 2; offsets.count; walk->depth++)
		walk->frames[walk->depth] = (struct stack_frame){ walk->image, offsets.items[--offsets.count] };
}

static void place(struct walk *walk, enum stack_end kind, const struct instruction *from, const struct instruction *to)
{
	if (walk->is_unsure && kind != STACK_OF_RANGE)
		return;
	if (!walk->depth)
		make_context(walk);
	walk->frames[0] = frame_of(walk, to);
	walk->frames[1] = frame_of(walk, from);
	window_add_stack(walk->window, walk->task->process, walk->record->event, "", walk->frames,
			 walk->is_unsure ? 1 : walk->depth, walk->is_unsure ? STACK_OF_UNPLACED : kind,
			 walk->record->sample.period);
}

static void undo_range(struct walk *walk, const struct instruction *first, const struct instruction *last)
{
	if (!first && !last)
		return;

	const struct instruction *at = function_of(walk, first) == function_of(walk, last) ? first : NULL;

	while (at && at < last && instruction_can_be_passed(at))
		at++;
	if (at && at == last)
		place(walk, STACK_OF_RANGE, first, last);
	else
		walk->is_lost = true;
}

/* From outside the binary, a branch to the instruction after a call is a return, and any other is a call. */
static void undo_branch(struct walk *walk, const struct instruction *from, const struct instruction *to)
{
	const struct instruction *resumed = call_before(walk, to);
	const bool is_call = from ? instruction_is_call(from) : !resumed;
	const bool is_return = from ? from->flow == FLOW_RETURN : !is_call;
	const size_t before = walk->calls.count;

	if (walk->is_lost)
		walk->calls.count = 0;
	else if (is_return)
		vec_push(&walk->calls, resumed);
	else if (is_call && walk->calls.count && *vec_last(&walk->calls) == from)
		walk->calls.count--;
	if (walk->calls.count != before)
		walk->depth = 0;
	if (from && to && !is_return && (is_call || function_of(walk, from) != function_of(walk, to)))
		place(walk, STACK_OF_CALL, from, to);
}

static struct entry entry_at(const struct sample_record *sample, size_t index)
{
	struct entry entry;

	memcpy(&entry, (const uint8_t *)sample->branches + index * sizeof(entry), sizeof(entry));
	return entry;
}

static void walk_back(struct walk *walk, const struct call_stack *stack)
{
	const struct sample_record *sample = &walk->record->sample;
	const struct instruction *reached = take_stack(walk, stack);
	bool is_newest = true;

	for (size_t i = 0; i < sample->branch_count; i++) {
		const struct entry entry = entry_at(sample, i);
		const struct instruction *from = at_address(walk, entry.from), *to = at_address(walk, entry.to);

		/* A visit to the kernel, whose end may be hidden as 0, does not end a range. */
		if ((!from && !to) || MAX(entry.from - 1, entry.to - 1) >= KERNEL_SPACE - 1 ||
		    SPECULATION_WRONG_PATH(entry.flags))
			continue;
		/* The stack may have been taken a little later than the record. */
		if (is_newest)
			walk->is_unsure = function_of(walk, reached) != function_of(walk, to) ||
					  (reached && may_lack_frame(walk, reached));
		else
			undo_range(walk, to, reached);
		undo_branch(walk, from, to);
		reached = from;
		is_newest = false;
	}
	vec_clear(&walk->calls);
}

bool import_contexts_add(struct import_contexts *contexts, const struct import_tables *tables, struct task *task,
			 const struct perf_record *record, const struct call_stack *stack)
{
	const struct machine *machine = &tables->recording->machine;
	const struct image *last = NULL;
	bool walked = false;

	for (size_t i = 0; stack->depth && i < record->sample.branch_count; i++) {
		struct mapping *mapping = addr_space_find(&task->space, entry_at(&record->sample, i).to);

		if (!mapping || mapping->image == last || mapping->image->kind != IMAGE_FILE)
			continue;
		last = mapping->image;

		struct probed_file *probed = open_image(contexts, tables, last);
		if (!probed->code.program || probed->last_sample == machine->samples)
			continue;
		probed->last_sample = machine->samples;
		walk_back(&(struct walk){ probed, mapping->image, machine->window, task, record }, stack);
		walked = true;
	}
	return walked;
}
