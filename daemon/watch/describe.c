/* A watched file as a row of `profctl watch` and `profctl status`. */
#include "daemon/watch/build/watched_build.h"

#define MAX_LISTED_PIDS 16

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

static json_t *list_pids(const struct watched_file *file, enum holder_kind kind)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	json_t *list = json_array();

	presence_list(file->presence, kind, &pids);
	vec_sort(&pids, compare_pids);
	for (size_t i = 0; i < MIN(pids.count, MAX_LISTED_PIDS); i++)
		json_array_append_new(list, json_integer(pids.items[i]));
	return list;
}

static void put_counts(const struct watched_build *build, const struct watched_file *file, bool armed, json_t *row)
{
	uint64_t known = 0, lost = 0;

	vec_each(probe, &file->plan.probes) {
		const bool ran = ledger_has_run(build->ledger, probe->place.entry_vaddr);

		known += ran;
		lost += !ran && map_get(&build->ledger->lost, probe->place.entry_vaddr);
	}

	const uint64_t without = MIN(known + lost + build->refused, file->plan.probes.count);
	json_put(row, "armed", json_count(armed ? file->plan.probes.count - without : 0));
	json_put(row, "known", json_count(known));
	json_put(row, "unwatchable", json_count(file->plan.file.unwatchable + build->refused + lost));
}

void build_describe(const struct watched_build *build, const struct watched_file *file, json_t *row)
{
	static const char *const names[WATCH_STATES] = {
		[WATCH_ARMED] = "armed",
		[WATCH_OFF] = "waiting",
		[WATCH_OVER_MEMORY] = "over-memory",
		[WATCH_OVER_EXEC_RATE] = "over-exec-rate",
		[WATCH_OVER_TRAP_RATE] = "over-trap-rate",
		[WATCH_FAILED] = "failed",
		[WATCH_READER] = "paused",
		[WATCH_SUSPENDED] = "suspended",
	};
	const bool waits = file->spoiled || (build->state == WATCH_ARMED && !file->set && !build->stopped);
	const enum watch_state state = waits ? WATCH_OFF : build->state;

	json_put(row, "state", json_string(names[state]));
	json_put(row, "protected", json_boolean(file->protection.gate));
	put_counts(build, file, state == WATCH_ARMED, row);
	json_put(row, "processes", json_count(watched_file_processes(file)));
	json_put(row, "needs_restart",
		 json_boolean(state == WATCH_ARMED && presence_count(file->presence, HOLDER_START_UNSEEN)));
	if (state == WATCH_ARMED) {
		json_put(row, "memory_bytes", json_count(file->footprint.bytes));
		json_put(row, "unseen_pids", list_pids(file, HOLDER_START_UNSEEN));
		json_put(row, "copy_pids", list_pids(file, HOLDER_COPY));
	} else if (state == WATCH_OFF) {
		json_put(row, "problem",
			 json_string(file->spoiled ? "it was changed in place" : "its probes are being set"));
	} else {
		json_put(row, "problem", json_text(build->problem.message));
		if (state != WATCH_READER && state != WATCH_SUSPENDED)
			json_put(row, "retry",
				 json_time(clock_wall_ns() + MAX(build->budget.retry_ns - clock_monotonic_ns(), 0)));
	}
}
