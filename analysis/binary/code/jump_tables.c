/*
 * Follows an indirect jump's target back through the instructions that computed it, until it has the form
 * base + (table[index] << shift). That covers `switch` and computed goto as GCC and Clang emit them.
 */
#include "analysis/binary/code/recovery.h"
#include "analysis/binary/symbol_name.h"
#include "common/base/compare.h"

#define DEPTH_MAX 10	  /* instructions in the chain that computes a target */
#define DEFINITIONS_MAX 4 /* tried for one operand */
#define BOUND_DISTANCE 24 /* instructions between a table's load and the check of its index */
#define ENTRIES_MAX 65536
#define UNBOUNDED UINT64_MAX
/* Steps and table entries for one function, which keeps the work linear in its size. */
#define BUDGET_BASE 65536
#define BUDGET_PER_INSTRUCTION 256
#define TRANSFERS_MAX (4 * MIB)

struct value {
	enum {
		VALUE_UNKNOWN,
		VALUE_CONSTANT,
		VALUE_ENTRY
	} kind;
	uint64_t number; /* the constant, or what is added to the entry */
	uint64_t table, last_index;
	uint8_t width, shift;
	bool is_signed;
	bool has_rival; /* another path gives another value */
};

struct table_jump {
	uint32_t from;
	struct value target;
};

struct node {
	struct effect effect;
	bool has_effect;
	uint32_t first_source, next_source; /* a list of the direct jumps to here, as 1 + their positions */
	uint32_t visited, listed;	    /* by which walk, and for which table jump */
};

DEFINE_VEC(table_jumps, struct table_jump)

struct search {
	struct program *program;
	const struct flow_graph *graph;
	struct node *nodes; /* one for each instruction */
	struct positions indirect_jumps, queue;
	uint32_t walk;
	int64_t budget;
	const struct function *part; /* the last that is_jumped_into() found */
	bool proves, has_doubt;
};

static const struct effect *effect_at(struct search *search, uint32_t at)
{
	const struct instruction *instruction = &search->graph->instructions.items[at];
	struct node *node = &search->nodes[at];

	if (!node->has_effect)
		node->effect = disassembler_effect(search->program->disassembler,
						   instruction_bytes(search->graph, instruction), instruction);
	node->has_effect = true;
	return &node->effect;
}

static bool defines(const struct effect *effect, uint32_t place)
{
	return place < PLACE_MEMORY ? effect->written >> place & 1 : effect->to == place;
}

static bool is_copy(const struct effect *effect)
{
	return effect->kind == EFFECT_SUM && effect->base == PLACE_NONE && effect->index != PLACE_NONE &&
	       !effect->shift && !effect->number;
}

static bool is_fallen_into(const struct search *search, uint32_t at)
{
	return at && instruction_continues(&search->graph->instructions.items[at - 1]);
}

static void enqueue(struct search *search, uint32_t at)
{
	search->budget--;
	if (search->nodes[at].visited != search->walk)
		vec_push(&search->queue, at);
	search->nodes[at].visited = search->walk;
}

static void enqueue_predecessors(struct search *search, uint32_t at, bool *ret_orphan)
{
	if (is_fallen_into(search, at))
		enqueue(search, at - 1);
	else if (at && !search->nodes[at].first_source)
		*ret_orphan = true;
	for (uint32_t source = search->nodes[at].first_source; source; source = search->nodes[source - 1].next_source)
		enqueue(search, source - 1);
}

/* The nearest instructions that may have set `place` before the one at `at` ran. */
static size_t find_definitions(struct search *search, uint32_t place, uint32_t at, uint32_t ret[DEFINITIONS_MAX])
{
	bool orphan = false, widened = false;
	size_t count = 0;

	search->walk++;
	search->queue.count = 0;
	enqueue_predecessors(search, at, &orphan);
	for (size_t i = 0; count < DEFINITIONS_MAX && search->budget > 0; i++) {
		/* Code that nothing is known to lead to is a case of some table. */
		if (i == search->queue.count && orphan && !widened && !count) {
			vec_each(jump, &search->indirect_jumps)
				enqueue(search, *jump);
			widened = true;
		}
		if (i == search->queue.count)
			break;

		const uint32_t next = search->queue.items[i];
		if (defines(effect_at(search, next), place))
			ret[count++] = next;
		else
			enqueue_predecessors(search, next, &orphan);
	}
	return count;
}

