#include "analysis/coverage/deadcode/baseline.h"

#include "analysis/binary/demangle.h"
#include "common/base/text/text.h"

/* Stands for every file in a key. No inert path holds a newline. */
#define ANY_FILE "\n"

#define TEXT_BLOCK_BYTES (64 * KIB)

/* Texts are packed into blocks. Allocated one by one amid the parser's own, they would take several times the room. */
static char *keep_text(struct baseline *baseline, const char *text)
{
	CLEANUP(freep) char *inert = text_inert(text);
	size_t size = strlen(inert) + 1;

	if (size > baseline->room) {
		baseline->room = MAX(size, TEXT_BLOCK_BYTES);
		vec_push(&baseline->texts, xcalloc(baseline->room, 1));
	}
	baseline->room -= size;
	return memcpy(*vec_last(&baseline->texts) + baseline->room, inert, size);
}

static const char *keep_file(struct baseline *baseline, const char *file)
{
	if (!map_get(&baseline->files, hash_text(file)))
		map_put(&baseline->files, hash_text(file), text_normalise_path(keep_text(baseline, file)));
	return map_get(&baseline->files, hash_text(file));
}

void baseline_add(struct baseline *baseline, struct earlier_function function)
{
	bool one_name = streq(function.name, function.source_name);

	function.file = keep_file(baseline, function.file);
	function.source_name = keep_text(baseline, function.source_name);
	function.name = one_name ? function.source_name : keep_text(baseline, function.name);
	vec_push(&vec_last(&baseline->binaries)->dead, function);
}

/* It has no line number, so a region stays the same when code above it changes. */
static uint64_t region_key(const char *function, const char *file, uint64_t line_count)
{
	return hash_word(hash_word(hash_text(function)) + hash_text(text_basename(file))) + line_count;
}

void baseline_add_region(struct baseline *baseline, struct earlier_region region)
{
	region.function = keep_text(baseline, region.function);
	region.file = keep_file(baseline, region.file);
	vec_push(&vec_last(&baseline->binaries)->regions, region);
}

void baseline_clear(struct baseline *baseline)
{
	vec_each(binary, &baseline->binaries) {
		free(binary->path);
		free(binary->build_id);
		free(binary->status);
		vec_clear(&binary->dead);
		vec_clear(&binary->regions);
	}
	vec_clear(&baseline->binaries);
	strings_clear(&baseline->texts);
	baseline->room = 0;
	map_clear(&baseline->files);
}

/* The functions of today's build that have one source name and file. */
struct namesakes {
	uint8_t fate; /* enum fate */
	bool in_baseline;
};

struct build {
	struct namesakes *pool; /* with room for two for each function */
	struct map functions;	/* into the pool, by key_of() */
	struct map paths;	/* by the hash of a base name: the `struct strings` of whole paths that have it */
	struct map placed;	/* by the hash of a path of either build: the path in today's */
};

static void build_clear(struct build *build)
{
	free(build->pool);
	map_clear(&build->functions);
	map_each(slot, &build->paths) {
		strings_clear(slot->value);
		free(slot->value);
	}
	map_clear(&build->paths);
	map_clear(&build->placed);
}

static uint64_t key_of(const char *source_name, const char *file)
{
	return hash_text(source_name) + hash_word(hash_text(file));
}

static struct namesakes *raise_fate(struct build *build, uint64_t key, enum fate fate)
{
	struct namesakes *namesakes = map_get(&build->functions, key) ?: &build->pool[build->functions.count];

	map_put(&build->functions, key, namesakes);
	namesakes->fate = MAX(namesakes->fate, fate);
	return namesakes;
}

static void add_path(struct build *build, const char *file)
{
	if (map_get(&build->placed, hash_text(file)))
		return;

	uint64_t key = hash_text(text_basename(file));
	struct strings *paths = map_get(&build->paths, key) ?: xcalloc(1, sizeof(*paths));

	map_put(&build->paths, key, paths);
	vec_push(paths, xstrdup(file));
	map_put(&build->placed, hash_text(file), *vec_last(paths));
}

