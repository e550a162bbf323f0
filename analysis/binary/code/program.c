#include "analysis/binary/code/program.h"

#include "analysis/binary/code/block_map/read.h"
#include "common/base/compare.h"

#define READ_AHEAD_BYTES (4 * KIB)

static bool was_rewritten_by_bolt(const struct elf_file *file)
{
	struct elf_section section = { 0 };

	while (elf_next_section(file->elf, &section))
		if (streq(section.name, ".note.bolt_info") || starts_with(section.name, ".bolt.org."))
			return true;
	return false;
}

int program_init(struct program *program, struct elf_file *file, const struct layout *layout, struct error *err)
{
	*program = (struct program){ .file = file, .layout = layout };
	if (disassembler_new(file->header.e_machine, &program->disassembler, err) < 0)
		return err->code;
	block_map_read(file, &program->map);
	program->map_is_stale = program->map.functions.count && was_rewritten_by_bolt(file);
	return 0;
}

void program_clear(struct program *program)
{
	bytes_clear(&program->cache.read.bytes);
	bytes_clear(&program->cache.cie.bytes);
	vec_clear(&program->cache.exception_tables);
	vec_clear(&program->cache.relocations);
	vec_clear(&program->cache.stems);
	vec_clear(&program->cache.exits);
	free(program->cache.exits_of);
	disassembler_free(program->disassembler);
	block_map_clear(&program->map);
	*program = (struct program){ 0 };
}

struct cursor program_data(struct program *program, uint64_t vaddr, size_t size)
{
	struct cursor data = elf_file_read_ahead(program->file, &program->cache.read, vaddr, size, READ_AHEAD_BYTES);

	data.left = MIN(data.left, size);
	return data;
}

DEFINE_COMPARE(compare_relocations, struct relocated_word, vaddr)

static void read_relocations(const struct elf_file *file, struct program_cache *cache)
{
	const uint32_t relative = file->header.e_machine == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
	CLEANUP(bytes_clear) struct bytes table = { 0 };
	Elf64_Rela entry;

	elf_file_read_section(file, ".rela.dyn", &table);
	for (size_t at = 0; at + sizeof(entry) <= table.count; at += sizeof(entry)) {
		memcpy(&entry, table.items + at, sizeof(entry));
		if (ELF64_R_TYPE(entry.r_info) == relative)
			vec_push(&cache->relocations, { entry.r_offset, (uint64_t)entry.r_addend });
	}
	vec_sort(&cache->relocations, compare_relocations);
}

uint64_t program_relocate(struct program *program, uint64_t vaddr, uint64_t stored)
{
	struct program_cache *cache = &program->cache;

	/* GNU ld stores the value in place too. lld leaves a zero. */
	if (stored)
		return stored;
	if (!cache->has_relocations)
		read_relocations(program->file, cache);
	cache->has_relocations = true;

	const struct relocated_word *word = sorted_find(&cache->relocations, vaddr, vaddr);
	return word ? word->value : 0;
}
