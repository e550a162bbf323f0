/* What changed in one program between two selections. */
#pragma once

#include "analysis/coverage/coverage.h"
#include "analysis/coverage/function_match.h"
#include "common/base/map.h"

enum side {
	BEFORE,
	AFTER,
	SIDES,
};

static inline const char *side_name(enum side side)
{
	return side == BEFORE ? "before" : "after";
}

/* Of one kind of count. */
struct amount {
	uint64_t count;
	double weight;
};

static inline void amount_add(struct amount *sum, struct amount amount)
{
	sum->count = count_add(sum->count, amount.count);
	sum->weight += amount.weight;
}

/* With two deviations, one in twenty of the unchanged functions would be reported as changed. */
#define NOISE_DEVIATIONS 3

/* What shares are shares of, and rates are rates of. */
struct diff_scale {
	struct amount wholes[SIDES];
	double lengths[SIDES]; /* seconds or runs */
	double drift;	       /* the logarithm of the factor by which the sides' loads may differ by chance */
	bool independent;      /* the counts are separate draws, so their noise can be told. A stack's ranges are not */
};

#define NO_SYMBOLS "[no symbols]"
#define NO_FUNCTION "[no function]"
#define UNNAMED_FUNCTIONS "[unnamed functions]"

/* A source function with its clones and cold parts, or code that has no name. */
struct diff_row {
	char *name, *file; /* raw, as linked; the file may be "" */
	uint32_t id;
	struct amount amounts[SIDES];
	/* From diff_table_finish(). */
	bool pooled;
	const char *only_in; /* the name of the only side that has the function, or NULL */
};

/* A build that later ones are matched against. */
struct diff_anchor {
	struct survey survey;
	struct matched_names names;
	uint32_t first_id; /* that of the first function of the survey; the others follow */
};

/* A function of one build. Those that may be the same form a tree, whose root holds the facts of all. */
struct diff_function {
	uint32_t parent;     /* an id: its own at the root */
	uint32_t row;	     /* from 1, or 0 */
	bool present[SIDES]; /* some build of that side has it */
	bool pooled;	     /* with namesakes that could not be told from it */
};

#define DIFF_ANCHORS 3

/* The functions of one program over any number of builds. Zero it and set `several_builds` first. */
struct diff_table {
	bool several_builds;
	bool stripped[SIDES];	   /* a build of that side has no symbols, so a name may be missing for that reason */
	VEC(struct diff_row) rows; /* only those with counts */
	VEC(struct diff_function) functions; /* by id */
	struct map loose;		     /* the rows, from 1, of what no survey holds, by the hash of the name */
	/* The first two builds and the latest, so that memory does not grow with the number of builds. */
	struct diff_anchor anchors[DIFF_ANCHORS];
	size_t anchor_count;
};

/* Takes the survey over. `counts` are by address, and NULL for a side that does not have this build. */
void diff_table_add(struct diff_table *table, struct survey *survey, const struct layout *layout,
		    const struct counts *const counts[SIDES]);
/* For code without addresses. */
void diff_table_add_nameless(struct diff_table *table, enum side side, struct amount amount);
/* Leaves one row for each function. Nothing may be added afterwards. */
void diff_table_finish(struct diff_table *table);
void diff_table_clear(struct diff_table *table);

/* A fraction of the side's whole. */
double diff_share(const struct amount amounts[SIDES], const struct diff_scale *scale, enum side side);
/* Both in points. The noise is how large the change could be by chance, if both sides had the same share. */
double diff_change(const struct amount amounts[SIDES], const struct diff_scale *scale);
double diff_noise(const struct amount amounts[SIDES], const struct diff_scale *scale);
bool diff_is_beyond_noise(const struct amount amounts[SIDES], const struct diff_scale *scale);
