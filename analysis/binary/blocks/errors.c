/* The paths that end in an error, and those that handle one. It only orders a report, so names are evidence enough. */
#include <fnmatch.h>

#include "analysis/binary/blocks/graph.h"

/* The first that matches counts. */
static const struct {
	const char *pattern;
	enum callee callee;
} known_callees[] = {
	{ "abort", CALLEE_ABORTS },
	{ "__assert_fail", CALLEE_ABORTS },
	{ "__assert_perror_fail", CALLEE_ABORTS },
	{ "__stack_chk_fail*", CALLEE_ABORTS },
	{ "__chk_fail", CALLEE_ABORTS },
	{ "__cxa_throw*", CALLEE_ABORTS },
	{ "__cxa_rethrow", CALLEE_ABORTS },
	{ "__cxa_bad_*", CALLEE_ABORTS },
	{ "__cxa_call_*", CALLEE_ABORTS },
	{ "_Unwind_Resume", CALLEE_ABORTS },
	{ "_ZSt9terminatev", CALLEE_ABORTS },
	{ "_ZSt[0-9][0-9]__throw_*", CALLEE_ABORTS },
	{ "_ZSt21__glibcxx_assert_fail*", CALLEE_PANICS },
	{ "_ZNSt3__1*__throw_*", CALLEE_PANICS },
	{ "err", CALLEE_PANICS },
	{ "errx", CALLEE_PANICS },
	{ "_*4core9panicking*", CALLEE_PANICS },
	{ "_*4core*_fail*", CALLEE_PANICS },
	{ "_*3std9panicking*begin_panic*", CALLEE_PANICS },
	{ "_*5alloc*handle_*error*", CALLEE_PANICS },
	{ "_*5alloc*capacity_overflow*", CALLEE_PANICS },
	{ "runtime.deferreturn", CALLEE_RECOVERS },
	{ "runtime.panicCheck*", CALLEE_ORDINARY },
	{ "runtime.panic*", CALLEE_PANICS },
	{ "runtime.go[pP]anic*", CALLEE_PANICS },
	{ "runtime.throw", CALLEE_PANICS },
	{ "runtime.fatal*", CALLEE_PANICS },
	{ "log.Fatal*", CALLEE_PANICS },
	{ "log.Panic*", CALLEE_PANICS },
	{ "*[aA]lloc*", CALLEE_ALLOCATES },
	{ "*strdup", CALLEE_ALLOCATES },
	{ "*strndup", CALLEE_ALLOCATES },
};

static enum callee callee_named(const char *linked)
{
	CLEANUP(freep) char *name = xasprintf("%.*s", (int)strcspn(linked, "@"), linked);

	for (size_t i = 0; i < ARRAY_SIZE(known_callees); i++) {
		const char *pattern = known_callees[i].pattern;

		/* A C++ function that merely takes an allocator has the word in its name. */
		if ((*pattern == *name || (*pattern == '*' && !strstr(name, "llocator"))) &&
		    fnmatch(pattern, name, 0) == 0)
			return known_callees[i].callee;
	}
	return CALLEE_ORDINARY;
}

enum callee block_graph_callee(struct block_graph *graph, const struct instruction *instruction)
{
	struct program *program = &graph->program;
	uint64_t target = instruction->target;

	/* Rust calls through the GOT. What else the slot holds may change, so that is no proof of an end. */
	if (target && instruction->flow == FLOW_INDIRECT_CALL)
		target = program_relocate(program, target, 0);

	const struct function *function = target ? layout_find_function(program->layout, target) : NULL;
	if (!function || function->vaddr != target)
		return CALLEE_ORDINARY;

	uint8_t *known = &graph->callees[function - program->layout->functions.items];
	if (!*known)
		*known = (uint8_t)callee_named(layout_string(program->layout, function->name));
	return *known == CALLEE_ABORTS && instruction->flow == FLOW_INDIRECT_CALL ? CALLEE_PANICS : *known;
}

bool block_graph_tests_result(const struct block_graph *graph, const struct flow_graph *code, size_t call, size_t last,
			      bool *ret_jumps)
{
	const struct instruction *all = code->instructions.items, *branch = &all[last];
	const uint8_t *bytes = instruction_bytes(code, branch);
	bool is_tested = false;

	if (branch->flow != FLOW_BRANCH)
		return false;
	if (graph->program.file->header.e_machine == EM_AARCH64) {
		is_tested = (word_of(bytes) & 0xfe00001f) == 0xb4000000; /* cbz or cbnz, of x0 */
		*ret_jumps = !(bytes[3] & 1);
	} else {
		const uint8_t condition = bytes[bytes[0] == 0x0f] & 0x0f;

		for (size_t i = call + 1; i < last && (condition == 4 || condition == 5); i++)
			is_tested |=
				all[i].size == 3 && memcmp(instruction_bytes(code, &all[i]), "\x48\x85\xc0", 3) == 0;
		*ret_jumps = condition == 4;
	}
	for (size_t i = call + 1; i < last && is_tested; i++)
		is_tested =
			!(disassembler_effect(graph->program.disassembler, instruction_bytes(code, &all[i]), &all[i])
				  .written &
			  WRITTEN_BY_CALL);
	return is_tested;
}

static bool is_flow(const struct link *link)
{
	return link->kind == LINK_FLOW || link->kind == LINK_GUESS;
}

static void mark(struct block_graph *graph, uint32_t node, uint8_t note, struct positions *queue)
{
	if (!(graph->nodes.items[node].notes & note))
		vec_push(queue, node);
	graph->nodes.items[node].notes |= note;
}

/* A block fails if it calls a function that always does, or if all of its successors do. */
static void spread_failures(struct block_graph *graph)
{
	CLEANUP(freep) uint32_t *open = xcalloc(graph->nodes.count + 1, sizeof(*open));
	CLEANUP(positions_clear) struct positions queue = { 0 };

	vec_each(link, &graph->links)
		open[link->from] += is_flow(link);
	for (uint32_t i = 0; i < graph->nodes.count; i++)
		if (graph->nodes.items[i].notes & NODE_FAILS)
			vec_push(&queue, i);
	while (queue.count) {
		const uint32_t node = queue.items[--queue.count];

		block_graph_each(link, graph, in, node)
			if (link->kind == LINK_CALL || (is_flow(link) && !--open[link->from] &&
							!(graph->nodes.items[link->from].notes & NODE_EXITS)))
				mark(graph, link->from, NODE_FAILS, &queue);
	}
}

/* A block handles an error if every way into it does. A LINK_NO_MEMORY stands beside a LINK_FLOW, and cancels it. */
static void spread_handlers(struct block_graph *graph)
{
	CLEANUP(freep) uint32_t *open = xcalloc(graph->nodes.count + 1, sizeof(*open));
	CLEANUP(positions_clear) struct positions queue = { 0 };

	vec_each(link, &graph->links)
		open[link->to] += is_flow(link) - (link->kind == LINK_NO_MEMORY);
	vec_each(link, &graph->links)
		if (link->kind == LINK_THROW || (link->kind == LINK_NO_MEMORY && !open[link->to]))
			mark(graph, link->to, NODE_HANDLES, &queue);
	while (queue.count) {
		const uint32_t node = queue.items[--queue.count];

		block_graph_each(link, graph, out, node)
			if (is_flow(link) && !--open[link->to] && !(graph->nodes.items[link->to].notes & NODE_ROOT))
				mark(graph, link->to, NODE_HANDLES, &queue);
	}
}

void block_graph_mark_errors(struct block_graph *graph)
{
	spread_failures(graph);
	spread_handlers(graph);
}
