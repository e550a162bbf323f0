/* The variables that hold pointers, and where they are defined. */
#include <dwarf.h>

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/references/reading.h"
#include "analysis/binary/survey/dwarf.h"
#include "analysis/binary/symbol_name.h"

/* Code that indexes from 1 names an address up to one element before its table. */
#define ELEMENT_BYTES 64
#define DEPTH_MAX 64

uint32_t reading_keep(struct reference_reading *reading, const char *text)
{
	if (!text || !*text)
		return 0;

	const uint64_t hash = hash_text(text);
	uintptr_t offset = (uintptr_t)map_get(&reading->texts, hash);

	if (!offset && (offset = string_table_add(&reading->s->survey.strings, text, strlen(text))))
		map_put(&reading->texts, hash, (void *)offset); /* NOLINT(performance-no-int-to-ptr): never followed */
	return (uint32_t)offset;
}

uint32_t reading_add_holder(struct reference_reading *reading, struct holder holder)
{
	vec_push(&reading->table->holders, holder);
	return HOLDER_BIT | (uint32_t)(reading->table->holders.count - 1);
}

static void add_to(struct reference_reading *reading, struct reference reference, uint32_t to)
{
	reference.to = to;
	if (to != reference.from)
		vec_push(reading->table, reference);
}

void reading_add(struct reference_reading *reading, struct reference reference, uint64_t target)
{
	const struct survey *survey = &reading->s->survey;
	const struct mention *slot = map_get(&reading->slots, target);

	target = slot ? slot->target : target;

	const uint32_t position = survey_find(survey, target);

	if (position != SURVEY_NONE) {
		const struct surveyed_function *function = &survey->functions.items[position];
		const struct function_notes *notes = &reading->s->notes[position];

		if (reference.kind == REFERENCE_CALL && !notes->may_return)
			reference.kind = REFERENCE_FATAL_CALL;
		/* Any other address in a function is a label, as in a jump table. */
		if (reference.kind != REFERENCE_ADDRESS || (function->vaddr == target && !notes->is_cold))
			add_to(reading, reference, function->leader);
		return;
	}

	const struct data_extent *variable = sorted_find_holder(&reading->variables, target);
	const size_t next = vec_upper_bound(&reading->variables, vaddr, target);

	if (variable && variable->holder)
		add_to(reading, reference, variable->holder);
	if (reference.vaddr && !sorted_find(&reading->variables, vaddr, target) && next < reading->variables.count &&
	    reading->variables.items[next].holder && reading->variables.items[next].vaddr - target <= ELEMENT_BYTES)
		add_to(reading, reference, reading->variables.items[next].holder);
}

static void note_variable(const struct elf_symbol *symbol, void *context)
{
	struct reference_reading *reading = context;

	if (symbol->kind == SYMBOL_OTHER && symbol->vaddr + symbol->size >= symbol->vaddr)
		vec_push(&reading->variables,
			 { symbol->vaddr, symbol->size, symbol->name, .is_exported = symbol->source == NAMES_DYNSYM });
}

static int compare_extents(const void *left, const void *right)
{
	const struct data_extent *a = left, *b = right;

	return COMPARE(a->vaddr, b->vaddr) ?: COMPARE(b->size, a->size) ?: strcmp(a->name, b->name);
}

static void list_extents(struct reference_reading *reading)
{
	struct data_extents *variables = &reading->variables;
	size_t kept = 0;

	for (struct elf_section section = { 0 }; elf_next_section(reading->s->file->elf, &section);)
		if (section.header.sh_flags & SHF_ALLOC && section.header.sh_type != SHT_NOBITS &&
		    section.header.sh_size)
			vec_push(&reading->sections, { section.header.sh_addr, section.header.sh_size, section.name });
	vec_sort(&reading->sections, compare_extents);
	elf_file_walk_symbols(reading->s->file, note_variable, reading);
	vec_sort(variables, compare_extents);
	vec_each(variable, variables) {
		struct data_extent *last = kept ? &variables->items[kept - 1] : NULL;

		if (last && variable->vaddr - last->vaddr < last->size)
			last->is_exported |= variable->is_exported;
		else
			variables->items[kept++] = *variable;
	}
	variables->count = kept;
}

/*
 * A section of another name is walked from end to end, as a registry is. On AArch64, code reaches a variable from an
 * anchor that it shares with its neighbours.
 */
static bool is_reached_unseen(const struct reference_reading *reading, const struct data_extent *section)
{
	return reading->s->file->header.e_machine != EM_X86_64 || !section ||
	       !(streq(section->name, ".data") || streq(section->name, ".rodata") ||
		 streq(section->name, ".data.rel.ro"));
}

/* The holder of a pointer: its variable, or else its section. 0 for a slot of the GOT, which stands for its target. */
static uint32_t holder_at(struct reference_reading *reading, struct mention *pointer, struct data_extent *elsewhere)
{
	struct data_extent *section = sorted_find_holder(&reading->sections, pointer->vaddr);
	struct data_extent *variable = sorted_find_holder(&reading->variables, pointer->vaddr);
	struct data_extent *extent = variable ?: section ?: elsewhere;

	if (section && starts_with(section->name, ".got") && reading->s->file->header.e_machine == EM_X86_64) {
		map_put(&reading->slots, pointer->vaddr, pointer);
		return 0;
	}
	if (!extent->holder) {
		const bool is_vtable = starts_with(extent->name, "_ZTV") || starts_with(extent->name, "_ZTC");

		extent->holder = reading_add_holder(
			reading, (struct holder){ reading_keep(reading, extent->name),
						  .kind = is_vtable ? HOLDER_VTABLE : HOLDER_TABLE,
						  .is_pinned = !variable || is_reached_unseen(reading, section),
						  .is_exported = extent->is_exported });
	}
	return extent->holder;
}

