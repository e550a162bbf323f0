/* What the stages of a survey share while it is being made. Functions go by their position in the survey. */
#pragma once

#include "analysis/binary/go/table.h"
#include "analysis/binary/survey/survey.h"
#include "common/base/map.h"

#define SEVERAL_FUNCTIONS (SURVEY_NONE - 1)
/* What -mfentry makes every function call first. It always returns. */
#define FENTRY "__fentry__"

/* The largest functions that may vanish into a caller without a trace. See docs/reference/coverage.md. */
#define SMALL_FUNCTION_BYTES 32
#define PURE_FUNCTION_BYTES 128
#define EVALUATED_FUNCTION_BYTES 512

/* What is known of a function and not stored. */
struct function_notes {
	const struct go_function *go; /* its entry in Go's table, or NULL */

	/* From names. */
	uint32_t parent; /* towards the root of its family, the functions that come from one source function */
	bool is_copy, is_cold, is_weak;

	/* From DWARF. */
	uint32_t cu;	     /* 1 + the index of its CU, or 0 */
	bool has_subprogram; /* a DIE gives its addresses */
	bool is_from_gcc, is_from_gcc_lto;
	bool is_described; /* by DWARF that is whole and says more than lines */
	bool may_be_lto;   /* other CUs may have seen its body at link time */
	bool is_shared;	   /* other CUs may have its source, as from a header */
	bool is_implicit;  /* the compiler wrote one of the functions that it stands for */
	bool is_written;   /* a person did */
	bool is_cxx, is_external, is_virtual, is_lambda;
	bool may_be_cxx20;	    /* in which a constexpr function can be virtual, and allocate */
	bool is_unoptimized;	    /* known for Clang only */
	bool cu_has_hidden_callers; /* see struct cu_notes */
	bool has_rival;		    /* another CU has another definition of its name, which the linker passed over */
	bool has_bare_definition;   /* some CU needed its body, and kept neither a copy nor a mark */
	bool is_inlined_in_itself, is_inlined_in_another;
	bool is_marked;	    /* by DW_AT_inline */
	bool has_bare_mark; /* in some CU that shows no inlined copy of it */
	bool was_merged;    /* GCC found it identical to another, and sent its callers there */

	/* From the code. */
	uint32_t jumper;  /* the other function that jumps to or into it, SURVEY_NONE or SEVERAL_FUNCTIONS */
	uint32_t outline; /* a hash of its instructions without their addresses: equal for identical functions */
	bool has_unwind_entry;
	bool has_probe_point;
	bool is_pure;	    /* at most PURE_FUNCTION_BYTES, and it neither calls nor writes outside its stack */
	bool really_called; /* not merely jumped to */
	bool may_return;
	bool called_in_cu;
	bool fallen_into; /* from the function before it */
	bool side_entered;
	bool is_overlapped; /* its first bytes belong to an instruction of the function before it too */
};

/* One name of one function. */
struct known_name {
	uint64_t key;	/* see symbol_name_key() */
	uint64_t mark;	/* see struct symbol_name */
	uint64_t place; /* a hash of where DWARF says that it is defined, or 0 */
	uint32_t function;
	uint32_t cu;	 /* see struct elf_symbol */
	uint32_t name;	 /* in the survey's strings */
	bool is_derived; /* a copy or a cold part */
	bool is_local, is_weak;
};

struct function_pair {
	uint32_t from, to;
};

DEFINE_VEC(function_pairs, struct function_pair)

/* An address that an instruction or a word of data holds. */
struct mention {
	uint64_t vaddr, target;
	bool is_transfer;
};

DEFINE_VEC(mentions, struct mention)

struct surveying {
	struct elf_file *file; /* NULL if there is only the layout */
	const struct layout *layout;
	struct disassembler *disassembler; /* NULL without the file */
	struct survey survey;
	struct function_notes *notes; /* one for each function */
	VEC(struct known_name) names; /* by key */
	struct function_pairs hosts;  /* the body of `from` may run in `to` */
	struct mentions mentions;     /* in code, by address */
	struct mentions pointers;     /* in data */
	VEC(uint64_t) start_up; /* the entry point, DT_INIT and the first of DT_INIT_ARRAY; 0 for any that is missing */
};

/* Whether something shows it to be a function in its own right, which being jumped to does not. */
static inline bool surveying_is_entered(const struct surveying *s, uint32_t position)
{
	return s->notes[position].really_called ||
	       s->survey.functions.items[position].flags & (SURVEYED_EXPORTED | SURVEYED_ADDRESS_TAKEN);
}

/* Whether a mangled name belongs to the C++ standard library. */
bool survey_name_is_standard(const char *name);
/* Whether it names a function literal, or the body of a loop over a function. */
bool go_name_is_closure(const char *name);
/* Adds an external function to `only_inlined`, which must be sorted afterwards. */
void survey_add_only_inlined(struct survey *survey, const char *linked);
void survey_sort_only_inlined(struct survey *survey);

/* The stages, in their order. */
void surveying_read_start_up(struct surveying *s);
void surveying_find_go_functions(struct surveying *s);
void surveying_read_names(struct surveying *s);
void surveying_read_dwarf(struct surveying *s);
void surveying_read_go_table(struct surveying *s);
void surveying_find_leaders(struct surveying *s);
void surveying_read_pointers(struct surveying *s);
void surveying_scan_code(struct surveying *s);
void surveying_flag_traceless(struct surveying *s);
void surveying_flag_traceless_go(struct surveying *s);
void surveying_flag_evaluated(struct surveying *s);
void surveying_flag_unknown_inlining(struct surveying *s);
void surveying_flag_sourceless(struct surveying *s);
void surveying_read_references(struct surveying *s);
