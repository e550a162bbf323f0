#include "worker/select/builds.h"

#include "analysis/coverage/lineage.h"
#include "store/evidence/evidence.h"
#include "worker/select/current_build.h"
#include "worker/select/selector.h"

static bool names_one_build(const char *name, const json_t *match)
{
	return streq(json_get_text(match, "identity"), name) ||
	       strncasecmp(json_get_text(match, "build_id"), name, strlen(name)) == 0 ||
	       strncasecmp(json_get_text(match, "code_hash"), name, strlen(name)) == 0;
}

/* Leaves the list empty if --binary is to be taken in the usual way. */
static int select_named(struct query *query, struct stored_binaries *binaries, struct store_filter *filter,
			struct error *err)
{
	const char *name = json_get_text(query->params, "binary");
	json_auto_t *matches = *name ? store_match_binaries(query->store, name) : json_array();
	json_auto_t *rest = json_copy((json_t *)query->params);
	CLEANUP(map_clear) struct map named = { 0 };
	struct query unnamed = *query;
	json_t *item;
	size_t i;

	json_array_foreach(matches, i, item)
		if (!names_one_build(name, item))
			map_put(&named, json_get_count(item, "id"), item);
	if (named.count < 2)
		return 0;
	json_object_del(rest, "binary");
	unnamed.params = rest;
	if (selector_read(&unnamed, filter, err) < 0)
		return err->code;

	json_auto_t *observed = store_observed_binaries(query->store, filter);
	json_array_foreach(observed, i, item)
		if (map_get(&named, (uint64_t)json_integer_value(item)))
			store_read_binary(query->store, json_integer_value(item), binaries);
	return 0;
}

/* A build that was never watched gets no verdicts, so it must not stand for its program. */
static void put_watched_first(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries)
{
	json_auto_t *observed = store_observed_binaries(query->store, filter);
	struct stored_binaries ordered = { 0 };
	json_t *id;
	size_t i;

	json_array_foreach(observed, i, id) {
		vec_each(binary, binaries) {
			if (binary->id == json_integer_value(id)) {
				vec_push(&ordered, *binary);
				binary->id = 0;
			}
		}
	}
	current_builds_rank(query, filter, &ordered);
	vec_each(binary, binaries)
		if (binary->id)
			vec_push(&ordered, *binary);
	vec_clear(binaries);
	*binaries = ordered;
}

int builds_select(struct query *query, struct stored_binaries *ret, struct store_filter *ret_filter, struct error *err)
{
	if (select_named(query, ret, ret_filter, err) < 0)
		return err->code;
	query->wants_evidence = true;
	if (!ret->count && covered_select(query, ret, ret_filter, err) < 0)
		return err->code;
	if (ret_filter->processes || ret_filter->unit || ret_filter->cgroup || ret_filter->comm)
		vec_each(binary, ret)
			current_build_use_run_path(query, ret_filter, binary);
	if (ret->count > 1)
		put_watched_first(query, ret_filter, ret);
	return 0;
}

static struct lineage_build as_build(const struct stored_binary *binary, struct covered *covered)
{
	return (struct lineage_build){ binary->path, binary->build_id, &covered->survey, &covered->evidence };
}

int builds_follow(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		  struct covered *covered, struct map *followed, struct error *err)
{
	json_auto_t *kindred = store_kindred_binaries(query->store, binary->id);
	struct lineage_build subject = as_build(binary, covered);
	CLEANUP(lineage_freep)
	struct lineage *lineage = lineage_new(&subject, (struct time_span){ filter->since_ns, filter->until_ns });
	CLEANUP(stored_binaries_clear) struct stored_binaries kin = { 0 };
	CLEANUP(freep) bool *wanted = xcalloc(json_array_size(kindred) + 1, sizeof(*wanted));

	for (size_t i = 0; i < json_array_size(kindred); i++) {
		const json_t *item = json_array_get(kindred, i);
		CLEANUP(covered_clear) struct covered other = { 0 };
		size_t position = kin.count;

		store_read_binary(query->store, (int64_t)json_get_count(item, "id"), &kin);
		if (position == kin.count)
			continue;
		if (covered_load_unjudged(query, vec_last(&kin), filter, &other, err) < 0)
			return err->code;

		struct lineage_build build = as_build(vec_last(&kin), &other);
		enum relation relation =
			json_get_count(item, "same_path") ? RELATION_BUILD : lineage_relation(lineage, &other.survey);

		wanted[position] = lineage_meet(lineage, &build, relation);
		if (relation == RELATION_BUILD)
			map_put(followed, json_get_count(item, "id"), followed);
	}
	lineage_start(lineage, &covered->coverage);
	for (size_t i = 0; i < kin.count; i++) {
		CLEANUP(covered_clear) struct covered other = { 0 };
		struct lineage_build build = as_build(&kin.items[i], &other);

		if (!wanted[i])
			continue;
		if (covered_load_unjudged(query, &kin.items[i], filter, &other, err) < 0)
			return err->code;
		lineage_add(lineage, &build);
	}
	lineage_finish(lineage);
	return store_check(query->store, err);
}
