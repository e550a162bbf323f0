#include "worker/select/builds.h"

#include "analysis/coverage/lineage.h"
#include "store/evidence/evidence.h"
#include "worker/select/current_build.h"
#include "worker/select/selector.h"

static bool names_one_build(const char *name, const struct binary_match *match)
{
	return streq(match->identity, name) || strncasecmp(match->build_id, name, strlen(name)) == 0 ||
	       strncasecmp(match->code_hash, name, strlen(name)) == 0;
}

/* Leaves the list empty if --binary is to be taken in the usual way. */
static int select_named(struct query *query, struct stored_binaries *binaries, struct store_filter *filter,
			struct error *err)
{
	CLEANUP(selector_clear) struct selector selector = { 0 };
	CLEANUP(map_clear) struct map named = { 0 };

	if (selector_parse(query, &selector, err) < 0)
		return err->code;

	const char *name = TAKE(selector.binary);
	if (!name || !*name)
		return 0;

	CLEANUP(binary_matches_clear) struct binary_matches matches = store_match_binaries(query->store, name);
	vec_each(match, &matches)
		if (!names_one_build(name, match))
			map_put(&named, (uint64_t)match->id, match);
	if (named.count < 2)
		return 0;
	if (selector_resolve(query, &selector, filter, err) < 0)
		return err->code;

	CLEANUP(row_ids_clear) struct row_ids observed = store_observed_binaries(query->store, filter);
	vec_each(id, &observed)
		if (map_get(&named, (uint64_t)*id))
			store_read_binary(query->store, *id, binaries);
	return 0;
}

/* A build that was never watched gets no verdicts, so it must not stand for its program. */
static void put_watched_first(struct query *query, const struct store_filter *filter, struct stored_binaries *binaries)
{
	CLEANUP(row_ids_clear) struct row_ids observed = store_observed_binaries(query->store, filter);
	struct stored_binaries ordered = { 0 };

	vec_each(id, &observed) {
		vec_each(binary, binaries) {
			if (binary->id == *id) {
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
	if (filter_selects_processes(ret_filter))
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
	CLEANUP(related_binaries_clear)
	struct related_binaries related = store_related_binaries(query->store, binary->id);
	struct lineage_build subject = as_build(binary, covered);
	CLEANUP(lineage_freep)
	struct lineage *lineage = lineage_new(&subject, (struct time_span){ filter->since_ns, filter->until_ns });
	CLEANUP(stored_binaries_clear) struct stored_binaries others = { 0 };
	CLEANUP(freep) bool *wanted = xcalloc(related.count + 1, sizeof(*wanted));

	vec_each(item, &related) {
		CLEANUP(covered_clear) struct covered other = { 0 };
		size_t position = others.count;

		store_read_binary(query->store, item->id, &others);
		if (position == others.count)
			continue;
		if (covered_load(query, vec_last(&others), filter, 0, &other, err) < 0)
			return err->code;

		struct lineage_build build = as_build(vec_last(&others), &other);
		enum relation relation = item->same_path ? RELATION_BUILD : lineage_relation(lineage, &other.survey);

		wanted[position] = lineage_meet(lineage, &build, relation);
		if (relation == RELATION_BUILD)
			map_put(followed, (uint64_t)item->id, followed);
	}
	lineage_start(lineage, &covered->coverage);
	for (size_t i = 0; i < others.count; i++) {
		CLEANUP(covered_clear) struct covered other = { 0 };
		struct lineage_build build = as_build(&others.items[i], &other);

		if (!wanted[i])
			continue;
		if (covered_load(query, &others.items[i], filter, 0, &other, err) < 0)
			return err->code;
		lineage_add(lineage, &build);
	}
	lineage_finish(lineage);
	return store_check(query->store, err);
}
