/* A watched file as a row of `profctl watch` and `profctl status`. */
#include "daemon/watch/build/watched_build.h"

#define MAX_LISTED_PIDS 16

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

/* For HOLDER_SEEN, only those that began without the probes of blocks. */
static json_t *list_pids(const struct watched_file *file, enum holder_kind kind)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	json_t *list = json_array();

	if (kind == HOLDER_SEEN)
		presence_list_without_blocks(file->presence, &pids);
	else
		presence_list(file->presence, kind, &pids);
	vec_sort(&pids, compare_pids);
	for (size_t i = 0; i < MIN(pids.count, MAX_LISTED_PIDS); i++)
		json_array_append_new(list, json_integer(pids.items[i]));
	return list;
}

static void put_tally(json_t *counts, uint64_t probes, uint64_t known, uint64_t failed, uint64_t unplanned)
{
	json_put(counts, "armed", json_count(probes - MIN(known + failed, probes)));
	json_put(counts, "known", json_count(known));
	json_put(counts, "unwatchable", json_count(unplanned + failed));
}

/* Blocks are too many to go through. They are what the ledger has besides the functions. */
static void put_counts(const struct watched_build *build, const struct watched_file *file, bool armed, json_t *row)
{
	const struct probe_plan *plan = &file->plan;
	const struct ledger *ledger = build->ledger;
	uint64_t known = 0, lost = 0, resting = 0;

	vec_each(probe, &plan->entries) {
		known += ledger_has_run(ledger, probe->place.entry_vaddr);
		resting += !share_holds(file->share, probe) && !ledger_has_run(ledger, probe->place.entry_vaddr);
		lost += map_get(&ledger->lost, probe->place.entry_vaddr) != NULL;
	}
	put_tally(row, armed ? plan->entries.count - resting : 0, known, lost + build->refused[SITE_ENTRY],
		  plan->file.unwatchable);
	if (!plan->lines)
		return;

	json_t *blocks = json_object();
	put_tally(blocks, armed ? plan->probes.count - plan->entries.count : 0, ledger->ran.count - known,
		  ledger->lost.count - lost + build->refused[SITE_BLOCK], 0);
	json_put(row, "blocks", blocks);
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
	json_put(row, "shares", json_count(MAX(build->shares.count, 1)));
	json_put(row, "slices", json_count(slices_count(build)));
	json_put(row, "slice", json_count(build->slices.turn % slices_count(build) + 1));
	json_put(row, "too_many_blocks", json_boolean(file->plan.lacks_blocks));
	json_put(row, "processes", json_count(watched_file_processes(file)));
	json_put(row, "needs_restart",
		 json_boolean(state == WATCH_ARMED && (presence_count(file->presence, HOLDER_START_UNSEEN) ||
						       presence_count_without_blocks(file->presence) ||
						       (build->shares.count > 1 && shares_has_server(build)))));
	if (state == WATCH_ARMED) {
		json_put(row, "memory_bytes", json_count(file->footprint.bytes));
		json_put(row, "unseen_pids", list_pids(file, HOLDER_START_UNSEEN));
		json_put(row, "unseen_block_pids", list_pids(file, HOLDER_SEEN));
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
