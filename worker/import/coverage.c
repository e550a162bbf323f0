#include "worker/import/coverage.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/stages.h"
#include "analysis/coverage/instrumented.h"
#include "collector/import/llvm/profile.h"
#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "store/evidence/surveys.h"
#include "store/merge/imports.h"
#include "store/schema/evidence_format_1.h"

#define MAX_LISTED 1000

void coverage_import_clear(struct coverage_import *import)
{
	free(TAKE(import->build_id));
	free(TAKE(import->identity));
	survey_clear(&import->survey);
	import->survey = (struct survey){ 0 };
	import->binary_id = 0;
}

static int stage_survey(struct coverage_import *import, struct elf_file *file, const char *path, struct error *err)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(stored_binaries_clear) struct stored_binaries staged = { 0 };
	struct elf_section counters;
	enum name_source names;
	struct stat status;

	if (!elf_find_section(file->elf, "__llvm_prf_cnts", &counters))
		return error_set(err, -ESTALE, "%s is not instrumented; give --binary the build that wrote the profile",
				 path);
	if (fstat(file->fd, &status) < 0)
		return error_set(err, -errno, "cannot read %s: %m", path);

	int64_t id = import_stage_file(import->job, file, path, err);
	if (id < 0 || elf_file_read_layout(file, &layout, &names, err) < 0 ||
	    survey_read(file, layout, &import->survey, err) < 0)
		return error_prefix(err, "%s", path);
	if (!import->survey.has_symbols)
		return error_set(err, -ENODATA, "%s has no symbol table; give --binary an unstripped copy", path);
	survey_encode(&import->survey, &encoded);
	store_offer_survey(import->job->staging, id, status.st_uid, &encoded);
	import->binary_id = id;
	import->build_id = xstrdup(elf_file_build_id(file));
	store_read_binary(import->job->staging, id, &staged);
	import->identity = xstrdup(staged.count ? staged.items->identity : "");
	return 0;
}

/* A stored survey will do when the file is gone. */
static int stage_known(struct coverage_import *import, const struct binary_match *known, struct error *err)
{
	struct store *store = import->job->query->store;
	CLEANUP(stored_binaries_clear) struct stored_binaries found = { 0 };
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(bytes_clear) struct bytes stored = { 0 };

	store_read_binary(store, store_find_binary(store, known->identity), &found);
	if (!found.count)
		return store_check(store, err)
			       ?: error_set(err, -EUCLEAN, "the database is damaged: a binary is missing");

	const struct stored_binary *binary = found.items;
	if (files_open_binary(import->job->query, binary, &file, err) == 0)
		return stage_survey(import, file, binary->path, err);
	store_read_survey(store, binary->id, &stored);
	if (!stored.count || survey_decode(stored.items, stored.count, &import->survey, err) < 0)
		return err->code;
	import->binary_id = store_add_binary(import->job->staging,
					     &(struct binary_record){ BINARY_FILE, binary->identity, binary->build_id,
								      known->code_hash, binary->path });
	import->build_id = xstrdup(binary->build_id);
	import->identity = xstrdup(binary->identity);
	return 0;
}

static int stage_by_id(struct coverage_import *import, const char *build_id, struct error *err)
{
	struct query *query = import->job->query;
	CLEANUP(binary_matches_clear)
	struct binary_matches known = store_trusted_binary(query->store, build_id, &(struct recorded_mapping){ 0 },
							   (int64_t)json_get_count(query->daemon, "uid"));
	json_auto_t *paths = json_pack("[o]", json_text(build_id));
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;

	if (known.count)
		return stage_known(import, known.items, err);
	if (files_find(query, &(struct wanted_file){ build_id, .paths = paths }, &file, err) < 0)
		return error_set(err, -ENOENT,
				 "it was written by the build-id %s, which is not known here; name that file with "
				 "--binary PATH, or a tree that has it under .build-id with --symfs DIR",
				 build_id);
	return stage_survey(import, file, file->found_at, err);
}

