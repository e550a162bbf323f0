/*
 * Finds the DIEs that -gsplit-dwarf keeps out of a binary: in its .dwp package, or else in a .dwo file. The files come
 * from the elf_file's split source, and only the CU's id decides whether one is right. Every file is closed at once.
 */
#pragma once

#include "analysis/binary/dwarf/image.h"
#include "analysis/binary/elf/elf_file.h"

/* One CU's sections. */
struct split_image {
	struct dwarf_image sections;
	Dwarf_Die cu;
};

void split_image_clear(struct split_image *image);

struct split_package;

/* Set only `file`, which is borrowed. */
struct split_files {
	const struct elf_file *file;
	VEC(struct split_package) packages;
	bool packages_asked;
};

void split_files_clear(struct split_files *files);

/* `directory` and `name` are the skeleton's. -ESTALE if files were found but lack the CU, -ENOENT if none was. */
int split_files_find(struct split_files *files, uint64_t id, const char *directory, const char *name,
		     struct split_image *ret);
