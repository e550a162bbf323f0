/*
 * `status` in Prometheus's text format. Totals of this run are counters; those of the database are gauges, because
 * retention lowers them. A value that the reply lacks gives no series.
 */
#include <inttypes.h>

#include "client/render/listings.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/model/tally.h"

/* For each metric, so that a host with many binaries or watches cannot flood a server. */
#define MAX_SERIES 256

struct exposition {
	FILE *out;
	const char *name, *help;
	json_t *written; /* the label sets of the present metric */
};

static const struct {
	const char *name, *help, *keys[3];
} scalars[] = {
	/* clang-format off */
	{ "samples_total", "Samples taken in this run.", { "daemon", "samples" } },
	{ "lost_samples_total", "Samples that the kernel could not deliver.", { "daemon", "lost" } },
	{ "dropped_samples_total", "Samples that profd had no room for.", { "daemon", "dropped" } },
	{ "filtered_samples_total", "Samples left out by the filters.", { "daemon", "filtered" } },
	{ "branch_entries_total", "Entries of branch stacks.", { "daemon", "branch_entries" } },
	{ "branch_bursts_total", "Bursts of branch records.", { "daemon", "branch_records", "bursts" } },
	{ "counter_enabled_seconds_total", "CPU time in which the hardware event should have run.",
	  { "daemon", "counter", "enabled_seconds" } },
	{ "counter_running_seconds_total", "CPU time in which the hardware event had a counter.",
	  { "daemon", "counter", "running_seconds" } },
	{ "cpus_reopened_total", "CPUs that came online and were sampled anew.", { "daemon", "cpus_reopened" } },
	{ "lost_records_total", "Changes to processes that the kernel lost.", { "daemon", "lost_records" } },
	{ "resyncs_total", "Times that processes were reread from /proc.", { "daemon", "resyncs" } },
	{ "dropped_mappings_total", "Mappings beyond the limit.", { "daemon", "dropped_mappings" } },
	{ "dropped_inspections_total", "Look-ups that found the queue full.", { "daemon", "dropped_inspections" } },
	{ "flushes_total", "Windows stored.", { "daemon", "flushes" } },
	{ "store_held_up_seconds", "How long another program's lock has held storing up.",
	  { "daemon", "store_held_up_seconds" } },
	{ "processes", "Processes being tracked.", { "daemon", "processes" } },
	{ "frequency_hertz", "The sampling rate in force.", { "daemon", "frequency_hz" } },
	{ "configured_frequency_hertz", "The configured sampling rate.", { "daemon", "configured_frequency_hz" } },
	{ "cpu_seconds_total", "CPU time of profd and its workers, answers included.", { "daemon", "cpu_seconds" } },
	{ "cpu_use_ratio", "The share of the host's CPUs that sampling and storing take.", { "daemon", "cpu", "use" } },
	{ "cpu_budget_ratio", "The share above which the rate is lowered.", { "daemon", "cpu", "budget" } },
	{ "rate_steps_down_total", "Times that the CPU budget lowered the rate.", { "daemon", "cpu", "steps_down" } },
	{ "resident_memory_bytes", "The daemon's resident memory.", { "daemon", "resident_bytes" } },
	{ "open_descriptors", "The daemon's open descriptors.", { "daemon", "descriptors" } },
	{ "max_descriptors", "The daemon's limit on descriptors.", { "daemon", "max_descriptors" } },
	{ "disk_bytes", "The room that the database, its log and the cache take.", { "daemon", "disk", "bytes" } },
	{ "disk_limit_bytes", "The cap on that room.", { "daemon", "disk", "limit_bytes" } },
	{ "disk_database_bytes", "The size of the database's file.", { "daemon", "disk", "database_bytes" } },
	{ "disk_log_bytes", "The size of the write-ahead log.", { "daemon", "disk", "wal_bytes" } },
	{ "disk_cache_bytes", "The size of the cached binaries.", { "daemon", "disk", "cache_bytes" } },
	{ "retention_seconds", "How long samples are kept.", { "daemon", "disk", "retention_seconds" } },
	{ "cap_early_rollups_total", "Windows rolled up early for the cap.",
	  { "daemon", "disk", "windows_rolled_up_early" } },
	{ "cap_dropped_samples_total", "Samples deleted for the cap.", { "daemon", "disk", "samples_dropped" } },
	{ "cap_dropped_cache_bytes_total", "Cache emptied for the cap.", { "daemon", "disk", "cache_bytes_dropped" } },
	{ "cap_dropped_evidence_total", "Builds whose evidence the cap took.",
	  { "daemon", "disk", "evidence_dropped" } },
	{ "database_bytes", "The size of the database.", { "database", "bytes" } },
	{ "stored_binaries", "Binaries with stored samples.", { "database", "binaries" } },
	{ "stored_processes", "Processes in the database.", { "database", "processes" } },
	/* clang-format on */
};