static int find_binary(struct coverage_import *import, const struct llvm_profile *profile, struct error *err)
{
	struct elf_file *named = import->job->named;
	const char *build_id = profile->build_ids.count ? profile->build_ids.items[0] : NULL;

	if (profile->build_ids.count > 1)
		return error_set(err, -EINVAL, "it joins the profiles of %zu binaries; import the file of each instead",
				 profile->build_ids.count);
	if (named) {
		const char *its = elf_file_build_id(named);

		if (build_id && !streq(build_id, its))
			return error_set(err, -ESTALE,
					 "it was written by the build-id %s, but %s has %s; supply that build",
					 build_id, named->found_at, *its ? its : "none");
		return import->binary_id ? 0 : stage_survey(import, named, named->found_at, err);
	}
	if (!build_id)
		return error_set(err, -EUSAGE, "it has no build-id; name the build that wrote it with --binary PATH");
	if (import->binary_id && streq(import->build_id, build_id))
		return 0;
	coverage_import_clear(import);
	return stage_by_id(import, build_id, err);
}

static int list_functions(const struct llvm_profile *profile, uint64_t max_count,
			  struct instrumented_functions *functions, struct error *err)
{
	vec_each(function, &profile->functions) {
		uint64_t largest = function->max_target;

		for (size_t i = 0; i < function->count; i++)
			largest = MAX(largest, profile->counts.items[function->first + i]);
		if (max_count && largest > max_count)
			return error_set(err, -ERANGE,
					 "%.200s has the absurd count %" PRIu64
					 "; `profctl check` on the file says more, and "
					 "--force takes it all the same",
					 function->name, largest);
		if (function->count)
			vec_push(functions, { function->name, largest > 0 });
	}
	return 0;
}

/* Returns how many have a function in the binary, or may have. */
static uint64_t report_functions(const struct instrumented_functions *functions, json_t *report)
{
	uint64_t covered = 0, matches[MATCH_FOUND + 1] = { 0 };
	json_t *names = json_array();

	vec_each(function, functions) {
		covered += function->covered;
		matches[function->match]++;
		if (function->match == MATCH_NONE && !function->covered && json_array_size(names) < MAX_LISTED)
			json_array_append_new(names, json_text(function->name));
	}
	json_put(report, "covered", json_count(covered));
	json_put(report, "uncovered", json_count(functions->count - covered));
	json_put(report, "ambiguous", json_count(matches[MATCH_AMBIGUOUS]));
	json_put(report, "without_code", json_count(matches[MATCH_NONE]));
	json_put(report, "uncovered_without_code", names);
	return functions->count - matches[MATCH_NONE];
}

/* What the site adds to the id of an import. The values are those of format 1, so that its imports are known again. */
static uint64_t site_code(const struct instrumented_evidence *evidence, size_t position)
{
	const struct marks *covered = &evidence->covered;
	uint64_t vaddr = evidence->sites.items[position].vaddr;
	size_t above = vec_upper_bound(covered, vaddr, vaddr);

	if (above && covered->items[above - 1].vaddr == vaddr)
		return MARK_INSTRUMENTATION;
	return bitmap_get(&evidence->roster.armed, position) ? FORMAT_1_ARMED : FORMAT_1_REFUSED;
}

/* From what the profile says, so that a raw file and its text are one import. */
static char *make_uuid(const struct coverage_import *import, const struct instrumented_evidence *evidence,
		       bool is_cold_coverage)
{
	uint64_t binary = hash_text(import->identity);
	uint64_t sums[2] = { binary, hash_word(binary + 1 + is_cold_coverage) };

	for (size_t site = 0; site < evidence->sites.count; site++)
		for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
			sums[i] = hash_word(hash_word(sums[i] + evidence->sites.items[site].vaddr) +
					    site_code(evidence, site));
	return xasprintf("%016" PRIx64 "%016" PRIx64, sums[0], sums[1]);
}

/* A profile without a stated run has one period of no length, which says what it covers. */
static struct watch_periods list_periods(int64_t start_ns, int64_t end_ns, const struct roster *roster)
{
	struct watch_periods periods = { 0 };

