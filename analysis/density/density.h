/* Whether a profile has enough counts for the size of its hot code. docs/reference/density.md defines the figures. */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "analysis/density/need.h"

struct density_row {
	const struct function *function; /* borrowed from the layout */
	double density;
	double weight;	  /* its part of what the cutoff is a share of */
	double sightings; /* about how many independent samples those two rest on */
};

DEFINE_VEC(density_rows, struct density_row)

struct density_metric {
	const char *name;
	double threshold;
	/* Adds a row for each function with a density above 0, in time linear in their code. Counts are by address. */
	int (*measure)(struct program *program, const struct profile *profile, struct density_rows *rows,
		       struct error *err);
};

/* NULL names the default. -EUSAGE, with the choices, for an unknown name. */
int density_metric_find(const char *name, const struct density_metric **ret, struct error *err);

struct context_input;

/* With `contexts`, whatever the metric, there is a row for each calling context of LLVM's sample profile. */
int density_measure(const struct density_metric *metric, struct program *program, const struct profile *profile,
		    const struct context_input *contexts, struct density_rows *rows, struct error *err);

double density_total_weight(const struct density_rows *rows);
/*
 * Sorts the rows by falling density and returns how many it takes for their weights to reach `cutoff`, a fraction of
 * the whole. The last of them has the profile's density. 0 if nothing has weight.
 */
size_t density_cut(struct density_rows *rows, double cutoff);

/* `last` is the row that density_cut() ended on. */
struct sample_need density_predict(const struct density_rows *rows, double cutoff, const struct density_row *last,
				   double threshold);

/* Whether BOLT leaves the function as it is. Its metric leaves such functions out. */
bool density_bolt_skips(const struct program *program, const struct flow_graph *graph);