/* The largest value that `place` can have at `at`, if a comparison or a mask shortly before says so. */
static uint64_t find_bound(struct search *search, uint32_t place, uint32_t at)
{
	uint64_t mask = UNBOUNDED, limit = UNBOUNDED;
	uint32_t compared = PLACE_NONE;
	bool guarded = false;

	for (int step = 0; step < BOUND_DISTANCE; step++) {
		const uint32_t source = search->nodes[at].first_source;
		const bool fell =
			is_fallen_into(search, at) && !(source && search->graph->instructions.items[at - 1].padding);

		if (!fell && !source)
			break;
		at = fell ? at - 1 : source - 1;

		const struct effect *effect = effect_at(search, at);
		if (search->graph->instructions.items[at].flow == FLOW_BRANCH) {
			guarded |= effect->kind == (fell ? EFFECT_IF_ABOVE : EFFECT_IF_AT_MOST);
		} else if (effect->kind == EFFECT_COMPARE && guarded) {
			compared = effect->base;
			limit = effect->number;
			guarded = false;
		} else if (place != PLACE_MEMORY && defines(effect, place)) {
			if (effect->kind == EFFECT_MASK)
				mask = MIN(mask, effect->number);
			if (is_copy(effect))
				place = effect->index;
			else if (effect->kind == EFFECT_MASK)
				place = effect->base;
			else if (effect->kind == EFFECT_LOAD)
				place = PLACE_MEMORY;
			else
				break;
		} else if (compared != PLACE_NONE && defines(effect, compared)) {
			compared = is_copy(effect) ? effect->index : PLACE_NONE;
		}
		if (compared == place)
			return MIN(limit, mask);
	}
	return mask;
}

static struct value evaluate(struct search *search, uint32_t at, int depth);

static struct value value_of(struct search *search, uint32_t place, uint32_t at, int depth)
{
	uint32_t definitions[DEFINITIONS_MAX];

	if (place == PLACE_NONE)
		return (struct value){ .kind = VALUE_CONSTANT };

	/* Some paths are not real, such as one through a call that never returns. Take the first that makes sense. */
	const size_t count = depth < DEPTH_MAX ? find_definitions(search, place, at, definitions) : 0;
	/* On x86-64, misses_table() shows whether the first was the wrong one. */
	const bool seeks_rivals = search->proves && search->program->file->header.e_machine != EM_X86_64;
	struct value first = { 0 };

	for (size_t i = 0; i < count && (seeks_rivals || first.kind == VALUE_UNKNOWN); i++) {
		if (effect_at(search, definitions[i])->to != place)
			continue;

		const struct value value = evaluate(search, definitions[i], depth + 1 + (int)i);
		if (first.kind == VALUE_UNKNOWN)
			first = value;
		else if (value.kind == first.kind && (value.number != first.number || value.table != first.table))
			first.has_rival = true;
	}
	return first;
}

static struct value evaluate_load(struct search *search, const struct effect *load, uint32_t at, int depth)
{
	uint32_t table = load->base, index = load->index;

	if (index == PLACE_NONE || !load->width || load->width > 8)
		return (struct value){ 0 };

	struct value start = value_of(search, table, at, depth);
	if (start.kind != VALUE_CONSTANT && !load->shift) {
		start = value_of(search, index, at, depth);
		index = table;
	}
	if (start.kind != VALUE_CONSTANT)
		return (struct value){ 0 };
	return (struct value){
		.kind = VALUE_ENTRY,
		.table = start.number + load->number,
		.last_index = find_bound(search, index, at),
		.width = load->width,
		.is_signed = load->is_signed,
		.has_rival = start.has_rival,
	};
}

/* What the instruction at `at` computes. */
static struct value evaluate(struct search *search, uint32_t at, int depth)
{
	const struct effect *effect = effect_at(search, at);

	if (effect->kind == EFFECT_LOAD)
		return evaluate_load(search, effect, at, depth);
	if (effect->kind != EFFECT_SUM)
		return (struct value){ 0 };

