/*
 * The stored form of a survey: the head that common/model/survey_rank.h describes, then two zstd frames, the tables and
 * the strings, a third if it has blocks, and then REFERENCES_TAG and one more if it has references.
 * Format 1 lacks the grade in the head, and the flags from
 * SURVEYED_INLINING_UNKNOWN on.
 *
 * The tables are ULEB128 numbers: has_symbols, has_dwarf, starter, then aliases, hosts, only_inlined and functions,
 * each list after its length. A function is the gap since the last one's end, the change in its distance from its file
 * offset, its obstacle and flags, and then each of `columns` as a zigzag step from the function before.
 */
#include "analysis/binary/blocks/codec.h"
#include "analysis/binary/steps.h"
#include "analysis/binary/survey/stages.h"
#include "analysis/binary/zstd_frame.h"
#include "common/base/text/text.h"
#include "common/model/survey_rank.h"

#define FORMAT_VERSION 2
#define REFERENCES_TAG 'R' /* no frame begins with it */
#define TABLES_MAX GIB

#define COLUMN(field) offsetof(struct surveyed_function, field)

/* The fields of 32 bits. */
static const size_t columns[] = {
	COLUMN(size),	     COLUMN(name),	 COLUMN(source_name), COLUMN(file),
	COLUMN(line),	     COLUMN(last_line),	 COLUMN(leader),      COLUMN(first_alias),
	COLUMN(alias_count), COLUMN(first_host), COLUMN(host_count),
};

static uint32_t column_of(const struct surveyed_function *function, size_t column)
{
	uint32_t value;

	memcpy(&value, (const uint8_t *)function + columns[column], sizeof(value));
	return value;
}

static void append_list(struct bytes *tables, const uint32_t *items, size_t count)
{
	bytes_append_uleb(tables, count);
	for (size_t i = 0; i < count; i++)
		append_step(tables, i ? items[i - 1] : 0, items[i]);
}

static uint32_t *take_list(struct cursor *c, size_t *ret_count, size_t *ret_capacity)
{
	const size_t count = take_number(c, (uint32_t)c->left);
	uint32_t *items = xcalloc(count + 1, sizeof(*items));

	for (size_t i = 0; i < count; i++)
		items[i] = take_step(c, i ? items[i - 1] : 0);
	*ret_count = *ret_capacity = count;
	return items;
}

static uint32_t grade_of(const struct survey *survey)
{
	uint32_t count = survey->has_dwarf;

	vec_each(function, &survey->functions)
		count += !(function->flags & SURVEYED_INLINING_UNKNOWN);
	return count | (survey->blocks.blocks.count ? SURVEY_GRADE_BLOCKS : 0);
}

void survey_encode(const struct survey *survey, struct bytes *out)
{
	CLEANUP(bytes_clear) struct bytes tables = { 0 };
	struct surveyed_function last = { 0 };

	bytes_append_uleb(&tables, survey->has_symbols);
	bytes_append_uleb(&tables, survey->has_dwarf);
	bytes_append_uleb(&tables, survey->starter);
	append_list(&tables, survey->aliases.items, survey->aliases.count);
	append_list(&tables, survey->hosts.items, survey->hosts.count);
	append_list(&tables, survey->only_inlined.items, survey->only_inlined.count);
	bytes_append_uleb(&tables, survey->functions.count);
	vec_each(function, &survey->functions) {
		bytes_append_uleb(&tables, function->vaddr - (last.vaddr + last.size));
		bytes_append_uleb(&tables, (function->vaddr - function->file_offset) - (last.vaddr - last.file_offset));
		bytes_append_uleb(&tables, function->obstacle);
		bytes_append_uleb(&tables, function->flags);
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			append_step(&tables, column_of(&last, i), column_of(function, i));
		last = *function;
	}

	const uint32_t grade = grade_of(survey);

	vec_push(out, FORMAT_VERSION);
	bytes_append(out, &grade, sizeof(grade));
	zstd_frame_append(out, &tables);
	zstd_frame_append(out, &survey->strings);
	if (survey->blocks.blocks.count) {
		tables.count = 0;
		block_table_encode(&survey->blocks, &tables);
		zstd_frame_append(out, &tables);
	}
	if (survey->references.is_known) {
		tables.count = 0;
		reference_table_encode(&survey->references, &tables);
		vec_push(out, REFERENCES_TAG);
		zstd_frame_append(out, &tables);
	}
}

