/* What the parts of a walk over the DIEs share. */
#pragma once

#include <dwarf.h>

#include "analysis/binary/dwarf/split_cu.h"
#include "analysis/binary/survey/compilers.h"
#include "analysis/binary/survey/dwarf.h"
#include "common/base/text/text.h"

struct dwarf_walk {
	struct surveying *s;
	struct debug_info *info;
	struct map cus;		   /* Dwarf_CU to 1 + its index */
	struct map importers;	   /* a partial unit's Dwarf_CU to 1 + the index of the last CU that imported it */
	struct map origins;	   /* origin_key() to struct origin, owned */
	struct map paths;	   /* the hash of a path to its offset in the survey's strings */
	struct cu_notes *cu_notes; /* by index, and one more for walk_strays() */
	size_t cu;		   /* the index of the one that is being walked */
	struct map definitions;	   /* hash_origin() to each origin whose DIE lies in that CU itself */
	struct split_files split_files;
	struct split_cu *split; /* the rest of that CU if it is split, else NULL */
	bool damaged;
	bool lacks_parts; /* names or DIEs lie in a file or a section that cannot be read */
};

static inline void *as_value(size_t number)
{
	return (void *)number; /* NOLINT(performance-no-int-to-ptr): a map's value, never followed */
}

static inline bool has_flag(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	bool flag;

	return dwarf_formflag(debug_info_inherited(die, name, &attribute), &flag) == 0 && flag;
}

static inline bool is_lambda(const struct origin *origin)
{
	return origin->name && starts_with(origin->name, "operator()");
}

static inline bool is_in_other_file(const struct dwarf_walk *walk, const Dwarf_Die *die)
{
	return dwarf_cu_getdwarf(die->cu) != debug_info_image(walk->info)->dwarf;
}

/* origins.c: the source function behind a DIE. */
struct origin *walk_origin_of(struct dwarf_walk *walk, const Dwarf_Die *start);
/* The file that an attribute of the DIE names, or NULL. */
const char *walk_file_of(struct dwarf_walk *walk, Dwarf_Die *die, unsigned name);
bool walk_is_spare_copy(const struct dwarf_walk *walk, const Dwarf_Die *die, const struct origin *origin);

/* describe.c: puts what the walk has found into the survey. */
uint32_t walk_keep_path(struct dwarf_walk *walk, const char *path);
void walk_describe_functions(struct dwarf_walk *walk);
