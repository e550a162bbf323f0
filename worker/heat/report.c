#include "worker/heat/report.h"

#include <ctype.h>

#include "analysis/heat/function_heat.h"
#include "analysis/heat/working_set.h"
#include "common/base/text/quantity.h"
#include "common/base/text/typed_list.h"
#include "worker/query.h"

#define REPORTED_FUNCTIONS 20

static const double percents[] = { 50, 90, 99, 99.9 };

/* The list has split "4 KiB" in two, so a word that starts with a letter joins the one before it. */
static char *take_size(const struct strings *words, size_t *next)
{
	const char *number = words->items[(*next)++];
	bool has_suffix = *next < words->count && isalpha((uint8_t)*words->items[*next]);

	return has_suffix ? xasprintf("%s %s", number, words->items[(*next)++]) : xstrdup(number);
}

int block_sizes_parse(const char *text, struct block_sizes *ret, struct error *err)
{
	CLEANUP(strings_clear) struct strings words = { 0 };
	struct block_sizes sizes = { 0 };
	uint64_t previous = 0;

	if (typed_list_split(text, &words, err) < 0)
		return error_prefix(err, "--block-size");
	if (!words.count)
		return error_set(err, -EUSAGE, "--block-size needs a size, or several like 64,4K,256K");
	for (size_t next = 0; next < words.count;) {
		CLEANUP(freep) char *word = take_size(&words, &next);
		uint64_t size;

		if (parse_size(word, &size, err) < 0)
			return error_prefix(err, "--block-size");
		if (!size || size > HEATMAP_MAX_BLOCK_BYTES)
			return error_set(err, -EUSAGE, "--block-size: '%s' is not between 1 byte and %s", word,
					 format_size(HEATMAP_MAX_BLOCK_BYTES).text);
		if (previous && *word == '0' && isdigit((uint8_t)word[1]))
			return error_set(err, -EUSAGE,
					 "--block-size: a comma parts sizes, so write 4096 and not 4,096");
		if (previous && (size <= previous || size % previous))
			return error_set(
				err, -EUSAGE,
				"--block-size: '%s' is not a larger multiple of the size before it; write them "
				"like 64,4K,256K",
				word);
		if (sizes.count == HEATMAP_MAX_SIZES)
			return error_set(err, -EUSAGE, "--block-size takes at most %d sizes", HEATMAP_MAX_SIZES);
		sizes.bytes[sizes.count++] = previous = size;
	}
	*ret = sizes;
	return 0;
}

json_t *function_describe(const struct layout *layout, const struct function *function)
{
	if (!function)
		return json_pack("{ss}", "name", layout->functions.count ? "[no function]" : "[no symbols]");

	CLEANUP(freep) char *label = layout_function_label(layout, function);

	return json_pack("{so so so}", "name", json_text(label), "address", json_address(function->vaddr), "size",
			 json_count(function->size));
}

double heatmap_fraction(const struct heatmap_subject *subject, double weight, double whole)
{
	const struct heat *heat = subject->heat;

	whole *= heat->weight + heat->left_out_weight;
	return whole > 0 ? subject->share / 100 * heat->weight * weight / whole : 0;
}

json_t *heatmap_functions(const struct heatmap_subject *subject, const struct counts *spans, size_t limit)
{
	CLEANUP(function_heats_clear)
	struct function_heats hottest = function_heat_hottest(subject->layout, spans, limit);
	json_t *array = json_array();

	vec_each(heat, &hottest) {
		json_t *object = function_describe(subject->layout, heat->function);

		json_put(object, "count", json_count(heat->count));
		json_put(object, "share",
			 json_percent(heatmap_fraction(subject, heat->weight, subject->heat->weight), 1));
		json_array_append_new(array, object);
	}
	return array;
}

/* `mapped` is the count of all sections together. */
static json_t *describe_region(const struct heatmap_subject *subject, const char *name, struct address_interval region,
			       const struct region_heat *heat, uint64_t mapped)
{
	double count = (double)heat->count, used = (double)heat->used_blocks, blocks = (double)heat->blocks;

	return json_pack("{so so so so so so so so so so}", "name", json_text(name), "start",
			 json_address(region.first), "end", json_address(region.last + (region.last < UINT64_MAX)),
			 "count", json_count(heat->count), "share",
			 json_percent(heatmap_fraction(subject, heat->weight, subject->map->weight), 1), "hotness",
			 json_percent(count, (double)subject->map->count), "blocks", json_count(heat->blocks),
			 "used_blocks", json_count(heat->used_blocks), "utilization", json_percent(used, blocks),
			 "partition_score", json_percent(count * used / 100, (double)mapped * blocks));
}

/* Like a section, but only heat inside real sections counts, or its partition score could pass 1. */
static json_t *describe_hot_text(const struct heatmap_subject *subject, uint64_t mapped)
{
	const struct layout *layout = subject->layout;
	struct address_interval hot = { layout->hot_start, layout->hot_end - 1 };
	struct region_heat heat = heat_in_region(subject->heat, subject->map->block_size, hot);

	heat.count = 0;
	heat.weight = 0;
	vec_each(section, &layout->sections) {
		struct address_interval both = address_interval_at(section->vaddr, section->size);

		both = (struct address_interval){ MAX(both.first, hot.first), MIN(both.last, hot.last) };
		if (both.first > both.last)
			continue;

		struct region_heat part = heat_in_region(subject->heat, subject->map->block_size, both);

		heat.count = count_add(heat.count, part.count);
		heat.weight += part.weight;
	}
	return describe_region(subject, "[hot text]", hot, &heat, mapped);
}