	struct value index = value_of(search, effect->index, at, depth);
	if (index.kind == VALUE_UNKNOWN)
		return index;
	index.number <<= effect->shift;
	index.shift = (index.shift + effect->shift) % 64;
	index.is_signed |= effect->is_signed;

	const struct value base = value_of(search, effect->base, at, depth);
	if (base.kind == VALUE_UNKNOWN || (base.kind == VALUE_ENTRY && index.kind == VALUE_ENTRY))
		return (struct value){ 0 };

	struct value sum = base.kind == VALUE_ENTRY ? base : index;
	sum.number = base.number + index.number + effect->number;
	sum.has_rival = base.has_rival || index.has_rival;
	return sum;
}

static bool read_target(struct program *program, const struct value *value, uint64_t vaddr, uint64_t *ret)
{
	struct cursor c = program_data(program, vaddr, value->width);
	const uint64_t sign = value->is_signed ? UINT64_C(1) << (value->width * 8 - 1) : 0;
	uint64_t entry = (cursor_uint(&c, value->width) ^ sign) - sign;

	if (value->width == 8 && !c.bad)
		entry = program_relocate(program, vaddr, entry);
	*ret = value->number + (entry << value->shift);
	return !c.bad;
}

/* Without names, a cold part shows by the jumps into it. */
static bool is_jumped_into(struct search *search, const struct function *other)
{
	const struct flow_graph *graph = search->graph;

	for (size_t i = 0; other != search->part && i < graph->instructions.count; i++, search->budget--)
		if (instruction_jumps(&graph->instructions.items[i]) &&
		    function_holds(other, graph->instructions.items[i].target))
			search->part = other;
	return other == search->part;
}

static bool is_other_part(struct search *search, uint64_t vaddr)
{
	const struct layout *layout = search->program->layout;
	const struct function *own = search->graph->function, *other = layout_find_function(layout, vaddr);
	const char *name = layout_string(layout, own->name), *other_name = layout_string(layout, other->name);
	const size_t length = symbol_name_stem_length(name);

	if (search->proves && !other->name)
		return is_jumped_into(search, other);
	return length && length == symbol_name_stem_length(other_name) && memcmp(name, other_name, length) == 0;
}

/* A table ends at its bound, where the next one starts, or at an entry that leads to no instruction. */
static void read_table(struct search *search, const struct table_jump *jump, uint64_t end, struct transfers *out)
{
	const struct flow_graph *graph = search->graph;
	const struct value *value = &jump->target;
	const size_t before = out->count;
	bool inside = false;

	/* The bound comes from one of the ways here. Narrow entries lead to an instruction whatever they hold. */
	const uint64_t last_index = search->proves && value->width >= 4 ? UNBOUNDED : value->last_index;

	for (uint64_t i = 0, target; i <= MIN(last_index, ENTRIES_MAX - 1); i++) {
		const uint64_t vaddr = value->table + i * value->width;

		search->has_doubt |= i == ENTRIES_MAX - 1;
		if (vaddr >= end || search->budget-- <= 0 || out->count >= TRANSFERS_MAX ||
		    !read_target(search->program, value, vaddr, &target))
			break;
		if (function_holds(graph->function, target)) {
			const size_t at = instruction_position(graph, target);

			if (graph->instructions.items[at].vaddr != target)
				break;
			if (search->nodes[at].listed != jump->from + 1)
				vec_push(out, { jump->from, target });
			search->nodes[at].listed = jump->from + 1;
			inside = true;
		} else if (target == graph->function->vaddr + graph->function->size || !target) {
			continue; /* a case that cannot happen */
		} else if (i <= value->last_index && layout_find_function(search->program->layout, target) &&
			   (value->last_index != UNBOUNDED || is_other_part(search, target))) {
			vec_push(out, { jump->from, target });
		} else {
			break;
		}
	}
	if (!inside && value->width == 8) /* a table of functions, and the jump a tail call */
		out->count = before;
	search->has_doubt |= value->width < 8 && (out->count == before || value->has_rival);
}

