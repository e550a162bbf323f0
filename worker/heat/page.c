/* The heat that the HTML page draws at any zoom, in columns of numbers. See docs/reference/report.md. */
#include <math.h>
#include <nettle/base64.h>

#include "analysis/heat/function_heat.h"
#include "common/base/gzip.h"
#include "common/base/text/text.h"
#include "worker/heat/job.h"
#include "worker/select/current_build.h"

#define BLOCK_BYTES 64
#define LARGEST_BLOCK_BYTES (256 * KIB)
#define MAX_BINARIES 12
#define MAX_HOTTEST 100
/* Beyond the first, a binary below this percentage is only summed with the rest. */
#define MIN_SHARE 0.5
/* Offsets from the base must be exact in JavaScript's numbers. */
#define MAX_OFFSET (UINT64_C(1) << 52)

/* The addresses that the page can show: from the lowest that is known, rounded down to the largest block. */
static struct address_interval window_of(const struct layout *layout, const struct profile *profile)
{
	uint64_t base = UINT64_MAX;

	if (layout->sections.count)
		base = layout->sections.items->vaddr;
	if (layout->functions.count)
		base = MIN(base, layout->functions.items->vaddr);
	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
		if (profile->kinds[kind].count)
			base = MIN(base, profile->kinds[kind].items->from);
	base -= base % LARGEST_BLOCK_BYTES;
	return (struct address_interval){ base, base + MIN(MAX_OFFSET, UINT64_MAX - base) };
}

/* Weights are scaled to sum to the counts, and left out if they then equal them, as they do at a single rate. */
static json_t *describe_blocks(const struct heatmap *map, uint64_t base)
{
	json_t *blocks = json_object(), *steps = json_put_array(blocks, "steps"),
	       *counts = json_put_array(blocks, "counts");
	double scale = map->weight > 0 ? (double)map->count / map->weight : 0;
	uint64_t previous = base / BLOCK_BYTES;
	bool weighted = false;

	vec_each(bucket, &map->buckets) {
		json_array_append_new(steps, json_count(bucket->index - previous));
		json_array_append_new(counts, json_count(bucket->count));
		previous = bucket->index;
		weighted |= scale > 0 && fabs(bucket->weight * scale / (double)bucket->count - 1) > 0.001;
	}
	if (weighted) {
		json_t *weights = json_put_array(blocks, "weights");

		vec_each(bucket, &map->buckets)
			json_array_append_new(weights, json_real(MAX(round(bucket->weight * scale * 1e3), 1) / 1e3));
	}
	return blocks;
}

static json_t *pack(const struct bytes *text)
{
	CLEANUP(bytes_clear) struct bytes packed = { 0 };

	gzip_append(text->items, text->count, GZIP_FAST, &packed);

	CLEANUP(freep) char *encoded = xcalloc(BASE64_ENCODE_RAW_LENGTH(packed.count) + 1, 1);

	base64_encode_raw(encoded, packed.count, packed.items);
	return json_string_nocheck(encoded);
}

/* As JSON, the functions of a large library would take seconds to write, parse and write again. */
static void put_functions(const struct heatmap_subject *subject, json_t *report)
{
	const struct heat *heat = subject->heat;
	json_auto_t *table = json_object();
	json_t *steps = json_put_array(table, "steps"), *sizes = json_put_array(table, "sizes");
	json_t *names = json_put_array(table, "names"), *shares = json_put_array(table, "shares");
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	uint64_t previous = heat->window.first;

	vec_each(function, &subject->layout->functions) {
		if (function->vaddr > heat->window.last)
			break;

		CLEANUP(freep) char *label = function->name ? layout_function_label(subject->layout, function) : NULL;
		CLEANUP(freep) char *name = text_inert(label ?: "");
		struct counts spans = counts_in_function(&heat->spans, function);
		/* One that has samples must not read as having none. */
		double ppm =
			spans.count && heat->weight > 0 ? MAX(round(1e6 * counts_weight(&spans) / heat->weight), 1) : 0;
		const uint64_t numbers[] = { function->vaddr - previous, function->size, (uint64_t)ppm };

		previous = function->vaddr;
		if (!subject->packed) {
			json_array_append_new(steps, json_count(numbers[0]));
			json_array_append_new(sizes, json_count(numbers[1]));
			json_array_append_new(shares, ppm > 0 ? json_percent(ppm, 1e6) : json_count(0));
			json_array_append_new(names, json_string_nocheck(name));
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
			bytes_append_decimal(&text, numbers[i], 0);
			bytes_append(&text, "\n", 1);
		}
		bytes_append(&text, name, strlen(name));
		bytes_append(&text, "\n", 1);
	}
	if (subject->packed)
		json_put(report, "packed_functions", pack(&text));
	else
		json_put(report, "functions", TAKE(table));
}