static void add_sections(const struct heatmap_subject *subject, json_t *report)
{
	const struct layout *layout = subject->layout;
	CLEANUP(freep) struct region_heat *heats = xcalloc(layout->sections.count + 1, sizeof(*heats));
	json_t *sections = json_put_array(report, "sections");
	uint64_t mapped = 0;

	vec_each(section, &layout->sections) {
		struct region_heat *heat = &heats[section - layout->sections.items];

		*heat = heat_in_region(subject->heat, subject->map->block_size,
				       address_interval_at(section->vaddr, section->size));
		mapped = count_add(mapped, heat->count);
	}
	vec_each(section, &layout->sections)
		json_array_append_new(sections, describe_region(subject, layout_string(layout, section->name),
								address_interval_at(section->vaddr, section->size),
								&heats[section - layout->sections.items], mapped));
	if (layout->hot_end > layout->hot_start)
		json_put(report, "hot_text", describe_hot_text(subject, mapped));

	uint64_t outside = subject->map->count - MIN(mapped, subject->map->count);

	json_put(report, "outside_sections",
		 json_pack("{so so}", "count", json_count(outside), "hotness",
			   json_percent((double)outside, (double)subject->map->count)));
}

int heatmap_report_working_set(const struct heat *heat, const struct heatmap *map, size_t steps, json_t *report,
			       struct error *err)
{
	struct working_set in_blocks[ARRAY_SIZE(percents)], in_pages[ARRAY_SIZE(percents)];
	CLEANUP(heatmap_clear) struct heatmap pages = { 0 };

	if (heatmap_resize(heat, map, HEATMAP_PAGE_BYTES, &pages, err) < 0)
		return err->code;
	working_sets_find(map, heat->branches, percents, steps, in_blocks);
	working_sets_find(&pages, heat->branches, percents, steps, in_pages);

	json_t *array = json_put_array(report, "working_set");

	for (size_t i = 0; i < steps; i++)
		json_array_append_new(array,
				      json_pack("{sf so so sb sb}", "percent", percents[i], "bytes",
						json_count(count_multiply(in_blocks[i].buckets, map->block_size)),
						"pages", json_count(in_pages[i].buckets), "settled",
						in_blocks[i].settled, "pages_settled", in_pages[i].settled));
	return 0;
}

int heatmap_report_summary(const struct heatmap_subject *subject, json_t *report, struct error *err)
{
	const struct heat *heat = subject->heat;

	json_put(report, "source", json_text(heat->branches ? "branches" : "ip"));
	json_put(report, "block_size", json_count(subject->map->block_size));
	json_put(report, "total", json_count(subject->map->count));
	json_put(report, "left_out", json_count(heat->left_out));
	json_put(report, "left_out_percent", json_percent(heat->left_out_weight, heat->weight + heat->left_out_weight));
	json_put(report, "invalid_ranges", json_count(heat->invalid));
	add_sections(subject, report);
	if (heatmap_report_working_set(heat, subject->map, ARRAY_SIZE(percents), report, err) < 0)
		return err->code;
	if (!heat->branches)
		json_put(report, "unseen_percent", json_percent(working_set_unseen(subject->map, 1), 1));
	return 0;
}

static json_t *pack_buckets(const struct heatmap *map)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	uint64_t previous = 0;

	vec_reserve(&text, 4 * map->buckets.count);
	vec_each(bucket, &map->buckets) {
		bytes_append_decimal(&text, bucket->index - previous, 0);
		bytes_append(&text, " ", 1);
		bytes_append_decimal(&text, bucket->count, 0);
		bytes_append(&text, " ", bucket != vec_last(&map->buckets));
		previous = bucket->index;
	}
	return json_stringn_nocheck((const char *)text.items, text.count);
}

static json_t *describe_buckets(const struct heatmap_subject *subject, const struct heatmap *map)
{
	if (subject->packed)
		return pack_buckets(map);

	json_t *array = json_array();

	vec_each(bucket, &map->buckets)
		json_array_append_new(array, json_pack("[oo]", json_address(bucket->index * map->block_size),
						       json_count(bucket->count)));
	return array;
}

void heatmap_report_buckets(const struct heatmap_subject *subject, const struct block_sizes *sizes, json_t *report)
{
	json_t *levels = json_array();

	for (size_t i = 1; i < sizes->count; i++) {
		CLEANUP(heatmap_clear) struct heatmap zoomed;

		heatmap_zoom(subject->map, sizes->bytes[i], &zoomed);
		json_array_append_new(levels, json_pack("{so so}", "block_size", json_count(zoomed.block_size),
							"buckets", describe_buckets(subject, &zoomed)));
	}
	json_put(report, "functions", heatmap_functions(subject, &subject->heat->spans, REPORTED_FUNCTIONS));
	json_put(report, "buckets", describe_buckets(subject, subject->map));
	json_put(report, "zoom", levels);
}
