/* Shares the rows that a request offers among the binaries. */
#include <math.h>

#include "worker/heat/job.h"

/* A binary below this percentage is only summed with the rest. */
#define MIN_DRAWN_SHARE 0.5
#define MAX_DRAWN_BINARIES 12
#define MIN_MAP_ROWS 2

struct screen_plan {
	struct part *parts[MAX_DRAWN_BINARIES];
	size_t count;
	int spare_rows;	   /* beyond the least that each map needs */
	int reserved_rows; /* those of them that the executable is sure of */
};

/* Returns 1, 0 or an error. */
static int has_heat_in_window(const struct heatmap_job *job, const struct part *part, struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };

	if (!is_narrowed(job->request.window) || job->request.function)
		return 1;
	if (selection_load(&job->selection, part->binary, &loaded, err) < 0)
		return err->code;
	return has_heat(&loaded.profile, job->request.window);
}

/* The user asked about the executable, so it gets at least half of the rows. */
static int plan_screen(const struct heatmap_job *job, struct screen_plan *plan, struct error *err)
{
	const struct margins *margins = &job->request.margins;
	const uint64_t *tallies = job->selection.basis.period.tallies;
	bool branches = job->selection.basis.has_branches;
	bool missed =
		tallies[TALLY_LOST] || tallies[TALLY_DROPPED] || tallies[TALLY_THROTTLED] || tallies[TALLY_FILTERED];
	int rows = (int)job->request.rows - ((branches || missed) + job->weighted) * (int)margins->note;
	int cost = (int)(margins->map + branches * margins->branches) + MIN_MAP_ROWS;

	*plan = (struct screen_plan){ .spare_rows = rows };
	vec_each(part, &job->parts) {
		if (!has_addresses(part->binary))
			continue;
		if (plan->count && (part->share < MIN_DRAWN_SHARE || plan->count == MAX_DRAWN_BINARIES ||
				    (plan->spare_rows - plan->reserved_rows < cost && !job->request.sizes_given)))
			continue;

		int r = has_heat_in_window(job, part, err);

		if (r < 0)
			return r;
		if (!r)
			continue;
		if (part->binary->executable)
			plan->reserved_rows = MAX(rows / 2 - cost, 0);
		plan->parts[plan->count++] = part;
		plan->spare_rows -= cost;
	}
	plan->spare_rows = MAX(plan->spare_rows - (plan->count == 1 ? (int)margins->single : 0), 0);
	return 0;
}

/* Hotter binaries get more rows, but less than in proportion. */
static double claim_on_rows(const struct part *part)
{
	return sqrt(part->share + 1);
}

static int fair_rows(const struct screen_plan *plan, double claim, double other_claims)
{
	return (int)lround(plan->spare_rows * claim / (claim + other_claims));
}

/* Offers a map some of the spare rows, and takes only those it uses. */
static int draw(struct heatmap_job *job, struct screen_plan *plan, struct part *part, int offered, struct error *err)
{
	int rows = MIN_MAP_ROWS + MIN(offered, plan->spare_rows);

	if (heatmap_describe_part(job, part, (unsigned)rows, err) < 0)
		return err->code;
	plan->spare_rows -= MIN(part->rows, rows) - MIN_MAP_ROWS;
	return 0;
}

/* The executable is drawn first, then the others from the coldest up, so that unused rows go to hotter binaries. */
int heatmap_fill_screen(struct heatmap_job *job, struct error *err)
{
	struct screen_plan plan;
	double claims = 0;

	if (plan_screen(job, &plan, err) < 0)
		return err->code;

	size_t first = plan.count && plan.parts[0]->binary->executable;

	for (size_t i = first; i < plan.count; i++)
		claims += claim_on_rows(plan.parts[i]);
	if (first) {
		double claim = 2 * claim_on_rows(plan.parts[0]);

		if (draw(job, &plan, plan.parts[0], MAX(fair_rows(&plan, claim, claims), plan.reserved_rows), err) < 0)
			return err->code;
	}
	for (size_t i = plan.count; i-- > first;) {
		double claim = claim_on_rows(plan.parts[i]);

		if (draw(job, &plan, plan.parts[i], fair_rows(&plan, claim, claims - claim), err) < 0)
			return err->code;
		claims -= claim;
	}
	return 0;
}
