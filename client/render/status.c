#include "client/render/coverage/watches.h"
#include "client/render/labels.h"
#include "client/render/listings.h"
#include "common/base/text/text.h"
#include "common/model/tally.h"

#define LABEL_WIDTH 11
#define MAX_ROWS 8

#define print_line(terminal, label, ...) terminal_print_paragraph(terminal, label, LABEL_WIDTH, __VA_ARGS__)

static void print_targets(const struct terminal *terminal, const json_t *daemon)
{
	if (streq(json_get_text(daemon, "target"), "host"))
		print_line(terminal, "Target", "the whole host");
	json_each_at(i, pid, json_object_get(daemon, "pids"))
		print_line(terminal, i ? "" : "Target", "process %d and its descendants", (int)json_integer_value(pid));
	json_each_at(i, cgroup, json_object_get(daemon, "cgroups"))
		print_line(terminal, i ? "" : "Target", "cgroup %s", json_string_value(cgroup));
	if (*json_get_text(daemon, "target_note"))
		print_line(terminal, "", "%s", json_get_text(daemon, "target_note"));
}

static void print_run_time(const struct terminal *terminal, const json_t *event)
{
	const double enabled = json_get_real(event, "enabled_seconds"), share = json_get_real(event, "running_share");

	if (enabled > 0)
		print_line(terminal, "", "on a counter for %.1f of %.1f CPU seconds, lately %.0f%% of the time%s",
			   json_get_real(event, "running_seconds"), enabled, 100 * share,
			   share < 0.9 ? ": other programs hold the counters" : "");
}

static void print_hardware_events(const struct terminal *terminal, const json_t *daemon)
{
	const json_t *counter = json_object_get(daemon, "counter"),
		     *records = json_object_get(daemon, "branch_records");

	if (!json_is_object(counter))
		return;
	print_line(terminal, "Counter", "a sample every %s %s", count_label(counter, "period").text,
		   json_get_text(daemon, "event"));
	print_run_time(terminal, counter);
	if (!json_is_object(records))
		return;
	if (json_get_bool(records, "throughout"))
		print_line(terminal, "Bursts", "none: branch records are taken all the time, until the boost ends");
	else
		print_line(terminal, "Bursts", "branch records for %.0f ms, about every %.0f s; %s so far",
			   1000 * json_get_real(records, "burst_seconds"), json_get_real(records, "interval_seconds"),
			   count_label(records, "bursts").text);
	print_line(terminal, "", "%s stacks, of which %s lacked branches, and %s lost; %s context switches meanwhile",
		   count_label(records, "stacks").text, count_label(records, "partial_stacks").text,
		   count_label(records, "lost_stacks").text, count_label(records, "context_switches").text);
	print_run_time(terminal, records);
	if (*json_get_text(records, "error"))
		print_line(terminal, "Problem", "no branch records for now: %s", json_get_text(records, "error"));
}

static void print_plan(const struct terminal *terminal, const json_t *daemon)
{
	if (json_is_false(json_object_get(daemon, "sampling"))) {
		print_line(terminal, "Sampling", "off: only watches give results");
		return;
	}
	print_line(terminal, "Sampling", "%s at %s Hz: %s, %s", json_get_text(daemon, "event"),
		   count_label(daemon, "frequency_hz").text,
		   streq(json_get_text(daemon, "mode"), "ip") ? "instruction pointers"
							      : "instruction pointers and branch records",
		   !json_get_bool(daemon, "kernel") ? "user space only"
		   : json_get_bool(daemon, "kernel_names")
			   ? "user space and kernel"
			   : "user space and kernel (without names: see profctl doctor)");
	if (*json_get_text(daemon, "boost_until"))
		print_line(terminal, "", "boosted from %s Hz until %s",
			   count_label(daemon, "configured_frequency_hz").text, json_get_text(daemon, "boost_until"));
	json_each(pmu, json_object_get(daemon, "pmus")) {
		print_line(terminal, "", "PMU %s on CPUs %s, precise_ip %s", json_get_text(pmu, "name"),
			   json_get_text(pmu, "cpus"), count_label(pmu, "precise_ip").text);
		if (json_get_count(pmu, "branch_depth"))
			print_line(terminal, "", "%s, %s entries deep", json_get_text(pmu, "branch_hardware"),
				   count_label(pmu, "branch_depth").text);
		else if (*json_get_text(pmu, "branch_hardware"))
			print_line(terminal, "", "%s", json_get_text(pmu, "branch_hardware"));
	}
	json_each_at(i, reason, json_object_get(daemon, "reasons"))
		print_line(terminal, i ? "" : "Why", "%s", json_string_value(reason));
}

static void print_call_stacks(const struct terminal *terminal, const json_t *stacks)
{
	if (json_get_count(stacks, "frequency_hz"))
		print_line(terminal, "Stacks", "%s a second; %s so far, %s complete, and %s lost; %s of tables",
			   count_label(stacks, "frequency_hz").text, count_label(stacks, "stacks").text,
			   count_label(stacks, "complete").text, count_label(stacks, "lost").text,
			   size_label(stacks, "table_bytes").text);
	else
		print_line(terminal, "Stacks", "none are taken");
}

