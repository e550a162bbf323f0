#include "worker/coverage/covered.h"

#include <fnmatch.h>

#include "analysis/binary/survey/stages.h"
#include "analysis/coverage/lines/copies.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/counts/programs.h"
#include "store/evidence/evidence.h"
#include "store/evidence/surveys.h"
#include "store/evidence/watches.h"
#include "store/merge/imports.h"
#include "worker/coverage/evidence.h"
#include "worker/files.h"
#include "worker/select/current_build.h"
#include "worker/select/selector.h"
#include "worker/symbols/symbols.h"

static void select_observed(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries)
{
	CLEANUP(row_ids_clear) struct row_ids ids = store_observed_binaries(query->store, filter);
	CLEANUP(map_clear) struct map paths = { 0 };
	CLEANUP(stored_binaries_clear) struct stored_binaries observed = { 0 };

	vec_each(id, &ids)
		store_read_binary(query->store, *id, &observed);
	current_builds_rank(query, filter, &observed);
	vec_each(binary, &observed) {
		if (map_put(&paths, hash_text(binary->path), binary))
			continue;
		vec_push(binaries, *binary);
		*binary = (struct stored_binary){ 0 };
	}
}

/* The selected process's executable first. The kernel and anonymous code have no functions to delete. */
static void select_sampled(struct query *query, const struct store_filter *filter, size_t limit,
			   struct stored_binaries *binaries)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries sampled = { 0 };

	store_read_binaries(query->store, filter, &sampled);
	if (sampled.count > limit)
		current_builds_rank(query, filter, &sampled);
	for (int executable = 1; executable >= 0; executable--) {
		vec_each(binary, &sampled) {
			if (binary->path && binary->kind == BINARY_FILE && binary->executable == executable &&
			    binaries->count < limit) {
				vec_push(binaries, *binary);
				*binary = (struct stored_binary){ 0 };
			}
		}
	}
}

/* Puts it first, and only once. */
static void select_executable(struct store *store, int64_t id, struct stored_binaries *binaries)
{
	size_t at = 0;

	while (at < binaries->count && binaries->items[at].id != id)
		at++;
	if (at == binaries->count)
		store_read_binary(store, id, binaries);
	binaries->items[at].executable = true;
	binaries_put_first(binaries, &binaries->items[at]);
}

/* By its code, as a process may run a file that is deleted, or that has another path in its container. */
static void select_running(struct query *query, json_t *pid, const struct stored_binaries *watched,
			   struct stored_binaries *binaries)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(query->channel, json_pack("{ss sO}", "want", "executable", "pid", pid));
	CLEANUP(elf_file_freep) struct elf_file *file = offer_open(&offer, 0);
	CLEANUP(freep) char *hash = NULL, *identity = NULL;
	struct error ignored;

	if (!file)
		return;
	vec_each(binary, watched) {
		if (!streq(binary->build_id, elf_file_build_id(file)) ||
		    (!hash && elf_file_code_hash(file, &hash, &ignored) < 0))
			continue;
		identity = identity ?: binary_identity(binary->build_id, hash);
		if (identity_has_code(binary->identity, identity))
			select_executable(query->store, binary->id, binaries);
	}
}

/* A program may be idle, or spend all its time in libraries. */
static void select_watched_executables(struct query *query, const struct store_filter *filter, bool is_stored,
				       struct stored_binaries *binaries)
{
	CLEANUP(row_ids_clear) struct row_ids ids = store_observed_binaries(query->store, filter);
	CLEANUP(row_ids_clear)
	struct row_ids programs = is_stored ? store_process_programs(query->store, filter) : (struct row_ids){ 0 };
	CLEANUP(stored_binaries_clear) struct stored_binaries watched = { 0 };
	CLEANUP(map_clear) struct map ran = { 0 };
	json_t *item;
	size_t i;

	vec_each(id, &programs)
		map_put(&ran, (uint64_t)*id, id);
	for (i = ids.count; i-- > 0;)
		store_read_binary(query->store, ids.items[i], &watched);
	vec_each(binary, &watched)
		if (map_get(&ran, (uint64_t)binary->id))
			select_executable(query->store, binary->id, binaries);
	if (watched.count && (!filter->host || store_is_own_host(query->store, filter->host)))
		json_array_foreach(json_object_get(query->daemon, "running"), i, item)
			select_running(query, item, &watched, binaries);
}

static bool is_glob(struct query *query, const char *name)
{
	if (!name || !strpbrk(name, "*?["))
		return false;

	CLEANUP(binary_matches_clear) struct binary_matches literal = store_match_binaries(query->store, name);
	return !literal.count;
}

