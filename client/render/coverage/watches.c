#include "client/render/coverage/watches.h"

#include "client/render/labels.h"

static char *counts_of(const char *what, const json_t *counts)
{
	return xasprintf("%s: %s armed, %s known to have run, %s unwatchable; ", what,
			 count_label(counts, "armed").text, count_label(counts, "known").text,
			 count_label(counts, "unwatchable").text);
}

char *watch_summary(const json_t *watch)
{
	const char *age = json_get_bool(watch, "replaced") ? "(replaced, but still loaded) " : "";

	if (!streq(json_get_text(watch, "state"), "armed"))
		return xasprintf("%snot armed: %s%s%s", age, json_get_text(watch, "problem"),
				 *json_get_text(watch, "retry") ? "; next try at " : "", json_get_text(watch, "retry"));

	const json_t *blocks = json_object_get(watch, "blocks");
	CLEANUP(freep) char *of_functions = counts_of("functions", watch);
	CLEANUP(freep) char *of_blocks = blocks ? counts_of("blocks", blocks) : NULL;
	CLEANUP(freep)
	char *share = json_get_count(watch, "shares") > 1
			      ? xasprintf("one of %s shares at a time; ", count_label(watch, "shares").text)
		      : json_get_count(watch, "slices") > 1
			      ? xasprintf("slice %s of %s; ", count_label(watch, "slice").text,
					  count_label(watch, "slices").text)
			      : NULL;
	return xasprintf("%s%s%s%sprocesses: %s", age, of_functions,
			 json_get_bool(watch, "too_many_blocks") ? "blocks: none, as they are too many for this kernel; " : of_blocks ?: "", share ?: "",
			 count_label(watch, "processes").text);
}

static void print_forecast(FILE *out, const json_t *row)
{
	const uint64_t bytes = json_get_count(row, "process_memory_bytes");

	fprintf(out, "  Functions: %s to arm, %s known to have run, %s unwatchable\n", count_label(row, "armed").text,
		count_label(row, "known").text, count_label(row, "unwatchable").text);
	if (json_get_count(row, "blocks"))
		fprintf(out, "  Blocks:    %s to arm\n", count_label(row, "blocks").text);
	fprintf(out, "  Arming:    about %s\n", duration_label(row, "arming_ns").text);
	fprintf(out, "  Memory:    %s in each process\n", format_size(bytes).text);
	fprintf(out, "  Start:     about %.1f ms slower", (double)json_get_count(row, "start_ns") / NS_PER_MS);
	if (json_get_count(row, "shares") > 1)
		fprintf(out, "; if its runs are short, it is watched in up to %s shares",
			count_label(row, "shares").text);
	fprintf(out, "\n  Processes: %s%s\n", count_label(row, "processes").text,
		json_get_count(row, "processes") ? "; those that began before the watch need a restart" : "");
}

void watches_print_planned(const struct terminal *terminal, const json_t *result)
{
	json_each(row, json_object_get(result, "planned")) {
		const char *refusal = json_get_text(row, "refusal");

		fprintf(terminal->out, "%s: %s%s\n", json_get_text(row, "path"),
			*refusal ? "cannot watch it: " : "would be watched", refusal);
		if (json_object_get(row, "armed"))
			print_forecast(terminal->out, row);
	}
	fputs("This was a dry run: nothing was armed or stored.\n", terminal->out);
}