/* Whether the instruction at `at` may do arithmetic on an address, rather than pass on one that it was given. */
static bool computes(struct search *search, uint32_t at, int depth)
{
	const struct effect *effect = effect_at(search, at);
	const uint32_t place = effect->base == PLACE_NONE ? effect->index : effect->base;
	uint32_t definitions[DEFINITIONS_MAX];

	if (effect->kind == EFFECT_LOAD)
		return effect->width % 8;
	if (effect->kind != EFFECT_SUM || (effect->base != PLACE_NONE && effect->index != PLACE_NONE) ||
	    depth == DEPTH_MAX)
		return true;

	const size_t count = place == PLACE_NONE ? 0 : find_definitions(search, place, at, definitions);
	for (size_t i = 0; i < count; i++)
		if (effect_at(search, definitions[i])->to == place && computes(search, definitions[i], depth + 1))
			return true;
	return false;
}

DEFINE_COMPARE(compare_tables, struct table_jump, target.table)

static void find_table_jumps(struct search *search, struct table_jumps *out)
{
	const struct flow_graph *graph = search->graph;

	for (uint32_t i = 0; i < graph->instructions.count; i++) {
		const struct instruction *instruction = &graph->instructions.items[i];

		if (instruction_jumps(instruction) && function_holds(graph->function, instruction->target)) {
			struct node *target = &search->nodes[instruction_position(graph, instruction->target)];

			search->nodes[i].next_source = target->first_source;
			target->first_source = i + 1;
		}
	}
	vec_each(at, &search->indirect_jumps) {
		const struct value target = evaluate(search, *at, 0);

		if (target.kind == VALUE_ENTRY)
			vec_push(out, { *at, target });
		else if (search->proves)
			search->has_doubt |= computes(search, *at, 0);
	}
	search->has_doubt |= search->budget <= 0;
}

/* Whether the code takes the address of what looks like a table of distances to its instructions, but was not read. */
static bool misses_table(struct search *search, const struct table_jumps *by_table)
{
	const struct flow_graph *graph = search->graph;

	vec_each(instruction, &graph->instructions) {
		const struct value table = { .number = instruction->target, .width = 4, .is_signed = true };
		uint64_t target;

		if (instruction->flow == FLOW_NEXT && table.number && !function_holds(graph->function, table.number) &&
		    !sorted_find(by_table, target.table, table.number) &&
		    read_target(search->program, &table, table.number, &target) &&
		    flow_graph_find_instruction(graph, target))
			return true;
	}
	return false;
}

static struct transfers read_tables(struct program *program, const struct flow_graph *graph, bool *has_doubt)
{
	const int64_t budget = BUDGET_BASE + BUDGET_PER_INSTRUCTION * (int64_t)graph->instructions.count;
	struct search search = { .program = program, .graph = graph, .budget = budget, .proves = has_doubt };
	CLEANUP(table_jumps_clear) struct table_jumps jumps = { 0 }, by_table = { 0 };
	struct transfers transfers = { 0 };

	for (uint32_t i = 0; i < graph->instructions.count; i++)
		if (graph->instructions.items[i].flow == FLOW_INDIRECT_JUMP)
			vec_push(&search.indirect_jumps, i);
	if (!search.indirect_jumps.count)
		return transfers;
	search.nodes = xcalloc(graph->instructions.count, sizeof(*search.nodes));
	find_table_jumps(&search, &jumps);

	vec_each(jump, &jumps)
		vec_push(&by_table, *jump);
	vec_sort(&by_table, compare_tables);
	search.budget = budget;
	vec_each(jump, &jumps) {
		const size_t next = vec_upper_bound(&by_table, target.table, jump->target.table);

		read_table(&search, jump, next < by_table.count ? by_table.items[next].target.table : UINT64_MAX,
			   &transfers);
	}
	if (has_doubt)
		*has_doubt = search.has_doubt || search.budget <= 0 || transfers.count >= TRANSFERS_MAX ||
			     (jumps.count && misses_table(&search, &by_table));
	free(search.nodes);
	positions_clear(&search.indirect_jumps);
	positions_clear(&search.queue);
	return transfers;
}

struct transfers jump_tables_read(struct program *program, const struct flow_graph *graph)
{
	return read_tables(program, graph, NULL);
}

bool jump_tables_prove(struct program *program, const struct flow_graph *graph, struct transfers *ret)
{
	bool has_doubt = false;

	*ret = read_tables(program, graph, &has_doubt);
	return !has_doubt;
}