static void begin(struct exposition *exposition, const char *name, const char *help)
{
	exposition->name = name;
	exposition->help = help;
	json_object_clear(exposition->written);
}

static void append_label(struct bytes *text, const char *key, const char *value)
{
	CLEANUP(freep) char *inert = text_inert(value);

	bytes_append(text, text->count ? "," : "{", 1);
	bytes_append(text, key, strlen(key));
	bytes_append(text, "=\"", 2);
	for (const char *c = inert; *c; c++) {
		if (*c == '\\' || *c == '"')
			bytes_append(text, "\\", 1);
		bytes_append(text, c, 1);
	}
	bytes_append(text, "\"", 1);
}

/* `labels` are keys and values in turn. Of two series with the same labels, which is an error, the first is kept. */
static void put(struct exposition *exposition, const json_t *value, const char *const *labels)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	const char *name = exposition->name, *suffix = strrchr(name, '_');
	size_t written = json_object_size(exposition->written);

	for (; labels && *labels; labels += 2)
		append_label(&text, labels[0], labels[1]);
	bytes_append(&text, text.count ? "}" : "", text.count ? 2 : 1);

	const char *set = (const char *)text.items;
	if (!(json_is_number(value) || json_is_boolean(value)) || written == MAX_SERIES ||
	    json_object_get(exposition->written, set))
		return;
	json_put(exposition->written, set, json_true());
	if (!written)
		fprintf(exposition->out, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, exposition->help, name,
			suffix && streq(suffix, "_total") ? "counter" : "gauge");
	if (json_is_real(value))
		fprintf(exposition->out, "profd_%s%s %.15g\n", name, set, json_real_value(value));
	else
		fprintf(exposition->out, "profd_%s%s %" PRId64 "\n", name, set,
			json_is_true(value) ? 1 : (int64_t)json_integer_value(value));
}

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void put_time(struct exposition *exposition, const char *name, const char *help, const char *text)
{
	struct error err;
	int64_t ns;

	if (!*text || parse_time(text, 0, &ns, &err) < 0)
		return;

	json_auto_t *seconds = json_integer(ns / NS_PER_SECOND);
	begin(exposition, name, help);
	put(exposition, seconds, NULL);
}

static void put_daemon(struct exposition *exposition, const json_t *daemon)
{
	begin(exposition, "info", "The release, and what it samples.");
	put(exposition, json_true(),
	    LABELS("release", json_get_text(daemon, "release"), "target", json_get_text(daemon, "target"), "event",
		   json_get_text(daemon, "event"), "mode", json_get_text(daemon, "mode")));
	begin(exposition, "boosted", "1 while a boost lasts.");
	put(exposition, json_boolean(*json_get_text(daemon, "boost_until")), NULL);
	begin(exposition, "store_failing", "1 while samples cannot be stored.");
	put(exposition, json_boolean(*json_get_text(daemon, "store_error")), NULL);
	begin(exposition, "database_set_aside", "1 while a lost database lies beside the new one.");
	put(exposition, json_boolean(*json_get_text(daemon, "set_aside")), NULL);
	begin(exposition, "reload_failed", "1 if the last reload was refused, as the next start will be.");
	put(exposition, json_boolean(*json_get_text(daemon, "reload_error")), NULL);
	put_time(exposition, "start_time_seconds", "When the daemon started.", json_get_text(daemon, "started"));
}

