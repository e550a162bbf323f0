#include "analysis/coverage/lines/copies.h"

#include "analysis/binary/survey/internal.h"
#include "analysis/coverage/source_path.h"
#include "common/base/compare.h"

DEFINE_COMPARE_2(compare_pairs, struct function_pair, from, to)

static uint64_t lodging_key(uint32_t guest, uint32_t host)
{
	return (uint64_t)guest << 32 | host;
}

/* Code without debug information may have included any of the program's headers. */
static bool headers_are_in_doubt(const struct survey *survey)
{
	vec_each(function, &survey->functions)
		if (function->flags & SURVEYED_UNDESCRIBED)
			return true;
	return false;
}

/* Adds the hosts of the functions from `first` on. */
static void add_hosts(struct survey *survey, uint32_t first)
{
	const struct block_table *table = &survey->blocks;
	struct surveyed_function *functions = survey->functions.items;
	CLEANUP(freep) uint32_t *last_hosts = xcalloc(survey->functions.count, sizeof(*last_hosts)); /* from 1 */
	CLEANUP(function_pairs_clear) struct function_pairs pairs = { 0 };

	vec_each(block, &table->blocks) {
		for (uint32_t i = 0; i < block->line_count; i++) {
			const uint32_t guest = block_line_leader(table, &table->lines.items[block->first_line + i]);

			if (guest == SURVEY_NONE || guest < first || last_hosts[guest] == block->function + 1)
				continue;
			last_hosts[guest] = block->function + 1;
			vec_push(&pairs, { guest, block->function });
		}
	}
	vec_sort(&pairs, compare_pairs);
	vec_each(pair, &pairs) {
		if (!functions[pair->from].host_count++)
			functions[pair->from].first_host = (uint32_t)survey->hosts.count;
		vec_push(&survey->hosts, pair->to);
		functions[pair->from].flags |= functions[pair->to].flags & SURVEYED_INLINING_UNKNOWN;
	}
}

void survey_add_inlined_functions(struct survey *survey)
{
	struct block_table *table = &survey->blocks;
	const uint32_t first = (uint32_t)survey->functions.count;

	if (!table->source_functions.count)
		return;

	const bool doubts_headers = headers_are_in_doubt(survey);
	CLEANUP(freep) bool *has_code = xcalloc(table->source_functions.count, sizeof(*has_code));

	vec_each(line, &table->lines)
		has_code[line->source_function] |= !line->is_hint;
	vec_each(source, &table->source_functions) {
		const char *file = survey_string(survey, source->file);

		if (source->leader != SURVEY_NONE || !has_code[source - table->source_functions.items] ||
		    !source->name || !*file || source_is_of_toolchain(file))
			continue;
		source->leader = (uint32_t)survey->functions.count;
		vec_push(&survey->functions,
			 { .vaddr = UINT64_MAX,
			   .name = source->name,
			   .source_name = source->name,
			   .file = source->file,
			   .line = source->line,
			   .last_line = source->last_line,
			   .leader = source->leader,
			   .flags = SURVEYED_ONLY_INLINED | SURVEYED_HAS_DWARF | SURVEYED_LOCAL |
				    (source->traceless ? SURVEYED_MAY_BE_INLINED : 0) |
				    (doubts_headers && !source_is_c_file(file) ? SURVEYED_INLINING_UNKNOWN : 0) });
	}
	add_hosts(survey, first);
}

static void add_line(struct guests *guests, const struct coverage *coverage, uint32_t position,
		     const struct block_line *line, const struct mark *run)
{
	const struct survey *survey = coverage->survey;
	const struct surveyed_block *block = &survey->blocks.blocks.items[position];
	const struct surveyed_function *host = &survey->functions.items[block->function];
	const struct block_verdict *verdict = &coverage->lines.blocks.items[position];
	const uint32_t leader = block_line_leader(&survey->blocks, line);

	if (leader == SURVEY_NONE || leader == host->leader)
		return;

	struct guest *guest = &guests->items[leader];
	const bool is_idle = verdict->state == COVERAGE_NEVER_ENTERED;

	if (is_idle && !line->is_hint &&
	    coverage_verdict_of(coverage, block->function)->state != COVERAGE_NEVER_ENTERED)
		guest->dead_bytes += MAX(block->size / block->line_count, 1);
	/* Hints come last, so a block's first line of the guest says all. */
	if (guest->last_block == position + 1)
		return;
	if (!guest->last_block)
		guest->watched_ns = guest->host_watched_ns = INT64_MAX;
	guest->last_block = position + 1;
	guest->address = guest->address || line->is_hint ? guest->address : block->vaddr;
	if (is_idle) {
		guest->watched_ns = MIN(guest->watched_ns, verdict->watched_ns);
		guest->host_watched_ns = MIN(guest->host_watched_ns, verdict->host_watched_ns);
	} else if (run->kinds && !line->is_hint && !(block->flags & BLOCK_UNPROVEN)) {
		mark_merge(&guest->run, run);
	} else {
		guest->may_have_run = true;
	}

	const uintptr_t lodging =
		MAX(guests_lodging(guests, leader, host->leader), is_idle ? LODGING_IDLE : LODGING_ACTIVE);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	map_put(&guests->lodgings, lodging_key(leader, host->leader), (void *)lodging);
}

struct guests guests_of(const struct coverage *coverage, const struct mark *runs)
{
	const struct block_table *table = &coverage->survey->blocks;
	struct guests guests = { xcalloc(coverage->survey->functions.count + 1, sizeof(struct guest)) };

	vec_each(source, &table->source_functions)
		if (source->leader != SURVEY_NONE)
			guests.items[source->leader].is_traceless |= source->traceless;
	for (uint32_t at = 0; at < table->blocks.count; at++)
		for (uint32_t i = 0; i < table->blocks.items[at].line_count; i++)
			add_line(&guests, coverage, at, &table->lines.items[table->blocks.items[at].first_line + i],
				 &runs[at]);
	return guests;
}

void guests_clear(struct guests *guests)
{
	free(TAKE(guests->items));
	map_clear(&guests->lodgings);
}

enum lodging guests_lodging(const struct guests *guests, uint32_t guest, uint32_t host)
{
	return (enum lodging)(uintptr_t)map_get(&guests->lodgings, lodging_key(guest, host));
}
