#include "worker/select/machines.h"

#include "common/base/compare.h"
#include "store/origins.h"

/*
 * A database may have been copied from another host, so only a daemon can vouch for its own origins whatever they are
 * called. What was merged is never taken for this machine's, as many hosts may have one name.
 */
static bool is_here(const struct query *query, const struct stored_origin *origin)
{
	if (origin->own && json_object_get(query->daemon, "collector"))
		return true;
	return (origin->own || origin->is_recording) && query->host_name && streq(origin->host_name, query->host_name);
}

DEFINE_COMPARE(compare_origins, struct origin_machine, origin_id)

struct machines machines_read(const struct query *query)
{
	CLEANUP(stored_origins_clear) struct stored_origins origins = store_read_origins(query->store);
	const struct stored_origin *host = NULL;
	struct machines machines = { 0 };
	size_t namesakes = 0;

	vec_each(origin, &origins) {
		if (host && !streq(host->host_name, origin->host_name))
			namesakes = 0;
		if (!origin->is_recording && (!namesakes || !streq(host->host_id, origin->host_id))) {
			host = origin;
			namesakes++;
		}

		/* A recording belongs to the host of its name, if there is just one. */
		const struct stored_origin *first = !origin->is_recording || namesakes == 1 ? host : origin;

		vec_push(&machines,
			 { origin->id, is_here(query, origin) || (origin->is_recording && is_here(query, first))
					       ? THIS_MACHINE
					       : first->id });
	}
	vec_sort(&machines, compare_origins);
	return machines;
}

int64_t machine_of(const struct machines *machines, int64_t origin_id)
{
	const size_t end = vec_upper_bound(machines, origin_id, origin_id);

	return end && machines->items[end - 1].origin_id == origin_id ? machines->items[end - 1].machine : origin_id;
}

DEFINE_COMPARE_2(compare_runs, struct last_run, binary_id, origin_id)

void machines_join_runs(const struct machines *machines, struct last_runs *runs)
{
	size_t kept = 0;

	vec_each(run, runs)
		run->origin_id = machine_of(machines, run->origin_id);
	vec_sort(runs, compare_runs);
	vec_each(run, runs) {
		if (!kept || compare_runs(&runs->items[kept - 1], run))
			runs->items[kept++] = *run;

		struct last_run *joined = &runs->items[kept - 1];

		joined->sampled_ns = MAX(joined->sampled_ns, run->sampled_ns);
		joined->started_ns = MAX(joined->started_ns, run->started_ns);
		joined->is_program |= run->is_program;
	}
	runs->count = kept;
}
