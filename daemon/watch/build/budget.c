#include "daemon/watch/build/budget.h"

#include "common/base/text/quantity.h"

/* The rates are averages, so that one start-up may spend this many seconds' worth at once. */
#define BURST_SECONDS 60
/* This many starts are always within the budget, however large the binary is. */
#define FREE_STARTS 4
/* Blocks are lifted in batches, so their warm-up takes traps in proportion to the code that runs. */
#define FREE_TRAPS_PER_HIT 64
#define MAX_PAUSE_FACTOR 64

struct probe_costs budget_no_costs(const struct budget *budget, size_t files)
{
	return (struct probe_costs){ .file_share_bytes = budget->limits->memory_bytes / MAX(files, 1) };
}

enum watch_state budget_check(struct budget *budget, const struct probe_costs *costs, int64_t now_ns, struct error *why)
{
	const struct watch_config *limits = budget->limits;
	double seconds = (double)(now_ns - budget->checked_ns) / NS_PER_SECOND;
	double exec_rate = (double)limits->exec_rate, trap_rate = (double)limits->trap_rate;
	uint64_t per_start = costs->starts ? costs->placements / costs->starts : 0;

	budget->checked_ns = now_ns;
	budget->placements = MAX(budget->placements - seconds * exec_rate, 0) + (double)costs->placements;
	budget->traps = MAX(budget->traps - seconds * trap_rate, 0) + (double)costs->traps;
	if (costs->memory_bytes > limits->memory_bytes) {
		error_format(why, -ENOMEM, "its probes need about %s in its processes, above the %s of [watch] memory",
			     format_size(costs->memory_bytes).text, format_size(limits->memory_bytes).text);
		return WATCH_OVER_MEMORY;
	}
	if (per_start && budget->placements > MAX(exec_rate * BURST_SECONDS, (double)per_start * FREE_STARTS)) {
		error_format(why, -EBUSY,
			     "it starts too often: each start sets %s probes, and [watch] exec_rate allows %s a second",
			     format_count(per_start).text, format_count(limits->exec_rate).text);
		return WATCH_OVER_EXEC_RATE;
	}
	if (budget->traps > trap_rate * BURST_SECONDS + (double)costs->warming_hits * FREE_TRAPS_PER_HIT) {
		error_format(why, -EBUSY,
			     "its probes are hit more often than the %s times a second of [watch] trap_rate",
			     format_count(limits->trap_rate).text);
		return WATCH_OVER_TRAP_RATE;
	}
	return WATCH_ARMED;
}

bool budget_is_pressed(const struct budget *budget)
{
	return budget->placements > (double)budget->limits->exec_rate * BURST_SECONDS / 2;
}

void budget_back_off(struct budget *budget, int64_t now_ns)
{
	int64_t first_ns = budget->limits->retry_ns, longest_ns = first_ns * MAX_PAUSE_FACTOR;
	bool calm = budget->armed_ns && now_ns - budget->armed_ns > longest_ns;

	budget->pause_ns = calm || !budget->pause_ns ? first_ns : MIN(budget->pause_ns * 2, longest_ns);
	budget->retry_ns = now_ns + budget->pause_ns;
	budget->placements = budget->traps = 0;
	budget->armed_ns = 0;
}
