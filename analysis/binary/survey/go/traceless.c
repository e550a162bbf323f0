/*
 * Which Go functions may have run inlined with no instruction left, of which neither the table nor DWARF has a record.
 * Go never removes a call that it does not inline, so that takes a function that the compiler is willing to inline,
 * and a way through it without such a call.
 */
#include "analysis/binary/go/module.h"
#include "analysis/binary/survey/internal.h"

/* The inliner's budget is 80 nodes, and a call that stays costs 57 of them. The rest cannot make this much code. */
#define INLINABLE_CALLS_MAX 1
#define INLINABLE_BYTES_MAX 4096
#define CALL_DEPTH_MAX 64

/* What is known of one function. */
struct go_facts {
	uint32_t own_bytes, lasting_calls;
	bool is_judged, may_vanish;
};

struct go_judge {
	struct surveying *s;
	struct go_facts *facts; /* by position */
	struct read_ahead read;
	bool has_usual_limits;
};

static bool starts_with_any(const char *name, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return false;
}

/* The compiler writes calls of these by itself, or turns them into instructions, so the source may have no call. */
static bool is_helper(const struct go_function *function)
{
	static const char *const packages[] = { "runtime.", "runtime/",	  "internal/",
						"math.",    "math/bits.", "sync/atomic." };

	return function->is_wrapper || function->is_assembly ||
	       starts_with_any(function->name, packages, ARRAY_SIZE(packages));
}

static bool is_lasting_helper(const struct go_function *function)
{
	static const char *const names[] = { "runtime.print",	  "runtime.gopanic",  "runtime.panic",
					     "runtime.throw",	  "runtime.newproc",  "runtime.deferproc",
					     "runtime.chansend1", "runtime.chanrecv", "runtime.closechan",
					     "runtime.selectgo",  "runtime.cgocall" };

	return starts_with_any(function->name, names, ARRAY_SIZE(names));
}

static struct instruction decode(struct go_judge *judge, uint64_t vaddr)
{
	const struct cursor code = elf_file_read_ahead(judge->s->file, &judge->read, vaddr, INSTRUCTION_MAX, 4 * KIB);

	return code.left ? disassembler_decode(judge->s->disassembler, code.pos, code.left, vaddr)
			 : (struct instruction){ .vaddr = vaddr, .size = 1, .flow = FLOW_INVALID };
}

/* The position of the Go function that it calls, or SURVEY_NONE. */
static uint32_t callee_of(const struct surveying *s, const struct instruction *instruction)
{
	const uint32_t callee =
		instruction->flow == FLOW_CALL ? survey_find_start(&s->survey, instruction->target) : SURVEY_NONE;

	return callee != SURVEY_NONE && s->notes[callee].go ? callee : SURVEY_NONE;
}

/*
 * Only a function's own code shows its cost to the inliner. What was inlined into it may be a closure, whose body costs
 * nothing. Nor does a caller that did not inline it show anything: Go also declines for recursive callers, and for
 * those with many nodes, which a table in a few bytes of code can have.
 */
static void measure_own_code(struct go_judge *judge, uint32_t position)
{
	const struct surveying *s = judge->s;
	const struct go_function *caller = s->notes[position].go;
	const struct go_body *body = go_table_body(go_table_of(s->file), caller);

	for (uint64_t at = 0; body && at < caller->size;) {
		const struct instruction instruction = decode(judge, caller->vaddr + at);
		const uint32_t callee = callee_of(s, &instruction);

		at += instruction.size;
		if (go_body_at(body, instruction.vaddr)->call != GO_NOT_INLINED)
			continue;
		judge->facts[position].own_bytes += instruction.size;
		if (callee != SURVEY_NONE && callee != position && !is_helper(s->notes[callee].go) &&
		    !s->notes[callee].is_inlined_in_another)
			judge->facts[position].lasting_calls++;
	}
}

static bool may_be_inlinable(const struct go_judge *judge, uint32_t position)
{
	const struct go_function *go = judge->s->notes[position].go;
	const struct go_facts *facts = &judge->facts[position];

	/* Closures have a larger budget. */
	if (!judge->has_usual_limits || judge->s->notes[position].is_inlined_in_another || go_name_is_closure(go->name))
		return true;
	return facts->own_bytes <= INLINABLE_BYTES_MAX && facts->lasting_calls <= INLINABLE_CALLS_MAX;
}

static bool may_vanish(struct go_judge *judge, uint32_t position, unsigned depth);

/* A call through a pointer does not last: the caller may know where it leads, and inline that too. */
static bool lasts(struct go_judge *judge, const struct instruction *instruction, unsigned depth)
{
	const uint32_t callee = callee_of(judge->s, instruction);

	if (callee == SURVEY_NONE)
		return false;

	const struct go_function *go = judge->s->notes[callee].go;

	return is_helper(go) ? is_lasting_helper(go) : !may_vanish(judge, callee, depth + 1);
}

static bool may_return_quietly(struct go_judge *judge, const struct go_function *go, unsigned depth)
{
	CLEANUP(freep) bool *seen = xcalloc(go->size, sizeof(bool));
	VEC(uint64_t) pending = { 0 };
	bool returns = false;

	vec_push(&pending, go->vaddr);
	while (pending.count && !returns) {
		const uint64_t vaddr = pending.items[--pending.count];

		returns = vaddr - go->vaddr >= go->size;
		if (returns || seen[vaddr - go->vaddr])
			continue;
		seen[vaddr - go->vaddr] = true;

		const struct instruction instruction = decode(judge, vaddr);

		returns = instruction.flow == FLOW_RETURN || instruction.flow == FLOW_INDIRECT_JUMP ||
			  instruction.flow == FLOW_INVALID;
		if (instruction_jumps(&instruction))
			vec_push(&pending, instruction.target);
		if (instruction_continues(&instruction) && !lasts(judge, &instruction, depth))
			vec_push(&pending, vaddr + instruction.size);
	}
	vec_clear(&pending);
	return returns;
}

static bool may_vanish(struct go_judge *judge, uint32_t position, unsigned depth)
{
	const struct go_function *go = judge->s->notes[position].go;
	struct go_facts *facts = &judge->facts[position];

	if (facts->is_judged || depth > CALL_DEPTH_MAX)
		return facts->may_vanish || !facts->is_judged;
	facts->is_judged = facts->may_vanish = true; /* for recursive calls */
	/* Another instance of a generic function may have a way through that this one lacks. */
	facts->may_vanish = !go->defers && may_be_inlinable(judge, position) &&
			    (strchr(go->name, '[') || may_return_quietly(judge, go, depth));
	return facts->may_vanish;
}

void surveying_flag_traceless_go(struct surveying *s)
{
	if (!go_table_of(s->file))
		return;

	CLEANUP(freep) struct go_facts *facts = xcalloc(s->survey.functions.count + 1, sizeof(*facts));
	struct go_judge judge = { s, facts, .has_usual_limits = go_module_inlines_as_usual(s->file) };

	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		if (s->notes[i].go)
			measure_own_code(&judge, i);
	/* A wrapper has no source to keep. */
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		if (s->notes[i].go && !s->notes[i].go->is_wrapper && may_vanish(&judge, i, 0))
			s->survey.functions.items[i].flags |= SURVEYED_MAY_BE_INLINED;
	bytes_clear(&judge.read.bytes);
}
