/* Go writes no .eh_frame. Its runtime unwinds by a function table, which proves starts just as well. Go 1.18 on. */
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"
#include "common/base/cursor.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define HEADER_BYTES 72
#define STACK_TABLE_AT 16 /* in the details of a function */

struct go_symbols {
	uint64_t text, table;
};

static void find_go_symbols(const struct elf_symbol *symbol, void *context)
{
	struct go_symbols *symbols = context;

	if (streq(symbol->name, "runtime.text"))
		symbols->text = symbol->vaddr;
	else if (streq(symbol->name, "runtime.pclntab"))
		symbols->table = symbol->vaddr;
}

/* Go's linker also lists every label in the text of C objects, even those of data, but gives them no stack sizes. */
static bool is_from_go(const struct elf_file *file, uint64_t details, struct bytes *buffer)
{
	struct cursor c = elf_file_load(file, details + STACK_TABLE_AT, sizeof(uint32_t), buffer);

	return cursor_u32(&c);
}

void surveying_read_go_table(struct surveying *s)
{
	CLEANUP(bytes_clear) struct bytes buffer = { 0 };
	CLEANUP(bytes_clear) struct bytes details = { 0 };
	struct go_symbols symbols = { 0 };

	if (!elf_find_section(s->file->elf, ".go.buildinfo", NULL))
		return;
	elf_file_walk_symbols(s->file, find_go_symbols, &symbols);
	if (!symbols.text || !symbols.table)
		return;

	struct cursor c = elf_file_load(s->file, symbols.table, HEADER_BYTES, &buffer);
	const uint32_t magic = (uint32_t)cursor_u64(&c);
	const uint64_t count = cursor_u64(&c);

	cursor_take(&c, 6, sizeof(uint64_t)); /* the number of files, the start of the text, and four other tables */

	const uint64_t entries = symbols.table + cursor_u64(&c);

	if (c.bad || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || count > LAYOUT_FUNCTIONS_MAX)
		return;
	c = elf_file_load(s->file, entries, count * sizeof(uint64_t), &buffer);
	if (c.left < count * sizeof(uint64_t))
		return;
	/* Each entry is an offset into the text, and one to the function's details. */
	while (c.left) {
		const uint32_t position = survey_find_start(&s->survey, symbols.text + cursor_u32(&c));
		const uint32_t details_offset = cursor_u32(&c);

		if (position != SURVEY_NONE && is_from_go(s->file, entries + details_offset, &details))
			s->notes[position].has_unwind_entry = true;
	}
}