/* Returns whether the baseline has been found to hold the function. */
static bool note_function(struct build *build, const struct deadcode_report *report, const struct verdict *verdict,
			  enum fate fate)
{
	CLEANUP(freep) char *name = deadcode_source_name(report, verdict);
	CLEANUP(freep) char *file = text_inert(verdict_file(report->coverage, verdict));
	bool in_baseline = raise_fate(build, key_of(name, file), fate)->in_baseline;

	add_path(build, file);
	return raise_fate(build, key_of(name, ANY_FILE), fate)->in_baseline || in_baseline;
}

static void note_functions(struct build *build, const struct deadcode_report *report)
{
	const size_t count = report->coverage->verdicts.count;
	CLEANUP(freep) bool *dead = xcalloc(count + 1, sizeof(*dead));

	build->pool = xcalloc(2 * count + 1, sizeof(*build->pool));
	vec_each(finding, &report->lists[LIST_DEAD])
		dead[finding->position] = !finding->weak;
	for (size_t i = 0; i < count; i++) {
		const struct verdict *verdict = &report->coverage->verdicts.items[i];
		bool ran = verdict->state == COVERAGE_EXECUTED || report->uses[i].kind == USE_RAN;
		enum fate unlisted = ran ? FATE_REVIVED : FATE_UNDECIDED;

		note_function(build, report, verdict,
			      dead[i]		      ? FATE_DEAD
			      : report->is_ignored[i] ? FATE_IGNORED
						      : unlisted);
	}
}

static size_t common_ending(const char *a, const char *b)
{
	size_t left = strlen(a), right = strlen(b), length = 0;

	while (length < left && length < right && a[left - length - 1] == b[right - length - 1])
		length++;
	return length;
}

/* A rebuild may happen in another directory, so a path stands for the one that ends most like it. */
static const char *place_file(struct build *build, const char *file)
{
	const struct strings *paths = map_get(&build->paths, hash_text(text_basename(file)));
	const char *best = map_get(&build->placed, hash_text(file));
	size_t best_length = 0;

	if (best || !paths)
		return best ?: file;
	best = file;
	vec_each(path, paths) {
		size_t length = common_ending(*path, file);

		if (length >= best_length)
			best = length > best_length ? *path : file;
		best_length = MAX(best_length, length);
	}
	map_put(&build->placed, hash_text(file), (void *)best);
	return best;
}

/* Where one of the two builds has no DWARF, the name alone decides. */
static enum fate find_fate(struct build *build, const struct earlier_function *earlier)
{
	const char *file = *earlier->file ? place_file(build, earlier->file) : ANY_FILE;
	struct namesakes *namesakes = map_get(&build->functions, key_of(earlier->source_name, file))
					      ?: map_get(&build->functions, key_of(earlier->source_name, ""));

	if (!namesakes)
		return FATE_GONE;
	namesakes->in_baseline = true;
	return namesakes->fate;
}

/*
 * Within one build the lines keep their numbers, so they show which regions have run since. What is left of such a
 * region is not new: `known` gets all their lines.
 */
static void follow_regions(const struct earlier_binary *earlier, struct deadcode_report *report, struct map *known)
{
	const struct line_coverage *lines = &report->coverage->lines;
	CLEANUP(map_clear) struct map files = { 0 };

	vec_each(line, &lines->lines) {
		if (line > lines->lines.items && line[-1].file == line->file)
			continue;

		CLEANUP(freep) char *path = text_inert(survey_string(report->coverage->survey, line->file));

		map_put(&files, hash_text(text_normalise_path(path)), line);
	}
	vec_each(region, &earlier->regions) {
		const struct line_verdict *first = region->is_carried ? NULL : map_get(&files, hash_text(region->file));
		struct line_verdict *line =
			first ? line_coverage_seek(lines, first->file, (uint32_t)region->line) : NULL;
		bool ran = false;

		for (; line && line < lines->lines.items + lines->lines.count && line->file == first->file &&
		       line->line <= region->last_line && !map_put(known, (uintptr_t)line, line);
		     line++)
			ran |= line->state == COVERAGE_EXECUTED;
		if (ran)
			vec_push(&report->changes.revived_regions, region);
	}
}

