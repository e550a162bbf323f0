#include "analysis/binary/go/module.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define WORD sizeof(uint64_t)
#define HEADER_BYTES (9 * WORD)
#define ALIGNMENT_MAX 4096
#define TEXT_SECTIONS_MAX 1024
#define DATA_SEGMENTS_MAX 8
#define BUILD_INFO_MARK "\xff Go buildinf:"
#define RECORD_REACH (64 * KIB)

/* Positions in runtime.moduledata, in words. A slice has three: its address, its length and its capacity. */
enum {
	MODULE_HEADER = 0,
	MODULE_PARTS = 1, /* a slice for each */
	MODULE_FUNCTIONS_LENGTH = MODULE_PARTS + 3 * GO_FUNCTIONS + 1,
	MODULE_TEXT_END = 21,
	MODULE_TEXT = 22,
	MODULE_FIRST_VARYING = 39,
	MODULE_WORDS = 64,
};

static bool is_data(const GElf_Phdr *header)
{
	return header->p_type == PT_LOAD && header->p_flags & PF_W;
}

/* Go's linker puts the records at the start of the data. llvm-strip garbles the section names of some versions. */
bool go_read_record(const struct elf_file *file, const char *section, const char *mark, struct bytes *out)
{
	size_t segments = 0;

	if (elf_file_read_section(file, section, out).sh_size)
		return true;
	vec_each(header, &file->program_headers) {
		if (!is_data(header) || segments++ >= DATA_SEGMENTS_MAX)
			continue;

		const struct cursor start = elf_file_load(file, header->p_vaddr, RECORD_REACH, out);
		const uint8_t *at = start.left ? memmem(start.pos, start.left, mark, strlen(mark)) : NULL;

		if (at)
			return elf_file_load(file, header->p_vaddr + (uint64_t)(at - start.pos), RECORD_REACH, out)
				.left;
	}
	out->count = 0;
	return false;
}

/* lld leaves zeroes where the loader will write a pointer. */
static void relocate(const struct bytes *relocations, uint64_t vaddr, struct bytes *data)
{
	for (struct cursor c = cursor_over(relocations->items, relocations->count); c.left >= sizeof(Elf64_Rela);) {
		const uint64_t into = cursor_u64(&c) - vaddr, info = cursor_u64(&c), addend = cursor_u64(&c);

		if ((info == R_X86_64_RELATIVE || info == R_AARCH64_RELATIVE) && into < data->count &&
		    data->count - into >= WORD)
			memcpy(data->items + into, &addend, WORD);
	}
}

/*
 * Versions add fields before this one without a new magic number. It stands before the slice of text sections, which
 * is the first slice there. From Go 1.26 on the data follows the functions, and its end stands between the two.
 */
static uint64_t find_function_data(const uint64_t *words, uint64_t functions_end)
{
	for (size_t i = MODULE_FIRST_VARYING; i + 2 < MODULE_WORDS; i++)
		if (words[i + 1] == words[i + 2] && words[i + 1] - 1 < TEXT_SECTIONS_MAX)
			return words[i - 2] - functions_end < ALIGNMENT_MAX ? words[i - 2] : words[i - 1];
	return 0;
}

/* The header of the tables repeats where each part is, which tells the module data from anything else. */
static bool read_module(const struct elf_file *file, struct cursor data, struct go_module *ret)
{
	CLEANUP(bytes_clear) struct bytes header = { 0 };
	struct go_module module = { 0 };
	uint64_t words[MODULE_WORDS];

	for (size_t i = 0; i < MODULE_WORDS; i++)
		words[i] = cursor_u64(&data);

	struct cursor c = elf_file_load(file, words[MODULE_HEADER], HEADER_BYTES, &header);
	const uint32_t magic = cursor_u32(&c);

	cursor_u16(&c);
	module.instruction_step = cursor_u8(&c);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || !module.instruction_step || cursor_u8(&c) != WORD)
		return false;
	module.function_count = cursor_u64(&c);
	cursor_take(&c, 2, WORD); /* the number of files, and a start of the text that Go 1.26 leaves out */
	for (size_t part = 0; part < GO_PARTS; part++) {
		module.starts[part] = words[MODULE_PARTS + 3 * part];
		if (module.starts[part] != words[MODULE_HEADER] + cursor_u64(&c) ||
		    (part && module.starts[part] < module.starts[part - 1]))
			return false;
	}
	if (c.bad || !extent_is_valid(module.starts[GO_FUNCTIONS], words[MODULE_FUNCTIONS_LENGTH]))
		return false;
	module.starts[GO_PARTS] = module.starts[GO_FUNCTIONS] + words[MODULE_FUNCTIONS_LENGTH];
	module.text = words[MODULE_TEXT];
	module.text_end = words[MODULE_TEXT_END];
	module.function_data = find_function_data(words, module.starts[GO_PARTS]);
	module.has_start_lines = magic == MAGIC_1_20;
	*ret = module;
	return true;
}

/* The names follow the header at once, and their slice is full. */
static bool may_be_module(struct cursor c)
{
	const uint64_t header = cursor_u64(&c), names = cursor_u64(&c), length = cursor_u64(&c);

	return names - header - HEADER_BYTES < HEADER_BYTES && length && length == cursor_u64(&c);
}

bool go_module_find(const struct elf_file *file, struct go_module *ret)
{
	CLEANUP(bytes_clear) struct bytes relocations = { 0 };
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	size_t segments = 0;

	if (file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    !go_read_record(file, ".go.buildinfo", BUILD_INFO_MARK, &data))
		return false;
	elf_file_read_section(file, ".rela.dyn", &relocations);
	vec_each(header, &file->program_headers) {
		if (!is_data(header) || segments++ >= DATA_SEGMENTS_MAX)
			continue;

		struct cursor c = elf_file_load(file, header->p_vaddr, header->p_filesz, &data);

		relocate(&relocations, header->p_vaddr, &data);
		for (cursor_take(&c, -header->p_vaddr % WORD, 1); !c.bad; cursor_u64(&c))
			if (may_be_module(c) && read_module(file, c, ret))
				return true;
	}
	return false;
}

bool go_module_inlines_as_usual(const struct elf_file *file)
{
	static const char *const settings[] = { "\nbuild\t-pgo=", "\nbuild\t-gcflags=", "newinliner" };
	static const char always[] = "\nbuild\tGOOS="; /* it follows those */
	CLEANUP(bytes_clear) struct bytes info = { 0 };

	go_read_record(file, ".go.buildinfo", BUILD_INFO_MARK, &info);

	const uint8_t *last = info.count ? memmem(info.items, info.count, always, strlen(always)) : NULL;

	for (size_t i = 0; last && i < ARRAY_SIZE(settings); i++)
		if (memmem(info.items, info.count, settings[i], strlen(settings[i])))
			return false;
	return last;
}
