#include "worker/coverage/cuts/startup.h"

#include "analysis/binary/demangle.h"
#include "analysis/coverage/cuts/cuts.h"
#include "worker/coverage/describe.h"

struct startup_file {
	const char *path;
	struct code_size startup;
	json_t *tables; /* an object, as a set */
	uint64_t total_bytes;
	bool is_used; /* something else in it ran */
};

static int compare_files(const void *left, const void *right)
{
	const struct startup_file *a = left, *b = right;

	return COMPARE(a->is_used, b->is_used) ?: COMPARE(b->total_bytes, a->total_bytes) ?: strcmp(a->path, b->path);
}

static void add_table(json_t *tables, const struct coverage *coverage, const struct verdict *verdict)
{
	const struct holder *table = cuts_table_of(coverage, verdict);
	const char *symbol = table ? survey_string(coverage->survey, table->name) : "";
	CLEANUP(freep) char *name = *symbol ? demangle(symbol) : NULL;

	if (name)
		json_object_set_new_nocheck(tables, name, json_null());
}

static json_t *list_names(json_t *set)
{
	json_t *names = json_array();

	for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at))
		json_array_append_new(names, json_text(json_object_iter_key(at)));
	return names;
}

json_t *startup_files_describe(const struct deadcode_report *report, uint64_t limit)
{
	const struct coverage *coverage = report->coverage;
	CLEANUP(map_clear) struct map positions = { 0 }; /* struct startup_file, by the hash of its path */
	CLEANUP(freep) struct startup_file *files = xcalloc(report->lists[LIST_STARTUP_ONLY].count + 1, sizeof(*files));
	json_t *list = json_array();

	vec_each(finding, &report->lists[LIST_STARTUP_ONLY]) {
		const char *path = verdict_file(coverage, finding_verdict(report, finding));
		struct startup_file *file = map_get(&positions, hash_text(path)) ?: &files[positions.count];

		map_put(&positions, hash_text(path), file);
		file->path = path;
		file->tables = file->tables ?: json_object();
		add_table(file->tables, coverage, finding_verdict(report, finding));
		code_size_add(&file->startup, finding->size);
	}
	vec_each(verdict, &coverage->verdicts) {
		struct startup_file *file =
			positions.count ? map_get(&positions, hash_text(verdict_file(coverage, verdict))) : NULL;

		if (!file)
			continue;
		file->total_bytes = count_add(file->total_bytes, verdict->size);
		file->is_used |= verdict->state == COVERAGE_EXECUTED && !verdict_is_startup_only(verdict) &&
				 !(verdict->function->flags & SURVEYED_ONLY_INLINED);
	}
	qsort(files, positions.count, sizeof(*files), compare_files);
	for (const struct startup_file *file = files; file < files + MIN(positions.count, limit); file++) {
		json_t *object = code_size_describe(file->startup);

		json_put(object, "file", json_text(file->path));
		json_put(object, "total_bytes", json_count(file->total_bytes));
		json_put(object, "nothing_else_ran", json_boolean(!file->is_used));
		json_put(object, "tables", list_names(file->tables));
		json_array_append_new(list, object);
	}
	for (size_t i = 0; i < positions.count; i++)
		json_decref(files[i].tables);
	return list;
}