	/* The start is in the last period, so that it counts for any later part of the run as well. */
	do {
		int64_t stop_ns = MIN((start_ns / NS_PER_DAY + 1) * NS_PER_DAY, end_ns);

		vec_push(&periods, { start_ns, stop_ns, WATCH_ARMED, stop_ns - start_ns,
				     stop_ns == end_ns && start_ns < end_ns, .roster = roster });
		start_ns = stop_ns;
	} while (start_ns < end_ns);
	return periods;
}

static void stage_evidence(const struct coverage_import *import, const struct import_record *record,
			   struct instrumented_evidence *evidence)
{
	struct evidence_key key = { import->binary_id, store_begin_import(import->job->staging),
				    EVIDENCE_INSTRUMENTATION };
	CLEANUP(watch_periods_clear)
	struct watch_periods periods = list_periods(record->start_ns, record->end_ns, &evidence->roster);

	vec_each(mark, &evidence->covered) {
		mark->first_ns = record->start_ns;
		mark->last_ns = record->end_ns;
	}
	/* The user's latest statement stands, and an import without one never takes it back. */
	store_put_instrumented(
		import->job->staging, &key,
		&(struct evidence){ .time_ns = record->start_ns, .marks = evidence->covered, .periods = periods },
		record->start_ns < record->end_ns ? clock_wall_ns() : 1);
	store_seal_import(import->job->staging, key.origin_id, record);
}

/* When the file was written, if that is plausible, and else now. */
static int64_t end_of_run(int fd)
{
	int64_t now_ns = clock_wall_ns();
	struct stat status;

	if (fstat(fd, &status) < 0 || status.st_mtim.tv_sec >= now_ns / NS_PER_SECOND ||
	    status.st_mtim.tv_sec <= MAX_RAN_FOR_DAYS * (NS_PER_DAY / NS_PER_SECOND))
		return now_ns;
	return status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

int import_coverage(struct coverage_import *import, int fd, const char *name, json_t *report, struct error *err)
{
	CLEANUP(llvm_profile_clear) struct llvm_profile profile = { 0 };
	CLEANUP(instrumented_functions_clear) struct instrumented_functions functions = { 0 };
	CLEANUP(instrumented_evidence_clear) struct instrumented_evidence evidence = { 0 };

	if (llvm_profile_read(&profile, fd, err) < 0)
		return err->code;
	if (profile.kind == LLVM_PROFILE_SAMPLE)
		return error_set(err, -EMEDIUMTYPE,
				 "it is a sample profile, which has no addresses and cannot show coverage; import the "
				 "recording that it was made from");
	if (list_functions(&profile, import->job->max_count, &functions, err) < 0 ||
	    find_binary(import, &profile, err) < 0)
		return err->code;
	instrumented_match(&import->survey, &functions, &evidence);
	if (!report_functions(&functions, report) && !profile.build_ids.count)
		return error_set(err, -ESTALE, "none of its functions is in %s; give --binary the build that wrote it",
				 import->job->named->found_at);

	bool is_cold_coverage =
		profile.byte_coverage && (profile.entry_only || profile.counts.count == profile.functions.count);
	int64_t ran_for_ns = is_cold_coverage ? (int64_t)import->ran_for_ns : 0;
	CLEANUP(freep) char *uuid = make_uuid(import, &evidence, is_cold_coverage);
	bool repeated = store_has_origin(import->job->staging, uuid);

	if (import->ran_for_ns && !is_cold_coverage)
		query_warn(
			import->job->query,
			"%s is not cold-function coverage, so --followed-recipe does not apply: it shows only what ran",
			name);
	json_put(report, "format", json_text(llvm_profile_format(&profile)));
	json_put(report, "ran_for_ns", json_integer(ran_for_ns));
	json_put(report, "already_imported",
		 json_boolean(repeated || store_has_origin(import->job->query->store, uuid)));
	import->end_ns = import->end_ns ?: end_of_run(fd);
	if (!repeated)
		stage_evidence(
			import,
			&(struct import_record){ uuid, "unknown", name, import->end_ns - ran_for_ns, import->end_ns },
			&evidence);
	return store_check(import->job->staging, err);
}
