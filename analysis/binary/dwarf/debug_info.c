#include "analysis/binary/dwarf/debug_info.h"

#include <dwarf.h>

#include "analysis/binary/dwarf/line_program.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"

struct cu {
	Dwarf_Die die;
	struct line_spans lines; /* by address */
	struct strings paths;	 /* by file number, each NULL until it is asked for */
	bool lines_read;
};

struct code_range {
	uint64_t vaddr, end;
	size_t cu;
};

DEFINE_VEC(code_ranges, struct code_range)

struct debug_info {
	const struct elf_file *binary;
	Dwarf *dwarf;
	const Elf_Data *line_section, *die_section; /* or NULL */
	VEC(struct cu) cus;
	struct code_ranges code, cu_ranges;
};

DEFINE_COMPARE_2(range_compare, struct code_range, vaddr, cu)

/* Sorts them and removes overlaps. Code that the linker shared between CUs goes to the first of them. */
static void ranges_finish(struct code_ranges *ranges)
{
	uint64_t covered = 0;
	size_t kept = 0;

	vec_sort(ranges, range_compare);
	vec_each(range, ranges) {
		range->vaddr = MAX(range->vaddr, covered);
		if (range->vaddr < range->end) {
			covered = range->end;
			ranges->items[kept++] = *range;
		}
	}
	ranges->count = kept;
}

static const struct code_range *ranges_find(const struct code_ranges *ranges, uint64_t vaddr)
{
	size_t after = vec_upper_bound(ranges, vaddr, vaddr);

	return after && vaddr < ranges->items[after - 1].end ? &ranges->items[after - 1] : NULL;
}

/* Sections are the better guide, since an executable segment may begin at 0, with the ELF header. */
static void index_code(struct debug_info *info, const struct elf_file *file)
{
	for (struct elf_section section = { 0 }; elf_next_section(file->elf, &section);) {
		const GElf_Shdr *header = &section.header;

		if (elf_section_is_code(&section))
			vec_push(&info->code, { .vaddr = header->sh_addr, .end = header->sh_addr + header->sh_size });
	}
	if (!info->code.count) {
		vec_each(segment, &file->segments)
			vec_push(&info->code, { .vaddr = segment->vaddr, .end = segment->vaddr + segment->size });
	}
	ranges_finish(&info->code);
}

bool debug_info_is_code(const struct debug_info *info, uint64_t vaddr)
{
	return vaddr > 1 && ranges_find(&info->code, vaddr);
}

static void index_cus(struct debug_info *info)
{
	Dwarf_CU *handle = NULL;
	Dwarf_Die die;
	uint8_t type;

	/* Asking for the second DIE would send libdw looking for .dwo files. */
	while (dwarf_get_units(info->dwarf, handle, &handle, NULL, &type, &die, NULL) == 0) {
		Dwarf_Addr base, start, end;

		/* libdw takes a DWARF 4 skeleton with children, from -fsplit-dwarf-inlining, for a split CU. */
		if ((type != DW_UT_compile && type != DW_UT_skeleton && type != DW_UT_split_compile) ||
		    dwarf_tag(&die) == DW_TAG_partial_unit)
			continue;
		for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
			if (debug_info_is_code(info, start))
				vec_push(&info->cu_ranges, { .vaddr = start, .end = end, .cu = info->cus.count });
		}
		vec_push(&info->cus, { .die = die });
	}
	ranges_finish(&info->cu_ranges);
}

/* libdw has by now unpacked the section in place, if it could. */
static const Elf_Data *find_section(Elf *elf, const char *name)
{
	CLEANUP(freep) char *plain = xasprintf(".debug_%s", name);
	CLEANUP(freep) char *packed = xasprintf(".zdebug_%s", name);
	struct elf_section section;

	if (!elf_find_section(elf, plain, &section) && !elf_find_section(elf, packed, &section))
		return NULL;
	return section.header.sh_flags & SHF_COMPRESSED ? NULL : elf_getdata(section.scn, NULL);
}

/* libdw hands out strings without looking for their end. The memory is libelf's own copy. */
static void terminate_strings(const Elf_Data *section)
{
	if (section && section->d_buf && section->d_size)
		((char *)section->d_buf)[section->d_size - 1] = '\0';
}

const char *debug_info_string(const struct debug_info *info, Dwarf_Attribute *attribute)
{
	const char *text = dwarf_formstring(attribute);
	const Elf_Data *dies = info->die_section;

	if (!text || attribute->form != DW_FORM_string)
		return text;

	const size_t into = dies ? (uintptr_t)text - (uintptr_t)dies->d_buf : 0;

	return dies && into < dies->d_size && memchr(text, 0, dies->d_size - into) ? text : NULL;
}

static struct debug_info *open_in(Elf *elf, struct elf_file *file)
{
	CLEANUP(debug_info_freep) struct debug_info *info = xcalloc(1, sizeof(*info));

	elf_file_unpack_zstd(file, elf);
	info->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	if (!info->dwarf)
		return NULL;
	info->binary = file;
	info->line_section = find_section(elf, "line");
	info->die_section = find_section(elf, "info");
	terminate_strings(find_section(elf, "str"));
	terminate_strings(find_section(elf, "line_str"));
	index_code(info, file);
	index_cus(info);
	return info->cus.count ? TAKE(info) : NULL;
}