static int keep_matching(const char *glob, struct stored_binaries *binaries, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries all = *binaries;

	*binaries = (struct stored_binaries){ 0 };
	vec_each(binary, &all) {
		if (fnmatch(glob, strchr(glob, '/') ? binary->path : text_basename(binary->path), 0))
			continue;
		vec_push(binaries, *binary);
		*binary = (struct stored_binary){ 0 };
	}
	return binaries->count
		       ? 0
		       : error_set(err, -ENOENT, "no watched binary matches '%s'; `profctl watch` lists them", glob);
}

/* The files that are watched for a target, whether they have samples or not. */
static void select_members(struct query *query, const char *name, const struct store_filter *filter,
			   struct stored_binaries *binaries)
{
	CLEANUP(strings_clear) struct strings paths = store_list_target_files(query->store, name);

	vec_each(member, &paths) {
		CLEANUP(stored_binaries_clear) struct stored_binaries builds = { 0 };
		const char *path = *member;
		bool is_wanted = true;

		CLEANUP(binary_matches_clear) struct binary_matches matches = store_match_binaries(query->store, path);
		vec_each(match, &matches)
			store_read_binary(query->store, match->id, &builds);
		if (!builds.count)
			continue;
		current_build_choose(query, filter, path, &builds);
		vec_each(binary, binaries)
			is_wanted &= binary->id != builds.items->id;
		if (is_wanted)
			store_read_binary(query->store, builds.items->id, binaries);
	}
}

static int select_named(struct query *query, struct selector *selector, struct stored_binaries *binaries,
			struct store_filter *filter, struct error *err)
{
	bool unsampled = selector_resolve(query, selector, filter, err) < 0;

	/* A process may be running although the database does not have it. */
	selector->pids.count = 0;
	if (unsampled && (err->code != -ENODATA || !json_array_size(json_object_get(query->daemon, "running")) ||
			  selector_resolve(query, selector, filter, err) < 0))
		return err->code;

	bool by_process = unsampled || filter_selects_processes(filter);

	if (filter->binary_id)
		store_read_binary(query->store, filter->binary_id, binaries);
	else if (!by_process)
		select_observed(query, filter, binaries);
	if (!binaries->count && !unsampled)
		select_sampled(query, filter, by_process ? SIZE_MAX : 1, binaries);
	if (by_process && filter->binary_id && binaries->count)
		current_build_use_run_path(query, filter, binaries->items);
	if (by_process && !filter->binary_id) {
		select_watched_executables(query, filter, !unsampled, binaries);
		current_builds_rank(query, filter, binaries);
	}
	if (store_check(query->store, err) < 0)
		return err->code;
	if (by_process && !binaries->count)
		return error_set(err, -ENODATA,
				 "no samples match that selector, and none of its processes runs a watched program; "
				 "name a binary with --binary");
	return 0;
}

/* The name of the watch target that the selector stands for, or NULL. */
static char *name_target(const struct selector *selector)
{
	const char *const *labels = selector->containers.labels;

	if (selector->binary || selector->host || selector->comm || selector->pids.count || selector->cgroups.count ||
	    labels[CONTAINER_POD] || labels[CONTAINER_NAMESPACE] ||
	    !!selector->unit + !!labels[CONTAINER_NAME] + !!labels[CONTAINER_IMAGE] != 1)
		return NULL;
	if (selector->unit)
		return xasprintf("unit:%s", selector->unit);
	return labels[CONTAINER_NAME] ? xasprintf("container:%s", labels[CONTAINER_NAME])
				      : xasprintf("image:%s", labels[CONTAINER_IMAGE]);
}

int covered_select(struct query *query, struct stored_binaries *binaries, struct store_filter *filter,
		   struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	query->wants_evidence = true;
	if (selector_parse(query, &selector, err) < 0)
		return err->code;

	const char *glob = is_glob(query, selector.binary) ? TAKE(selector.binary) : NULL;
	CLEANUP(freep) char *target = name_target(&selector);
	int r = select_named(query, &selector, binaries, filter, err);

	if (target && (r == 0 || r == -ENODATA || r == -ENOENT)) {
		struct store_filter any_process;
		struct error other;

		selector.unit = NULL;
		selector.containers = (struct container_choice){ 0 };
		if (selector_resolve(query, &selector, &any_process, &other) == 0)
			select_members(query, target, &any_process, binaries);
		if (r < 0 && binaries->count) {
			*filter = any_process;
			r = 0;
		}
	}
	return r == 0 && glob ? keep_matching(glob, binaries, err) : r;
}

