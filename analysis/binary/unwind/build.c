#include "analysis/binary/unwind/build.h"

#include "analysis/binary/go/table.h"
#include "analysis/binary/unwind/cfi.h"

#define ENTRY_CODE_BYTES 128
#define MAX_VDSO_BYTES (64 * KIB)
#define MAX_GO_FRAME_BYTES GIB

struct go_rows {
	struct unwind_rows *rows;
	enum unwind_kind kind;
	bool switches_stacks;
};

static enum unwind_kind go_kind(const struct go_function *function)
{
	static const struct {
		const char *name;
		enum unwind_kind kind;
	} special[] = {
		/* A thread's system stack begins with these. The goroutine's own lies elsewhere. */
		{ "runtime.systemstack", UNWIND_OUTERMOST }, { "runtime.mcall", UNWIND_OUTERMOST },
		{ "runtime.morestack", UNWIND_OUTERMOST },   { "runtime.asmcgocall", UNWIND_OUTERMOST },
		{ "runtime.sigtramp", UNWIND_CALL },	     { "runtime.asyncPreempt", UNWIND_INJECTED },
		{ "runtime.sigreturn", UNWIND_SIGNAL },	     { "runtime.sigreturn__sigaction", UNWIND_SIGNAL },
	};

	for (size_t i = 0; function->is_assembly && i < ARRAY_SIZE(special); i++)
		if (streq(function->name, special[i].name))
			return special[i].kind;
	return function->is_outermost ? UNWIND_OUTERMOST : UNWIND_CALL;
}

static void add_go_row(void *context, uint64_t vaddr, uint32_t size)
{
	const struct go_rows *go = context;
	struct unwind_rule rule = unwind_rows_entry_rule(go->rows, (int32_t)(size % MAX_GO_FRAME_BYTES));

	rule.kind = go->kind;
	rule.bx_at = UNWIND_LOST;
	if (size && unwind_rows_are_x86(go->rows)) {
		rule.fp_at = -16;
		if (go->switches_stacks) {
			rule.base = X86_64_FP;
			rule.offset = 16;
		}
	} else if (size) {
		rule.return_at = -rule.offset;
		rule.fp_at = UNWIND_LOST;
		rule.kind = go->switches_stacks && go->kind == UNWIND_CALL ? UNWIND_NONE : go->kind;
	}
	unwind_rows_add(go->rows, vaddr, &rule);
}

static void add_go(struct unwind_rows *rows, const struct go_table *table)
{
	vec_each(function, go_table_functions(table))
		if (!function->is_foreign && unwind_rows_begin(rows, function->vaddr, function->size))
			go_table_walk_frame_sizes(
				table, function, add_go_row,
				&(struct go_rows){ rows, go_kind(function), function->switches_stacks });
}

static void add_entry(const struct unwind_entry *entry, void *context)
{
	cfi_add_rows(context, entry);
}

/* Only some linkers describe their stubs, and only on x86-64. */
static void add_stubs(struct unwind_rows *rows, const struct elf_section *section)
{
	const uint64_t start = section->header.sh_addr;
	const bool x86 = unwind_rows_are_x86(rows), is_lazy = streq(section->name, ".plt");
	const struct unwind_rule plain = unwind_rows_entry_rule(rows, 0), pushed = unwind_rows_entry_rule(rows, 8),
				 resolving = unwind_rows_entry_rule(rows, 16);

	if (!unwind_rows_begin(rows, start, section->header.sh_size))
		return;
	unwind_rows_add(rows, start, is_lazy && x86 ? &pushed : &plain);
	if (!is_lazy || !elf_file_find_header(rows->file, PT_DYNAMIC)) {
		unwind_rows_add(rows, start, &plain);
	} else if (x86) {
		unwind_rows_add(rows, start + 6, &resolving);
		unwind_rows_add_stubs(rows, start + 16, start + section->header.sh_size);
	} else {
		unwind_rows_add(rows, start + 4, &resolving);
		unwind_rows_add(rows, start + 32, &plain);
	}
}

static void add_span(struct unwind_rows *rows, uint64_t vaddr, uint64_t size, enum unwind_kind kind)
{
	if (unwind_rows_begin(rows, vaddr, size))
		unwind_rows_add(rows, vaddr, &(struct unwind_rule){ kind });
}

/* AArch64's vDSO does not describe it. A return address is looked up a byte before. */
static void add_signal_return(const struct elf_symbol *symbol, void *context)
{
	if (starts_with(symbol->name, "__kernel_rt_sigreturn"))
		add_span(context, symbol->vaddr - 4, 16, UNWIND_SIGNAL);
}

static void add_all(struct unwind_rows *rows)
{
	struct elf_file *file = rows->file;
	const struct go_table *go = go_table_of(file);
	bool has_entry = file->header.e_entry;

	if (go)
		add_go(rows, go);
	if (!unwind_rows_are_x86(rows) && file->size <= MAX_VDSO_BYTES)
		elf_file_walk_symbols(file, add_signal_return, rows);
	elf_file_walk_unwind(file, add_entry, rows);
	elf_file_walk_debug_frame(file, add_entry, rows);
	for (struct elf_section section = { 0 }; elf_next_section(file->elf, &section);) {
		if (starts_with(section.name, ".plt") || streq(section.name, ".iplt"))
			add_stubs(rows, &section);
		/* Older linkers give a library the start of its text as an entry point. */
		if (section.header.sh_addr == file->header.e_entry && file->header.e_type == ET_DYN &&
		    !elf_file_find_header(file, PT_INTERP))
			has_entry = false;
	}
	/* The dynamic linker's first instructions have no description. */
	if (has_entry)
		add_span(rows, file->header.e_entry, ENTRY_CODE_BYTES, UNWIND_OUTERMOST);
}

void unwind_table_build(struct elf_file *file, struct bytes *out)
{
	CLEANUP(unwind_rows_clear) struct unwind_rows rows = { file };

	if (file && file->header.e_ident[EI_CLASS] == ELFCLASS64 &&
	    (file->header.e_machine == EM_X86_64 || file->header.e_machine == EM_AARCH64))
		add_all(&rows);
	unwind_rows_encode(&rows, out);
}