struct debug_info *debug_info_open(struct elf_file *file)
{
	return open_in(file->elf, file) ?: open_in(file->debug, file);
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	vec_each(cu, &info->cus) {
		line_spans_clear(&cu->lines);
		strings_clear(&cu->paths);
	}
	vec_clear(&info->cus);
	code_ranges_clear(&info->code);
	code_ranges_clear(&info->cu_ranges);
	dwarf_end(info->dwarf);
	free(info);
}

Dwarf *debug_info_dwarf(const struct debug_info *info)
{
	return info->dwarf;
}

const struct elf_file *debug_info_binary(const struct debug_info *info)
{
	return info->binary;
}

const Elf_Data *debug_info_section(const struct debug_info *info, const char *name)
{
	return find_section(dwarf_getelf(info->dwarf), name);
}

size_t debug_info_cu_count(const struct debug_info *info)
{
	return info->cus.count;
}

Dwarf_Die debug_info_cu(const struct debug_info *info, size_t index)
{
	return info->cus.items[index].die;
}

bool debug_info_find_cu(const struct debug_info *info, uint64_t vaddr, size_t *ret_index)
{
	const struct code_range *range = ranges_find(&info->cu_ranges, vaddr);

	if (range)
		*ret_index = range->cu;
	return range;
}

/* libdw joins a name to its own directory only. A build that maps its prefix away leaves even the CU's relative. */
static char *full_path(const struct debug_info *info, Dwarf_Die *cu, Dwarf_Files *files, const char *name)
{
	const char *const *directories;
	size_t count;
	const char *top = dwarf_getsrcdirs(files, &directories, &count) == 0 && count ? directories[0] : NULL;
	Dwarf_Attribute attribute;

	if (!top)
		top = debug_info_string(info, dwarf_attr(cu, DW_AT_comp_dir, &attribute));
	if (*name == '/' || !top || !*top || (starts_with(name, top) && name[strlen(top)] == '/'))
		return xstrdup(name);
	return xasprintf("%s%s%s", top, ends_with(top, "/") ? "" : "/", name);
}

/* If libdw takes the CU for a split one, dwarf_getsrcfiles() would read the section's first table. */
static bool read_files(Dwarf *dwarf, Dwarf_Die *cu, uint8_t type, Dwarf_Files **ret, size_t *ret_count)
{
	Dwarf_Attribute attribute;
	Dwarf_CU *handle = cu->cu;
	Dwarf_Word offset;
	Dwarf_Off next;

	if (type != DW_UT_split_compile)
		return dwarf_getsrcfiles(cu, ret, ret_count) == 0;
	return dwarf_formudata(dwarf_attr(cu, DW_AT_stmt_list, &attribute), &offset) == 0 &&
	       dwarf_next_lines(dwarf, offset, &next, &handle, ret, ret_count, NULL, NULL) == 0;
}

const char *debug_info_file(struct debug_info *info, size_t cu_index, uint64_t number)
{
	struct cu *cu = &info->cus.items[cu_index];
	Dwarf_Files *files;
	Dwarf_Half version;
	uint8_t type;
	size_t count;

	if (number < cu->paths.count && cu->paths.items[number])
		return cu->paths.items[number];
	if (dwarf_cu_info(cu->die.cu, &version, &type, NULL, NULL, NULL, NULL, NULL) != 0 ||
	    !read_files(info->dwarf, &cu->die, type, &files, &count) || number >= count)
		return NULL;

	/* Before DWARF 5, file 0 means none, and libdw makes a name up for it. */
	const char *name = number || version >= 5 ? dwarf_filesrc(files, number, NULL, NULL) : NULL;

	if (!name)
		return NULL;
	while (cu->paths.count <= number)
		vec_push(&cu->paths, NULL);
	cu->paths.items[number] = full_path(info, &cu->die, files, name);
	return cu->paths.items[number];
}

static bool sequence_is_code(uint64_t vaddr, const void *info)
{
	return debug_info_is_code(info, vaddr);
}

static int span_compare(const void *left, const void *right)
{
	const struct line_span *a = left, *b = right;

	return a->vaddr != b->vaddr ? COMPARE(a->vaddr, b->vaddr) : COMPARE(b->line, a->line);
}

static void read_lines(const struct debug_info *info, struct cu *cu)
{
	const Elf_Data *section = info->line_section;
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	cu->lines_read = true;
	if (!section || dwarf_formudata(dwarf_attr(&cu->die, DW_AT_stmt_list, &attribute), &offset) != 0 ||
	    offset >= section->d_size)
		return;
	line_program_run((const uint8_t *)section->d_buf + offset, section->d_size - offset, sequence_is_code, info,
			 &cu->lines);
	vec_sort(&cu->lines, span_compare);
}

bool debug_info_line(struct debug_info *info, uint64_t vaddr, struct source_line *ret)
{
	size_t index;

	if (!debug_info_find_cu(info, vaddr, &index))
		return false;

	struct cu *cu = &info->cus.items[index];

	if (!cu->lines_read)
		read_lines(info, cu);

	const struct line_span *span = sorted_find_holder(&cu->lines, vaddr);
	const char *file = span ? debug_info_file(info, index, span->file) : NULL;

	if (!file)
		return false;
	*ret = (struct source_line){
		.file = file,
		.line = span->line,
		.column = span->column,
		.discriminator = span->discriminator,
		.end = span->vaddr + span->size,
	};
	return true;
}