static void place_variable(struct reference_reading *reading, size_t cu, Dwarf_Die *die)
{
	Dwarf_Attribute location, attribute;
	Dwarf_Op *operations;
	size_t count;

	if (!dwarf_attr(die, DW_AT_location, &location) ||
	    (dwarf_whatform(&location) != DW_FORM_exprloc && dwarf_whatform(&location) != DW_FORM_block1) ||
	    dwarf_getlocation(&location, &operations, &count) != 0 || count != 1)
		return;

	Dwarf_Addr vaddr = operations->atom == DW_OP_addr ? operations->number : 0;

	if (operations->atom == DW_OP_addrx && dwarf_getlocation_attr(&location, operations, &attribute) == 0)
		dwarf_formaddr(&attribute, &vaddr);

	const struct data_extent *variable = sorted_find(&reading->variables, vaddr, vaddr);

	if (!variable || !variable->holder || !debug_info_inherited(die, DW_AT_decl_file, &attribute))
		return;

	struct holder *holder = &reading->table->holders.items[variable->holder - HOLDER_BIT];

	/* Compilers add to the symbol of a function's static variable, as in table.15. */
	if (!starts_with(variable->name, "_Z") && strchr(variable->name, '.') && dwarf_diename(die))
		holder->name = reading_keep(reading, dwarf_diename(die));
	holder->file = reading_keep(reading, debug_info_imported_file(reading->info, cu, &attribute));
	holder->line = debug_info_number(debug_info_inherited(die, DW_AT_decl_line, &attribute));
}

static void place_variables(struct reference_reading *reading, size_t cu, Dwarf_Die *parent, unsigned depth)
{
	Dwarf_Die die;

	for (int r = depth < DEPTH_MAX ? dwarf_child(parent, &die) : -1; r == 0; r = dwarf_siblingof(&die, &die)) {
		const int tag = dwarf_tag(&die);

		if (tag == DW_TAG_variable)
			place_variable(reading, cu, &die);
		else if (tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block)
			place_variables(reading, cu, &die, depth + 1);
	}
}

static void note_stub(const struct plt_stub *stub, void *context)
{
	struct reference_reading *reading = context;
	const struct surveying *s = reading->s;

	if (stub->resolver)
		vec_push(&reading->stubs, { stub->vaddr, stub->resolver });
	else if (stub->target)
		each_name_with_key(name, s, symbol_name_key(stub->target))
			if (!name->is_local && !name->is_derived)
				vec_push(&reading->stubs,
					 { stub->vaddr, s->survey.functions.items[name->function].vaddr });
}

/* Go finds a method by an offset in its type's description, which is no pointer. */
static bool is_go_method(const char *name)
{
	const char *dot = strchr(strrchr(name, '/') ?: name, '.');

	return strchr(name, '[') || (dot && strchr(dot + 1, '.') && !go_name_is_closure(name));
}

static void add_exports(struct reference_reading *reading)
{
	const struct reference export = {
		.from = reading_add_holder(reading, (struct holder){ .kind = HOLDER_EXPORTS, .is_pinned = true }),
		.kind = REFERENCE_ADDRESS,
	};

	vec_each(function, &reading->s->survey.functions)
		if (function->flags & SURVEYED_EXPORTED)
			add_to(reading, export, function->leader);
	vec_each(variable, &reading->variables)
		if (variable->holder && variable->is_exported)
			add_to(reading, export, variable->holder);
}

void reading_read_data(struct reference_reading *reading)
{
	struct surveying *s = reading->s;
	struct data_extent elsewhere = { .name = "the binary's data" };
	CLEANUP(positions_clear) struct positions holders = { 0 };

	list_extents(reading);
	elf_file_walk_plt(s->file, note_stub, reading);
	vec_each(stub, &reading->stubs)
		map_put(&reading->slots, stub->vaddr, stub);
	vec_each(vaddr, &s->start_up)
		vec_push(&s->pointers, { UINT64_MAX, *vaddr });
	for (size_t i = 0; i < s->survey.functions.count; i++)
		if (s->notes[i].go && is_go_method(s->notes[i].go->name))
			vec_push(&s->pointers, { UINT64_MAX, s->survey.functions.items[i].vaddr });
	vec_each(pointer, &s->pointers) {
		const bool matters = survey_find_start(&s->survey, pointer->target) != SURVEY_NONE ||
				     sorted_find_holder(&reading->variables, pointer->target);

		vec_push(&holders, matters ? holder_at(reading, pointer, &elsewhere) : 0);
	}
	for (size_t i = 0; i < holders.count; i++)
		if (holders.items[i])
			reading_add(reading, (struct reference){ .from = holders.items[i], .kind = REFERENCE_ADDRESS },
				    s->pointers.items[i].target);
	/* Only in a library. An executable's exports just mark a cut, since -rdynamic exports everything. */
	if (!s->start_up.items[0])
		add_exports(reading);
	for (size_t cu = 0; reading->info && cu < debug_info_cu_count(reading->info); cu++) {
		Dwarf_Die unit = debug_info_cu(reading->info, cu);

		place_variables(reading, cu, &unit, 0);
	}
}