/* Each region of the baseline accounts for one of today's. */
static void compare_regions(const struct earlier_binary *earlier, struct deadcode_report *report)
{
	const struct survey *survey = report->coverage->survey;
	CLEANUP(freep) size_t *counts = xcalloc(earlier->regions.count + 1, sizeof(*counts));
	CLEANUP(map_clear) struct map unmatched = { 0 }; /* into `counts` */
	CLEANUP(map_clear) struct map known = { 0 };
	bool is_judged = false;

	if (earlier->build_id && *earlier->build_id && starts_with(report->identity, earlier->build_id))
		follow_regions(earlier, report, &known);
	vec_each(region, &earlier->regions) {
		const uint64_t key = region_key(region->function, region->file, region->last_line - region->line + 1);
		size_t *count = map_get(&unmatched, key) ?: &counts[unmatched.count];

		map_put(&unmatched, key, count);
		++*count;
	}
	vec_each(finding, &report->regions) {
		const struct dead_region *region = &report->coverage->lines.regions.items[finding->position];
		const struct source_function *source = &survey->blocks.source_functions.items[region->source_function];
		CLEANUP(freep) char *name = demangle(survey_string(survey, source->name)), *inert = text_inert(name);
		CLEANUP(freep) char *file = text_inert(survey_string(survey, region->file));
		size_t *count = map_get(&unmatched, region_key(inert, file, region->last_line - region->line + 1));

		if (finding->weak)
			continue;
		is_judged = true;
		if (count && *count)
			--*count;
		else
			finding->is_new = !map_get(&known, (uintptr_t)line_coverage_seek(&report->coverage->lines,
											 region->file, region->line));
		report->changes.new_regions += finding->is_new;
	}

	/* After blind time, the same regions would otherwise be news again. */
	size_t revived = 0;

	vec_each(region, &earlier->regions) {
		if (revived < report->changes.revived_regions.count &&
		    report->changes.revived_regions.items[revived] == region)
			revived++;
		else if (!is_judged)
			vec_push(&report->changes.undecided_regions, region);
	}
}

static void compare_binary(const struct earlier_binary *earlier, struct deadcode_report *report)
{
	CLEANUP(build_clear) struct build build = { 0 };
	struct deadcode_changes *changes = &report->changes;

	changes->compared = true;
	changes->earlier_status = earlier->status;
	compare_regions(earlier, report);
	note_functions(&build, report);
	vec_each(function, &earlier->dead) {
		enum fate fate = find_fate(&build, function);

		/* A made-up name changes with the build, and when symbols are supplied, though the function stays. */
		if (fate == FATE_GONE && strstr(function->source_name, "+0x"))
			continue;
		if (fate < ARRAY_SIZE(changes->lists))
			vec_push(&changes->lists[fate], function);
	}
	vec_each(finding, &report->lists[LIST_DEAD]) {
		finding->is_new =
			!finding->weak && !note_function(&build, report, finding_verdict(report, finding), FATE_DEAD);
		changes->new_count += finding->is_new;
	}
}

static void pair_binary(struct baseline *baseline, struct deadcode_report *report, bool whole_path)
{
	CLEANUP(freep) char *path = text_inert(report->path);

	vec_each(earlier, &baseline->binaries) {
		if (earlier->paired || report->changes.compared)
			continue;
		earlier->paired = whole_path ? streq(path, earlier->path)
					     : streq(text_basename(path), text_basename(earlier->path));
		if (earlier->paired)
			compare_binary(earlier, report);
	}
}

void baseline_compare(struct baseline *baseline, struct deadcode_report *const *reports, size_t count)
{
	/* By path first. Then by file name, since each release may have a directory of its own. */
	for (size_t i = 0; i < count; i++)
		pair_binary(baseline, reports[i], true);
	for (size_t i = 0; i < count; i++) {
		pair_binary(baseline, reports[i], false);
		if (!reports[i]->changes.compared)
			compare_binary(&(struct earlier_binary){ 0 }, reports[i]);
	}
}
