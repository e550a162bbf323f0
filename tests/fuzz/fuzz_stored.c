/* What is read back from a database, which may come from another host. The first byte chooses the decoder. */
#include <zstd.h>

#include "analysis/binary/blocks/codec.h"
#include "store/counts/chunk_sum.h"
#include "store/evidence/rosters.h"
#include "store/schema/evidence_format_1.h"
#include "store/stacks/trie.h"
#include "tests/fuzz/fuzz.h"

static void decode_chunk(enum count_kind kind, const uint8_t *data, size_t size)
{
	CLEANUP(count_table_clear) struct count_table table = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	struct chunk_sum sum = { .kind = kind };

	chunk_sum_add(&sum, cursor_over(data, size), 1, 1);
	chunk_sum_add(&sum, cursor_over(data, size / 2), 1, 2);

	CLEANUP(counts_clear) struct counts counts = chunk_sum_finish(&sum);
	chunk_encode(kind, &counts, &encoded);
	REQUIRE(chunk_add_to(kind, cursor_over(encoded.items, encoded.count), 1, &table));
	REQUIRE(table.entries.count == counts.count && counts_total(&table.entries) == counts_total(&counts));
}

static void decode_layout(const uint8_t *data, size_t size)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	struct error err;

	if (layout_decode(data, size, &layout, &err) < 0)
		return;
	vec_each(function, &layout->functions) {
		REQUIRE(layout_find_function(layout, function->vaddr) == function);
		REQUIRE(strlen(layout_string(layout, function->name)) < layout->strings.count);
	}
	vec_each(section, &layout->sections)
		REQUIRE(strlen(layout_string(layout, section->name)) < layout->strings.count);
}

static void decode_survey(const uint8_t *data, size_t size)
{
	CLEANUP(survey_clear) struct survey survey = { 0 };
	struct error err;

	if (survey_decode(data, size, &survey, &err) < 0)
		return;
	vec_each(function, &survey.functions) {
		REQUIRE(survey_find(&survey, function->vaddr) == function - survey.functions.items);
		REQUIRE(strlen(survey_string(&survey, function->source_name)) < survey.strings.count);
		REQUIRE(survey.functions.items[function->leader].leader == function->leader);
		REQUIRE(!function->host_count ||
			survey.hosts.items[function->first_host + function->host_count - 1] < survey.functions.count);
	}
}

static void decode_blocks(struct cursor bytes)
{
	CLEANUP(survey_clear) struct survey survey = { 0 };

	bytes_append(&survey.strings, "\0main", sizeof("\0main"));
	vec_push(&survey.functions, { .vaddr = 1, .size = 100 });
	if (!block_table_decode(bytes, &survey))
		return;

	const struct block_table *table = &survey.blocks;
	vec_each(block, &table->blocks) {
		size_t depth = 0;

		REQUIRE(block_table_find(table, block->vaddr) == block - table->blocks.items);
		REQUIRE(survey_find(&survey, block->vaddr + block->size - 1) == block->function);
		for (uint32_t at = block->dominator; at != BLOCK_NONE; at = table->blocks.items[at].dominator)
			REQUIRE(++depth < table->blocks.count);
		for (uint32_t i = 0; i < block->line_count; i++)
			REQUIRE(table->lines.items[block->first_line + i].source_function <
				table->source_functions.count);
	}
}

static void append_frame(struct bytes *out, const void *data, size_t size)
{
	vec_reserve(out, ZSTD_compressBound(size));
	out->count += ZSTD_compress(out->items + out->count, ZSTD_compressBound(size), data, size, 1);
}

/* Mutation seldom gets through the compression, so the input becomes the tables of a well-framed layout or survey. */
static void decode_content(const uint8_t *data, size_t size)
{
	static const char strings[] = "\0.text\0main\0_ZN3app1fEi";
	CLEANUP(layout_freep) struct layout *empty = layout_new();
	CLEANUP(bytes_clear) struct bytes stored = { 0 };

	layout_encode(empty, &stored);
	stored.count = 1; /* the version */
	append_frame(&stored, data, size);
	append_frame(&stored, strings, sizeof(strings));
	decode_layout(stored.items, stored.count);

	/* Format 1 has the same tables as today's, with no grade to match, and is upgraded as it is read. */
	stored.items[0] = 1;
	decode_survey(stored.items, stored.count);
}

static void decode_marks(struct cursor bytes)
{
	CLEANUP(marks_clear) struct marks marks = { 0 }, again = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	if (!marks_decode(bytes, &marks))
		return;
	marks_encode(&marks, &encoded);
	REQUIRE(marks_decode(cursor_over(encoded.items, encoded.count), &again));
	marks_unite(&again, &marks);
	REQUIRE(again.count == marks.count);
}

static void decode_sites(struct cursor bytes)
{
	CLEANUP(sites_clear) struct sites sites = { 0 };

	if (!sites_decode(bytes, &sites))
		return;
	vec_each(site, &sites)
		REQUIRE(site->owner_vaddr <= site->vaddr && (site == sites.items || site[-1].vaddr < site->vaddr));
}

/* The first few bytes are the arming times. What is taken must read back. */
static void convert_old_roster(const uint8_t *data, size_t size)
{
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	CLEANUP(evidence_list_clear) struct evidence_list list = { 0 };
	CLEANUP(store_freep) struct store *store = NULL;
	CLEANUP(map_clear) struct map rosters = { 0 };
	struct watch_period period = { 100 * NS_PER_MS, 200 * NS_PER_MS, WATCH_ARMED };
	size_t split = MIN(size, 3);
	struct format_1_record old = { EVIDENCE_PROBES, .roster = cursor_over(data + split, size - split),
				       .arming_times = cursor_over(data, split), .periods = { &period, 1 } };
	struct error err;

	REQUIRE(store_new_staging(&store, &err) == 0);
	store_begin(store, STORE_WRITE);
	if (format_1_convert(store, &old, &rosters, &record))
		REQUIRE(store_pool_roster(store, record.periods.items->roster_id, &list));
	REQUIRE(store_end(store, &err) == 0);
}

static void decode_trie_page(struct cursor bytes, uint64_t number)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	struct trie_page page, again;

	if (!trie_page_decode(bytes, number, &page))
		return;
	for (size_t i = 0; i < page.count; i++)
		REQUIRE(page.nodes[i].parent == STACK_ROOT || page.nodes[i].parent < number * TRIE_PAGE_NODES + i);
	trie_page_encode(&page, number, &encoded);
	REQUIRE(trie_page_decode(cursor_over(encoded.items, encoded.count), number, &again));
	REQUIRE(again.count == page.count && !memcmp(again.nodes, page.nodes, page.count * sizeof(*page.nodes)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	if (data[0] < COUNT_KINDS)
		decode_chunk(data[0], data + 1, size - 1);
	else if (data[0] == 'm')
		decode_marks(cursor_over(data + 1, size - 1));
	else if (data[0] == 's')
		decode_sites(cursor_over(data + 1, size - 1));
	else if (data[0] == 'b')
		decode_blocks(cursor_over(data + 1, size - 1));
	else if (data[0] == 't')
		decode_trie_page(cursor_over(data + 1, size - 1), size % 3);
	else if (data[0] == 'r')
		convert_old_roster(data + 1, size - 1);
	else if (data[0] % 4 == 3)
		decode_survey(data + 1, size - 1);
	else if (data[0] % 2)
		decode_layout(data + 1, size - 1);
	else
		decode_content(data + 1, size - 1);
	return 0;
}