void covered_drop_bystanders(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };

	if (selector_parse(query, &selector, &(struct error){ 0 }) < 0 || selector.binary)
		return;

	CLEANUP(freep) char *target = name_target(&selector);
	CLEANUP(strings_clear)
	struct strings members = target ? store_list_target_files(query->store, target) : (struct strings){ 0 };
	if (!members.count && !container_choice_is_made(&selector.containers))
		return;

	CLEANUP(row_ids_clear) struct row_ids ids = store_observed_binaries(query->store, filter);
	CLEANUP(map_clear) struct map wanted = { 0 };
	bool has_watched = false;

	vec_each(id, &ids)
		map_put(&wanted, (uint64_t)*id, id);
	vec_each(binary, binaries)
		has_watched |= map_get(&wanted, (uint64_t)binary->id) != NULL;
	if (!has_watched)
		return;

	/* A file that should have evidence and has none must stay in sight: a member, or else any program. */
	CLEANUP(row_ids_clear)
	struct row_ids programs = members.count ? (struct row_ids){ 0 } : store_process_programs(query->store, filter);
	CLEANUP(stored_binaries_clear) struct stored_binaries all = *binaries;

	vec_each(id, &programs)
		map_put(&wanted, (uint64_t)*id, id);
	*binaries = (struct stored_binaries){ 0 };
	vec_each(binary, &all) {
		bool stays = map_get(&wanted, (uint64_t)binary->id);

		vec_each(member, &members)
			stays |= streq(*member, binary->path);
		if (!stays)
			continue;
		vec_push(binaries, *binary);
		*binary = (struct stored_binary){ 0 };
	}
}

/* Also takes the layout from the file if none is stored. Without the file, the survey is made from the layout. */
static void survey_file(struct query *query, const struct stored_binary *binary, unsigned flags, struct layout **layout,
			struct survey *ret)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *own = NULL;
	enum name_source names;
	struct error err;

	if (binary && binary->kind == BINARY_FILE) {
		if (files_open_binary(query, binary, &file, &err) == 0 &&
		    elf_file_read_layout(file, &own, &names, &err) == 0 &&
		    (flags & LOAD_NO_REFERENCES ? survey_read_functions : survey_read)(file, own, ret, &err) == 0) {
			*layout = *layout ?: TAKE(own);
			return;
		}
		if (json_object_get(query->params, "binary"))
			query_warn(query, "%s", err.message);
	}
	if (!*layout && binary)
		*layout = symbols_recorded_layout(query, binary);
	*layout = *layout ?: layout_new();
	survey_from_layout(*layout, ret);
}

static int load_survey(struct query *query, const struct stored_binary *binary, unsigned flags, struct layout **layout,
		       struct survey *ret, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes stored_layout = { 0 }, stored_survey = { 0 };
	const bool seeks_file = flags & LOAD_FILE;

	store_read_layout(query->store, binary->id, &stored_layout);
	if (stored_layout.count && layout_decode(stored_layout.items, stored_layout.count, layout, err) < 0)
		return error_prefix(err, "the stored function table of %s", binary->path);

	store_read_survey(query->store, binary->id, &stored_survey);
	if (!stored_survey.count)
		survey_file(query, seeks_file ? binary : NULL, flags, layout, ret);
	else if (survey_decode(stored_survey.items, stored_survey.count, ret, err) < 0)
		return error_prefix(err, "the stored survey of %s", binary->path);
	else
		symbols_improve_survey(query, seeks_file ? binary : NULL, *layout,
				       store_layout_names(query->store, binary->id) >= NAMES_SYMTAB, ret);
	return 0;
}

uint64_t covered_text_bytes(const struct layout *layout)
{
	uint64_t in_sections = 0, in_segments = 0;

	vec_each(section, &layout->sections)
		in_sections = count_add(in_sections, section->size);
	vec_each(segment, &layout->segments)
		in_segments = count_add(in_segments, segment->size);
	return in_sections ?: in_segments;
}

int covered_load(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		 unsigned flags, struct covered *covered, struct error *err)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	uint64_t function_bytes = 0;

	if (load_survey(query, binary, flags, &layout, &covered->survey, err) < 0)
		return err->code;
	covered->survey.needs_binary = flags & LOAD_FILE && !covered->survey.has_dwarf &&
				       (symbols_lack_only_code(query, binary->identity) ||
					(*binary->build_id && identity_is_provisional(binary->identity) &&
					 symbols_lack_only_code(query, binary->build_id)));
	layout = layout ?: layout_new();
	survey_add_inlined_functions(&covered->survey);
	if (evidence_gather(query->store, binary->id, filter->host, layout, &covered->survey.blocks, &covered->evidence,
			    err) < 0)
		return err->code;
	vec_each(function, &covered->survey.functions)
		function_bytes += function->size;
	covered->text_bytes = MAX(covered_text_bytes(layout), function_bytes);
	if (flags & LOAD_VERDICTS)
		coverage_judge(&covered->survey, &covered->evidence, filter->since_ns, filter->until_ns,
			       &covered->coverage);
	return 0;
}

void covered_clear(struct covered *covered)
{
	coverage_clear(&covered->coverage);
	evidence_list_clear(&covered->evidence);
	survey_clear(&covered->survey);
}