static void print_disk(const struct terminal *terminal, const json_t *disk)
{
	if (!disk)
		return;
	print_line(terminal, "Disk", "%s of %s (main file %s, WAL %s, binaries %s); kept for %s",
		   size_label(disk, "bytes").text, size_label(disk, "limit_bytes").text,
		   size_label(disk, "database_bytes").text, size_label(disk, "wal_bytes").text,
		   size_label(disk, "cache_bytes").text,
		   format_duration((int64_t)json_get_count(disk, "retention_seconds") * NS_PER_SECOND).text);
	if (json_get_count(disk, "uncounted_seconds") >= NS_PER_DAY / NS_PER_SECOND)
		print_line(terminal, "", "history has not aged by the %s that the date has leapt, in case it is wrong",
			   format_duration((int64_t)json_get_count(disk, "uncounted_seconds") * NS_PER_SECOND).text);
	if (json_get_count(disk, "windows_rolled_up_early") || json_get_count(disk, "samples_dropped") ||
	    json_get_count(disk, "cache_bytes_dropped") || json_get_count(disk, "evidence_dropped"))
		print_line(terminal, "",
			   "max_size has cost %s windows rolled up early, %s samples, %s of binaries and the evidence "
			   "of %s builds",
			   count_label(disk, "windows_rolled_up_early").text, count_label(disk, "samples_dropped").text,
			   size_label(disk, "cache_bytes_dropped").text, count_label(disk, "evidence_dropped").text);
}

static void print_budgets(const struct terminal *terminal, const json_t *daemon)
{
	const json_t *cpu = json_object_get(daemon, "cpu");
	char use[64] = "not measured yet", budget[64] = "no budget";

	if (json_is_number(json_object_get(cpu, "use")))
		snprintf(use, sizeof(use), "%.3f%% of the host for sampling and storing",
			 100 * json_get_real(cpu, "use"));
	if (json_is_number(json_object_get(cpu, "budget")))
		snprintf(budget, sizeof(budget), "the budget is %g%%", 100 * json_get_real(cpu, "budget"));
	print_line(terminal, "CPU", "%s; %s", use, budget);
	if (json_get_count(cpu, "limit_hz"))
		print_line(terminal, "", "lowered from %s to %s Hz by cpu_budget, until there is room again",
			   count_label(daemon, "configured_frequency_hz").text, count_label(cpu, "limit_hz").text);
	print_line(terminal, "Memory", "%s resident; %s of %s descriptors", size_label(daemon, "resident_bytes").text,
		   count_label(daemon, "descriptors").text, count_label(daemon, "max_descriptors").text);
}

static void print_daemon(const struct terminal *terminal, const json_t *daemon)
{
	print_line(terminal, "Daemon", "profd %s, PID %d, since %s", json_get_text(daemon, "release"),
		   (int)json_get_count(daemon, "pid"), json_get_text(daemon, "started"));
	print_targets(terminal, daemon);
	print_plan(terminal, daemon);
	print_hardware_events(terminal, daemon);
	print_call_stacks(terminal, json_object_get(daemon, "call_stacks"));
	print_line(terminal, "This run", "%s samples, %s lost, %s dropped; %.2f s of CPU",
		   count_label(daemon, "samples").text, count_label(daemon, "lost").text,
		   count_label(daemon, "dropped").text, json_get_real(daemon, "cpu_seconds"));
	if (streq(json_get_text(daemon, "mode"), "branches"))
		print_line(terminal, "", "%s branch entries", count_label(daemon, "branch_entries").text);
	if (json_get_count(daemon, "resyncs"))
		print_line(terminal, "", "%s times, changes to processes came too fast and were reread from /proc",
			   count_label(daemon, "resyncs").text);
	if (json_get_count(daemon, "cpus_reopened"))
		print_line(terminal, "", "%s times, a CPU came online and went unsampled for up to two seconds",
			   count_label(daemon, "cpus_reopened").text);
	print_budgets(terminal, daemon);
	print_disk(terminal, json_object_get(daemon, "disk"));
	if (*json_get_text(daemon, "set_aside"))
		print_line(terminal, "Problem", "%s", json_get_text(daemon, "set_aside"));
	if (*json_get_text(daemon, "reload_error"))
		print_line(terminal, "Problem", "the last reload was refused, as the next start will be: %s",
			   json_get_text(daemon, "reload_error"));
	json_each_at(i, filter, json_object_get(daemon, "filters"))
		print_line(terminal, i ? "" : "Filters", "%s", json_string_value(filter));
	if (*json_get_text(daemon, "store_error"))
		print_line(terminal, "Problem", "%s", json_get_text(daemon, "store_error"));
}

