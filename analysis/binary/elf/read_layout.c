/* Gathers a binary's sections, symbols, PLT stubs and unwind entries into its layout. */
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/function_table.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"

struct gathering {
	struct layout *layout;
	struct candidates symbols, stubs;
	struct function_bounds bounds;
	enum name_source names;
	uint64_t hot_start, hot_end;
};

static void gathering_clear(struct gathering *gathering)
{
	layout_free(gathering->layout);
	candidates_clear(&gathering->symbols);
	candidates_clear(&gathering->stubs);
	function_bounds_clear(&gathering->bounds);
}

DEFINE_COMPARE_2(section_compare, struct section, vaddr, size)

static void gather_sections(const struct elf_file *file, struct layout *layout)
{
	for (struct elf_section section = { 0 }; elf_next_section(file->elf, &section);)
		if (elf_section_is_code(&section) && layout->sections.count < LAYOUT_SECTIONS_MAX)
			vec_push(&layout->sections, { .vaddr = section.header.sh_addr,
						      .size = section.header.sh_size,
						      .name = layout_add_string(layout, section.name) });
	vec_sort(&layout->sections, section_compare);
}

static void gather_symbol(const struct elf_symbol *symbol, void *context)
{
	struct gathering *gathering = context;

	if (streq(symbol->name, "__hot_start")) {
		gathering->hot_start = symbol->vaddr;
	} else if (streq(symbol->name, "__hot_end")) {
		gathering->hot_end = symbol->vaddr;
	} else if (symbol->kind != SYMBOL_OTHER && layout_code_end(gathering->layout, symbol->vaddr)) {
		vec_push(&gathering->symbols,
			 { .vaddr = symbol->vaddr,
			   .name = symbol->name,
			   .size = (uint32_t)MIN(symbol->size, UINT32_MAX),
			   .kind = symbol->kind == SYMBOL_FUNCTION ? CANDIDATE_FUNCTION : CANDIDATE_LABEL,
			   .binding = symbol->binding });
		gathering->names = MAX(gathering->names, symbol->source);
	}
}

/* The symbols are settled by now, so a stub for an ifunc can take the ifunc's name. */
static void gather_stub(const struct plt_stub *stub, void *context)
{
	struct gathering *gathering = context;
	const struct candidate *ifunc = stub->resolver ? sorted_find(&gathering->symbols, vaddr, stub->resolver) : NULL;
	const char *target = ifunc ? ifunc->name : stub->target;

	if (target && *target)
		vec_push(&gathering->stubs, { .vaddr = stub->vaddr, .name = target, .kind = CANDIDATE_STUB });
	else
		vec_push(&gathering->stubs, { .vaddr = stub->vaddr, .name = stub->section, .kind = CANDIDATE_LABEL });
}

static void gather_bounds(const struct unwind_entry *entry, void *context)
{
	struct gathering *gathering = context;

	if (!entry->signal_frame && entry->size <= UINT32_MAX)
		vec_push(&gathering->bounds, { .vaddr = entry->vaddr, .size = (uint32_t)entry->size });
}

int elf_file_read_layout(struct elf_file *file, struct layout **ret, enum name_source *ret_names, struct error *err)
{
	CLEANUP(gathering_clear) struct gathering gathering = { .layout = layout_new() };
	struct layout *layout = gathering.layout;

	layout->machine = file->header.e_machine;
	vec_each(segment, &file->segments)
		vec_push(&layout->segments, *segment);
	gather_sections(file, layout);

	elf_file_walk_unwind(file, gather_bounds, &gathering);
	elf_file_walk_symbols(file, gather_symbol, &gathering);
	candidates_settle(&gathering.symbols);
	elf_file_walk_plt(file, gather_stub, &gathering);
	candidates_merge(&gathering.symbols, &gathering.stubs);
	function_table_build(layout, &gathering.symbols, &gathering.bounds);
	if (gathering.hot_start && gathering.hot_start < gathering.hot_end) {
		layout->hot_start = gathering.hot_start;
		layout->hot_end = gathering.hot_end;
	}

	int r = elf_file_check_whole(file, err);
	if (r < 0)
		return r;
	*ret = TAKE(gathering.layout);
	*ret_names = gathering.names;
	return 0;
}
