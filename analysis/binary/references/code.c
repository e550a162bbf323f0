/* Gives each address that code names to the source function that names it, which may be an inlined one. */
#include "analysis/binary/dwarf/inline_stack.h"
#include "analysis/binary/references/reading.h"
#include "analysis/coverage/source_path.h"

/* Whose source an inlined copy is. A copy from the toolchain's headers counts as its call in the program's own. */
struct copy_owner {
	uint32_t end;	     /* of a reference, or SURVEY_NONE in a function that the linker dropped */
	uint32_t file, line; /* of that call, or 0 */
};

struct code_reading {
	struct reference_reading *reading;
	struct map defined; /* a definition's key to 1 + its end of a reference */
	struct code_copies copies;
	struct copy_owner *owners; /* by copy */
};

static uint64_t definition_key(const char *name, const char *file, uint32_t line)
{
	return hash_word(hash_text(name) + hash_word(hash_text(file ?: "") + line));
}

static void define(struct code_reading *code, uint64_t key, uint32_t end)
{
	map_put(&code->defined, key, (void *)((uintptr_t)end + 1)); /* NOLINT(performance-no-int-to-ptr) */
}

static void define_functions(struct code_reading *code)
{
	const struct survey *survey = &code->reading->s->survey;

	vec_each(function, &survey->functions) {
		const char *name = survey_string(survey, function->source_name);
		const char *file = survey_string(survey, function->file);

		define(code, definition_key(name, file, function->line), function->leader);
		/* GCC gives no linkage name to a C++ function with internal linkage, nor the same one to a constructor.
		 */
		if (starts_with(name, "_Z") && function->line)
			define(code, definition_key("", file, function->line), function->leader);
	}
}

static uint32_t end_of_copy(struct code_reading *code, const struct code_copy *copy)
{
	struct reference_reading *reading = code->reading;
	const uint64_t key = definition_key(copy->name, copy->file, copy->line);
	const uintptr_t known =
		(uintptr_t)(map_get(&code->defined, key)
				    ?: map_get(&code->defined, definition_key("", copy->file, copy->line)));

	if (known)
		return (uint32_t)(known - 1);

	const uint32_t name = reading_keep(reading, copy->name), file = reading_keep(reading, copy->file);
	const uint32_t end = reading_add_holder(reading, (struct holder){ name, file, copy->line, HOLDER_INLINED });

	define(code, key, end);
	return end;
}

static void find_owners(struct code_reading *code)
{
	struct reference_reading *reading = code->reading;
	const struct survey *survey = &reading->s->survey;
	const struct code_copy *copies = code->copies.items;
	struct copy_owner *owners = code->owners = xreallocarray(code->owners, code->copies.count + 1, sizeof(*owners));

	for (size_t i = 0; i < code->copies.count; i++)
		owners[i] = (struct copy_owner){ SURVEY_NONE };
	vec_each(stretch, &code->copies.stretches) {
		const uint32_t position = survey_find(survey, stretch->vaddr);

		for (uint32_t at = stretch->copy; position != SURVEY_NONE && at != COPY_NONE; at = copies[at].caller)
			if (copies[at].caller == COPY_NONE)
				owners[at].end = survey->functions.items[position].leader;
	}
	for (size_t i = 0; i < code->copies.count; i++) {
		if (copies[i].caller == COPY_NONE || owners[copies[i].caller].end == SURVEY_NONE)
			continue;

		struct copy_owner call = owners[copies[i].caller];

		if (!call.file)
			call = (struct copy_owner){ call.end, reading_keep(reading, copies[i].call_file),
						    copies[i].call_line };
		owners[i] = call;
		if (copies[i].is_implicit || (copies[i].file && source_is_of_toolchain(copies[i].file)))
			continue;
		owners[i] = (struct copy_owner){ end_of_copy(code, &copies[i]) };
		if (owners[i].end != call.end)
			vec_push(reading->table,
				 { 0, call.end, owners[i].end, call.file, call.line, REFERENCE_INLINED });
	}
}

