/* What a survey takes from DWARF: dwarf/ gathers it, and inlining.c matches it to functions. */
#pragma once

#include "analysis/binary/survey/internal.h"

/* A source function as one CU describes it: the DIE at the end of a chain of abstract origins. */
struct origin {
	uint64_t die_key; /* its key among the origins */
	const char *name; /* unqualified, or NULL */
	const char *file; /* or NULL */
	uint32_t line;
	uint64_t key;	/* of its linkage name, else of its name; see symbol_name_key() */
	uint64_t place; /* see struct known_name */
	bool has_linkage_name, is_external, is_artificial, is_virtual;
	bool is_implicit;	  /* the compiler wrote its body */
	bool is_shared;		  /* defined outside its CU's own file, or both external and inline */
	size_t cu;		  /* 1 + the index of the CU that holds or imports the DIE */
	bool marked_inlined;	  /* by DW_AT_inline */
	bool is_elsewhere;	  /* the chain leads into a file that we lack, such as that of dwz */
	bool is_stray;		  /* in a part of the common file that no CU imports, so perhaps of another binary */
	bool lacks_code;	  /* defined, but with no addresses */
	struct positions entries; /* the functions that it describes */
	struct positions hosts;	  /* those that it was inlined into */
};

/* Equal for the paths by which different CUs reach one header. Never 0. */
uint64_t surveying_hash_place(const char *path, uint32_t line);

/* The first of the names with this key, or NULL. O(log n). */
const struct known_name *surveying_first_name(const struct surveying *s, uint64_t key);

#define each_name_with_key(name, s, wanted) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                           \
	for (const struct known_name *name = surveying_first_name(s, wanted);                                          \
	     (name) && (name) < (s)->names.items + (s)->names.count && (name)->key == (wanted); (name)++)

/* `origins` maps DIEs to struct origin. Adds hosts, and flags what may have been inlined. */
void surveying_match_origins(struct surveying *s, const struct map *origins);
