#include "analysis/binary/dwarf/debug_info.h"

#include <dwarf.h>

#include "analysis/binary/dwarf/line_program.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define INHERITANCE_MAX 16

struct cu {
	Dwarf_Die die;
	struct line_spans lines; /* by address */
	bool lines_read;
	struct file_table *files; /* NULL until it is asked for */
	const char *directory;
};

/* A file's path as it was last asked for. Partial units from several directories may share a table. */
struct known_path {
	const char *top, *path;
};

struct file_table {
	struct line_files files;
	struct known_path *paths; /* by file number */
};

struct code_range {
	uint64_t vaddr, end;
	size_t cu;
};

DEFINE_VEC(code_ranges, struct code_range)

struct debug_info {
	const struct elf_file *binary;
	struct dwarf_image image, common;
	char *lacking_common;
	bool has_partial_units;
	VEC(struct cu) cus;
	VEC(size_t) cus_with_lines;
	struct map file_tables; /* by twice the offset of the line program, plus 1 in the common file */
	struct map texts;	/* by hash, or under the next free key */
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

	errno = 0;
	/* Asking for the second DIE would send libdw looking for .dwo files. */
	while (dwarf_get_units(info->image.dwarf, handle, &handle, NULL, &type, &die, NULL) == 0) {
		Dwarf_Addr base, start, end;

		info->has_partial_units |= dwarf_tag(&die) == DW_TAG_partial_unit;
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
	if (errno == ENOMEM)
		out_of_memory();
	ranges_finish(&info->cu_ranges);
}

static void add_sections(struct dwarf_image *image, int fd, Elf *elf)
{
	static const char *const names[] = { ".debug_abbrev",	   ".debug_addr",     ".debug_line_str",
					     ".debug_ranges",	   ".debug_rnglists", ".debug_line",
					     ".debug_str_offsets", ".debug_str",      ".debug_info" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		elf_append_sections(fd, elf, names[i], dwarf_image_add(image, names[i]));
}

static void open_common(struct debug_info *info, int fd, Elf *elf)
{
	CLEANUP(common_link_clear) struct common_link link = common_link_read(fd, elf);
	const struct elf_file *file = info->binary;

	if (!link.id)
		return;
	if (file->common && elf_is_common_file(file->common_fd, file->common, link.id)) {
		/* libdw refuses a file that has only strings, as a common file may. */
		vec_push(dwarf_image_add(&info->common, ".debug_frame"), 0);
		add_sections(&info->common, file->common_fd, file->common);
		if (dwarf_image_open(&info->common)) {
			dwarf_setalt(info->image.dwarf, info->common.dwarf);
			return;
		}
	}
	info->lacking_common = TAKE(link.name);
}

static struct debug_info *open_in(int fd, Elf *elf, struct elf_file *file)
{
	CLEANUP(debug_info_freep) struct debug_info *info = xcalloc(1, sizeof(*info));

	if (!elf_has_dwarf(elf))
		return NULL;
	add_sections(&info->image, fd, elf);
	if (!dwarf_image_open(&info->image))
		return NULL;
	info->binary = file;
	open_common(info, fd, elf);
	index_code(info, file);
	index_cus(info);
	return info->cus.count ? TAKE(info) : NULL;
}

struct debug_info *debug_info_open(struct elf_file *file)
{
	return open_in(file->fd, file->elf, file) ?: open_in(file->debug_fd, file->debug, file);
}

void debug_info_drop_lines(struct debug_info *info)
{
	vec_each(index, &info->cus_with_lines) {
		line_spans_clear(&info->cus.items[*index].lines);
		info->cus.items[*index].lines_read = false;
	}
	vec_clear(&info->cus_with_lines);
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	debug_info_drop_lines(info);
	map_each(slot, &info->file_tables) {
		struct file_table *table = slot->value;

		vec_clear(&table->files);
		free(table->paths);
		free(table);
	}
	map_each(slot, &info->texts)
		free(slot->value);
	map_clear(&info->file_tables);
	map_clear(&info->texts);
	vec_clear(&info->cus);
	code_ranges_clear(&info->code);
	code_ranges_clear(&info->cu_ranges);
	dwarf_image_clear(&info->image);
	dwarf_image_clear(&info->common);
	free(info->lacking_common);
	free(info);
}

const struct dwarf_image *debug_info_image(const struct debug_info *info)
{
	return &info->image;
}

const struct elf_file *debug_info_binary(const struct debug_info *info)
{
	return info->binary;
}

const char *debug_info_lacking_common(const struct debug_info *info)
{
	return info->lacking_common;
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

bool debug_info_follow(Dwarf_Attribute *reference, Dwarf_Die *ret)
{
	bool found;

	if (!reference)
		return false;
	errno = 0;
	if (reference->form == DW_FORM_ref_sup4 || reference->form == DW_FORM_ref_sup8) {
		Dwarf *common = dwarf_getalt(dwarf_cu_getdwarf(reference->cu));
		Dwarf_Attribute number = *reference;
		Dwarf_Word offset;

		number.form = reference->form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
		found = dwarf_formudata(&number, &offset) == 0 && dwarf_offdie(common, offset, ret);
	} else {
		found = dwarf_formref_die(reference, ret);
	}
	if (!found && errno == ENOMEM)
		out_of_memory();
	return found;
}

Dwarf_Attribute *debug_info_inherited(const Dwarf_Die *die, unsigned name, Dwarf_Attribute *ret)
{
	Dwarf_Die at = *die;

	for (int steps = 0; steps < INHERITANCE_MAX; steps++) {
		if (dwarf_attr(&at, name, ret))
			return ret;
		if (!debug_info_follow(dwarf_attr(&at, DW_AT_abstract_origin, ret)
					       ?: dwarf_attr(&at, DW_AT_specification, ret),
				       &at))
			break;
	}
	return NULL;
}

void debug_info_list_units(const struct debug_info *info, size_t cu_index, struct dies *ret)
{
	CLEANUP(map_clear) struct map listed = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Die child, unit;

	vec_push(ret, info->cus.items[cu_index].die);
	if (!info->has_partial_units && !info->common.dwarf)
		return;
	for (size_t i = 0; i < ret->count; i++)
		for (int r = dwarf_child(&ret->items[i], &child); r == 0; r = dwarf_siblingof(&child, &child))
			if (dwarf_tag(&child) == DW_TAG_imported_unit &&
			    debug_info_follow(dwarf_attr(&child, DW_AT_import, &attribute), &unit) &&
			    dwarf_tag(&unit) == DW_TAG_partial_unit && !map_put(&listed, (uintptr_t)unit.cu, unit.cu))
				vec_push(ret, unit);
}

const char *debug_info_keep(struct debug_info *info, const char *text)
{
	uint64_t key = hash_text(text);
	char *kept;

	while ((kept = map_get(&info->texts, key)) && !streq(kept, text))
		key++;
	if (!kept)
		map_put(&info->texts, key, kept = xstrdup(text));
	return kept;
}

/* A build that maps its prefix away leaves even the compiler's directory relative, and repeats it in the others. */
static char *full_path(const char *top, const struct line_file *file)
{
	CLEANUP(freep)
	char *path = *file->name == '/' || !*file->directory ? xstrdup(file->name)
							     : xasprintf("%s/%s", file->directory, file->name);

	if (*path == '/' || !*top || (starts_with(path, top) && path[strlen(top)] == '/'))
		return text_normalise_path(TAKE(path));
	return text_normalise_path(xasprintf("%s/%s", top, path));
}

static struct file_table *files_of(struct debug_info *info, Dwarf_Die *unit)
{
	const struct dwarf_image *image =
		dwarf_cu_getdwarf(unit->cu) == info->common.dwarf ? &info->common : &info->image;
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0)
		return NULL;

	const uint64_t key = offset << 1 | (image == &info->common);
	struct file_table *table = map_get(&info->file_tables, key);

	if (!table) {
		table = xcalloc(1, sizeof(*table));
		table->files = line_program_files(image, offset);
		table->paths = xcalloc(table->files.count, sizeof(*table->paths));
		map_put(&info->file_tables, key, table);
	}
	return table;
}

static const char *directory_of(Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
}

static const char *find_path(struct debug_info *info, struct file_table *table, const char *directory, uint64_t number)
{
	if (!table || number >= table->files.count || !table->files.items[number].name)
		return NULL;

	const char *top = *table->files.top ? table->files.top : directory ?: "";
	struct known_path *known = &table->paths[number];

	if (known->top != top) {
		CLEANUP(freep) char *path = full_path(top, &table->files.items[number]);

		*known = (struct known_path){ top, debug_info_keep(info, path) };
	}
	return known->path;
}

const char *debug_info_file(struct debug_info *info, size_t cu_index, uint64_t number)
{
	struct cu *cu = &info->cus.items[cu_index];

	if (!cu->files) {
		cu->files = files_of(info, &cu->die);
		cu->directory = directory_of(&cu->die);
	}
	return find_path(info, cu->files, cu->directory, number);
}

const char *debug_info_imported_file(struct debug_info *info, size_t cu_index, Dwarf_Attribute *attribute)
{
	Dwarf_Die unit;

	if (!dwarf_cu_die(attribute->cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
		return NULL;

	const char *directory = directory_of(&unit);

	if (!directory && cu_index < info->cus.count)
		directory = directory_of(&info->cus.items[cu_index].die);
	return find_path(info, files_of(info, &unit), directory, debug_info_number(attribute));
}

/* All of its units share one table. The compiler's <built-in> is no path. */
bool debug_info_common_is_relative(struct debug_info *info)
{
	Dwarf_CU *handle;
	Dwarf_Die unit;

	if (dwarf_get_units(info->common.dwarf, NULL, &handle, NULL, NULL, &unit, NULL) != 0)
		return false;

	struct file_table *table = files_of(info, &unit);

	for (size_t i = 0; table && i < table->files.count; i++) {
		const char *path = find_path(info, table, directory_of(&unit), i);

		if (path && *path && *path != '/' && !ends_with(path, ">"))
			return true;
	}
	return false;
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

void debug_info_read_rows(struct debug_info *info, size_t cu_index, bool with_empty, struct line_spans *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(&info->cus.items[cu_index].die, DW_AT_stmt_list, &attribute), &offset) == 0)
		line_program_run(dwarf_image_section(&info->image, ".debug_line", offset), sequence_is_code, info,
				 with_empty, out);
}

static void read_lines(struct debug_info *info, struct cu *cu)
{
	cu->lines_read = true;
	vec_push(&info->cus_with_lines, (size_t)(cu - info->cus.items));
	debug_info_read_rows(info, *vec_last(&info->cus_with_lines), false, &cu->lines);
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
