#include "worker/coverage/other_programs.h"

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/coverage/lines/copies.h"
#include "common/base/text/quantity.h"
#include "store/counts/programs.h"
#include "store/evidence/evidence.h"
#include "store/evidence/surveys.h"
#include "worker/coverage/evidence.h"
#include "worker/files.h"
#include "worker/select/builds.h"

/* How much code of programs that were only sampled may have its DWARF read, and the least that one file counts for. */
#define READ_BUDGET_BYTES (64 * MIB)
#define LEAST_READ_BYTES (64 * KIB)

/* A binary without a stored survey. Only its file can tell what was inlined. */
struct unsurveyed {
	size_t position; /* in `binaries` */
	uint64_t text_bytes;
	bool shares_names, is_watched;
};

struct asking {
	struct query *query;
	const struct store_filter *filter;
	struct use_index *index;
	struct stored_binaries binaries; /* the watched ones first, the latest of them first */
	struct map followed;		 /* the ids of earlier builds */
	VEC(struct unsurveyed) unsurveyed;
};

static void asking_clear(struct asking *asking)
{
	stored_binaries_clear(&asking->binaries);
	map_clear(&asking->followed);
	vec_clear(&asking->unsurveyed);
}

static bool ran_within(const struct coverage *coverage, const struct store_filter *filter)
{
	vec_each(verdict, &coverage->verdicts)
		if (verdict->state == COVERAGE_EXECUTED && verdict->last_ns >= filter->since_ns &&
		    (!filter->until_ns || verdict->first_ns < filter->until_ns))
			return true;
	return coverage->grounds.time.calendar_ns;
}

static int add_program(struct asking *asking, const struct stored_binary *binary, bool is_watched, bool seeks_file,
		       struct error *err)
{
	CLEANUP(covered_clear) struct covered covered = { 0 };

	if (covered_load(asking->query, binary, asking->filter, seeks_file ? LOAD_ALL : LOAD_VERDICTS, &covered, err) <
	    0)
		return err->code;
	/* A deploy of the other program does not reset its verdicts either. */
	if (is_watched && builds_follow(asking->query, binary, asking->filter, &covered, &asking->followed, err) < 0)
		return err->code;
	is_watched &= covered.coverage.observed.sums.from_ns != 0;
	if (is_watched || ran_within(&covered.coverage, asking->filter))
		use_index_add_program(asking->index, &(struct other_program){ binary->id, binary->path,
									      &covered.coverage, is_watched });
	return 0;
}

static void note_unsurveyed(struct asking *asking, const struct stored_binary *binary, bool is_watched)
{
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(asking->query->store, binary->id);
	bool shares_names = false;

	if (!layout)
		return;
	for (size_t i = 0; i < layout->functions.count && !shares_names; i++)
		shares_names =
			use_index_has_symbol(asking->index, layout_string(layout, layout->functions.items[i].name));
	/* What has no symbol table has no DWARF either. */
	if (shares_names || store_layout_names(asking->query->store, binary->id) == NAMES_SYMTAB)
		vec_push(&asking->unsurveyed,
			 { binary - asking->binaries.items, covered_text_bytes(layout), shares_names, is_watched });
}

static int ask_stored(struct asking *asking, const struct stored_binary *binary, bool is_watched, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	CLEANUP(survey_clear) struct survey survey = { 0 };

	store_read_survey(asking->query->store, binary->id, &stored);
	if (!stored.count) {
		note_unsurveyed(asking, binary, is_watched);
		return 0;
	}
	if (survey_decode(stored.items, stored.count, &survey, err) < 0)
		return error_prefix(err, "the stored survey of %s", binary->path);
	survey_add_inlined_functions(&survey);
	return use_index_meets(asking->index, &survey) ? add_program(asking, binary, is_watched, false, err) : 0;
}

/* The tables of file names cost far less than a survey. */
static bool has_shared_file(struct use_index *index, struct debug_info *info)
{
	for (size_t cu = 0; cu < debug_info_cu_count(info); cu++) {
		const char *path;

		/* The first number is 0 or 1, by the version of DWARF. */
		for (uint64_t number = 0; (path = debug_info_file(info, cu, number)) || !number; number++)
			if (path && use_index_has_file(index, path))
				return true;
	}
	return false;
}

/* Whether a survey of the file would tell more than its names. Charges the budget if the file is at hand. */
static bool is_worth_surveying(struct asking *asking, const struct unsurveyed *item, uint64_t *budget)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	struct error ignored;

	if (files_open_binary(asking->query, &asking->binaries.items[item->position], &file, &ignored) < 0)
		return false;

	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(file);

	*budget -= MAX(item->text_bytes, LEAST_READ_BYTES);
	return info && (item->shares_names || has_shared_file(asking->index, info));
}

static int compare_unsurveyed(const void *left, const void *right)
{
	const struct unsurveyed *a = left, *b = right;

	return COMPARE(b->shares_names, a->shares_names) ?: COMPARE(a->text_bytes, b->text_bytes)
								  ?: COMPARE(a->position, b->position);
}

static int ask_unsurveyed(struct asking *asking, struct error *err)
{
	uint64_t budget = READ_BUDGET_BYTES, unread = 0;

	vec_sort(&asking->unsurveyed, compare_unsurveyed);
	vec_each(item, &asking->unsurveyed) {
		bool affordable = MAX(item->text_bytes, LEAST_READ_BYTES) <= budget;
		bool surveys = affordable && is_worth_surveying(asking, item, &budget);

		unread += !affordable;
		if ((surveys || item->shares_names) &&
		    add_program(asking, &asking->binaries.items[item->position], item->is_watched, surveys, err) < 0)
			return err->code;
	}
	if (unread)
		query_warn(
			asking->query,
			"%s of the programs that were only sampled are compared by their symbols, as there is too much "
			"debug information to read; `profctl watch` stores that of a program",
			format_count(unread).text);
	return 0;
}

static int ask_all(struct asking *asking, struct error *err)
{
	struct store *store = asking->query->store;
	CLEANUP(row_ids_clear)
	struct row_ids ids = store_observed_binaries(store, asking->filter), sampled = store_sampled_programs(store);
	CLEANUP(map_clear) struct map listed = { 0 }, paths = { 0 };
	const size_t watched_count = ids.count;

	vec_each(id, &sampled)
		vec_push(&ids, *id);
	vec_each(id, &ids)
		if (!map_put(&listed, (uint64_t)*id, id))
			store_read_binary(store, *id, &asking->binaries);
	for (size_t i = 0; i < asking->binaries.count; i++) {
		const struct stored_binary *binary = &asking->binaries.items[i];
		bool is_latest = !map_put(&paths, hash_text(binary->path), asking) && i < watched_count &&
				 !map_get(&asking->followed, (uint64_t)binary->id);

		if (use_index_is_other(asking->index, binary->id) && ask_stored(asking, binary, is_latest, err) < 0)
			return err->code;
	}
	return ask_unsurveyed(asking, err) < 0 ? err->code : store_check(store, err);
}

int other_programs_ask(struct query *query, const struct store_filter *filter, struct use_index *index,
		       struct error *err)
{
	CLEANUP(asking_clear) struct asking asking = { query, filter, index };
	json_auto_t *none = json_object();
	const json_t *params = query->params;

	/* No binary has the id 0, so this asks whether there is anything to look for. */
	if (!use_index_is_other(index, 0))
		return 0;

	/* The file that --binary names is the subject's, and must not be taken for another program's. */
	query->params = none;
	int r = ask_all(&asking, err);
	query->params = params;
	return r;
}