static bool decode_functions(struct cursor *c, struct survey *survey)
{
	const size_t count = take_number(c, (uint32_t)MIN(LAYOUT_FUNCTIONS_MAX, c->left / ARRAY_SIZE(columns)));
	struct surveyed_function function = { 0 };

	vec_reserve(&survey->functions, count);
	while (survey->functions.count < count) {
		const uint64_t end = function.vaddr + function.size, distance = function.vaddr - function.file_offset;

		function.vaddr = end + cursor_uleb(c);
		function.file_offset = function.vaddr - (distance + cursor_uleb(c));
		function.obstacle = (uint8_t)take_number(c, OBSTACLES - 1);
		function.flags = (uint16_t)take_number(c, UINT16_MAX);
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
			const uint32_t value = take_step(c, column_of(&function, i));

			memcpy((uint8_t *)&function + columns[i], &value, sizeof(value));
		}
		if (c->bad || function.vaddr < end || !extent_is_valid(function.vaddr, function.size))
			return false;
		vec_push(&survey->functions, function);
	}
	return !c->bad;
}

static bool references_hold(const struct survey *survey)
{
	const size_t count = survey->functions.count, strings = survey->strings.count;

	vec_each(alias, &survey->aliases)
		if (*alias >= strings)
			return false;
	vec_each(host, &survey->hosts)
		if (*host >= count)
			return false;
	vec_each(function, &survey->functions) {
		if (function->name >= strings || function->source_name >= strings || function->file >= strings ||
		    function->leader >= count || survey->functions.items[function->leader].leader != function->leader ||
		    (uint64_t)function->first_alias + function->alias_count > survey->aliases.count ||
		    (uint64_t)function->first_host + function->host_count > survey->hosts.count)
			return false;
	}
	return survey->starter == SURVEY_NONE || survey->starter < count;
}

static bool decode_frames(struct cursor *frames, struct survey *survey)
{
	CLEANUP(bytes_clear) struct bytes tables = { 0 };

	if (!zstd_frame_take(frames, TABLES_MAX, &tables) ||
	    !zstd_frame_take(frames, LAYOUT_STRINGS_MAX, &survey->strings) || survey->strings.items[0] ||
	    *vec_last(&survey->strings))
		return false;

	struct cursor c = cursor_over(tables.items, tables.count);

	survey->has_symbols = take_number(&c, 1);
	survey->has_dwarf = take_number(&c, 1);
	survey->starter = take_number(&c, UINT32_MAX);
	survey->aliases.items = take_list(&c, &survey->aliases.count, &survey->aliases.capacity);
	survey->hosts.items = take_list(&c, &survey->hosts.count, &survey->hosts.capacity);
	survey->only_inlined.items = take_list(&c, &survey->only_inlined.count, &survey->only_inlined.capacity);
	if (!decode_functions(&c, survey) || c.left || !references_hold(survey))
		return false;
	if (frames->left && *frames->pos != REFERENCES_TAG &&
	    !(zstd_frame_take(frames, TABLES_MAX, &tables) &&
	      block_table_decode(cursor_over(tables.items, tables.count), survey)))
		return false;
	return !frames->left ||
	       (cursor_u8(frames) == REFERENCES_TAG && zstd_frame_take(frames, TABLES_MAX, &tables) && !frames->left &&
		reference_table_decode(cursor_over(tables.items, tables.count), survey->functions.count,
				       survey->strings.count, &survey->references));
}

/* The first format has paths as the compiler wrote them. They only get shorter. */
static void normalise_paths(struct survey *survey)
{
	vec_each(function, &survey->functions)
		text_normalise_path((char *)survey->strings.items + function->file);
}

int survey_decode(const void *data, size_t size, struct survey *ret, struct error *err)
{
	CLEANUP(survey_clear) struct survey survey = { 0 };
	struct cursor c = cursor_over(data, size);
	const unsigned version = cursor_u8(&c);

	if (version > FORMAT_VERSION)
		return error_set(
			err, -EPROTONOSUPPORT,
			"the stored survey of functions has format %u, which this profd cannot read; upgrade profd",
			version);

	const uint32_t grade = version >= SURVEY_FIRST_RANKED_FORMAT ? cursor_u32(&c) : 0;

	if (!version || c.bad || !decode_frames(&c, &survey) ||
	    (version >= SURVEY_FIRST_RANKED_FORMAT && grade != grade_of(&survey)))
		return error_set(err, -EBADMSG,
				 "the stored survey of functions is damaged; restore the database from a good copy");
	if (version == 1) {
		normalise_paths(&survey);
		survey_upgrade(&survey);
	}
	*ret = survey;
	survey = (struct survey){ 0 };
	return 0;
}
