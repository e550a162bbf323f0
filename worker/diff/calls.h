/* The call stacks of both sides, with their frames paired by program and name. */
#pragma once

#include "worker/diff/sides.h"
#include "worker/stacks/symbolizer.h"

/* The program of which a binary is a build. */
struct program_name {
	int64_t binary_id;
	const char *path;
	bool several_builds;
};

DEFINE_VEC(program_names, struct program_name)

struct side_calls {
	struct named_stacks named;
	struct call_tree tree;
	uint32_t *functions; /* for each frame, a number that both sides share */
};

struct diff_calls {
	struct side_calls sides[SIDES];
	struct interned numbers;
	const struct diff_scale *scale;
};

/* `calls` is zeroed but for its scale, and must be cleared in any case. A side may have no stacks. */
int diff_calls_read(struct diff_calls *calls, const struct diff_sides *sides, const struct program_names *programs,
		    struct error *err);
void diff_calls_clear(struct diff_calls *calls);

/* Gives each of these objects of `functions[]` that gained a `caller`, if the stacks tell. `amounts` are theirs. */
void diff_calls_put_callers(struct diff_calls *calls, json_t *functions, const struct amount (*amounts)[SIDES]);
/* The after side's tree, whose nodes also have `gain`, `growth` and `significant`. */
int diff_calls_put_tree(const struct diff_calls *calls, const struct diff_sides *sides, json_t *result,
			struct error *err);