static void add_mention(struct code_reading *code, const struct mention *mention, uint32_t leader)
{
	struct reference_reading *reading = code->reading;
	const size_t after = vec_upper_bound(&code->copies.stretches, vaddr, mention->vaddr);
	const uint32_t copy = after ? code->copies.stretches.items[after - 1].copy : COPY_NONE;
	struct copy_owner owner = copy != COPY_NONE && code->owners[copy].end != SURVEY_NONE
					  ? code->owners[copy]
					  : (struct copy_owner){ leader };
	const size_t first = reading->table->count;
	struct source_line row;

	reading_add(reading,
		    (struct reference){ mention->vaddr, owner.end,
					.kind = mention->is_transfer ? REFERENCE_CALL : REFERENCE_ADDRESS },
		    mention->target);
	if (first < reading->table->count && !owner.file && reading->info &&
	    debug_info_line(reading->info, mention->vaddr, &row) && row.line)
		owner = (struct copy_owner){ owner.end, reading_keep(reading, row.file), row.line };
	for (size_t i = first; i < reading->table->count; i++) {
		reading->table->items[i].file = owner.file;
		reading->table->items[i].line = owner.line;
	}
}

static void add_mentions_of(struct code_reading *code, const struct surveyed_function *function)
{
	const struct mentions *mentions = &code->reading->s->mentions;

	for (size_t i = function->vaddr ? vec_upper_bound(mentions, vaddr, function->vaddr - 1) : 0;
	     i < mentions->count && mentions->items[i].vaddr - function->vaddr < function->size; i++)
		add_mention(code, &mentions->items[i], function->leader);
}

static int compare_by_cu(const void *left, const void *right)
{
	const struct function_pair *a = left, *b = right;

	return COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

/* One CU at a time, so that only its lines and copies are in memory. */
static void read_code(struct reference_reading *reading)
{
	const struct surveying *s = reading->s;
	struct code_reading code = { reading };
	CLEANUP(inline_stacks_freep)
	struct inline_stacks *stacks = reading->info ? inline_stacks_new(reading->info) : NULL;
	CLEANUP(function_pairs_clear) struct function_pairs by_cu = { 0 };
	uint32_t cu = 0;

	define_functions(&code);
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		vec_push(&by_cu, { s->notes[i].cu, i });
	vec_sort(&by_cu, compare_by_cu);
	vec_each(pair, &by_cu) {
		if (stacks && pair->from != cu && pair->from <= debug_info_cu_count(reading->info)) {
			cu = pair->from;
			debug_info_drop_lines(reading->info);
			inline_stacks_list(stacks, cu - 1, &code.copies);
			find_owners(&code);
		}
		add_mentions_of(&code, &s->survey.functions.items[pair->to]);
	}
	map_clear(&code.defined);
	code_copies_clear(&code.copies);
	free(code.owners);
}

/* Code that lies in no function has no verdict, and so never goes. */
static void read_stray_code(struct reference_reading *reading)
{
	uint32_t holder = 0;

	vec_each(mention, &reading->s->mentions) {
		if (survey_find(&reading->s->survey, mention->vaddr) != SURVEY_NONE)
			continue;
		if (!holder)
			holder = reading_add_holder(reading,
						    (struct holder){ reading_keep(reading, "code without a symbol"),
								     .kind = HOLDER_INLINED, .is_pinned = true });
		reading_add(reading, (struct reference){ mention->vaddr, holder, .kind = REFERENCE_ADDRESS },
			    mention->target);
	}
}

static int compare_places(const struct reference *a, const struct reference *b)
{
	return COMPARE(a->to, b->to) ?: COMPARE(a->from, b->from) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static int compare_references(const void *left, const void *right)
{
	const struct reference *a = left, *b = right;

	return compare_places(a, b) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->vaddr, b->vaddr);
}

void surveying_read_references(struct surveying *s)
{
	struct reference_table *table = &s->survey.references;
	struct reference_reading reading = { s, table, s->survey.has_dwarf ? debug_info_open(s->file) : NULL };
	size_t kept = 0;

	reading_read_data(&reading);
	read_code(&reading);
	read_stray_code(&reading);
	vec_sort(table, compare_references);
	vec_each(reference, table)
		if (!kept || compare_places(&table->items[kept - 1], reference))
			table->items[kept++] = *reference;
	table->count = kept;
	table->is_known = true;
	debug_info_free(reading.info);
	data_extents_clear(&reading.variables);
	data_extents_clear(&reading.sections);
	map_clear(&reading.slots);
	map_clear(&reading.texts);
	vec_clear(&reading.stubs);
}
