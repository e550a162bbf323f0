/*
 * DWARF sections of our choosing, unpacked, in an ELF image of their own. Given the real file, libdw would load the
 * sections that we never read, fail on zstd and on packages, and try to open other files by their paths.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/cursor.h"
#include "common/base/vec.h"

struct image_section {
	const char *name;
	size_t offset, size;
};

/* All zeroes is an empty one. */
struct dwarf_image {
	struct bytes bytes; /* once it is open, it ends in a NUL, so every string in it has an end */
	VEC(struct image_section) sections;
	Elf *elf;
	Dwarf *dwarf;
};

void dwarf_image_clear(struct dwarf_image *image);

/* Begins a section, whose contents the caller appends to what this returns. `name` is borrowed. */
struct bytes *dwarf_image_add(struct dwarf_image *image, const char *name);
/* After the last section. False if libdw finds no DWARF in them. */
bool dwarf_image_open(struct dwarf_image *image);
/* A section of an open image from an offset on. Bad if the section is absent or shorter. */
struct cursor dwarf_image_section(const struct dwarf_image *image, const char *name, uint64_t offset);
