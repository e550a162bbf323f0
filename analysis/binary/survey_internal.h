/* What the stages of a survey share while it is being made. Functions go by their position in the survey. */
#pragma once

#include "analysis/binary/survey.h"
#include "common/map.h"

#define SEVERAL_FUNCTIONS (SURVEY_NONE - 1)

/* What is known of a function and not stored. */
struct function_notes {
	uint32_t parent;     /* towards the root of its family, the functions that come from one source function */
	uint32_t jumper;     /* the other function that jumps to or into it, SURVEY_NONE or SEVERAL_FUNCTIONS */
	uint32_t unit;	     /* 1 + the index of its DWARF unit, or 0 */
	bool has_subprogram; /* a DIE gives its addresses */
	bool marks_inlining; /* its compiler sets DW_AT_inline on whatever it inlines, as GCC does */
	bool called_in_unit;
	bool calls_out; /* it calls or jumps to another function */
	bool has_unwind_entry;
	bool is_copy, is_cold;
	bool really_called; /* not merely jumped to */
	bool fallen_into;   /* from the function before it */
	bool is_steppable;  /* the kernel takes a probe on its first instruction */
	bool side_entered;
};

/* One name of one function. */
struct known_name {
	uint64_t key;	/* see symbol_name_key() */
	uint64_t mark;	/* see struct symbol_name */
	uint64_t place; /* a hash of where DWARF says that it is defined, or 0 */
	uint32_t function;
	uint32_t unit;	 /* see struct elf_symbol */
	uint32_t name;	 /* in the survey's strings */
	bool is_derived; /* a copy or a cold part */
	bool is_local, is_weak;
};

struct function_pair {
	uint32_t from, to;
};

DEFINE_VEC(function_pairs, struct function_pair)
DEFINE_VEC(positions, uint32_t)

struct surveying {
	struct elf_file *file; /* NULL if there is only the layout */
	const struct layout *layout;
	struct survey survey;
	struct function_notes *notes; /* one for each function */
	VEC(struct known_name) names; /* by key */
	struct function_pairs hosts;  /* the body of `from` may run in `to` */
	VEC(uint64_t) start_up; /* the entry point, DT_INIT and the first of DT_INIT_ARRAY; 0 for any that is missing */
};

/* Returns the copy's offset: 0 once the strings are full. */
uint32_t survey_add_string(struct survey *survey, const char *text, size_t length);
/* The position of the function that starts exactly here, or SURVEY_NONE. */
uint32_t survey_find_start(const struct survey *survey, uint64_t vaddr);
/* Sets flags of the function that starts here, if one does. */
void survey_flag_start(struct survey *survey, uint64_t vaddr, uint8_t flags);

/* Whether something shows it to be a function in its own right, which being jumped to does not. */
static inline bool surveying_is_entered(const struct surveying *s, uint32_t position)
{
	return s->notes[position].really_called ||
	       s->survey.functions.items[position].flags & (SURVEYED_EXPORTED | SURVEYED_ADDRESS_TAKEN);
}

/* The stages, in their order. */
void surveying_read_start_up(struct surveying *s);
void surveying_read_names(struct surveying *s);
void surveying_read_dwarf(struct surveying *s);
void surveying_find_leaders(struct surveying *s);
void surveying_read_pointers(struct surveying *s);
void surveying_read_go_table(struct surveying *s);
int surveying_scan_code(struct surveying *s, struct error *err);
