#include "worker/gates/runs.h"

#include "store/catalog.h"
#include "worker/coverage/evidence.h"

struct search {
	const struct coverage *coverage;
	struct map functions, lines; /* struct runs, by verdict and by line_key() */
	size_t *visits;		     /* by block: the last host whose run of it was counted */
	const char *host_name;
	size_t host;
};

static void search_clear(struct search *search)
{
	map_clear(&search->functions);
	map_clear(&search->lines);
	free(search->visits);
}

static uint64_t line_key(uint32_t file, uint32_t line)
{
	return (uint64_t)file << 32 | line;
}

static void credit(const struct search *search, struct runs *runs, const struct mark *mark)
{
	if (!runs)
		return;
	verdict_add_run(&runs->when, mark);
	if (runs->last_host != search->host && runs->host_count++ < HOSTS_NAMED)
		vec_push(&runs->hosts, xstrdup(search->host_name));
	runs->last_host = search->host;
}

static void credit_mark(const struct search *search, const struct mark *mark)
{
	const struct survey *survey = search->coverage->survey;
	const struct block_table *table = &survey->blocks;
	const uint32_t position = survey_find(survey, mark->vaddr);

	if (position == SURVEY_NONE || !(mark->kinds & MARK_RAN))
		return;
	credit(search, map_get(&search->functions, (uintptr_t)coverage_verdict_of(search->coverage, position)), mark);
	for (uint32_t at = block_table_find(table, mark->vaddr); at != BLOCK_NONE;
	     at = table->blocks.items[at].dominator) {
		const struct surveyed_block *block = &table->blocks.items[at];

		for (uint32_t i = 0; i < block->line_count && !(block->flags & BLOCK_SHARED); i++) {
			const struct block_line *line = &table->lines.items[block->first_line + i];

			if (!line->is_hint)
				credit(search, map_get(&search->lines, line_key(line->file, line->line)), mark);
		}
		if (search->visits[at] == search->host)
			break;
		search->visits[at] = search->host;
	}
}

static int search_hosts(struct store *store, const char *host, int64_t binary_id, struct search *search,
			struct error *err)
{
	const struct block_table *table = &search->coverage->survey->blocks;
	CLEANUP(layout_freep) struct layout *layout = evidence_load_layout(store, binary_id) ?: layout_new();
	CLEANUP(evidence_list_clear) struct evidence_list all = { 0 };
	CLEANUP(map_clear) struct map done = { 0 };

	if (evidence_gather(store, binary_id, host, layout, table, &all, err) < 0)
		return err->code;
	search->visits = xcalloc(table->blocks.count + 1, sizeof(*search->visits));
	vec_each(record, &all) {
		CLEANUP(evidence_list_clear) struct evidence_list own = { 0 };

		if (map_put(&done, hash_text(record->host_id), record))
			continue;
		if (evidence_gather(store, binary_id, record->host_id, layout, table, &own, err) < 0)
			return err->code;
		search->host = done.count;
		search->host_name = record->host_name;
		vec_each(mark, &own.ran)
			credit_mark(search, mark);
	}
	return 0;
}

int runs_find(struct store *store, const char *host, const struct deadcode_report *report,
	      const struct deletion *deletion, struct runs *runs, struct error *err)
{
	CLEANUP(search_clear) struct search search = { report->coverage };

	vec_each(removal, &deletion->removals) {
		const struct line_outcome *judged = &removal->judged;
		struct runs *own = &runs[removal - deletion->removals.items];

		if (judged->outcome != OUTCOME_RAN || judged->report != report || judged->elsewhere)
			continue;
		/* Its verdict also knows of the other builds. */
		if (judged->is_whole) {
			own->when = *judged->function;
			map_put(&search.functions, (uintptr_t)judged->function, own);
		}
		for (uint32_t line = removal->line; line <= removal->last_line; line++)
			map_put(&search.lines, line_key(judged->file, line), own);
	}
	return search.lines.count ? search_hosts(store, host, store_find_binary(store, report->identity), &search, err)
				  : 0;
}