static void print_branch_drops(const struct terminal *terminal, const json_t *result)
{
	bool wanted = streq(json_get_text(result, "mode"), "branches");
	struct label counts[TALLIES];

	for (enum tally tally = TALLY_EMPTY_BRANCHES; tally < TALLIES; tally++) {
		counts[tally] = count_label(result, tally_name(tally));
		wanted |= json_get_count(result, tally_name(tally)) > 0;
	}
	if (wanted)
		print_line(terminal, "Branches",
			   "left out: %s empty, %s wrong-path and %s doubled entries; %s reversed, %s huge and %s "
			   "split ranges; %s counts for lack of room",
			   counts[TALLY_EMPTY_BRANCHES].text, counts[TALLY_WRONG_PATH_BRANCHES].text,
			   counts[TALLY_DOUBLED_BRANCHES].text, counts[TALLY_REVERSED_RANGES].text,
			   counts[TALLY_HUGE_RANGES].text, counts[TALLY_SPLIT_RANGES].text,
			   counts[TALLY_DROPPED_BRANCHES].text);
}

static bool has_report(const json_t *result, const char *method)
{
	json_each(report, json_object_get(result, "reports"))
		if (streq(json_get_text(report, "method"), method))
			return true;
	return false;
}

static void print_trust(const struct terminal *terminal, const json_t *result)
{
	size_t shown = 0, hidden = 0;

	json_each(row, json_object_get(result, "density"))
		if (json_is_number(json_object_get(row, "density")) && shown < MAX_ROWS)
			print_line(terminal, shown++ ? "" : "Density", "%s: %.*f, %s %.4g",
				   text_basename(json_get_text(row, "path")), json_get_real(row, "density") < 1 ? 4 : 1,
				   json_get_real(row, "density"),
				   json_get_bool(row, "sufficient") ? "at least the wanted" : "short of",
				   json_get_real(row, "threshold"));
	shown = 0;
	for (const char *const *severity = (const char *const[]){ "error", "warning", NULL }; *severity; severity++) {
		json_each(row, json_object_get(result, "findings")) {
			if (!streq(json_get_text(row, "severity"), *severity))
				continue;
			if (shown == MAX_ROWS)
				hidden++;
			else
				print_line(terminal, shown++ ? "" : "Findings", "%s: %s %s: %s",
					   text_basename(json_get_text(row, "path")), *severity,
					   json_get_text(row, "id"), json_get_text(row, "message"));
		}
	}
	if (!shown && has_report(result, "check"))
		print_line(terminal, "Findings", "no errors or warnings");
	if (hidden)
		print_line(terminal, "", "and %zu more; `profctl check` has them all", hidden);
}

void status_print(const struct terminal *terminal, const json_t *result)
{
	const json_t *daemon = json_object_get(result, "daemon"), *database = json_object_get(result, "database");
	const json_t *accounting = json_object_get(result, "accounting");
	const json_t *reports = json_object_get(result, "reports");

	if (json_is_object(daemon))
		print_daemon(terminal, daemon);
	print_line(terminal, "Database", "%s, %s; binaries: %s, processes: %s", json_get_text(database, "path"),
		   size_label(database, "bytes").text, count_label(database, "binaries").text,
		   count_label(database, "processes").text);
	if (*json_get_text(database, "since"))
		print_line(terminal, "History", "%s to %s", json_get_text(database, "since"),
			   json_get_text(database, "until"));
	print_line(terminal, "Samples", "%s: %s in binaries, %s kernel, %s anonymous or JIT, %s unmapped",
		   count_label(result, "samples").text, count_label(accounting, "attributed").text,
		   count_label(accounting, "kernel").text, count_label(accounting, "anonymous").text,
		   count_label(accounting, "unmapped").text);
	print_line(terminal, "Missing", "%s lost, %s dropped; throttled %s times", count_label(result, "lost").text,
		   count_label(result, "dropped").text, count_label(result, "throttled").text);
	if (json_get_count(result, "filtered"))
		print_line(terminal, "Filtered", "%s samples, by [filter] in the config",
			   count_label(result, "filtered").text);
	if (json_get_count(result, "idle"))
		print_line(terminal, "Idle", "%s samples of CPUs with nothing to run, which are in no report",
			   count_label(result, "idle").text);
	print_branch_drops(terminal, result);
	json_each_at(i, event, json_object_get(result, "events"))
		print_line(terminal, i ? "" : "Events", "%s: %s samples", json_get_text(event, "name"),
			   count_label(event, "samples").text);
	if (json_array_size(reports))
		print_line(terminal, "Reports", "%zu kept, the latest from %s", json_array_size(reports),
			   json_get_text(json_array_get(reports, 0), "computed"));
	else if (json_is_object(daemon))
		print_line(terminal, "Reports", "none yet; density and findings come after an analysis interval");
	json_each_at(i, watch, json_object_get(result, "watches")) {
		CLEANUP(freep) char *summary = watch_summary(watch);

		print_line(terminal, i ? "" : "Watching", "%s: %s", json_get_text(watch, "path"), summary);
	}
	json_each(binary, json_object_get(result, "unreadable_function_tables"))
		print_line(terminal, "Problem",
			   "the function table of %s cannot be read, so its samples do not expire; restart profd, "
			   "which then reads the file again",
			   json_get_text(binary, "path"));
	print_trust(terminal, result);
}
