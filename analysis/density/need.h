/* How many more samples a profile needs. docs/internals/performance.md has the errors on real programs. */
#pragma once

#include <math.h>

#include "common/base/base.h"

/* Each is a multiple of the present samples. */
struct sample_need {
	double factor;
	double low, high; /* between which the truth should be. `high` is INFINITY if too little was seen to say */
};

/* `factor` is over 1, and may be wrong by `spread` times either way. */
static inline struct sample_need sample_need_around(double factor, double spread, bool is_bounded)
{
	return (struct sample_need){ factor, MAX(factor / spread, 1), is_bounded ? factor * spread : INFINITY };
}
