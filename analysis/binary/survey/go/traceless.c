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
/* Into a function of 5,000 nodes it inlines less than usual. One within both of these limits is taken to have fewer. */
#define PLAIN_CALLER_BYTES_MAX 4096
#define PLAIN_CALLER_LINES_MAX 200
#define CALL_DEPTH_MAX 64

/* What is known of one function. */
struct go_facts {
	uint32_t lasting_calls;
	bool was_refused; /* an ordinary call of it was not inlined */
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

/* The calls of `go` and `defer` statements are never inlined, nor always those that initialise a package. */
static bool inlines_all_it_can(const struct surveying *s, uint32_t position)
{
	const struct surveyed_function *function = &s->survey.functions.items[position];
	const struct go_function *go = s->notes[position].go;

	return !go->is_wrapper && !go->is_assembly && !go->defers && !strstr(go->name, ".init") &&
	       !strchr(go->name, '[') && go->size <= PLAIN_CALLER_BYTES_MAX &&
	       function->last_line - function->line <= PLAIN_CALLER_LINES_MAX;
}

/* Neither a method nor a closure, whose direct calls may have been indirect ones when the inliner saw them. */
static bool is_plain_function(const char *name)
{
	const char *dot = strchr(strrchr(name, '/') ?: name, '.');

	return dot && !strchr(name, '[') && !strchr(dot + 1, '.');
}

static void note_calls(struct go_judge *judge, uint32_t position)
{
	const struct surveying *s = judge->s;
	const struct go_function *caller = s->notes[position].go;
	const struct go_body *body =
		inlines_all_it_can(s, position) ? go_table_body(go_table_of(s->file), caller) : NULL;

	for (uint64_t at = 0; at < caller->size;) {
		const struct instruction instruction = decode(judge, caller->vaddr + at);
		const uint32_t callee = callee_of(s, &instruction);

		at += instruction.size;
		if (callee == SURVEY_NONE || callee == position || is_helper(s->notes[callee].go) ||
		    s->notes[callee].is_inlined_in_another)
			continue;
		judge->facts[position].lasting_calls++;
		judge->facts[callee].was_refused |= body && s->notes[callee].go->package == caller->package &&
						    go_body_at(body, instruction.vaddr)->call == GO_NOT_INLINED;
	}
}

static bool may_be_inlinable(const struct go_judge *judge, uint32_t position)
{
	const struct go_function *go = judge->s->notes[position].go;
	const struct go_facts *facts = &judge->facts[position];

	/* Closures have a larger budget. */
	if (!judge->has_usual_limits || judge->s->notes[position].is_inlined_in_another || go_name_is_closure(go->name))
		return true;
	return go->size <= INLINABLE_BYTES_MAX && facts->lasting_calls <= INLINABLE_CALLS_MAX &&
	       !(facts->was_refused && is_plain_function(go->name));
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
			note_calls(&judge, i);
	/* A wrapper has no source to keep. */
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		if (s->notes[i].go && !s->notes[i].go->is_wrapper && may_vanish(&judge, i, 0))
			s->survey.functions.items[i].flags |= SURVEYED_MAY_BE_INLINED;
	bytes_clear(&judge.read.bytes);
}