/* Stretches that touch are joined. */
static json_t *describe_never_ran(const struct selection *selection, const struct stored_binary *binary,
				  struct address_interval window)
{
	CLEANUP(code_states_clear)
	struct code_states states = code_states_load(selection->query, binary, &selection->filter);
	json_t *table = json_object(), *steps = json_put_array(table, "steps"), *sizes = json_put_array(table, "sizes");
	uint64_t start = window.first, end = 0;
	json_t *size = NULL;

	vec_each(code, &states) {
		if (code->state != COVERAGE_NEVER_ENTERED || code->vaddr < window.first || code->vaddr > window.last)
			continue;
		if (!size || code->vaddr != end) {
			json_array_append_new(steps, json_count(code->vaddr - start));
			json_array_append_new(sizes, size = json_integer(0));
			start = code->vaddr;
		}
		end = code->vaddr + code->size;
		json_integer_set(size, (json_int_t)(end - start));
	}
	return table;
}

static int add_heat(const struct selection *selection, const struct part *part, bool packed, struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };

	if (selection_load(selection, part->binary, &loaded, err) < 0)
		return err->code;
	heat_collect(&loaded.profile, window_of(loaded.layout, &loaded.profile), &heat);

	struct heatmap_subject subject = {
		.layout = loaded.layout, .heat = &heat, .map = &map, .share = part->share, .packed = packed
	};

	if (heatmap_build(&heat, BLOCK_BYTES, &map, err) < 0 || heatmap_report_summary(&subject, part->report, err) < 0)
		return err->code;
	if (!map.buckets.count)
		return error_set(err, -ENODATA, "it has neither samples nor valid ranges to draw");
	json_put(part->report, "addresses", json_text(heatmap_address_kind(part->binary, loaded.layout)));
	json_put(part->report, "base", json_address(heat.window.first));
	json_put(part->report, "blocks", describe_blocks(&map, heat.window.first));
	put_functions(&subject, part->report);
	json_put(part->report, "hottest", heatmap_functions(&subject, &heat.spans, MAX_HOTTEST));
	json_put(part->report, "never_ran", describe_never_ran(selection, part->binary, heat.window));
	json_put(part->report, "history", page_history(selection, part->binary, &subject));
	return 0;
}

int run_page(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(heatmap_job_clear) struct heatmap_job job = { .query = query };
	size_t described = 0;

	if (query_get_bool(query, "packed", &job.request.packed, err) < 0 ||
	    selection_resolve(query, result, &job.selection, err) < 0)
		return err->code;
	current_builds_rank(query, &job.selection.filter, &job.selection.binaries);
	heatmap_list_parts(&job);
	vec_each(part, &job.parts) {
		struct error reason;

		if (described == MAX_BINARIES || (described && part->share < MIN_SHARE))
			continue;
		described++;
		part->report = selection_describe(&job.selection, part->binary);
		json_put(part->report, "share", json_percent(part->share, 100));
		if (!has_addresses(part->binary))
			json_put(part->report, "reason",
				 json_text("no addresses are kept of anonymous (JIT) or unmapped code"));
		else if (add_heat(&job.selection, part, job.request.packed, &reason) < 0)
			json_put(part->report, "reason", json_text(reason.message));
	}
	heatmap_put_reports(&job, result);
	return store_check(query->store, err);
}