static void put_stored(struct exposition *exposition, const json_t *result)
{
	const json_t *database = json_object_get(result, "database");
	const char *key;
	json_t *value;

	begin(exposition, "stored_samples", "Samples in the database, by where they fell.");
	json_object_foreach(json_object_get(result, "accounting"), key, value)
		put(exposition, value, LABELS("kind", key));
	begin(exposition, "stored_event_samples", "Samples in the database, by event.");
	json_each(event, json_object_get(result, "events"))
		put(exposition, json_object_get(event, "samples"), LABELS("event", json_get_text(event, "name")));
	begin(exposition, "stored_left_out", "What the stored history leaves out, by reason.");
	for (enum tally tally = 0; tally < TALLIES; tally++)
		if (tally != TALLY_BURSTS && tally != TALLY_CUT_OFF)
			put(exposition, json_object_get(result, tally_name(tally)),
			    LABELS("reason", tally_name(tally)));
	put_time(exposition, "history_start_time_seconds", "The start of the stored history.",
		 json_get_text(database, "since"));
	put_time(exposition, "history_end_time_seconds", "The end of the stored history.",
		 json_get_text(database, "until"));
}

/* Rows come newest first, so of several builds at one path this gives the latest. */
static void put_by_path(struct exposition *exposition, const char *name, const char *help, const json_t *rows,
			const char *key)
{
	begin(exposition, name, help);
	json_each(row, rows)
		put(exposition, json_object_get(row, key), LABELS("path", json_get_text(row, "path")));
}

static void put_watches(struct exposition *exposition, const json_t *all)
{
	json_auto_t *watches = json_array();

	json_each(row, all)
		if (!json_get_bool(row, "replaced"))
			json_array_append(watches, row);
	begin(exposition, "watch_state", "1 for the state of each watched path's present build.");
	json_each(row, watches)
		put(exposition, json_true(),
		    LABELS("path", json_get_text(row, "path"), "state", json_get_text(row, "state")));
	put_by_path(exposition, "watch_armed_functions", "Functions whose probe is set.", watches, "armed");
	put_by_path(exposition, "watch_executed_functions", "Functions known to have run.", watches, "known");
	put_by_path(exposition, "watch_unwatchable_functions", "Functions that take no probe.", watches, "unwatchable");
	put_by_path(exposition, "watch_processes", "Processes that have the file loaded.", watches, "processes");
}

static size_t count_alike(const json_t *rows, const char *id, const char *severity)
{
	size_t count = 0;

	json_each(row, rows)
		count +=
			(!id || streq(json_get_text(row, "id"), id)) && streq(json_get_text(row, "severity"), severity);
	return count;
}

static void put_findings(struct exposition *exposition, const json_t *findings)
{
	begin(exposition, "findings", "Findings of the scheduled checks, by severity.");
	for (const char *const *severity = LABELS("error", "warning", "note"); *severity; severity++) {
		json_auto_t *count = json_count(count_alike(findings, NULL, *severity));

		put(exposition, count, LABELS("severity", *severity));
	}
	begin(exposition, "findings_by_id", "Findings of the scheduled checks, by id.");
	json_each(row, findings) {
		const char *id = json_get_text(row, "id"), *severity = json_get_text(row, "severity");
		json_auto_t *count = json_count(count_alike(findings, id, severity));

		put(exposition, count, LABELS("id", id, "severity", severity));
	}
}

void status_print_prometheus(const struct terminal *terminal, const json_t *result)
{
	const json_t *daemon = json_object_get(result, "daemon"), *density = json_object_get(result, "density");
	json_auto_t *written = json_object();
	struct exposition exposition = { .out = terminal->out, .written = written };

	if (json_is_object(daemon))
		put_daemon(&exposition, daemon);
	for (size_t i = 0; i < ARRAY_SIZE(scalars); i++) {
		const json_t *value = result;

		for (size_t depth = 0; depth < ARRAY_SIZE(scalars[i].keys) && scalars[i].keys[depth]; depth++)
			value = json_object_get(value, scalars[i].keys[depth]);
		begin(&exposition, scalars[i].name, scalars[i].help);
		put(&exposition, value, NULL);
	}
	put_stored(&exposition, result);
	put_watches(&exposition, json_object_get(result, "watches"));
	put_by_path(&exposition, "density", "The density of a binary's profile.", density, "density");
	put_by_path(&exposition, "density_threshold", "The density that is wanted.", density, "threshold");
	put_by_path(&exposition, "density_sufficient", "1 if the profile is dense enough.", density, "sufficient");
	put_findings(&exposition, json_object_get(result, "findings"));
}
