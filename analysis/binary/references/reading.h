/* What data.c and code.c share while they turn the addresses that a survey has seen into references. */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/survey/internal.h"

/* A variable or a section. */
struct data_extent {
	uint64_t vaddr, size;
	const char *name;
	uint32_t holder; /* as an end of a reference, or 0 while it has none */
	bool is_exported;
};

DEFINE_VEC(data_extents, struct data_extent)

struct reference_reading {
	struct surveying *s;
	struct reference_table *table;
	struct debug_info *info;		 /* or NULL */
	struct data_extents variables, sections; /* by address */
	struct map slots;			 /* the address of a PLT stub or a GOT slot to a struct mention */
	struct map texts;			 /* the hash of a text to its offset in the survey's strings */
	VEC(struct mention) stubs;
};

/* The offset of a copy in the survey's strings. NULL is the empty string. */
uint32_t reading_keep(struct reference_reading *reading, const char *text);
/* Returns it as an end of a reference. */
uint32_t reading_add_holder(struct reference_reading *reading, struct holder holder);
/* Adds the reference, with each function or variable that the address may stand for as its `to`. */
void reading_add(struct reference_reading *reading, struct reference reference, uint64_t target);

/* This comes before reading_add(). */
void reading_read_data(struct reference_reading *reading);
