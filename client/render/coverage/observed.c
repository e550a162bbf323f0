#include "client/render/coverage/observed.h"

#include "client/render/labels.h"

#define MAX_BUILDS_SHOWN 5

static void print_watch(FILE *out, const json_t *observed)
{
	uint64_t hosts = json_get_count(observed, "hosts"), starts = json_get_count(observed, "starts");
	uint64_t unwatched = json_get_count(observed, "unwatched_hosts");
	int64_t restart_ns = (int64_t)json_get_count(json_object_get(observed, "restart"), "time_ns");

	if (unwatched)
		fprintf(out, "Scope:    only %s of the %s hosts that ran it\n", format_count(hosts).text,
			format_count(count_add(hosts, unwatched)).text);
	if (json_get_count(observed, "to_ns"))
		fprintf(out, "Period:   %s to %s\n", format_time((int64_t)json_get_count(observed, "from_ns")).text,
			format_time((int64_t)json_get_count(observed, "to_ns")).text);
	fprintf(out, "Watched:  %s", duration_label(observed, "watched_ns").text);
	if (hosts > 1)
		fprintf(out, " (%s over %s hosts)", duration_label(observed, "host_watched_ns").text,
			format_count(hosts).text);
	fprintf(out, "; %s %s seen from the start%s\n", format_count(starts).text,
		starts == 1 ? "process" : "processes", json_get_bool(observed, "instrumented") ? "; instrumented" : "");
	if (json_get_count(observed, "blind_ns"))
		fprintf(out, "Blind:    %s", duration_label(observed, "blind_ns").text);
	else
		fprintf(out, "Blind:    %s", restart_ns ? "briefly" : "never");
	if (restart_ns)
		fprintf(out, "; the count restarted at %s", format_time(restart_ns).text);
	fputc('\n', out);
}

static void print_builds(FILE *out, const json_t *builds)
{
	size_t count = json_array_size(builds);

	if (count < 2)
		return;
	fprintf(out, "Builds:   this one and");
	for (size_t i = 1; i < MIN(count, MAX_BUILDS_SHOWN); i++) {
		const char *build_id = json_get_text(json_array_get(builds, i), "build_id");

		fprintf(out, "%s %.12s", i > 1 ? "," : "", *build_id ? build_id : "(no id)");
	}
	if (count > MAX_BUILDS_SHOWN)
		fprintf(out, " and %s more", format_count(count - MAX_BUILDS_SHOWN).text);
	fputc('\n', out);
}

void observed_print(const struct terminal *terminal, const json_t *observed)
{
	FILE *out = terminal->out;

	print_builds(out, json_object_get(observed, "builds"));
	if (json_get_count(observed, "hosts"))
		print_watch(out, observed);
	fprintf(out, "Samples:  %s\n", count_label(observed, "samples").text);
	json_each(caveat, json_object_get(observed, "caveats"))
		terminal_print_paragraph(terminal, "Note:", strlen("Samples:  "), "%s",
					 json_string_value(caveat) ?: "");
}
