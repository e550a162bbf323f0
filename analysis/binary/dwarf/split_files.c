#include "analysis/binary/dwarf/split_files.h"

#include <dwarf.h>

#include "analysis/binary/elf/internal.h"
#include "common/base/cursor.h"
#include "common/base/io.h"

enum part {
	PART_INFO,
	PART_ABBREV,
	PART_STRING_OFFSETS,
	PART_STRINGS,
	PART_RANGE_LISTS,
	PART_COUNT
};

static const struct {
	const char *name;
	uint32_t column; /* in a package's index; 0 if all CUs share the section */
} parts[PART_COUNT] = {
	[PART_INFO] = { ".debug_info.dwo", 1 },
	[PART_ABBREV] = { ".debug_abbrev.dwo", 3 },
	[PART_STRING_OFFSETS] = { ".debug_str_offsets.dwo", 6 },
	[PART_STRINGS] = { ".debug_str.dwo", 0 },
	[PART_RANGE_LISTS] = { ".debug_rnglists.dwo", 8 },
};

struct sections {
	struct bytes of[PART_COUNT];
};

static void sections_clear(struct sections *sections)
{
	for (size_t i = 0; i < PART_COUNT; i++)
		bytes_clear(&sections->of[i]);
}

struct split_package {
	struct bytes index;
	struct sections sections;
};

void split_image_clear(struct split_image *image)
{
	dwarf_image_clear(&image->sections);
}

void split_files_clear(struct split_files *files)
{
	vec_each(package, &files->packages) {
		bytes_clear(&package->index);
		sections_clear(&package->sections);
	}
	vec_clear(&files->packages);
}

static struct cursor all_of(const struct bytes *bytes)
{
	return cursor_over(bytes->items, bytes->count);
}

/* GCC gives each type unit a section of its own, all of one name. */
static void read_sections(int fd, Elf *elf, struct sections *out)
{
	for (size_t i = 0; i < PART_COUNT; i++)
		elf_append_sections(fd, elf, parts[i].name, &out->of[i]);
}

static uint64_t table_entry(const uint8_t *table, uint64_t index, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, table + index * size, size);
	return value;
}

/* The CU's row in a package's hash table, from 1; or 0. */
static uint64_t find_row(const uint8_t *ids, const uint8_t *rows, uint32_t slots, uint64_t id)
{
	uint64_t slot = id;

	for (uint32_t tries = 0; tries < slots; tries++, slot += id >> 32 | 1) {
		const uint64_t row = table_entry(rows, slot & (slots - 1), 4);

		if (!row || table_entry(ids, slot & (slots - 1), 8) == id)
			return row;
	}
	return 0;
}

/* Takes only the strings that the CU uses, so that its cost does not grow with the package. */
static void take_strings(struct cursor all, bool has_header, struct sections *out)
{
	struct bytes *offsets = &out->of[PART_STRING_OFFSETS], *strings = &out->of[PART_STRINGS];
	const size_t size =
		has_header && offsets->count >= 4 && table_entry(offsets->items, 0, 4) == UINT32_MAX ? 8 : 4;

	for (size_t at = has_header ? 2 * size : 0; at + size <= offsets->count && strings->count < ELF_TABLE_MAX;
	     at += size) {
		const uint64_t moved = strings->count;
		struct cursor from = all;

		cursor_take(&from, table_entry(offsets->items + at, 0, size), 1);

		const char *text = cursor_string(&from);

		bytes_append(strings, text, strlen(text) + 1);
		memcpy(offsets->items + at, &moved, size);
	}
}

static bool read_packaged(const struct split_package *package, uint64_t id, struct sections *out)
{
	struct cursor index = all_of(&package->index);
	const uint32_t version = cursor_u32(&index), columns = cursor_u32(&index), cus = cursor_u32(&index),
		       slots = cursor_u32(&index);
	const uint8_t *ids = cursor_take(&index, slots, 8), *rows = cursor_take(&index, slots, 4);
	const uint8_t *kinds = cursor_take(&index, columns, 4);
	const uint8_t *offsets = cursor_take(&index, (uint64_t)cus * columns, 4);
	const uint8_t *sizes = cursor_take(&index, (uint64_t)cus * columns, 4);
	const uint64_t row = index.bad ? 0 : find_row(ids, rows, slots, id);

	if (!row || row > cus)
		return false;
	for (size_t i = 0; i < PART_COUNT; i++) {
		uint32_t column = 0;

		while (column < columns && table_entry(kinds, column, 4) != parts[i].column)
			column++;
		if (!parts[i].column || column == columns)
			continue;

		const uint64_t cell = (row - 1) * columns + column, size = table_entry(sizes, cell, 4);
		struct cursor section = all_of(&package->sections.of[i]);

		cursor_take(&section, table_entry(offsets, cell, 4), 1);

		const void *share = cursor_take(&section, size, 1);

		if (share)
			bytes_append(&out->of[i], share, size);
	}
	take_strings(all_of(&package->sections.of[PART_STRINGS]), version >= 5, out);
	return true;
}

static bool open_cu(const struct sections *sections, uint64_t id, struct split_image *ret)
{
	struct split_image image = { 0 };
	Dwarf_CU *handle = NULL;
	uint64_t its_id;

	for (size_t i = 0; i < PART_COUNT; i++)
		bytes_append(dwarf_image_add(&image.sections, parts[i].name), sections->of[i].items,
			     sections->of[i].count);
	dwarf_image_open(&image.sections);
	while (dwarf_get_units(image.sections.dwarf, handle, &handle, NULL, NULL, &image.cu, NULL) == 0) {
		if (dwarf_tag(&image.cu) == DW_TAG_compile_unit &&
		    dwarf_cu_info(handle, NULL, NULL, NULL, NULL, &its_id, NULL, NULL) == 0 && its_id == id) {
			*ret = image;
			return true;
		}
	}
	if (errno == ENOMEM)
		out_of_memory();
	split_image_clear(&image);
	return false;
}

static void ask(const struct split_files *files, const char *directory, const char *name, struct fd_list *ret)
{
	const struct elf_file *file = files->file;

	if (file->ask_split)
		file->ask_split(file->split_provider, file->split_path, directory, name, ret);
}

static void open_packages(struct split_files *files)
{
	CLEANUP(fd_list_close) struct fd_list offered = { 0 };

	files->packages_asked = true;
	ask(files, "", NULL, &offered);
	vec_each(fd, &offered) {
		CLEANUP(elf_endp) Elf *elf = elf_begin(*fd, ELF_C_READ, NULL);
		struct split_package package = { 0 };

		if (elf_append_sections(*fd, elf, ".debug_cu_index", &package.index))
			read_sections(*fd, elf, &package.sections);
		vec_push(&files->packages, package);
	}
}

int split_files_find(struct split_files *files, uint64_t id, const char *directory, const char *name,
		     struct split_image *ret)
{
	CLEANUP(fd_list_close) struct fd_list offered = { 0 };

	if (!files->packages_asked)
		open_packages(files);
	vec_each(package, &files->packages) {
		CLEANUP(sections_clear) struct sections sections = { 0 };

		if (read_packaged(package, id, &sections) && open_cu(&sections, id, ret))
			return 0;
	}
	ask(files, directory, name, &offered);
	vec_each(fd, &offered) {
		CLEANUP(elf_endp) Elf *elf = elf_begin(*fd, ELF_C_READ, NULL);
		CLEANUP(sections_clear) struct sections sections = { 0 };

		read_sections(*fd, elf, &sections);
		if (open_cu(&sections, id, ret))
			return 0;
	}
	return offered.count || files->packages.count ? -ESTALE : -ENOENT;
}
